"""The widgets that Panel lacks. Each has its half for the browser in scripts/."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import param
from panel.custom import JSComponent

from shiftlens.app.parts import styled
from shiftlens.app.scenario import Scenario, written
from shiftlens.errors import InputError
from shiftlens.groups import Groups

File = tuple[str, str]  # its name and its text


class Slider(JSComponent):
    """A slider with typed entry, bound to one setting. Panel's has no log scale and hides bad numbers.

    Only the browser writes `entered` and only Python writes `shown`, so that late messages cannot cross.
    """

    label = param.String()
    entered = param.Dict({"turn": 0, "text": ""})
    shown = param.Dict()
    travel = param.List()
    logarithmic = param.Boolean()

    _esm = "scripts/slider.js"

    def __init__(self, scenario: Scenario, setting: str, *, logarithmic: bool = False) -> None:
        parameter = scenario.param[setting]
        super().__init__(
            label=parameter.label,
            travel=list(parameter.get_soft_bounds()),
            logarithmic=logarithmic,
            **styled("control", setting),
        )
        self._scenario, self._setting = scenario, setting
        self._show()
        self.param.watch(self._read, "entered")
        # Also when a preset leaves the value as it was, since the box may hold a refused one.
        scenario.param.watch(self._show, [setting, "preset"], onlychanged=False)

    def _read(self, *_: Any) -> None:
        try:
            self._scenario.enter(self._setting, self.entered["text"])
        except InputError as error:
            self._show(problem=f"{error} The results are still for {self.shown['text']}.")

    def _show(self, *_: Any, problem: str = "") -> None:
        text = written(getattr(self._scenario, self._setting))
        self.shown = {"turn": self.entered["turn"], "text": text, "problem": problem}


class Sheet(JSComponent):
    """A table of text boxes with a row for each group. As with `Slider`, each side writes one parameter."""

    entered = param.Dict({"version": None})
    shown = param.Dict()

    _esm = "scripts/sheet.js"

    def __init__(self, columns: Sequence[dict[str, str]], read: Callable[[list[list[str]]], None]) -> None:
        """A column has a `title` and the placeholder `blank`. After each edit, `read` gets every column."""
        super().__init__(shown={"version": 0, "columns": columns, "groups": []}, **styled("sheet"))
        self._read = read
        self.param.watch(self._edited, "entered")

    def lay_out(self, groups: Groups, columns: list[list[str]]) -> None:
        """Beyond four groups, each class is a heading over its attribute values."""
        nested = len(groups) > 4 and min(groups.shape) > 1
        rows = [
            {"name": name, "heading": label if nested else "", "label": attribute if nested else name}
            for name, (label, attribute) in zip(groups.names, groups.pairs, strict=True)
        ]
        self.shown = self.shown | {
            "version": self.shown["version"] + 1,
            "groups": rows,
            "cells": _turned(columns),
        }

    def _edited(self, *_: Any) -> None:
        if self.entered["version"] == self.shown["version"]:
            self._read(_turned(self.entered["cells"]))


class Download(JSComponent):
    """A button that saves the file that `make` gives, if it gives one. `make` may take its time."""

    label = param.String()

    _esm = "scripts/download.js"

    def __init__(self, label: str, make: Callable[[], Awaitable[File | None]]) -> None:
        super().__init__(label=label, **styled("download"))
        self._make = make

    async def _handle_msg(self, _: Any) -> None:
        if file := await self._make():
            self._send_msg({"name": file[0], "text": file[1]})


class WhenDrawn(JSComponent):
    """Calls `start` once the browser shows it. What a notebook's kernel sends any earlier is lost."""

    drawings = param.Integer()

    _esm = "export function render({ model }) { model.drawings += 1 }"

    def __init__(self, start: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(visible=False)
        self.param.watch(start, "drawings")


class Browser(JSComponent):
    """Keeps the address, reports a lost server, and mends faults of Panel, Plotly and JupyterLab."""

    served = param.Boolean(doc="False in a notebook, whose address is not the app's to change.")
    query = param.String(doc="What follows the ? in the address.")

    _esm = "scripts/browser.js"


def _turned(cells: list[list[str]]) -> list[list[str]]:
    return [list(line) for line in zip(*cells, strict=True)]
