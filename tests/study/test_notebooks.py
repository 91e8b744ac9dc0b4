import re
import subprocess
from itertools import pairwise

import nbformat
import pandas as pd
import pytest

import shiftlens as sl
from shiftlens import bundled
from shiftlens.study.inputs import own_or_recorded
from shiftlens.study.report import study_notebooks


@pytest.mark.parametrize("path", sorted(bundled.NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_committed_without_outputs(path):
    """The copy in git, since a reader's own may well hold outputs."""
    staged = subprocess.run(["git", "show", f":./{path.name}"], cwd=path.parent, capture_output=True)
    if staged.returncode:
        pytest.skip("not in git")
    notebook = nbformat.reads(staged.stdout.decode(), as_version=4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_each_notebook_ends_by_leading_to_the_next():
    for notebook, following in pairwise(study_notebooks()):
        assert f"]({following.name})" in nbformat.read(notebook, as_version=4).cells[-1].source


@pytest.mark.parametrize("path", study_notebooks(), ids=lambda path: path.stem)
def test_the_index_lists_it_under_its_own_title_and_its_links_lead_somewhere(path):
    cells = nbformat.read(path, as_version=4).cells
    number, title = re.match(r"# (\d+)\. (.*)", cells[0].source).groups()
    assert f"{number}. [{title}]({path.name})" in (bundled.NOTEBOOKS / "README.md").read_text("utf-8")
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\(([\w./]+)[)#]", prose):
        assert (path.parent / target).exists()


def test_own_runs_are_one_path_or_several_and_a_mistake_says_where_and_what(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = {"shift": "class_imbalance", "zeta": [0.9], "adjusted_accuracy": 0.8}
    sl.write_runs(pd.DataFrame(run), "runs.csv")
    assert len(own_or_recorded("runs.csv", "mnist_shifts.csv")) == 1
    assert len(own_or_recorded(["runs.csv", tmp_path], "mnist_shifts.csv")) == 2
    assert len(own_or_recorded(None, "mnist_shifts.csv")) == 56
    with pytest.raises(sl.InputError, match=re.escape(str(tmp_path.resolve() / "out" / "runs.csv"))):
        own_or_recorded("out/runs.csv", "mnist_shifts.csv")
    with pytest.raises(sl.InputError, match=r"needs: method\."):
        own_or_recorded("runs.csv", "mnist_shifts.csv", needs=["zeta", "method"])
