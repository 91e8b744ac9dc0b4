"""Draws of the accuracies that a new run would measure, from each kind of learner by its evidence."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import softmax

from shiftlens.forecasting.binary.posterior import Posterior, noise_parts
from shiftlens.forecasting.binary.priors import KINDS
from shiftlens.forecasting.binary.response import PATTERNS
from shiftlens.forecasting.measurements import Measurements, binomial_variance
from shiftlens.forecasting.response import Draws, heavy_tails, mirrored, standard_draws
from shiftlens.groups import Floats

_DRAWS = 1200
_LEAST_PROBABILITY = 0.02
_DRIFT_WITH_WEIGHTS = 0.06  # such runs come from any learner, and trees stray further from the theory


@cache
def _standard_draws(coefficients: int) -> tuple[Floats, Floats, Floats]:
    """For the coefficients, the drift and the noise."""
    random = np.random.default_rng(0)
    half = standard_draws(random, coefficients + 8, _DRAWS)
    half[-4:] *= heavy_tails(random, _DRAWS // 2)
    draws = mirrored(half)
    return draws[:-8], draws[-8:-4], draws[-4:]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A `ResponseModel` for the four groups."""

    runs: Measurements
    posteriors: list[Posterior]  # the most probable first
    probabilities: Floats

    @classmethod
    def fit(cls, runs: Measurements, kinds: list[str]) -> Self | None:
        """From the kinds whose fit settles; None if there is none."""
        posteriors = [posterior for kind in kinds if (posterior := Posterior.fit(runs, kind))]
        if not posteriors:
            return None
        probabilities = softmax(
            [p.log_evidence + np.log(KINDS[p.curve.kind].probability) for p in posteriors]
        )
        kept = [i for i in np.argsort(-probabilities) if probabilities[i] >= _LEAST_PROBABILITY]
        return cls(runs, [posteriors[i] for i in kept], probabilities[kept] / probabilities[kept].sum())

    def draw(
        self, counts: Floats, weights: Floats, test_counts: Floats | None = None, *, doubt: bool = True
    ) -> Draws:
        for_coefficients, for_drift, for_noise = _standard_draws(self.posteriors[0].curve.n_coefficients)
        centre, noise, unsure = np.zeros((3, len(counts), 4, _DRAWS))
        ends = 2 * np.round(np.cumsum([0, *self.probabilities]) * _DRAWS / 2).astype(int)
        for posterior, draws in zip(self.posteriors, map(slice, ends, ends[1:]), strict=False):
            response = posterior.curve.respond(posterior.coefficients, counts, weights, jacobian=doubt)
            parts = noise_parts(response, binomial_variance(response.probit, self.runs.usual_test_counts))
            covariance = np.tensordot(posterior.noise_scales**2, parts, 1)
            if test_counts is not None:
                covariance -= posterior.noise_scales[2] ** 2 * parts[2]
                covariance += binomial_variance(response.probit, test_counts)[..., None] * np.eye(4)
            centre[..., draws] = response.probit[..., None]
            noise[..., draws] = np.linalg.cholesky(covariance) @ for_noise[:, draws]
            if response.jacobian is not None:
                kind = KINDS[posterior.curve.kind]
                root = kind.posterior_scale * np.linalg.cholesky(posterior.covariance)
                erratic = max(1, posterior.noise_scales[0] / kind.noise_scales[0])
                rate = max(kind.drift, _DRIFT_WITH_WEIGHTS * self.runs.vary_weights)
                drift = erratic * rate * self.runs.distance(counts)[:, None, None] * PATTERNS.T
                unsure[..., draws] = (
                    response.jacobian @ root @ for_coefficients[:, draws] + drift @ for_drift[:, draws]
                )
        return Draws(centre, noise, unsure)

    @property
    def kinds(self) -> list[str]:
        return [posterior.curve.kind for posterior in self.posteriors]
