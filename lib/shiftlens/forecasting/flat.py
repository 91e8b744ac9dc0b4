"""Whether runs show that accuracy rises with data. Where it does not, priors would still promise gains."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from shiftlens.forecasting.measurements import Measurements, binomial_variance, probit_of
from shiftlens.forecasting.response import Draws, log_counts, mirrored, standard_draws
from shiftlens.groups import Floats

Trend = Literal["rises", "flat", "unknown"]

_BY_CHANCE = 0.02
_AMPLE = 100  # test rows of a group, past which the luck of the run outweighs theirs
_FEWEST_TO_BE_FLAT = 8  # runs
_NEGLIGIBLE = 0.07  # probits for each unit of log count; learners that do respond have 0.3 or more
_NEGLIGIBLE_AFTER_FIX = 0.02  # a fix removes most of that response, and the rest can still be worth buying
_BEYOND_GUESSING = 2.5  # standard errors of AA
_DRAWS = 600


def trend(runs: Measurements) -> Trend:
    """By the slope of each group's probit on its own log count, pooled over the groups."""
    counts = log_counts(runs.counts)
    tested = runs.test_counts
    all_counts = counts.mean(axis=1, keepdims=True)
    weights = 1 / (1 / runs.usual_test_counts.clip(1) + 1 / _AMPLE)
    needed = stdtrit(max(len(runs) - 2, 1), 1 - _BY_CHANCE)
    responds = False  # before its fix
    if runs.summarised.any():
        slope, error = _slope(all_counts, probit_of(runs.summaries[:, :1], 1000), np.ones(1))
    elif runs.unfixed is None:
        slope, error = _slope(counts, probit_of(runs.group_accuracy, tested), weights)
    else:  # a fix shares out each group's gain, so the others' counts matter too
        slope, error = _slope((counts + 2 * all_counts) / 3, probit_of(runs.group_accuracy, tested), weights)
        before, its_error = _slope(counts, probit_of(runs.unfixed, tested), weights)
        responds = before > needed * its_error
    negligible = _NEGLIGIBLE_AFTER_FIX if runs.fixed else _NEGLIGIBLE
    # What is left after a fix is often too slight for a dozen runs to prove, and is still worth buying.
    if slope > needed * error or (responds and slope + needed * error > negligible):
        return "rises"
    is_flat = len(runs) >= _FEWEST_TO_BE_FLAT and abs(slope) + needed * error < negligible
    return "flat" if is_flat else "unknown"


def _slope(counts: Floats, probit: Floats, weights: Floats) -> tuple[float, float]:
    """With its standard error. The groups of a run share its luck, so that is the jackknife's over runs."""
    x = np.ma.array(counts, mask=np.isnan(probit))
    y = np.ma.masked_invalid(probit)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    products, squares = (x * y).filled(0) @ weights, (x * x).filled(0) @ weights
    if len(counts) < 3 or (squares.sum() - squares).min() < 1e-9:
        return 0, np.inf
    without_each = (products.sum() - products) / (squares.sum() - squares)
    return products.sum() / squares.sum(), np.sqrt((len(counts) - 1) * without_each.var()) + 1e-9


def is_guessing(runs: Measurements) -> bool:
    """Whether the larger runs fail to beat chance. They share one test set, so count as one measurement."""
    classes = len(runs.groups.classes)
    larger = runs[runs.larger_half]
    if classes < 2 or runs.summarised.any():
        return False
    accuracy = np.ma.masked_invalid(larger.group_accuracy).mean(axis=0).reshape(runs.groups.shape)
    tested = runs.usual_test_counts.reshape(runs.groups.shape)
    # Any guess gets 1 / classes on average within an attribute value, whichever class it favours.
    whole = ~np.ma.getmaskarray(accuracy).any(axis=0)
    if not whole.any():
        return False
    accuracy, tested = accuracy.data[:, whole], tested[:, whole]
    precision = classes**2 / ((accuracy * (1 - accuracy) + 0.01) / tested).sum(axis=0)
    lead = precision @ (accuracy.mean(axis=0) - 1 / classes) / np.sqrt(precision.sum())
    return bool(lead < _BEYOND_GUESSING)


@dataclass(frozen=True, eq=False)
class FlatModel:
    """A `ResponseModel` that keeps every group where the runs had it."""

    runs: Measurements
    kinds = ("does not respond to data",)

    def draw(
        self, counts: Floats, weights: Floats, test_counts: Floats | None = None, *, doubt: bool = True
    ) -> Draws:
        probit = np.ma.masked_invalid(probit_of(self.runs.group_accuracy, self.runs.test_counts))
        mean, variance = probit.mean(axis=0).filled(0), probit.var(axis=0).filled(1)
        if test_counts is not None:
            variance += binomial_variance(mean, test_counts)
        half = standard_draws(np.random.default_rng(0), len(mean) + 1, _DRAWS)
        noise = np.sqrt(variance)[:, None] * mirrored(half[1:])
        drift = _NEGLIGIBLE / 2 * self.runs.distance(counts)[:, None, None] * mirrored(half[0])
        return Draws(np.tile(mean, (len(counts), 1))[..., None], noise + 0 * drift, drift)
