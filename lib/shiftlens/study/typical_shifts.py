"""The paper's test on real networks (figures 4 and 7 to 13): calibrate on two ζ, and predict the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS, Floats, Mix
from shiftlens.separability.estimate import Separability
from shiftlens.theory.prediction import predict
from shiftlens.views.style import INK, SHIFT_COLOURS, SHIFT_LABELS, framed, percent

MILD = 0.9  # the paper's calibration
_AXES = ("ζ (logit scale)", "Adjusted accuracy")
_TICKS = [(float(logit(zeta)), f"{zeta:g}") for zeta in (0.5, 0.7, 0.9, 0.99, 0.999)]
_DASHES = {"Two runs": "dashed", "One run": "solid"}  # as in the paper


@dataclass(frozen=True, eq=False)
class ShiftCurve:
    """One typical shift of one experiment, as measured and as the theory was fitted to it.

    `measured` has the mean, sd and seeds of AA, indexed by ζ. `calibration` holds the two values of ζ that
    the `fits` have seen. The fits are named, as "Two runs" and "One run" are in the paper.
    """

    shift: str
    measured: pd.DataFrame
    calibration: tuple[float, float]
    fits: dict[str, Separability]

    def predicted(self, estimate: str, zeta: ArrayLike) -> Floats:
        """AA at each `zeta` by the fit named `estimate`, with a row for each (m₁, m₂) that it allows."""
        fit = self.fits[estimate]
        m1, m2 = np.array(fit.solutions or [(fit.m1, 0.0)]).T[..., None]
        return predict(Mix.typical(self.shift, zeta), m1=m1, m2=m2).adjusted_accuracy

    def scores(self) -> list[dict[str, Any]]:
        """For each estimate, its error in AA (0 to 1) at the values of ζ that no estimate has seen."""
        unseen = self.measured.drop(list(self.calibration))["mean"]
        rows = []
        for estimate, fit in self.fits.items():
            errors = self.predicted(estimate, unseen.index.to_numpy()) - unseen.to_numpy()
            for (m1, m2), error in zip(fit.solutions or [(fit.m1, np.nan)], errors, strict=True):
                row = {"shift": self.shift, "estimate": estimate, "m1": m1, "m2": m2, "fits": fit.fits}
                rows.append(row | {"bias": error.mean(), "mean_error": np.abs(error).mean()})
        return rows


def split_experiments(runs: pd.DataFrame, past: float = MILD) -> dict[str, dict[str, pd.DataFrame]]:
    """The runs of each experiment that has a ζ above `past`, by its name and then by typical shift.

    An experiment is one dataset, model, method and training size. Each of its shifts needs three values of ζ.
    """
    if missing := [column for column in ("shift", "zeta") if column not in runs]:
        raise InputError(f"These runs have no typical shift; they lack the column {' and '.join(missing)}.")
    named = [column for column in ("dataset", "encoder", "method", "n") if column in runs]
    found: dict[str, dict[str, pd.DataFrame]] = {}
    by = [*named, "settings_id"] if "settings_id" in runs else named
    for values, setting_runs in table.split_by(runs, by):
        if not setting_runs["zeta"].max() > past:
            continue
        table.require_one_setting(setting_runs)
        by_shift = dict(list(setting_runs.groupby("shift")))
        shifts = {shift: by_shift[shift] for shift in SHIFTS if shift in by_shift}
        for shift, rows in shifts.items():
            if (count := rows["zeta"].nunique()) < 3:
                raise InputError(f"{shift} has {count} values of zeta; it needs 2 to fit and 1 to test.")
        name = ", ".join(f"n = {values[c]:,.0f}" if c == "n" else str(values[c]) for c in named)
        found[f"{name}, {values['settings_id']}" if name in found else name] = shifts
    return found


def shift_panel(curve: ShiftCurve, **options: object) -> hv.Overlay:
    """One `curve`'s AA against ζ. `options` go to `framed`.

    Lines are the theory. Points are means with their SD over seeds, and the ringed ones calibrated it.
    """
    colour = SHIFT_COLOURS[curve.shift]
    measured = curve.measured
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
