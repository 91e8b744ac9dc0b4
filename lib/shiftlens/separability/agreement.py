"""The paper's test of its theory: estimate m₁ and m₂ from two mixes, then predict all the others."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from shiftlens import bundled
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Mix
from shiftlens.separability.estimate import Separability, estimate_separability
from shiftlens.table import accuracies_of, mix_of, read_runs, require_one_setting, summaries_of
from shiftlens.table.columns import RATES
from shiftlens.theory.prediction import predict

CALIBRATION = (0.5, 0.98)  # ζ of spurious correlation. Fixed before any run was measured
TOLERANCE = 0.02
PUBLISHED_WITHIN = 0.963  # section 4.1 of the separability paper
RECORDED_GRID = bundled.DATA / "results" / "mnist_grid.parquet"

_METRICS = ("adjusted_accuracy", "worst_group_accuracy")


@dataclass(frozen=True, eq=False)
class Agreement:
    """The theory beside the runs of many mixes. Accuracies and errors run from 0 to 1.

    `fit` holds the m₁ and m₂ of the two calibration mixes. `table` has a row for each mix: its three rates,
    whether it is a `calibration` mix, and its measured adjusted and worst-group accuracy. Each of those two
    also has a column that ends in `_theory`, and one in `_error` for theory less measured.
    """

    fit: Separability
    table: pd.DataFrame

    @property
    def mix(self) -> Mix:
        """The mixes of `table`'s rows."""
        return Mix(**self.table[list(RATES)])

    @property
    def errors(self) -> pd.Series:
        """Theory minus measured AA, without the calibration mixes."""
        return self.table.adjusted_accuracy_error[~self.table.calibration]

    @property
    def scored(self) -> int:
        """How many mixes were predicted."""
        return len(self.errors)

    @property
    def within(self) -> float:
        """The share of those whose AA was predicted within 2 points."""
        return float((self.errors.abs() <= TOLERANCE).mean())

    @property
    def mean_error(self) -> float:
        """The mean absolute error in their AA."""
        return float(self.errors.abs().mean())

    def on_grid(self, column: str, steps: int) -> Floats:
        """A column on the axes of `Mix.grid(steps)`, for a table of that grid's mixes."""
        values = np.full((steps - 1,) * 3, np.nan)
        values[tuple(np.rint(self.table[list(RATES)].to_numpy().T * steps).astype(int) - 1)] = self.table[
            column
        ]
        return values


def agreement(runs: pd.DataFrame, solution: int = 0) -> Agreement:
    """Calibrate on two mixes of a runs table, and score the theory on its other mixes.

    `runs` must include balanced data, and spurious correlation at ζ = 0.98. The seeds of a mix are averaged.
    Returns an `Agreement`.

    The AAs of two mixes can have several exact solutions, and `solution` picks one. Number 0 is the nearest
    to those two runs' own group accuracies or, without such, has the smallest m₂. The scored mixes have no
    say.
    """
    require_one_setting(runs)
    mix = mix_of(runs)
    each_run = pd.DataFrame({rate: getattr(mix, rate).round(9) for rate in RATES})
    each_run[list(_METRICS)] = np.stack(summaries_of(runs), axis=-1)
    each_run["calibration"] = np.any([_is_spurious(mix, zeta) for zeta in CALIBRATION], axis=0)
    if each_run.adjusted_accuracy.isna().any():
        raise InputError("Every run needs an adjusted accuracy, or the accuracies of all four groups.")
    if each_run.calibration.all():
        raise InputError("These runs hold only the calibration mixes, which leaves nothing to predict.")

    calibration = runs[each_run.calibration.to_numpy()]
    fit = estimate_separability(calibration, use="adjusted")
    if fit.m2 is None:
        raise InputError(f"The calibration runs do not determine the theory. {fit.notes[0]}")
    m1, m2 = sorted(fit.solutions, key=lambda pair: (_group_misfit(calibration, *pair), pair[1]))[solution]
    fit = replace(fit, m1=m1, m2=m2)
    table = each_run.groupby([*RATES, "calibration"], as_index=False).mean()
    prediction = fit.predict(Mix(**table[list(RATES)]))
    for metric in _METRICS:
        table[f"{metric}_theory"] = getattr(prediction, metric)
        table[f"{metric}_error"] = table[f"{metric}_theory"] - table[metric]
    return Agreement(fit, table)


@cache
def recorded_grid() -> Agreement:
    """`agreement` for the bundled runs on all 49³ mixes of MNIST-concat."""
    return agreement(read_runs(RECORDED_GRID))


def _group_misfit(runs: pd.DataFrame, m1: float, m2: float) -> float:
    return float(np.nansum((predict(mix_of(runs), m1=m1, m2=m2).group_accuracy - accuracies_of(runs)) ** 2))


def _is_spurious(mix: Mix, zeta: float) -> np.ndarray:
    """Whole counts miss the exact shares by a little."""
    found = np.abs(mix.shares - Mix.typical("spurious_correlation", zeta).shares).max(axis=-1) < 1e-3
    if not found.any():
        raise InputError(
            f"These runs lack a calibration mix; add one with alpha_pos = alpha_neg = {zeta} and beta = 0.5."
        )
    return found
