"""Fitting one kind of learner to runs: the most probable coefficients, their covariance and the evidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from shiftlens.forecasting.binary.priors import KINDS
from shiftlens.forecasting.binary.response import Curve, Response
from shiftlens.forecasting.measurements import Measurements, binomial_variance, probit_of
from shiftlens.forecasting.response import TAIL_DEGREES
from shiftlens.groups import Floats

_NOISE_CONFIDENCE = np.array([3.0, 1.0, 4.0, 3.0])  # observations that each prior noise scale is worth
_MOST_STEPS = 80
_SOFT_MINIMUM = 0.05  # in probits; seed noise blurs which group is worst by about this much


def noise_parts(response: Response, test_noise: Floats) -> Floats:
    """The ways in which a run strays from the model, as covariances (4, sets, 4, 4) to be scaled.

    They are the theory's own seed noise; scatter of each group's probit; binomial noise, part of which
    cancels when all runs share one test set; and luck in how much noise was fitted, which moves every group.
    """
    seed, overfit = response.seed_covariance, response.overfit
    scatter = np.broadcast_to(np.eye(4), seed.shape)
    return np.stack([seed, scatter, test_noise[..., None] * scatter, overfit[:, :, None] * overfit[:, None]])


@dataclass(frozen=True, eq=False)
class Posterior:
    curve: Curve
    coefficients: Floats
    covariance: Floats
    noise_scales: Floats
    log_evidence: float

    @classmethod
    def fit(cls, runs: Measurements, kind: str) -> Self | None:
        """Gauss-Newton steps, between which the noise scales and each run's weight are re-estimated.

        None if they do not settle, as happens when the runs are far from this kind of learner.
        """
        curve = Curve.around(runs, kind)
        x = np.zeros(curve.n_coefficients)
        typical = np.square(KINDS[kind].noise_scales)
        variances = 16 * typical
        trust = np.ones(len(runs))
        measured = _measured_probits(runs)
        missing = np.isnan(measured)
        for step in range(_MOST_STEPS):
            response = curve.respond(x, runs.counts, runs.weights, jacobian=True)
            residual, derivative = _residuals(runs, measured, response.probit)
            jacobian = derivative @ np.asarray(response.jacobian)
            midway = response.probit + np.where(runs.summarised[:, None], 0, residual / 2)
            parts = (
                derivative
                @ noise_parts(response, binomial_variance(midway, runs.test_counts))
                @ derivative.mT
            )
            parts *= variances[:, None, None, None] / trust[:, None, None]
            noise = parts.sum(axis=0) + (missing + 1e-6)[..., None] * np.eye(4)
            precision = np.linalg.inv(noise)

            pull = precision @ jacobian
            covariance = np.linalg.inv(np.tensordot(jacobian, pull, ((0, 1), (0, 1))) + np.eye(len(x)))
            move = covariance @ (np.tensordot(residual, pull) - x)
            before = _squared(residual, precision).sum() + x @ x
            move /= max(1, np.abs(move[: len(curve.names)]).max())
            for _ in range(8):
                tried, _ = _residuals(
                    runs, measured, curve.respond(x + move, runs.counts, runs.weights).probit
                )
                after = _squared(tried, precision).sum() + (x + move) @ (x + move)
                if after < before:
                    x = x + move
                    residual = tried
                    break
                move /= 2

            # MacKay's update: each variance by the ratio of the misfit it explains to the misfit it expects.
            surprise = (precision @ residual[..., None])[..., 0]
            found = _squared(surprise, parts).sum(axis=1)
            expected = (parts * (precision - pull @ covariance @ pull.mT)).sum(axis=(1, 2, 3))
            ratio = (found + _NOISE_CONFIDENCE * typical / variances) / (expected + _NOISE_CONFIDENCE)
            variances *= ratio
            distance = _squared(residual, precision) / trust
            observed = (~missing).sum(axis=1)
            log_determinant = np.linalg.slogdet(noise * trust[:, None, None] ** ~missing[..., None])[1].sum()
            trust = (TAIL_DEGREES + observed) / (TAIL_DEGREES + distance)
            if step > 2 and before - after < 0.02 and np.abs(ratio - 1).max() < 0.03:
                break
        else:
            return None

        relative = typical / variances
        cost = (
            (TAIL_DEGREES + observed) @ np.log1p(distance / TAIL_DEGREES)
            + log_determinant
            + x @ x
            - np.linalg.slogdet(covariance)[1]
            + _NOISE_CONFIDENCE @ (relative - np.log(relative))
        )
        return cls(curve, x, covariance, np.sqrt(variances), -cost / 2)


def _squared(vectors: Floats, matrices: Floats) -> Floats:
    return np.einsum("ri,...rij,rj->...r", vectors, matrices, vectors)


def _measured_probits(runs: Measurements) -> Floats:
    """Shape (runs, 4): the groups, or for a summarised run AA and WGA. NaN fills what is missing."""
    measured = runs.group_accuracy.copy()
    measured[runs.summarised, :2] = runs.summaries[runs.summarised]
    return probit_of(measured, runs.test_counts)


def _residuals(runs: Measurements, measured: Floats, probit: Floats) -> tuple[Floats, Floats]:
    """Measured less modelled, zero where missing, and the model's derivative in the four `probit`s."""
    modelled = probit.copy()
    derivative = np.tile(np.eye(4), (len(runs), 1, 1))
    groups = probit[runs.summarised].clip(-5, 5)
    adjusted = ndtri(ndtr(groups).mean(axis=1))
    worst = softmax(-groups / _SOFT_MINIMUM, axis=1)
    modelled[runs.summarised, 0] = adjusted
    modelled[runs.summarised, 1] = (worst * groups).sum(axis=1)
    derivative[runs.summarised, 0] = np.exp((adjusted[:, None] ** 2 - groups**2) / 2) / 4
    derivative[runs.summarised, 1] = worst
    missing = np.isnan(measured)
    derivative[missing] = 0
    return np.where(missing, 0, measured - modelled), derivative
