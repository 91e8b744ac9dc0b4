"""The notebooks executed, and their pages in a browser."""

import nbformat
import pandas as pd
import pytest
from benchmarks.browsing import CHROMIUM, PATIENCE, chromium

import shiftlens as sl
from shiftlens import bundled
from shiftlens.cli import main
from shiftlens.study.report import render, study_notebooks
from shiftlens.table import ACCURACIES

pytestmark = pytest.mark.slow

PHONE = 375
# The right edge of each figure, once all are drawn.
_EDGES = """() => {
    const places = [...document.querySelectorAll(".figure [data-root-id]")];
    const boxes = places.map(place => place.firstElementChild?.getBoundingClientRect());
    return boxes.every(box => box?.height > 100) && boxes.map(box => box.right);
}"""


@pytest.mark.parametrize("path", study_notebooks(), ids=lambda path: path.stem)
def test_runs_from_the_recorded_results_and_draws_offline_on_a_phone(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHIFTLENS_DATA", raising=False)
    render(path, tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text("utf-8")
    assert 'class="figure"' in html
    assert 'data-mime-type="application/vnd.jupyter.stderr"' not in html
    if CHROMIUM is None:
        pytest.skip("the notebook ran; looking at its page needs chromium on the PATH")
    with chromium() as browser:
        page, faults = browser.new_page(viewport={"width": PHONE, "height": 700}), []
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto((tmp_path / "page.html").as_uri(), timeout=PATIENCE)
        edges = page.wait_for_function(_EDGES, timeout=PATIENCE).json_value()
        assert faults == []
        assert min(edges) > PHONE / 2
        assert max(*edges, page.evaluate("document.documentElement.scrollWidth")) <= PHONE
        assert page.locator("a[href]:not([href^=http]):not([href^='#'])").count() == 0


def test_notebook_5_on_runs_that_follow_the_theory_finds_it_and_says_nothing_of_the_recorded_runs(tmp_path):
    zetas = [0.5, 0.7, 0.8, 0.95]
    accuracy = sl.predict(sl.Mix.typical("spurious_correlation", zetas), m1=3, m2=1.5).group_accuracy
    runs = pd.DataFrame(accuracy, columns=ACCURACIES).assign(shift="spurious_correlation", zeta=zetas)
    runs.loc[1, ACCURACIES] -= 0.08
    sl.write_runs(runs.assign(method="erm"), tmp_path / "runs.csv")
    notebook = bundled.NOTEBOOKS / "05_typical_shifts.ipynb"
    render(notebook, tmp_path / "page.html", runs_paths=str(tmp_path), mild_zeta=0.5)
    html = (tmp_path / "page.html").read_text("utf-8")
    assert "Two runs: m₁ = 3.00, m₂ = 1.5." in html
    assert html.count("<td>+4.0</td>") == 2  # 8 points off at one of the two unseen ζ, for both estimates
    assert "In the recorded runs" not in html


def test_the_report_has_an_index_titles_and_contents_and_no_dead_link(tmp_path, monkeypatch, capsys):
    notebooks, docs = tmp_path / "notebooks", tmp_path / "docs"
    for folder in (notebooks, docs):
        folder.mkdir()
    monkeypatch.setattr(bundled, "NOTEBOOKS", notebooks)
    (notebooks / "README.md").write_text("# The study\n\n[Begin](01_first.ipynb)")
    (docs / "fix.md").write_text("# Fix\n\n## The price\n\n![Curve](a.png) [Study](../notebooks/README.md)")
    (docs / "a.png").write_bytes(b"picture")
    prose = (
        "# 1. Is 1 < 2?\n\n[Home](README.md), [away](../data/a.csv), [out](https://example.org/a.ipynb), "
        "[price](../docs/fix.md#the-price)"
    )
    cells = [nbformat.v4.new_markdown_cell(prose), nbformat.v4.new_code_cell("6 * 7007")]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
    nbformat.write(notebook, notebooks / "01_first.ipynb")
    assert main(["report", "--out", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out == f"Start reading at {tmp_path / 'out' / 'index.html'}\n"
    index, page = ((tmp_path / "out" / name).read_text("utf-8") for name in ("index.html", "01_first.html"))
    assert '<a href="01_first.html">Begin</a>' in index
    assert '<a href="01_first.html">1. Is 1 &lt; 2?</a>' in index
    assert "<title>1. Is 1 &lt; 2? · shiftlens</title>" in page
    assert '<a href="index.html">The study</a>' in page
    assert '<a href="index.html">Home</a>, away, <a href="https://example.org/a.ipynb">out</a>' in page
    assert "42042" in page
    assert '<a href="fix.html#the-price">price</a>' in page
    manual = (tmp_path / "out" / "fix.html").read_text("utf-8")
    for markup in ('<h2 id="the-price">', 'src="a.png"', '<a href="index.html">Study</a>'):
        assert markup in manual
    assert (tmp_path / "out" / "a.png").read_bytes() == b"picture"
