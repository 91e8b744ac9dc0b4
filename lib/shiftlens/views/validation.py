"""Forecasts and plans against what training then measured. `options` go to `style.framed`."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import holoviews as hv
import pandas as pd

from shiftlens.views.style import ACCENT, MUTED, PALETTE, framed, legend_above, percent

_RIVALS = {
    "theory": "The paper's theory",
    "regression": "Regression",
    "power_law": "Power law",
    "rolf": "Rolf",
}
_MARKERS = ("x", "cross", "square", "triangle")  # two rivals often forecast the same


def forecast_against_measured(
    outcomes: pd.DataFrame, rivals: Iterable[str] = tuple(_RIVALS), **options: Any
) -> hv.Overlay:
    """One setting and metric of `validation.validate`, with the forecast's 90% intervals.

    `rivals` are the columns of other forecasts to draw.
    """
    axes = [("measured", "Measured"), ("predicted", "Predicted")]
    measured = outcomes["measured"]
    ends = [measured.min(), measured.max()]
    layers = [hv.Curve((ends, ends), *axes).opts(color=MUTED, line_width=1, padding=0.04)]
    drawn = outcomes.filter(rivals).dropna(axis="columns")
    for column, colour, marker in zip(drawn, cycle(PALETTE[3:]), cycle(_MARKERS)):
        points = hv.Scatter((measured, outcomes[column]), *axes, label=_RIVALS.get(column, column))
        layers.append(points.opts(color=colour, size=7, marker=marker, fill_alpha=0))
    intervals = hv.Segments((measured, outcomes["low"], measured, outcomes["high"]), [*axes, "same", "high"])
    layers += [
        intervals.opts(color=ACCENT, alpha=0.35),
        hv.Scatter((measured, outcomes["forecast"]), *axes, label="Forecast").opts(color=ACCENT, size=5),
    ]
    frame = {"xformatter": percent(), "yformatter": percent(), "height": 400, **legend_above(2)}
    return framed(hv.Overlay(layers), **frame | options)
