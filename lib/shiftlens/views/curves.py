"""The theory's accuracy against the strength of a shift and against separability (figures 3, 4 and 6)."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import numpy as np
from bokeh.palettes import viridis

from shiftlens.groups import SHIFTS, Mix
from shiftlens.theory.prediction import predict
from shiftlens.views.style import (
    ACCENT,
    INK,
    METRIC_LABELS,
    SHIFT_COLOURS,
    SHIFT_LABELS,
    framed,
    legend_above,
    percent,
)

AA, WGA = METRIC_LABELS
ZETA = np.r_[np.linspace(0.5, 0.98, 49), np.linspace(0.981, 0.999, 19)]
SEPARABILITY_LABELS = {"m1": "m₁, how clear the class is", "m2": "m₂, how clear the attribute is"}


def against_zeta(*, m1: float, m2: float, metric: str = AA, **options: Any) -> hv.Overlay:
    """Each typical shift alone, from balanced to extreme."""
    axes = (("zeta", "ζ, share of the two majority groups"), (metric, METRIC_LABELS[metric]))
    curves = [
        hv.Curve(
            (ZETA, getattr(predict(Mix.typical(shift, ZETA), m1=m1, m2=m2), metric)),
            *axes,
            label=SHIFT_LABELS[shift],
        ).opts(color=SHIFT_COLOURS[shift], line_width=2, framewise=True)
        for shift in SHIFTS
    ]
    overlay = hv.Overlay(curves)
    return framed(
        overlay,
        ylim=_room(overlay.range(metric)),
        yformatter=percent(),
        legend_position="bottom_left",
        **options,
    )


def against_separability(
    mix: Mix, varied: str, *, m1: float, m2: float, metric: str = AA, **options: Any
) -> hv.Overlay:
    """One mix as `varied` ("m1" or "m2") changes on a log scale, with a dot at the given values."""
    given: dict[str, Any] = {"m1": m1, "m2": m2}
    here = given[varied]
    values = np.geomspace(0.01, max(here, 50 if varied == "m1" else 1000), 120)
    values = np.union1d(values, [here] if here > 0 else [])
    accuracy = getattr(predict(mix, **{**given, varied: values}), metric)
    axes = ((varied, SEPARABILITY_LABELS[varied]), (metric, METRIC_LABELS[metric]))
    curve = hv.Curve((values, accuracy), *axes).opts(color=ACCENT, line_width=2, framewise=True)
    dot = hv.Scatter((values[values == here], accuracy[values == here]), *axes)
    return framed(
        curve * dot.opts(color=INK, size=8, framewise=True),
        logx=True,
        ylim=_room(curve.range(metric)),
        xformatter="%g",
        yformatter=percent(),
        **options,
    )


def separability_map(mix: Mix, *, largest: float = 10, metric: str = AA) -> hv.Image:
    """One mix over the plane of m₁ and m₂."""
    values = np.linspace(0, largest, 101)[1:]
    accuracy = getattr(predict(mix, m1=values, m2=values[:, None]), metric)
    image = hv.Image((values, values, accuracy), list(SEPARABILITY_LABELS.items()), metric)
    return framed(
        image,
        cmap="viridis",
        colorbar=True,
        cformatter=percent(),
        clabel="",
        title=METRIC_LABELS[metric],
        tools=["hover"],
        show_grid=False,
    )


def separability_family(
    mix: Mix, varied: str, others: Sequence[float], *, largest: float = 10, metric: str = AA
) -> hv.Overlay:
    """One mix as `varied` ("m1" or "m2") changes, a line for each value of the other one in `others`."""
    other, symbol = ("m2", "m₂") if varied == "m1" else ("m1", "m₁")
    values = np.linspace(0, largest, 201)[1:]
    axes = ((varied, SEPARABILITY_LABELS[varied]), (metric, METRIC_LABELS[metric]))
    curves = [
        hv.Curve(
            (values, getattr(predict(mix, **{varied: values, other: np.asarray(fixed)}), metric)),
            *axes,
            label=f"{symbol} = {fixed:g}",
        ).opts(color=colour, line_width=2)
        for fixed, colour in zip(others, viridis(len(others) + 1), strict=False)
    ]
    return framed(hv.Overlay(curves), yformatter=percent(), height=370, **legend_above(3))


def adjusted_against_worst(mixes: Mix, *, m1: float, m2: float) -> hv.Overlay:
    """How many of `mixes` reach each pair of WGA and AA, under the paths of the three typical shifts."""
    axes = [(metric, METRIC_LABELS[metric]) for metric in (WGA, AA)]
    cloud = predict(mixes, m1=m1, m2=m2)
    count, x, y = np.histogram2d(cloud.worst_group_accuracy.ravel(), cloud.adjusted_accuracy.ravel(), 200)
    density = hv.Image(
        ((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2, np.where(count > 0, count, np.nan).T), axes, "mixes"
    ).opts(cmap=["#c6d7ec", "#a3bfe0", "#7fa6d3", "#5b8cc4"], cnorm="eq_hist")
    paths = []
    for shift in SHIFTS:
        typical = predict(Mix.typical(shift, np.linspace(0.5, 0.98, 25)), m1=m1, m2=m2)
        points = hv.Scatter(
            (typical.worst_group_accuracy, typical.adjusted_accuracy), *axes, label=SHIFT_LABELS[shift]
        )
        paths.append(points.opts(color=SHIFT_COLOURS[shift], marker="square", size=6))
    return framed(
        hv.Overlay([density, *paths]),
        width=640,
        height=420,
        xlim=(x[0] - 0.01, x[-1] + 0.01),
        ylim=(y[0] - 0.005, y[-1] + 0.005),
        xformatter=percent(),
        yformatter=percent(),
        legend_position="bottom_right",
    )


def _room(span: tuple[float, float]) -> tuple[float, float]:
    """Axis limits a point apart at least, so that a flat line neither shows rounding noise nor 200%."""
    low, high = span
    margin = max(0.05 * (high - low), 0.005)
    return low - margin, high + margin
