"""Where the planner's runs come from: a bundled example, an uploaded file, or typed text."""

import re
from collections.abc import Mapping
from typing import Any

import panel as pn
import param

from shiftlens import table
from shiftlens.app.experiments import EXAMPLES, Experiment, example
from shiftlens.app.parts import alerts, box, choice, html, ignored, styled
from shiftlens.app.widgets import Download, File
from shiftlens.errors import InputError
from shiftlens.table.runs import read_datasets

MAX_UPLOAD_MB = 5

_HEADER = ",".join([*table.COUNTS, *table.ACCURACIES]) + "\n"
_ABOUT_EXAMPLES = '<p class="note">The examples are recorded runs; Waterbirds is a 256 px WebP copy.</p>'
_FORMAT = f"""<p class="note">Give a row for each run, with its counts n_00, n_01, … and its accuracies
acc_00, acc_01, … Or give a row for each run and group, with the columns run, label, attribute, n and
accuracy. Files may be CSV, TSV, Excel or Parquet, up to {MAX_UPLOAD_MB} MB; for more, start the app with
<code>shiftlens app RUNS</code>.</p>"""
_GIVE_AGAIN = {
    "upload": "A link does not hold an uploaded file. Upload it again; the rest of the form is kept.",
    "typed": "A link does not hold typed runs. Paste them again; the rest of the form is kept.",
    "given": "This link was made with other runs. Upload them; the rest of the form is kept.",
}


class Sources(pn.viewable.Viewer):
    kind = param.Selector(objects={"Choose": "example", "Upload": "upload", "Type or paste": "typed"})
    chosen = param.Parameter(doc="An `Experiment`, or None.")

    def __init__(self, given: Experiment | None = None) -> None:
        """`given` holds the runs that the app was started with."""
        super().__init__()
        self._given = given
        self._experiments: dict[str, Experiment] = {}
        self._picked = ""  # in the menu of experiments, which outlasts a look at other runs
        options = ({given.name: "given"} if given else {}) | {title: name for name, title in EXAMPLES.items()}
        self._example = pn.widgets.Select(label="Runs", options=options, **styled("example"))
        self._upload = pn.widgets.FileInput(accept=".csv,.tsv,.txt,.xlsx,.parquet", **styled("upload"))
        self._typed = pn.widgets.TextAreaInput(
            label="Your runs as text",
            value=_HEADER,
            rows=7,
            max_length=MAX_UPLOAD_MB * 10**6,
            **styled("typed"),
        )
        self._experiment = pn.widgets.Select(label="Experiment", visible=False, **styled("experiment"))
        self._download = Download("Download these runs", self._as_csv)
        self._problem = html()
        # Pressing this takes the focus from the text, which is what sends it.
        use = pn.widgets.Button(label="Use these runs", **styled())
        self._forms = {
            "example": box("stack tight", self._example, html(_ABOUT_EXAMPLES)),
            "upload": box("stack tight", self._upload, html(_FORMAT)),
            "typed": box("stack tight", self._typed, use, html(_FORMAT)),
        }
        self._read()
        self.param.watch(self._read, "kind")
        self._example.param.watch(self._read, "value")
        self._upload.param.watch(self._read, ["value", "filename"])
        self._typed.param.watch(self._read, "value")
        self._experiment.param.watch(self._choose, "value")

    def __panel__(self) -> pn.Column:
        return box(
            "stack tight",
            html("<h2>1. Your runs</h2>"),
            choice(self.param.kind),
            *self._forms.values(),
            self._experiment,
            self._problem,
            self._download,
        )

    def link(self) -> dict[str, str]:
        link = {"runs": self._example.value if self.kind == "example" else self.kind}
        if link["runs"] == "given" and len(self._experiments) > 1:
            link["experiment"] = str(list(self._experiments).index(self._experiment.value) + 1)
        return link

    def read_link(self, query: Mapping[str, str]) -> list[str]:
        """Choose the link's runs, and say what could not be used."""
        runs = query.get("runs", self._example.value)
        if runs in self._example.values:
            self._example.value = runs
            numbered = {str(number): label for number, label in enumerate(self._experiments, 1)}
            if (number := query.get("experiment", "1")) not in numbered:
                return [ignored(f"experiment must be from 1 to {len(numbered)}; got {number!r:.60}.")]
            self._experiment.value = numbered[number]
        elif runs in _GIVE_AGAIN:
            self.kind = "typed" if runs == "typed" else "upload"
            self._problem.object = alerts(_GIVE_AGAIN[runs])
        else:
            return [ignored(f"runs must be one of {', '.join(self._example.values)}.")]
        return []

    def _read(self, *_: Any) -> None:
        for kind, form in self._forms.items():
            form.visible = kind == self.kind
        self._experiments, self._problem.object = {}, ""
        try:
            if whole := self._whole():
                self._experiments = whole.split()
        except InputError as error:
            self._problem.object = alerts(error.cause)
        finally:
            labels = list(self._experiments)
            label = self._picked if self._picked in labels else next(iter(labels), None)
            self._experiment.param.update(options=labels, value=label, visible=len(labels) > 1)
            self._choose()

    def _whole(self) -> Experiment | None:
        if self.kind == "example":
            return self._given if self._example.value == "given" else example(self._example.value)
        if self.kind == "upload" and self._upload.filename:
            name = self._upload.filename
            content = self._upload.value or b""
        elif self.kind == "typed" and self._typed.value.strip() not in ("", _HEADER.strip()):
            name = "The typed table"
            content = _with_fitting_header(self._typed.value).encode()
        else:
            return None
        return Experiment(name, read_datasets(content, name, MAX_UPLOAD_MB * 10**6))

    def _choose(self, *_: Any) -> None:
        chosen = self._experiments.get(self._experiment.value)
        if len(self._experiments) > 1:
            self._picked = self._experiment.value
        self._download.visible = chosen is not None
        if chosen is not self.chosen:
            self.chosen = chosen

    async def _as_csv(self) -> File | None:
        return self.chosen and (self.chosen.file, table.export_csv(self.chosen.runs))


def _with_fitting_header(text: str) -> str:
    """Rows pasted under the header that the box starts with have their own separator, or their own header."""
    if not text.startswith(_HEADER):
        return text
    rows = text.removeprefix(_HEADER).lstrip("\r\n")
    first = rows.partition("\n")[0]
    if re.search("acc", first, re.IGNORECASE):
        return rows
    return _HEADER.replace(",", next((mark for mark in "\t;" if mark in first), ",")) + rows
