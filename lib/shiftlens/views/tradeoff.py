"""The worst group's accuracy against overall accuracy, along a path of fixes."""

from typing import Any

import holoviews as hv
import pandas as pd

from shiftlens.views.style import ACCENT, INK, framed, percent

_AXES = ("overall", "Overall accuracy"), ("wga", "Worst group")


def trade_off_curve(curve: pd.DataFrame, as_is: dict[str, float], **options: Any) -> hv.Overlay:
    """With a cross for the model as it is, and a dot for `move_fix` to place."""
    layers = [
        hv.Curve(curve, *_AXES).opts(color=ACCENT, line_width=2),
        hv.Scatter(pd.DataFrame([as_is]), *_AXES, label="As it is").opts(color=INK, marker="x", size=10),
        hv.Scatter(curve[:1], *_AXES, label="Fixed").opts(color=ACCENT, size=12),
    ]
    frame = {"xformatter": percent(), "yformatter": percent(), "xticks": 4, "legend_position": "bottom_left"}
    return framed(hv.Overlay(layers), **frame | {"padding": 0.1} | options)


def move_fix(rendered: Any, figures: dict[str, float]) -> None:
    """Move the dot in `hv.render(trade_off_curve(…))`."""
    rendered.renderers[-1].data_source.data = {name: [figures[name]] for name, _ in _AXES}
