"""Draws of what a new run would measure, from the fitted formula."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from shiftlens.forecasting.competition.fit import Fit, noise_parts
from shiftlens.forecasting.measurements import Measurements, binomial_variance
from shiftlens.forecasting.response import Draws, heavy_tails, mirrored, standard_draws
from shiftlens.groups import Floats

_DRAWS = 600
# These set the intervals, and were chosen for about 90% coverage on the tables that set the priors.
# Drift is misfit that no run can reveal, in probits for each unit of distance from the runs.
_POSTERIOR_SCALE = 0.45
_COMMON_DRIFT = 0.18  # as a share of the rate of learning
_GROUP_DRIFT = 0.07


class CompetitionModel:
    """A `ResponseModel` for any groups."""

    kinds = ("classes compete and learn",)

    def __init__(self, runs: Measurements, worth: Floats | None = None) -> None:
        self._runs = runs
        self._fit = Fit.of(runs, worth)
        self._formula = self._fit.formula
        random = np.random.default_rng(0)
        half = standard_draws(random, 3 * len(runs.groups) + 1, _DRAWS)
        noise, drift, _ = np.split(half[1:], 3)  # fewer rows would change the draws of recorded forecasts
        self._noise = mirrored(self._like_the_residuals(noise) * heavy_tails(random, _DRAWS // 2))
        named = self._formula.named
        learning = np.abs(named["learning"] * np.exp(named["log_gain"])).mean()
        erratic = min(2 * self._fit.noise[0], 1.6)  # a learner that is steady between runs drifts less too
        self._common_drift = _COMMON_DRIFT * learning * mirrored(half[0])
        self._group_drift = erratic * _GROUP_DRIFT * mirrored(drift)

    def draw(
        self, counts: Floats, weights: Floats, test_counts: Floats | None = None, *, doubt: bool = True
    ) -> Draws:
        distance = self._runs.distance(counts, weights)[:, None, None]
        if doubt:
            probit, slopes = self._formula.slopes(counts, weights)
            by_values = (slopes.transpose(1, 0, 2) @ self._value_draws).transpose(1, 0, 2)
            unsure = mirrored(by_values) + distance * self._common_drift
        else:
            probit = self._formula.probits(counts, weights)
            unsure = np.zeros((len(counts), 1, 1))
        noise = self._spread(probit, counts, test_counts)[..., None] * self._noise
        # Groups that drift apart lower the expected worst one, so that is noise, unless a fix undoes it.
        if self._runs.fixed:
            unsure = unsure + distance * self._group_drift
        else:
            noise += distance * self._group_drift
        return Draws(probit[..., None], noise, unsure)

    def _spread(self, probit: Floats, counts: Floats, test_counts: Floats | None) -> Floats:
        if test_counts is None:
            binomial = self._fit.noise[2] * binomial_variance(probit, self._runs.usual_test_counts)
        else:
            binomial = binomial_variance(probit, test_counts)
        return np.sqrt(np.tensordot(self._fit.noise[:2], noise_parts(counts), 1) + binomial)

    def _like_the_residuals(self, draws: Floats) -> Floats:
        """What one group loses its rivals tend to win, so the mean over groups is steadier than chance."""
        residuals, scored = self._fit.standardised, self._runs.scored
        ratio = ((residuals.sum(axis=1) ** 2).sum() + scored.sum()) / ((residuals**2).sum() + scored.sum())
        draws = draws + (np.sqrt(ratio) - 1) * draws[scored].mean(axis=0)
        return draws / np.sqrt((draws**2).mean(axis=1, keepdims=True))

    @cached_property
    def _value_draws(self) -> Floats:
        """Half of the draws of each group's values about the most probable, (groups, values, draws)."""
        root = self._fit.precision_root
        coefficients = solve_triangular(root, standard_draws(np.random.default_rng(1), len(root), _DRAWS))
        values = (self._fit.expansion @ coefficients).reshape(-1, len(self._runs.groups), _DRAWS // 2)
        return _POSTERIOR_SCALE * values.transpose(1, 0, 2)
