"""Executing the reading notebooks and rendering each as one HTML page."""

import re
from pathlib import Path
from typing import Any

import nbformat
import papermill
from joblib import cpu_count
from nbconvert import HTMLExporter
from tqdm.contrib.concurrent import thread_map

from shiftlens import bundled
from shiftlens.runs.kernel import kernel_manager

_MOST_KERNELS = 4


def study_notebooks() -> list[Path]:
    return sorted(bundled.NOTEBOOKS.glob("[0-9]*.ipynb"))


def render_study(folder: Path) -> Path:
    """Render every notebook, with the links between them intact. Returns the first page."""
    folder.mkdir(parents=True, exist_ok=True)
    pages = {notebook: folder / f"{notebook.stem}.html" for notebook in study_notebooks()}
    workers = min(cpu_count(), _MOST_KERNELS)
    thread_map(render, pages, pages.values(), max_workers=workers, desc="Rendering", unit="notebook")
    for page in pages.values():
        page.write_text(re.sub(r'(href="[0-9]\w+)\.ipynb', r"\1.html", page.read_text("utf-8")), "utf-8")
    return min(pages.values())


def render(notebook: Path, page: Path, **parameters: Any) -> None:
    executed = papermill.execute_notebook(
        nbformat.read(notebook, as_version=4),
        None,
        parameters,
        kernel_name="python3",
        kernel_manager_class=kernel_manager({}),
        progress_bar=False,
        shutdown_kernel="immediate",
    )
    for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
        # Panel announces each figure with an empty output, which nbconvert would warn of.
        cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    # By default the page would fetch these scripts from the internet.
    exporter = HTMLExporter(mathjax_url="", require_js_url="", mermaid_js_url="")
    html, _ = exporter.from_notebook_node(executed, {"metadata": {"name": notebook.stem}})
    page.write_text(html, encoding="utf-8")
