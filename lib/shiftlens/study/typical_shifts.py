"""The paper's test on real networks: calibrate each typical shift on its extreme runs, predict the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS, Floats, Mix
from shiftlens.separability.estimate import Separability, estimate_separability
from shiftlens.theory.prediction import predict

MILD, EXTREME = 0.9, 0.999  # the paper's calibration


@dataclass(frozen=True, eq=False)
class ShiftCurve:
    """One shift of one experiment. `measured` has the mean, sd and seeds of AA, indexed by ζ."""

    shift: str
    measured: pd.DataFrame
    calibration: tuple[float, float]
    fits: dict[
        str, Separability
    ]  # "Two runs", and "One run" if it was asked for and there are group accuracies

    def predicted(self, estimate: str, zeta: ArrayLike) -> Floats:
        """AA with a row for each (m₁, m₂) that fits, since the calibration may not single one out."""
        fit = self.fits[estimate]
        m1, m2 = np.array(fit.solutions or [(fit.m1, 0.0)]).T[..., None]
        return predict(Mix.typical(self.shift, zeta), m1=m1, m2=m2).adjusted_accuracy

    def scores(self) -> list[dict[str, Any]]:
        """For each estimate, its error in AA at the values of ζ that neither estimate has seen."""
        unseen = self.measured.drop(list(self.calibration))["mean"]
        rows = []
        for estimate, fit in self.fits.items():
            errors = self.predicted(estimate, unseen.index.to_numpy()) - unseen.to_numpy()
            for (m1, m2), error in zip(fit.solutions or [(fit.m1, np.nan)], errors, strict=True):
                row = {"shift": self.shift, "estimate": estimate, "m1": m1, "m2": m2, "fits": fit.fits}
                rows.append(row | {"bias": error.mean(), "mean_error": np.abs(error).mean()})
        return rows


def shift_curves(runs: pd.DataFrame, one_run: bool = True) -> list[ShiftCurve]:
    """A curve for each shift in the runs of one experiment, which needs at least three values of ζ.

    Two runs means the AA at ζ = 0.9 and 0.999, and one run the group accuracies at 0.999, each over all its
    seeds. Where those were not trained, the largest ζ stands in for 0.999 and the nearest other for 0.9.
    """
    table.require_one_setting(runs)
    if "shift" not in runs or runs["shift"].isna().all():
        raise InputError("These runs have no typical shift; they need the columns shift and zeta.")
    if "n" in runs and runs["n"].nunique() > 1:
        raise InputError("These runs differ in n, which the theory cannot see; select one size.")
    return [_curve(shift, own, one_run) for shift in SHIFTS if len(own := runs[runs["shift"] == shift])]


def _curve(shift: str, runs: pd.DataFrame, one_run: bool) -> ShiftCurve:
    adjusted = pd.Series(table.summaries_of(runs)[0], runs.index)
    measured = adjusted.groupby(runs["zeta"]).agg(mean="mean", sd="std", seeds="size")
    if len(measured) < 3:
        raise InputError(f"{shift} has {len(measured)} values of zeta; it needs 2 to fit and 1 to test.")
    extreme = min(measured.index, key=lambda zeta: abs(zeta - EXTREME))
    mild = min(measured.index.drop(extreme), key=lambda zeta: abs(zeta - MILD))
    fits = {"Two runs": estimate_separability(runs[runs["zeta"].isin([mild, extreme])], use="adjusted")}
    if one_run and not np.isnan(table.accuracies_of(runs)).any():
        fits["One run"] = estimate_separability(runs[runs["zeta"] == extreme], use="groups")
    return ShiftCurve(shift, measured, (mild, extreme), fits)


def curves_by_experiment(runs: pd.DataFrame, one_run: bool = True) -> dict[str, list[ShiftCurve]]:
    """The curves of each experiment that reaches past ζ = 0.9, under a name that tells it apart."""
    named = [column for column in ("dataset", "encoder", "method", "n") if column in runs]
    found: dict[str, list[ShiftCurve]] = {}
    for values, own in table.split_by(runs, named + ["settings_id"] * ("settings_id" in runs)):
        if own["zeta"].max() > MILD:
            name = ", ".join(f"n = {values[c]:,.0f}" if c == "n" else str(values[c]) for c in named)
            found[f"{name}, {values['settings_id']}" if name in found else name] = shift_curves(own, one_run)
    return found
