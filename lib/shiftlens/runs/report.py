"""Executing a reading notebook and rendering it as one HTML page."""

from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbconvert import HTMLExporter

from shiftlens.runs.kernel import kernel_manager


def render(notebook: Path, page: Path, **parameters: Any) -> None:
    executed = papermill.execute_notebook(
        nbformat.read(notebook, as_version=4),
        None,
        parameters,
        kernel_name="python3",
        kernel_manager_class=kernel_manager({}),
        progress_bar=False,
    )
    # By default the page would fetch these scripts from the internet.
    exporter = HTMLExporter(mathjax_url="", require_js_url="", mermaid_js_url="")
    html, _ = exporter.from_notebook_node(executed, {"metadata": {"name": notebook.stem}})
    page.write_text(html, encoding="utf-8")
