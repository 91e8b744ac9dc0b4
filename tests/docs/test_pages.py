"""The Python and file examples in the docs work, and their links lead somewhere."""

import re
import runpy

import pytest
from manual import PAGES, ROOT, blocks, pages_with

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


def require_target(linked, anchor):
    assert linked.exists(), linked
    if anchor:
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        require_target(page.parent / target if target else page, anchor)


@pytest.mark.parametrize("files", ["notebooks/*.ipynb", "*/README.md", "lib/**/*.py"])
def test_pages_that_are_named_outside_the_docs(files):
    for file in ROOT.glob(files):
        for target, anchor in re.findall(r"(docs/\w+\.md)#?([\w-]*)", file.read_text("utf-8")):
            require_target(ROOT / target, anchor)


@pytest.mark.slow
def test_the_readme_shows_what_its_first_example_prints(capsys):
    exec(blocks(ROOT / "README.md", "python")[0], {})
    shown = blocks(ROOT / "README.md", "text")[0]
    printed = "".join(capsys.readouterr().out.splitlines(keepends=True)[: shown.count("\n")])
    figure = re.compile(r"[\d.]+(?=%)")
    assert figure.sub("", printed).split() == figure.sub("", shown).split()
    expected = [float(number) for number in figure.findall(shown)]
    # Other versions of scikit-learn grow slightly different trees.
    assert [float(number) for number in figure.findall(printed)] == pytest.approx(expected, abs=2)


def test_the_reference_is_current_and_has_every_offered_name():
    stored = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert stored == runpy.run_path(ROOT / "docs" / "make_reference.py")["page"](), "run `make reference`"
    assert set(sl.__all__) <= set(re.findall(r"`(\w+)", stored))
