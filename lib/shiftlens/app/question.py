"""The planner's form: the goal, the samples in hand and what more would cost."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import panel as pn
import param

from shiftlens.app.parts import alerts, box, choice, html, ignored, styled
from shiftlens.app.scenario import written
from shiftlens.app.widgets import Sheet
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Groups
from shiftlens.table.numbers import Kind, read_number


class Field(NamedTuple):
    title: str
    kind: Kind
    start: str = ""
    blank: str = ""  # what leaving it empty means, where that is allowed


# The keys are the planner's arguments, the command's flags and the names in a link.
COLUMNS = {
    "have": Field("You have", "count"),
    "cost": Field("Cost of one", "number", start="1"),
    "available": Field("Available", "count", blank="any"),
    "mix": Field("Share in use", "number", blank="auto"),
}
AMOUNTS = {
    "budget": Field("Budget, in the units of the costs", "number", start="500"),
    "target": Field("Target accuracy", "proportion", start="80%"),
    "confidence": Field("Chance of reaching it", "proportion", blank="optional"),
    "min_overall": Field("Lowest overall accuracy allowed", "proportion", blank="optional"),
}
_ASKED_FOR = {"budget": ("budget", "min_overall"), "target": ("target", "confidence", "min_overall")}
_SEPARATOR = ";"  # between a column's cells in a link
_HELP = """<p class="note">“Share in use” is the mix of groups that the model will meet, in any unit, and
weights overall accuracy. Left empty, it is the mix that you have.
You can paste cells from a spreadsheet.</p>"""


class Question(pn.viewable.Viewer):
    goal = param.Selector(objects={"Spend a budget": "budget", "Reach a target": "target"})
    raising = param.Selector(objects={"Worst group": "wga", "Adjusted (mean)": "aa", "Overall": "overall"})
    edited = param.Event()

    def __init__(self) -> None:
        super().__init__()
        self._groups: Groups | None = None
        self._start: dict[str, list[str]] = {}
        self._typed: dict[str, list[str]] = {}  # the columns that differ from the start
        self._sheet = Sheet([field._asdict() for field in COLUMNS.values()], self._entered)
        self._notice = html()
        self._amounts = {
            name: pn.widgets.TextInput(
                label=field.title,
                value=field.start,
                placeholder=field.blank,
                max_length=30,
                **styled("entry"),
            )
            for name, field in AMOUNTS.items()
        }
        self._changed()
        self.param.watch(self._changed, ["goal", "raising"])
        for entry in self._amounts.values():
            entry.param.watch(self._changed, "value")

    def __panel__(self) -> pn.Column:
        return box(
            "stack tight",
            html("<h2>2. The accuracy to raise</h2>", "step"),
            choice(self.param.raising),
            choice(self.param.goal),
            *self._amounts.values(),
            html("<h2>3. Your data, and the price of more</h2>", "step"),
            self._notice,
            self._sheet,
            html(_HELP),
        )

    def lay_out(self, groups: Groups, have: Floats) -> None:
        """Give each group a row. What the visitor has typed stays if it fits the new groups."""
        same_shape = self._groups is None or self._groups.shape == groups.shape
        kept = {
            name: cells for name, cells in self._typed.items() if same_shape and len(cells) == len(groups)
        }
        reset = f"The table starts afresh: its numbers were not for these {len(groups)} groups."
        self._notice.object = alerts(reset) if kept != self._typed else ""
        self._groups, self._typed = groups, kept
        self._start = {name: [field.start] * len(groups) for name, field in COLUMNS.items()}
        self._start["have"] = [f"{count:.0f}" for count in have]
        self._sheet.lay_out(groups, list((self._start | kept).values()))

    def arguments(self) -> dict[str, Any]:
        """For `Forecaster.plan`, without the fields that were left empty."""
        assert self._groups is not None
        found: dict[str, Any] = {"metric": self.raising}
        for name, cells in (self._start | self._typed).items():
            field = COLUMNS[name]
            if field.blank and not "".join(cells).strip():
                continue
            found[name] = [
                np.inf if name == "available" and not text.strip() else _number(name, text, group)
                for text, group in zip(cells, self._groups.names, strict=True)
            ]
        for name in _ASKED_FOR[self.goal]:
            if (text := self._amounts[name].value).strip() or not AMOUNTS[name].blank:
                found[name] = _number(name, text)
        return found

    def link(self) -> dict[str, str]:
        """The form as it was typed."""
        amounts = {name: entry.value for name, entry in self._amounts.items()}
        return (
            {"raising": self.raising, "goal": self.goal}
            | {name: text for name, text in amounts.items() if text != AMOUNTS[name].start}
            | {name: _SEPARATOR.join(cells) for name, cells in self._typed.items()}
        )

    def read_link(self, query: Mapping[str, str]) -> list[str]:
        """Fill in the form, and say what could not be used. Bad numbers show in their boxes."""
        problems = []
        for name in filter(query.__contains__, ("goal", "raising")):
            if query[name] in self.param[name].objects:
                setattr(self, name, query[name])
            else:
                problems.append(ignored(f"{name} must be one of {', '.join(self.param[name].objects)}."))
        for name in filter(query.__contains__, AMOUNTS):
            self._amounts[name].value = query[name]
        self._typed = {name: query[name].split(_SEPARATOR) for name in COLUMNS if name in query}
        return problems

    def _entered(self, columns: list[list[str]]) -> None:
        entered = zip(COLUMNS, columns, strict=True)
        self._typed = {name: cells for name, cells in entered if cells != self._start[name]}
        self._notice.object = ""
        self.edited = True

    def _changed(self, *_: Any) -> None:
        for name, entry in self._amounts.items():
            entry.visible = name in _ASKED_FOR[self.goal]
        self.edited = True


def command(file: str, arguments: dict[str, Any]) -> str:
    """The same question for the command line."""
    words = ["shiftlens", "plan", file]
    for name, value in arguments.items():
        text = value if isinstance(value, str) else ",".join(map(written, np.atleast_1d(value)))
        if name != "cost" or set(value) != {1}:
            words += ["--" + name.replace("_", "-"), text]
    return shlex.join(words)


def in_the_forms_words(message: str) -> str:
    """The planner's messages open with the name of the argument at fault."""
    fields = COLUMNS | AMOUNTS
    names = "|".join(fields)
    return re.sub(rf"^({names})\b", lambda found: f"“{fields[found[1]].title}”", message)


def _number(name: str, text: str, group: str = "") -> float:
    field = (COLUMNS | AMOUNTS)[name]
    title = f"“{field.title}”" + (f" for {group}" if group else "")
    if not text.strip():
        raise InputError(f"{title} is empty. Enter a number.")
    value = read_number(text, title, field.kind)
    if value < 0 or (name == "cost" and value == 0) or (np.isinf(value) and name != "available"):
        raise InputError(f"{title} must be {'above' if name == 'cost' else 'at least'} 0; got {text!r}.")
    return value
