"""Draws of the accuracies that a new run would measure, from each kind of learner by its evidence."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import chdtri, ndtr, softmax

from shiftlens.forecasting.measurements import Measurements, binomial_variance, least_error
from shiftlens.forecasting.posterior import TAIL_DEGREES, Posterior, noise_parts
from shiftlens.forecasting.priors import KINDS, PATTERNS, Learner, log_counts
from shiftlens.groups import Floats

LEVEL = 0.9
_DRAWS = 1200
_LEAST_PROBABILITY = 0.02
_SETS_AT_ONCE = 128


@cache
def _standard_draws() -> tuple[Floats, Floats, Floats]:
    """Fixed draws for coefficients, drift and noise, so that forecasts repeat and are smooth in the counts.

    Neighbours are opposite, so any even stretch of them has mean zero.
    """
    random = np.random.default_rng(0)
    half: np.ndarray = random.standard_normal((Learner.n_coefficients + 8, _DRAWS // 2))
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    strata = (random.permutation(_DRAWS // 2) + 0.5) / (_DRAWS // 2)
    half[-4:] *= np.sqrt(TAIL_DEGREES / chdtri(TAIL_DEGREES, strata))
    draws = np.stack([half, -half], axis=-1).reshape(len(half), -1)
    return draws[:-8], draws[-8:-4], draws[-4:]


@dataclass(frozen=True, eq=False)
class Draws:
    """Probits of shape (sets, 4, draws), in three parts that add up to what a run measures."""

    centre: Floats
    noise: Floats  # of the seed and the test set
    doubt: Floats  # about the model

    def expected(self) -> Floats:
        """Shape (sets, 6). WGA is the mean over seeds of a run's worst group, so below every group's mean."""
        return with_summaries(self.centre + self.noise).mean(axis=-1)

    def possible(self) -> Floats:
        """Shape (sets, 6, draws)."""
        return with_summaries(self.centre + self.noise + self.doubt)


def with_summaries(probit: Floats) -> Floats:
    """The four accuracies, AA and WGA, on the last axis but one."""
    accuracy = ndtr(probit)
    summaries = accuracy.mean(axis=-2, keepdims=True), accuracy.min(axis=-2, keepdims=True)
    return np.concatenate([accuracy, *summaries], axis=-2)


def interval(draws: Floats) -> Floats:
    return np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1)


@dataclass(frozen=True, eq=False)
class Ensemble:
    runs: Measurements
    posteriors: list[Posterior]  # the most probable first
    probabilities: Floats
    widening: float = 1.0  # of the doubt

    @classmethod
    def fit(cls, runs: Measurements, kinds: list[str]) -> Self:
        posteriors = [Posterior.fit(runs, kind) for kind in kinds]
        probabilities = softmax(
            [p.log_evidence + np.log(KINDS[p.learner.kind].probability) for p in posteriors]
        )
        kept = [i for i in np.argsort(-probabilities) if probabilities[i] >= _LEAST_PROBABILITY]
        return cls(runs, [posteriors[i] for i in kept], probabilities[kept] / probabilities[kept].sum())

    def draw(
        self,
        counts: Floats,
        test_counts: Floats | None = None,
        *,
        doubt: bool = True,
        reweighted: bool = False,
        repeats: Floats | float = 1.0,
    ) -> Draws:
        """Without `test_counts`, for the test set of the runs; with them, for a fresh one of that size."""
        for_coefficients, for_drift, for_noise = _standard_draws()
        centre, noise, unsure = np.zeros((3, len(counts), 4, _DRAWS))
        ends = 2 * np.round(np.cumsum([0, *self.probabilities]) * _DRAWS / 2).astype(int)
        for posterior, own in zip(self.posteriors, map(slice, ends, ends[1:]), strict=False):
            response = posterior.learner.respond(
                posterior.coefficients, counts, repeats, jacobian=doubt, reweighted=reweighted
            )
            parts = noise_parts(response, binomial_variance(response.probit, self.runs.usual_test_counts))
            covariance = np.tensordot(posterior.noise_scales**2, parts, 1)
            if test_counts is not None:
                # The fit absorbed the luck of the runs' test set, which a fresh one does not share.
                covariance += (1 - 2 * min(posterior.noise_scales[2] ** 2, 1)) * parts[2]
                covariance += binomial_variance(response.probit, test_counts)[..., None] * np.eye(4)
            centre[..., own] = response.probit[..., None]
            noise[..., own] = np.linalg.cholesky(covariance) @ for_noise[:, own]
            if response.jacobian is not None:
                kind = KINDS[posterior.learner.kind]
                root = kind.posterior_scale * np.linalg.cholesky(posterior.covariance)
                erratic = max(1, posterior.noise_scales[0] / kind.noise_scales[0])
                drift = erratic * kind.drift * self.distance(counts)[:, None, None] * PATTERNS.T
                unsure[..., own] = (
                    response.jacobian @ root @ for_coefficients[:, own] + drift @ for_drift[:, own]
                )
        return Draws(centre, noise, self.widening * unsure)

    def distance(self, counts: Floats) -> Floats:
        """To the nearest run, in log counts. A run k times as large at the same mix is log k away."""
        gaps = log_counts(counts)[:, None] - log_counts(self.runs.counts)
        return np.sqrt((gaps**2).mean(axis=-1).min(axis=-1))

    def summarise(
        self,
        counts: Floats,
        test_counts: Floats | None = None,
        *,
        reweighted: bool = False,
        repeats: Floats | float = 1.0,
    ) -> Floats:
        """The forecast and the low and high ends of its interval, (3, sets, 6)."""
        summary, repeats = np.empty((3, len(counts), 6)), np.broadcast_to(repeats, counts.shape)
        for start in range(0, len(counts), _SETS_AT_ONCE):
            rows = slice(start, start + _SETS_AT_ONCE)
            draws = self.draw(counts[rows], test_counts, reweighted=reweighted, repeats=repeats[rows])
            expected, (low, high) = draws.expected(), interval(draws.possible())
            summary[:, rows] = expected, np.minimum(low, expected), np.maximum(high, expected)
        # The fit read no error, or no success, as half of one, so an interval that gets so far includes none.
        sizes = self.runs.usual_test_counts if test_counts is None else test_counts
        half = least_error(np.r_[sizes, sizes.sum(), sizes.min()])
        summary[1, summary[1] <= half] = 0
        summary[2, summary[2] >= 1 - half] = 1
        return summary
