"""Measured accuracy under the typical shifts beside the calibrated theory (figures 4 and 7 to 13)."""

from collections.abc import Mapping, Sequence

import holoviews as hv
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shiftlens.study.typical_shifts import ShiftCurve
from shiftlens.views.style import INK, SHIFT_COLOURS, SHIFT_LABELS, framed, percent

_AXES = ("ζ (logit scale)", "Adjusted accuracy")
_TICKS = [(float(logit(zeta)), f"{zeta:g}") for zeta in (0.5, 0.7, 0.9, 0.99, 0.999)]
_DASHES = {"Two runs": "dashed", "One run": "solid"}  # as in the paper


def shift_panel(curve: ShiftCurve, **options: object) -> hv.Overlay:
    """One `curve`'s AA against ζ. `options` go to `framed`.

    Lines are the theory. Points are means with their SD over seeds, and the ringed ones calibrated it.
    """
    colour, measured = SHIFT_COLOURS[curve.shift], curve.measured
    x = logit(measured.index.to_numpy())
    fine = np.linspace(x[0], x[-1], 60)
    lines = [
        hv.Curve((fine, solution), *_AXES, label=estimate).opts(color=INK, line_dash=dash, line_width=1.2)
        for estimate, dash in _DASHES.items()
        if estimate in curve.fits
        for solution in curve.predicted(estimate, expit(fine))
    ]
    spread = measured["sd"].fillna(0)
    bars = hv.Segments((x, measured["mean"] - spread, x, measured["mean"] + spread), [*_AXES, "same", "high"])
    points = hv.Scatter((x, measured["mean"]), *_AXES, label="Measured").opts(color=colour, size=7)
    used = measured["mean"][list(curve.calibration)]
    rings = hv.Scatter((logit(used.index.to_numpy()), used), *_AXES).opts(color=colour, size=14, fill_alpha=0)
    layout = {"width": 310, "height": 290, "padding": 0.06, "title": SHIFT_LABELS[curve.shift]}
    figure = hv.Overlay([*lines, bars.opts(color=colour), points, rings])
    return framed(
        figure, xticks=_TICKS, yformatter=percent(), legend_position="bottom_left", **layout | options
    )


def shift_panels(curves: Sequence[ShiftCurve], title: str) -> hv.Layout:
    """The `curves` of one experiment side by side under `title`, on one scale."""
    limits = {"ylim": (0.45, 1.02)}
    panels = [
        shift_panel(curve, show_legend=curve is curves[-1] and len(curves) > 1, **limits) for curve in curves
    ]
    return hv.Layout(panels).opts(title=title, toolbar=None, shared_axes=False)


def error_table(experiments: Mapping[str, Sequence[ShiftCurve]]) -> pd.DataFrame:
    """A table of text for the curves of `experiments`, which are by name.

    It has a row for each estimate, with its error in points of AA at the values of ζ that it has not seen.
    """
    rows = [
        {
            "Experiment": name,
            "Shift": SHIFT_LABELS[curve.shift],
            "Estimate": score["estimate"],
            "m₁": f"{score['m1']:.2f}",
            "m₂": "not identified" if pd.isna(score["m2"]) else f"{score['m2']:.3g}",
            "Fits its own runs": "yes" if score["fits"] else "no",
            "Theory − measured": f"{100 * score['bias']:+.1f}",
            "Mean error": f"{100 * score['mean_error']:.1f}",
        }
        for name, curves in experiments.items()
        for curve in curves
        for score in curve.scores()
    ]
    return pd.DataFrame(rows).set_index(["Experiment", "Shift", "Estimate"]) if rows else pd.DataFrame()
