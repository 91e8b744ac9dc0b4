import subprocess
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest

from shiftlens import bundled
from shiftlens.cli import main
from shiftlens.study.report import render, study_notebooks


@pytest.mark.parametrize("path", sorted(bundled.NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_committed_without_outputs(path):
    """The copy in git, since a reader's own may well hold outputs."""
    staged = subprocess.run(["git", "show", f":./{path.name}"], cwd=path.parent, capture_output=True)
    if staged.returncode:
        pytest.skip("not in git")
    notebook = nbformat.reads(staged.stdout.decode(), as_version=4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.parametrize("path", study_notebooks(), ids=lambda path: path.stem)
def test_runs_from_the_recorded_results_and_draws_a_figure(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHIFTLENS_DATA", raising=False)
    render(path, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "data-root-id" in page
    assert 'data-mime-type="application/vnd.jupyter.stderr"' not in page


def test_each_notebook_ends_by_leading_to_the_next():
    for notebook, following in pairwise(study_notebooks()):
        assert f"]({following.name})" in nbformat.read(notebook, as_version=4).cells[-1].source


def test_the_report_links_its_pages(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(bundled, "NOTEBOOKS", tmp_path)
    cells = [nbformat.v4.new_markdown_cell("[On](02_next.ipynb)"), nbformat.v4.new_code_cell("6 * 7007")]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
    nbformat.write(notebook, tmp_path / "01_first.ipynb")
    assert main(["report", "--out", str(tmp_path / "out")]) == 0
    page = Path(capsys.readouterr().out.removeprefix("Start reading at ").strip()).read_text("utf-8")
    assert 'href="02_next.html"' in page
    assert "42042" in page
