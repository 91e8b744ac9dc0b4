"""The planner's form: the goal, the samples in hand and what more would cost."""

import re
import shlex
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import panel as pn
import param

from shiftlens.app.parts import alerts, box, choice, html, ignored, styled
from shiftlens.app.scenario import written
from shiftlens.app.widgets import Edit, Sheet
from shiftlens.errors import InputError
from shiftlens.groups import BINARY, Floats, Groups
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
_FIELDS = COLUMNS | AMOUNTS
_ASKED_FOR = {"budget": ("budget", "min_overall"), "target": ("target", "confidence", "min_overall")}
FOR_GROUPS = "groups"  # in a link: a checksum of the groups that its columns are for
_SEPARATOR = ";"  # between a column's cells in a link
_LEFT_OUT = "Numbers that were typed for other groups are not used here."
_HELP = """<p class="note">“Share in use” is the mix of groups that the model will meet, in any unit, and
weights overall accuracy. Left empty, it is the mix that you have.
You can paste cells from a spreadsheet.</p>"""


class Question(pn.viewable.Viewer):
    goal = param.Selector(objects={"Spend a budget": "budget", "Reach a target": "target"})
    raising = param.Selector(objects={"Worst group": "wga", "Adjusted (mean)": "aa", "Overall": "overall"})
    edited = param.Event()

    def __init__(self) -> None:
        super().__init__()
        self._groups = BINARY
        self._keys: list[str] = []  # what each group is known by
        self._start: dict[str, list[str]] = {}
        self._typed: dict[tuple[str, str], str] = {}  # by column and key, also for runs that are not on show
        self._linked: dict[str, str] = {}  # a link's columns, until there are groups for them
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

    def lay_out(self, groups: Groups, have: Floats, source: str = "") -> None:
        """Give each group a row. What was typed goes by name, and for groups without names by `source`."""
        is_named = groups != Groups.numbered(*groups.shape)
        self._groups = groups
        self._keys = [name if is_named else f"{source} {name}" for name in groups.names]
        self._start = {name: [field.start] * len(groups) for name, field in COLUMNS.items()}
        self._start["have"] = [f"{count:.0f}" for count in have]
        if self._linked.get(FOR_GROUPS, self._checksum) == self._checksum:
            for name in filter(self._linked.__contains__, COLUMNS):
                if len(cells := self._linked[name].split(_SEPARATOR)) == len(groups):
                    del self._linked[name]
                    for row, text in enumerate(cells):
                        self._type(name, row, text)
        unused = {key for _, key in self._typed} - set(self._keys) or self._linked.keys() & COLUMNS
        self._notice.object = alerts(_LEFT_OUT) if unused else ""
        self._sheet.lay_out(groups, list(self._columns().values()))

    def arguments(self) -> dict[str, Any]:
        """For `Forecaster.plan`, without the fields that were left empty."""
        found: dict[str, Any] = {"metric": self.raising}
        for name, cells in self._columns().items():
            if all(_is_left_out(name, text) for text in cells):
                continue
            found[name] = [
                np.inf if name == "available" and _is_left_out(name, text) else _number(name, text, group)
                for text, group in zip(cells, self._groups.names, strict=True)
            ]
            amounts = [text for text, value in zip(cells, found[name], strict=True) if 0 < value < np.inf]
            if len({"%" in text for text in amounts}) > 1:
                raise InputError(f"“{COLUMNS[name].title}” needs a % sign in every cell, or in none.")
        for name in _ASKED_FOR[self.goal]:
            if not _is_left_out(name, text := self._amounts[name].value):
                found[name] = _number(name, text)
        return found

    def link(self) -> dict[str, str]:
        """The form as it was typed."""
        amounts = {name: entry.value for name, entry in self._amounts.items()}
        columns = {
            name: _SEPARATOR.join(cells)
            for name, cells in self._columns().items()
            if cells != self._start[name]
        }
        if not self._keys:  # there are no runs yet
            columns = self._linked
        elif columns:
            columns[FOR_GROUPS] = self._checksum
        return (
            {"raising": self.raising, "goal": self.goal}
            | {name: text for name, text in amounts.items() if text != AMOUNTS[name].start}
            | columns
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
        self._linked = {name: query[name] for name in (*COLUMNS, FOR_GROUPS) if name in query}
        return problems

    @property
    def _checksum(self) -> str:
        return f"{zlib.crc32(str(self._keys).encode()):x}"

    def _columns(self) -> dict[str, list[str]]:
        return {
            name: [self._typed.get((name, key), text) for key, text in zip(self._keys, start, strict=True)]
            for name, start in self._start.items()
        }

    def _type(self, name: str, row: int, text: str) -> None:
        self._typed[name, self._keys[row]] = text
        if text == self._start[name][row]:
            del self._typed[name, self._keys[row]]

    def _entered(self, edits: list[Edit]) -> None:
        for column, group, text in edits:
            if group in self._groups.names:  # it is not if the runs changed meanwhile
                self._type(list(COLUMNS)[column], self._groups.names.index(group), text)
        self._notice.object = ""
        self._sheet.lay_out(self._groups, list(self._columns().values()))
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
    names = "|".join(_FIELDS)
    return re.sub(rf"^({names})\b", lambda found: f"“{_FIELDS[found[1]].title}”", message)


def _is_left_out(name: str, text: str) -> bool:
    """Whether a box that may be empty is, or holds the word that it shows when it is."""
    blank = _FIELDS[name].blank
    return bool(blank) and text.strip().lower() in ("", blank)


def _number(name: str, text: str, group: str = "") -> float:
    field = _FIELDS[name]
    title = f"“{field.title}”" + (f" for {group}" if group else "")
    if not text.strip():
        raise InputError(f"{title} is empty. Enter a number.")
    value = read_number(text, title, field.kind)
    if value < 0 or (name == "cost" and value == 0) or (np.isinf(value) and name != "available"):
        raise InputError(f"{title} must be {'above' if name == 'cost' else 'at least'} 0; got {text!r}.")
    return value
