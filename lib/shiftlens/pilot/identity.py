"""What makes a learner the same as before: its settings, and the user's own code that it reaches.

Comments, line numbers and other code in the same file do not count. Files that the code reads are not seen.
"""

import dis
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import pandas as pd
from joblib.hashing import NumpyHasher

_INSTALLED = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]


def identity_of(learner: object) -> str:
    return _Hasher().hash(learner)[:15]


class _Hasher(NumpyHasher):
    """joblib's hash names a function or a class, and so would miss an edit to it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[object] = set()

    def save(self, value: Any) -> None:
        if isinstance(value, FunctionType | type):
            if isinstance(value, type) and not _is_own(value.__module__):
                super().save(f"{value.__module__}.{value.__qualname__}")
                return
            first = value not in self.seen
            self.seen.add(value)
            value = _definition(value) if first else value.__qualname__
        try:
            super().save(_plain(value))
        except Exception:  # a lock, an open file or a connection, which is no setting
            super().save([type(value).__qualname__, getattr(value, "__dict__", None)])


def _plain(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, ModuleType):
        return value.__name__, vars(value).get("__version__")
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, frozenset):  # joblib sorts only sets
        return set(value)
    if isinstance(value, pd.DataFrame):
        hashable = value.astype(dict.fromkeys(value.columns[value.dtypes == "object"], str))
        return list(value), pd.util.hash_pandas_object(hashable).to_numpy()
    if (torch := sys.modules.get("torch")) and torch.is_tensor(value):  # pickled with its address
        return value.detach().cpu().double().numpy()
    if "__wrapped__" in getattr(value, "__dict__", ()) or isinstance(value, staticmethod | classmethod):
        return [value.__wrapped__]
    return value


def _definition(value: FunctionType | type) -> list[Any]:
    if isinstance(value, type):
        members = {
            n: m for n, m in vars(value).items() if not n.startswith("__") or isinstance(m, FunctionType)
        }
        return [value.__bases__, members]
    parts = [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value).get("__wrapped__")]
    if not _is_own(value.__globals__.get("__name__", "")):
        return parts
    steps = list(_instructions(value.__code__))
    known = dict(value.__globals__)
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            known[name] = cell.cell_contents
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    # A list that the function appends to is its log, not its setting.
    logs = {step.argval for step, after in pairwise(steps) if after.argval == "append" and step.argrepr}
    reached = {name: known[name] for name in (read | set(value.__code__.co_freevars)) - logs if name in known}
    for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
        if name and _is_own(name.partition(".")[0]):
            with suppress(ImportError):
                reached[f"import {name}"] = import_module(name)
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    return [*parts, {name: _members(found, names, set()) for name, found in reached.items()}]


def _members(value: Any, names: list[str], seen: set[str]) -> Any:
    """Of a module of the user's own, whatever goes by one of these `names`."""
    if not isinstance(value, ModuleType) or value.__name__ in seen or not _is_own(value.__name__):
        return value
    return {n: _members(vars(value)[n], names, seen | {value.__name__}) for n in names if n in vars(value)}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_own(module: str) -> bool:
    """Whether it is the user's code, as opposed to Python's or an installed package's."""
    package = module.partition(".")[0]
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # a script or a notebook
        return True
    if spec is None or package == "__main__":
        return True
    if spec.origin in ("built-in", "frozen"):
        return False
    path = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return not (
        {"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, _INSTALLED))
    )
