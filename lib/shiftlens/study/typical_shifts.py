"""The paper's test on real networks, as in notebook 5: calibrate on two values of ζ, predict the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS, Floats, Mix
from shiftlens.separability.estimate import Separability
from shiftlens.theory.prediction import predict

MILD = 0.9  # the paper's calibration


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
    for values, own in table.split_by(runs, named + ["settings_id"] * ("settings_id" in runs)):
        if not own["zeta"].max() > past:
            continue
        table.require_one_setting(own)
        shifts = {shift: own[own["shift"] == shift] for shift in SHIFTS if (own["shift"] == shift).any()}
        for shift, rows in shifts.items():
            if (count := rows["zeta"].nunique()) < 3:
                raise InputError(f"{shift} has {count} values of zeta; it needs 2 to fit and 1 to test.")
        name = ", ".join(f"n = {values[c]:,.0f}" if c == "n" else str(values[c]) for c in named)
        found[f"{name}, {values['settings_id']}" if name in found else name] = shifts
    return found
