"""Runs whose accuracy does not move with their data. The other models' priors would still promise gains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftlens.forecasting.measurements import Measurements, binomial_variance, probit_of
from shiftlens.forecasting.response import Backward, Draws, log_counts, mirrored, standard_draws
from shiftlens.groups import Floats

_FEWEST_RUNS = 8
_NEGLIGIBLE = 0.07  # probits for each unit of log count; learners that do respond have 0.3 or more
_NEGLIGIBLE_AFTER_FIX = 0.02  # a fix removes most of that response, and the rest can still be worth buying
_DRAWS = 600


def show_no_gain(runs: Measurements) -> bool:
    """Whether a regression finds no effect of a group's count, its weight or the total, and rules one out."""
    if len(runs) < _FEWEST_RUNS or runs.summarised.any():
        return False
    own, total = log_counts(runs.counts), np.log(runs.sizes)[:, None] + 0 * runs.counts
    terms = [probit_of(runs.group_accuracy, runs.test_counts), own - total, total]
    terms += [np.log(runs.weights)] * runs.vary_weights
    known = ~np.isnan(runs.group_accuracy)
    masked = (np.ma.array(term, mask=~known) for term in terms)
    measured, *causes = ((term - term.mean(axis=0)).compressed() for term in masked)
    design = np.column_stack(causes)
    covariance = np.linalg.inv(design.T @ design + 1e-6 * np.eye(len(causes)))
    slopes = covariance @ design.T @ measured
    error = np.sqrt(np.diag(covariance) * (np.mean((measured - design @ slopes) ** 2) + 1e-6))
    negligible = _NEGLIGIBLE_AFTER_FIX if runs.fixed else _NEGLIGIBLE
    return bool(((slopes < 3 * error) & (np.abs(slopes) + 2 * error < negligible)).all())


@dataclass(frozen=True, eq=False)
class FlatModel:
    """A `ResponseModel` that keeps every group where the runs had it."""

    runs: Measurements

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

    def prospects(self, counts: Floats, weights: Floats) -> tuple[Floats, Backward]:
        draws = self.draw(counts[None], weights[None])
        return (draws.centre + draws.noise)[0], lambda _: (0 * counts, 0 * counts)

    def describe(self) -> pd.DataFrame:
        return pd.DataFrame([{"kind": "does not respond to data", "probability": 1.0}])
