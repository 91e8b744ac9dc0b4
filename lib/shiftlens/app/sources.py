"""Where the planner's runs come from: a bundled example, an uploaded file, or typed text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import panel as pn
import param

from shiftlens import table
from shiftlens.app.parts import alerts, box, choice, html, styled
from shiftlens.errors import InputError
from shiftlens.forecasting.recorded import SETTINGS, pilot_runs

MAX_UPLOAD_MB = 5

_EXAMPLES = ("waterbirds", "waterbirds_finetuned", "mnist")
_BLANK = ",".join([*table.COUNTS, *table.ACCURACIES]) + "\n"
_ABOUT_EXAMPLES = '<p class="note">The examples are recorded runs; Waterbirds is a 256 px WebP copy.</p>'
_FORMAT = f"""<p class="note">One row a run, with its counts n_00 … n_11 and its accuracies acc_00 … acc_11.
Add n_test_00 … n_test_11 if you have them. CSV, TSV, Excel or Parquet, up to {MAX_UPLOAD_MB} MB; for more,
start the app with <code>shiftlens app RUNS</code>.</p>"""


class Sources(pn.viewable.Viewer):
    kind = param.Selector(objects={"Choose": "example", "Upload": "upload", "Type or paste": "typed"})
    chosen = param.Parameter(doc="The name and rows of one experiment, or None.")

    def __init__(self, given: dict[str, pd.DataFrame]) -> None:
        """`given` holds runs that the app was started with, by name."""
        super().__init__()
        self._tables: dict[str, Callable[[], pd.DataFrame]] = {
            name: runs.copy for name, runs in given.items()
        }
        self._tables |= {SETTINGS[name].title: partial(pilot_runs, name) for name in _EXAMPLES}
        self._experiments: dict[str, pd.DataFrame] = {}
        self._name = ""
        self._example = pn.widgets.Select(label="Runs", options=list(self._tables), **styled("example"))
        self._upload = pn.widgets.FileInput(accept=".csv,.tsv,.txt,.xlsx,.parquet", **styled("upload"))
        self._typed = pn.widgets.TextAreaInput(
            label="Your runs as text",
            value=_BLANK,
            rows=7,
            max_length=MAX_UPLOAD_MB * 10**6,
            **styled("typed"),
        )
        self._experiment = pn.widgets.Select(label="Experiment", visible=False, **styled("experiment"))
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
        use.on_click(self._read)
        self._experiment.param.watch(self._choose, "value")

    def __panel__(self) -> pn.Column:
        return box(
            "stack tight", choice(self.param.kind), *self._forms.values(), self._experiment, self._problem
        )

    def _read(self, *_: Any) -> None:
        for kind, form in self._forms.items():
            form.visible = kind == self.kind
        self._experiments, self._problem.object = {}, ""
        try:
            if found := self._runs():
                self._name, self._experiments = found[0], _experiments(found[1])
        except InputError as error:
            self._problem.object = alerts(str(error))
        names = list(self._experiments)
        self._experiment.param.update(options=names, value=next(iter(names), None), visible=len(names) > 1)
        self._choose()

    def _runs(self) -> tuple[str, pd.DataFrame] | None:
        if self.kind == "example":
            return self._example.value, self._tables[self._example.value]()
        if self.kind == "upload" and self._upload.filename:
            name, content = self._upload.filename, self._upload.value or b""
        elif self.kind == "typed" and self._typed.value != _BLANK:
            name, content = "The typed table", self._typed.value.encode()
        else:
            return None
        return name, table.read_runs(content, name, max_bytes=MAX_UPLOAD_MB * 10**6)

    def _choose(self, *_: Any) -> None:
        experiment = self._experiment.value
        if experiment in self._experiments:
            self.chosen = (
                f"{self._name} ({experiment})" if experiment else self._name,
                self._experiments[experiment],
            )
        else:
            self.chosen = None


def _experiments(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows of each experiment, named by the settings that differ."""
    differing = [
        column for column in table.SETTING_COLUMNS if column in runs and len(runs[column].unique()) > 1
    ]
    return {
        ", ".join(f"{column} = {value}" for column, value in values.items()): rows
        for values, rows in table.split_by(runs, differing)
    }
