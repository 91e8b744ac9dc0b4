"""The widgets that Panel lacks. Each has its half for the browser in scripts/."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np
import panel as pn
import param
from panel.custom import JSComponent

from shiftlens.app.parts import styled
from shiftlens.app.scenario import Settings, written
from shiftlens.errors import InputError
from shiftlens.groups import Groups

File = tuple[str, str]  # its name and its text
Edit = tuple[int, str, str]  # the number of a column, the name of a group, and the text


class Slider(JSComponent):
    """A slider with typed entry, bound to one setting. Panel's has no log scale and hides bad numbers.

    Only the browser writes `entered` and only Python writes `shown`, so that late messages cannot cross.
    """

    label = param.String()
    entered = param.Dict({"turn": 0, "text": ""})
    shown = param.Dict()
    stops = param.List()

    _esm = "scripts/slider.js"

    def __init__(self, scenario: Settings, setting: str, *, logarithmic: bool = False) -> None:
        parameter = scenario.param[setting]
        super().__init__(
            label=parameter.label, stops=_stops(parameter, logarithmic), **styled("control", setting)
        )
        self._scenario, self._setting = scenario, setting
        self._show()
        self.param.watch(self._read, "entered")
        # Also when a preset leaves the value as it was, since the box may hold a refused one.
        scenario.param.watch(self._show, [setting, *{"preset"} & set(scenario.names)], onlychanged=False)

    def _read(self, *_: Any) -> None:
        try:
            self._scenario.enter(self._setting, self.entered["text"])
        except InputError as error:
            self._show(problem=f"{error} The results are still for {self.shown['text']}.")

    def _show(self, *_: Any, problem: str = "") -> None:
        text = written(getattr(self._scenario, self._setting))
        self.shown = {"turn": self.entered["turn"], "text": text, "problem": problem}


def _stops(parameter: param.Number, logarithmic: bool) -> list[float]:
    """The values that a handle can take, each once."""
    low, high = parameter.get_soft_bounds()
    is_whole = isinstance(parameter, param.Integer)
    step = 1 if is_whole else 0.01
    values = np.geomspace(low, high, 201) if logarithmic else np.arange(low, high + step / 2, step)
    rounded = np.array([float(f"{value:.3g}") for value in values])
    return np.unique(rounded.round() if is_whole else rounded).tolist()


class Sheet(JSComponent):
    """A table of text boxes with a row for each group. Edits name their group, so none lands in another."""

    shown = param.Dict()

    _esm = "scripts/sheet.js"

    def __init__(self, columns: Sequence[dict[str, str]], read: Callable[[list[Edit]], None]) -> None:
        """A column has a `title` and the placeholder `blank`. `read` gets edits, and must `lay_out` again."""
        super().__init__(shown={"turn": 0, "columns": columns, "groups": []}, **styled("sheet"))
        self._read, self._turn = read, 0

    def lay_out(self, groups: Groups, columns: list[list[str]]) -> None:
        """Beyond four groups, each class is a heading over its attribute values."""
        nested = len(groups) > 4 and min(groups.shape) > 1
        rows = [
            {"name": name, "heading": label if nested else "", "label": attribute if nested else name}
            for name, (label, attribute) in zip(groups.names, groups.pairs, strict=True)
        ]
        cells = [list(row) for row in zip(*columns, strict=True)]
        self.shown = self.shown | {"turn": self._turn, "groups": rows, "cells": cells}

    def _handle_msg(self, message: dict[str, Any]) -> None:
        self._turn = message["turn"]
        self._read([(edit["column"], edit["group"], edit["text"]) for edit in message["edits"]])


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
    """Awaits `start` once the browser shows it, and after every input. Results fade until that is done.

    A reopened notebook draws its saved output, which is the app as it began, so `content` is then sent anew.
    """

    _esm = "scripts/answered.js"

    def __init__(self, start: Callable[[], Awaitable[Any]], content: pn.Column) -> None:
        super().__init__(**styled("progress"))
        self._start, self._content = start, content
        self._drawing: float | None = None  # the number of the one that asked last

    async def _handle_msg(self, question: dict[str, float]) -> None:
        if self._drawing not in (None, question["drawing"]):
            parts = list(self._content)
            self._content.clear()
            self._content.extend(parts)
        self._drawing = question["drawing"]
        await self._start()
        self._send_msg(question)


class Browser(JSComponent):
    """Keeps the address, reports a lost server, and mends faults of Panel, Plotly and JupyterLab."""

    served = param.Boolean(doc="False in a notebook, whose address is not the app's to change.")
    behind = param.Boolean(allow_refs=True, doc="Fades the slow figures. Restyling them would end a drag.")
    query = param.String(doc="What follows the ? in the address.")

    _esm = "scripts/browser.js"
