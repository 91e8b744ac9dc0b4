"""The Python and file examples in the docs work, and their links lead somewhere."""

import re

import pytest
from manual import PAGES, blocks, pages_with

import shiftlens as sl
from shiftlens.datasets.registry import LOADERS
from shiftlens.runs import read_sweep
from shiftlens.runs.settings import parse_settings
from shiftlens.training.methods import METHODS


@pytest.fixture
def own_registries():
    """Some examples register a dataset or a method."""
    before = dict(LOADERS), dict(METHODS)
    yield
    for registry, entries in zip((LOADERS, METHODS), before, strict=True):
        registry.clear()
        registry.update(entries)


@pages_with("python")
def test_python_examples(page, tmp_path, monkeypatch, own_registries):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pages_with("yaml", "csv")
def test_example_files(page, tmp_path):
    for text in blocks(page, "yaml"):
        (tmp_path / "sweep.yml").write_text(text, "utf-8")
        assert [parse_settings(run) for run in read_sweep(tmp_path / "sweep.yml").all_runs()]
    for text in blocks(page, "csv"):
        assert len(sl.read_runs(text.encode())) == text.count("\n") - 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
