"""A slider with typed entry, bound to one setting."""

import math
from typing import Any

import panel as pn

from shiftlens.app.parts import alerts, box, html, styled
from shiftlens.app.scenario import Scenario
from shiftlens.errors import InputError


class Control(pn.viewable.Viewer):
    """Panel's editable slider has no log scale, and answers a bad number by silently changing it."""

    def __init__(self, scenario: Scenario, setting: str, *, logarithmic: bool = False) -> None:
        super().__init__()
        self._scenario, self._setting, self._logarithmic = scenario, setting, logarithmic
        parameter = scenario.param[setting]
        self._travel = parameter.get_soft_bounds()
        start, end = map(self._position_of, self._travel)
        self.slider = pn.widgets.FloatSlider(
            start=start,
            end=end,
            value=start,
            step=(end - start) / 200 if logarithmic else 0.01,
            show_value=False,
            **styled("slider"),
        )
        self.entry = pn.widgets.TextInput(label=parameter.label, max_length=30, **styled("entry"))
        self._problem = html()
        self._dragged_to: float | str | None = None
        self._shown = ("", start)
        self._show()
        self.slider.param.watch(self._dragged, "value")
        self.entry.param.watch(self._typed, "value")
        scenario.param.watch(self._show, setting)

    def __panel__(self) -> pn.Column:
        return box(f"control {self._setting}", self.entry, self.slider, self._problem)

    def _position_of(self, value: float) -> float:
        low, high = self._travel
        value = min(max(value, low), high)
        return math.log10(value) if self._logarithmic else value

    def _dragged(self, event: Any) -> None:
        if event.new != self._shown[1]:
            value = 10**event.new if self._logarithmic else event.new
            self._dragged_to = self._scenario.parse(self._setting, f"{value:.3g}")
            setattr(self._scenario, self._setting, self._dragged_to)

    def _typed(self, event: Any) -> None:
        try:
            if event.new != self._shown[0]:
                setattr(self._scenario, self._setting, self._scenario.parse(self._setting, event.new))
            self._problem.object = ""
        except InputError as error:
            self._problem.object = alerts(str(error))

    def _show(self, *_: Any) -> None:
        value = getattr(self._scenario, self._setting)
        # Sending a rounded position back to a handle that is being dragged would make it stutter.
        position = self.slider.value if value == self._dragged_to else self._position_of(value)
        self._dragged_to = None
        self._shown = (f"{value:.10g}", position)
        self.entry.value, self.slider.value = self._shown
        self._problem.object = ""
