import nbformat
import pytest

from shiftlens import bundled
from shiftlens.runs.report import render, study_notebooks


@pytest.mark.parametrize("path", sorted(bundled.NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_committed_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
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
