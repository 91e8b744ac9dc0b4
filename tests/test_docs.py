"""The examples in the README and under docs/ run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import bundled
from shiftlens.cli import build_parser, main
from shiftlens.datasets.registry import LOADERS
from shiftlens.runs import read_sweep
from shiftlens.runs.settings import parse_settings
from shiftlens.training.methods import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These serve or train for long. Their own tests run them, and here only their flags are checked.
NOT_RUN = ("app", "pilot", "study", "report")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [code for language, code in found if language in languages]


def pages_with(*languages):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, *languages)], ids=lambda page: page.stem
    )


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """A checkout's data, and the files that the examples take a reader to have."""
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(bundled.DATA)
    y, a, split = np.random.default_rng(0).integers([2, 2, 3], size=(900, 3)).T
    features = np.random.default_rng(1).normal(size=(900, 4)) + 2 * np.column_stack([y, a, y, a])
    for name in ("embeddings.npz", "out/my_sweep/runs/RUN_ID/features.npz"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(name, features=features, y=y, a=a, split=split)
    pd.DataFrame({"y": y, "a": a, "prediction": (features[:, 0] > 1) * 1}).to_csv("predictions.csv")
    log = {
        f"{name}_group:{g}": [value]
        for g in range(4)
        for name, value in (("avg_acc", 0.9), ("processed_data_count", 50))
    }
    runs = sl.read_runs(bundled.DATA / "results" / "forecast_waterbirds.csv").head(20)
    for folder in ("logs", "pilot"):
        Path(folder).mkdir()
    pd.DataFrame({"epoch": [99]} | log).to_csv("logs/test.csv", index=False)
    for name in ("runs.csv", "pilot/runs.csv", "counts.csv"):
        sl.write_runs(runs, name)
    Path("my_sweep.yml").write_text(blocks(ROOT / "docs" / "sweeps.md", "yaml")[0])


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


@pages_with("bash", "sh")
def test_commands(page, readers_folder):
    for line in "\n".join(blocks(page, "bash", "sh")).replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line.partition(" > ")[0], comments=True) or [""]
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "shiftlens" and words[0] in NOT_RUN:
            build_parser().parse_args(words)
        elif program == "shiftlens":
            assert main(words + ["--dry-run"] * (words[0] == "sweep")) == 0, line


@pages_with("yaml", "csv")
def test_example_files(page, tmp_path):
    for text in blocks(page, "yaml"):
        (tmp_path / "sweep.yml").write_text(text, "utf-8")
        assert [parse_settings(run) for run in read_sweep(tmp_path / "sweep.yml").all_runs()]
    for text in blocks(page, "csv"):
        assert len(sl.read_runs(text.encode())) == text.count("\n") - 1


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
