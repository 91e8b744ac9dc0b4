"""Every attribute's separability, from runs whose attribute column packs several binary ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq, least_squares

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.groups import Floats
from shiftlens.separability.estimate import allowance
from shiftlens.separability.observations import deviance
from shiftlens.table.query import by_group
from shiftlens.theory.many import M1_RANGE, M_LIMIT, ManyPrediction, predict_many

Residuals = Callable[[Floats], Floats]

_ASSUMED_TEST_COUNT = 1000
_LOWEST = math.log(M1_RANGE[0] * 1.001)
_SCAN = np.log([0.03, 0.3, 1, 2, 4, 8, 20, 60])


@dataclass(frozen=True, eq=False)
class ManySeparability:
    """The separabilities of the label and of several attributes, as `estimate_many` returns them.

    m: m₁ … m_N, the label's first. One that the runs cannot identify is None.
    intervals: the 90% interval of each, with 0 or infinity at an end that the runs leave open.
    residuals: measured less predicted accuracy (0 to 1), with shape (runs, 2ᴺ).
    notes: sentences on what the fit supports.
    """

    m: list[float | None]
    intervals: list[tuple[float, float]]
    residuals: Floats
    notes: list[str]

    def predict(self, shares: ArrayLike) -> ManyPrediction:
        """`predict_many` for these `shares` or counts at the fitted m. Refused if one m is unknown."""
        if None in self.m:
            raise InputError(self.notes[0])
        return predict_many(shares, m=np.array(self.m, dtype=float))


def many_groups(runs: pd.DataFrame, prefix: str) -> Floats:
    """A checked table's columns `n`, `drawn`, `acc` or `n_test`, in the order of `predict_many`'s groups.

    The attribute a is read as binary digits, so with two attributes a = 2·a₂ + a₃.
    """
    groups = table.groups_of(runs)
    classes, values = groups.shape
    if classes != 2 or values < 2 or values & (values - 1) or np.isnan(by_group(runs, groups, "n")).any():
        raise InputError(
            "Many attributes need n_ and acc_ columns for two classes and 2, 4, 8, … attribute values, "
            "such as n_00 … n_03 and n_10 … n_13."
        )
    return by_group(runs, groups, prefix)


def estimate_many(runs: table.Source) -> ManySeparability:
    """Fit m₁ … m_N to the group accuracies of one experiment. Returns a `ManySeparability`.

    `runs` is a runs table, or its path, with two classes. Its attribute packs the binary attributes as binary
    digits, so two of them give the columns n_00 … n_03 and n_10 … n_13, and the same for acc_.
    """
    runs = table.read_runs(runs)
    table.require_one_setting(runs)
    distinct, drawn, measured, tested = (
        many_groups(runs, prefix) for prefix in ("n", "drawn", "acc", "n_test")
    )
    counts = np.where(np.isnan(drawn), distinct, drawn) * table.weights_of(runs)
    used = ~np.isnan(measured)
    n = int(math.log2(measured.shape[1]))
    weights = np.nan_to_num(tested, nan=_ASSUMED_TEST_COUNT)

    mixes, mix_of_run = np.unique(counts, axis=0, return_inverse=True)

    def predicted(log_m: Floats) -> Floats:
        return predict_many(mixes, m=np.exp(log_m)).group_accuracy[mix_of_run.ravel()]

    def residuals(log_m: Floats) -> Floats:
        accuracy = predicted(log_m)
        return (np.sign(measured - accuracy) * np.sqrt(deviance(measured, accuracy, weights).clip(0)))[used]

    bounds = np.array([[_LOWEST] * n, np.log([M1_RANGE[1]] + [M_LIMIT] * (n - 1)) - 1e-3])
    best = _global_fit(residuals, bounds)
    least = _misfit(residuals, best)
    ceiling = least + allowance(least, int(used.sum()) - n)
    intervals = [_interval(residuals, best, i, bounds, ceiling) for i in range(n)]
    m = [None if span == (0, math.inf) else math.exp(x) for x, span in zip(best, intervals, strict=True)]

    errors = measured - predicted(best)
    notes = [
        f"m{i + 1} cannot be identified. Add a run where that attribute agrees with 90% of the labels."
        for i in range(n)
        if m[i] is None
    ]
    if (typical := np.sqrt(np.nanmean(errors**2))) > 0.02 and least > 2 * used.sum():
        notes.append(f"The model does not fit: a group is typically off by {100 * typical:.1f} points.")
    if np.isnan(tested[used]).any():
        notes.append(
            f"Without test counts, the intervals assume {_ASSUMED_TEST_COUNT:,} test samples a group."
        )
    return ManySeparability(m, intervals, errors, notes)


def _misfit(residuals: Residuals, log_m: Floats) -> float:
    return float((residuals(log_m) ** 2).sum())


def _global_fit(residuals: Residuals, bounds: Floats) -> Floats:
    """Alternate a scan of each m over its range, which can leave a false optimum, with a local fit."""
    best = np.zeros(bounds.shape[1])
    for _ in range(3):
        for i in range(len(best)):
            tried = [best, *(np.where(np.arange(len(best)) == i, value, best) for value in _SCAN)]
            best = min(tried, key=lambda log_m: _misfit(residuals, log_m))
        best = least_squares(residuals, best, bounds=bounds, ftol=1e-6).x
    return best


def _interval(
    residuals: Residuals, best: Floats, i: int, bounds: Floats, ceiling: float
) -> tuple[float, float]:
    """Where the misfit stays under `ceiling` as one m moves and the others follow by a Newton step."""
    others = np.arange(len(best)) != i
    at_best = residuals(best)
    slopes = (
        np.column_stack([residuals(best + step) - at_best for step in 5e-4 * np.eye(len(best))[others]])
        / 5e-4
    )

    def excess(value: float) -> float:
        moved = np.where(others, best, value)
        before = residuals(moved)
        moved[others] -= np.linalg.lstsq(slopes, before, rcond=1e-4)[0].clip(-1, 1)
        return min(float(before @ before), _misfit(residuals, moved.clip(*bounds))) - ceiling

    low, high = (
        math.exp(brentq(excess, best[i], end, xtol=1e-3)) if excess(end) > 0 else open_end
        for end, open_end in zip(bounds[:, i], (0.0, math.inf), strict=True)
    )
    return low, high
