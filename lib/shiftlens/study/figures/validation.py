"""Forecasts and plans against what training then measured. `options` go to `style.framed`."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import holoviews as hv
import pandas as pd

from shiftlens.views.style import ACCENT, INK, MUTED, PALETTE, framed, legend_above, percent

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


def strategies_trained(trial: pd.DataFrame, **options: Any) -> hv.Overlay:
    """One setting, set of costs and metric of `validation.recorded_plan_trials`: a point a seed."""
    forecasts = trial.drop_duplicates("strategy").sort_values("forecast", ignore_index=True)
    place = forecasts.index.to_numpy()
    axes = [("accuracy", "Accuracy"), "place"]
    spans = (forecasts["forecast_low"], place, forecasts["forecast_high"], place)
    seeds = (trial["measured"], trial["strategy"].map(dict(zip(forecasts["strategy"], place, strict=True))))
    layers = [
        hv.Segments(spans, [*axes, "high", "same"], label="Forecast, 90%").opts(
            color=ACCENT, alpha=0.2, line_width=14, padding=0.05
        ),
        hv.Points(seeds, axes, label="Trained").opts(color=INK, size=4, alpha=0.7),
    ]
    frame = {
        "xformatter": percent(),
        "yticks": list(enumerate(forecasts["strategy"].str.capitalize())),
        "ylabel": "",
        "ylim": (-0.6, len(place) - 0.4),
        "legend_position": "bottom_right",
    }
    return framed(hv.Overlay(layers), **frame | options)
