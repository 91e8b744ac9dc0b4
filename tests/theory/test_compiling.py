from shiftlens.theory.compiling import compiled


def test_a_function_with_nowhere_to_be_cached_still_compiles(monkeypatch):
    def nowhere(self):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", nowhere)
    assert compiled(lambda x: x + 1)(2) == 3
