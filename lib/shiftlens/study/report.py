"""Executing the study's notebooks and rendering them as HTML pages that need no network."""

import re
import shutil
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import nbformat
import papermill
from joblib import cpu_count
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter
from tqdm.contrib.concurrent import thread_map

from shiftlens import bundled
from shiftlens.runs.kernel import kernel_manager

_MOST_KERNELS = 4
_INDEX = "index.html"
_HEADING = re.compile(r"<h(\d)>(.*?)</h\1>")
_LOCAL_LINK = re.compile(r"\[([^\]]+)\]\((?!\w+://|#)([^)\s]+)\)")


def study_notebooks() -> list[Path]:
    """The numbered notebooks, in reading order."""
    return sorted(bundled.NOTEBOOKS.glob("[0-9]*.ipynb"))


def render_study(folder: Path) -> Path:
    """Execute every notebook on the recorded runs, and write a page for each into `folder`.

    The manual's pages, to which they link, are written too. Returns the index, which is notebooks/README.md.
    """
    folder.mkdir(parents=True, exist_ok=True)
    introduction, manual = bundled.NOTEBOOKS / "README.md", bundled.NOTEBOOKS.parent / "docs"
    workers = min(cpu_count(), _MOST_KERNELS)
    executed = thread_map(_executed, study_notebooks(), max_workers=workers, desc="Running", unit="notebook")
    study = {introduction: _prose(introduction)} | dict(zip(study_notebooks(), executed, strict=True))
    pages = study | {path: _prose(path) for path in manual.glob("*.md")}
    names = {path: f"{path.stem}.html" for path in pages} | {introduction: _INDEX}
    for picture in manual.glob("*.png"):
        names[picture] = shutil.copyfile(picture, folder / picture.name).name
    titles = {names[path]: _title(notebook) for path, notebook in study.items()}
    for path, notebook in pages.items():
        html = _page(notebook, path, _navigation(names[path], titles), names)
        (folder / names[path]).write_text(html, encoding="utf-8")
    return folder / _INDEX


def render(notebook: Path, page: Path, **parameters: Any) -> None:
    """Execute one `notebook` with these papermill `parameters`, and write it to `page` as HTML.

    The page stands alone, so its links to other pages become plain text. With parameters, the cells
    tagged "recorded" are left out, since they speak of the recorded runs only.
    """
    navigation = "<span>One notebook of the study. <code>shiftlens report</code> renders them all.</span>"
    page.write_text(_page(_executed(notebook, **parameters), notebook, navigation, {}), encoding="utf-8")


def _prose(path: Path) -> NotebookNode:
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(path.read_text("utf-8"))])


def _executed(path: Path, /, **parameters: Any) -> NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    if parameters:
        notebook.cells = [cell for cell in notebook.cells if "recorded" not in cell.metadata.get("tags", [])]
    return papermill.execute_notebook(
        notebook,
        None,
        parameters,
        kernel_name="python3",
        kernel_manager_class=kernel_manager({}),
        progress_bar=False,
        shutdown_kernel="immediate",
    )


def _title(notebook: NotebookNode) -> str:
    """The heading on a notebook's first line."""
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def _navigation(current: str, titles: dict[str, str]) -> str:
    items = "".join(
        f'<li><a href="{name}"{" aria-current=page" * (name == current)}>{escape(title)}</a></li>'
        for name, title in titles.items()
        if name != _INDEX
    )
    home = f'<a href="{_INDEX}">{escape(titles[_INDEX])}</a>'
    return f"{home}<details><summary>Contents</summary><ul>{items}</ul></details>"


def _anchored(heading: re.Match) -> str:
    """With the id by which Markdown's links name it."""
    slug = re.sub(r"<.*?>|&.*?;|[^\w -]", "", heading[2]).lower().replace(" ", "-")
    return f'<h{heading[1]} id="{slug}">{heading[2]}</h{heading[1]}>'


def _page(notebook: NotebookNode, source: Path, navigation: str, names: dict[Path, str]) -> str:
    """The notebook as a whole HTML document, keeping only the links to files that the report `names`."""

    def relinked(link: re.Match) -> str:
        target, mark, section = link[2].partition("#")
        name = names.get((source.parent / target).resolve())
        return f"[{link[1]}]({name}{mark}{section})" if name else link[1]

    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _LOCAL_LINK.sub(relinked, cell.source)
        elif cell.cell_type == "code":
            # Panel announces itself with an empty output, which nbconvert would warn of.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    # The cells alone: nbconvert's own page would fetch scripts from the internet.
    exporter = HTMLExporter(
        template_file="base.html.j2",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    return Template(Path(__file__).with_name("report.html").read_text("utf-8")).substitute(
        title=escape(_title(notebook)),
        navigation=navigation,
        cells=_HEADING.sub(_anchored, exporter.from_notebook_node(notebook)[0]),
        code_colours=HtmlFormatter(style="friendly", nobackground=True).get_style_defs(".highlight"),
    )
