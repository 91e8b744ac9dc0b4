"""The finite-sample theory as a model of a real learner, which may drift from it as the data grows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from shiftlens.forecasting.binary.priors import KINDS, PRIOR, WEIGHT_PRIOR
from shiftlens.forecasting.measurements import LEAST_ERROR, Measurements
from shiftlens.forecasting.response import bend, log_counts
from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN, Floats, with_mean_one
from shiftlens.theory.finite import FinitePrediction, predict_with_spectrum

# The four ways in which probits can move together: all groups, by class, by attribute, and by their product.
PATTERNS = np.stack([np.ones(4), LABEL_SIGN, ATTRIBUTE_SIGN, LABEL_SIGN * ATTRIBUTE_SIGN])
# What the theory misses: the prior size of each pattern's offset, and of its slope along each pattern of log
# counts. The first of those is size, which the theory should be left to explain.
_OFFSET = 0.05
_SLOPES = np.array([0.007, 0.015, 0.015, 0.015])

_BANDS = np.linspace(0, 1, 9)
_STEP = 1e-3


def _log_sizes(counts: Floats) -> Floats:
    """The total, and the size of a balanced set that says as much about the label alone."""
    negative, positive = counts[..., :2], counts[..., 2:]
    paired = 4 * (negative * positive / np.maximum(negative + positive, 1)).sum(axis=-1)
    return np.log(np.stack([counts.sum(axis=-1), paired + 4], axis=-1))


def _fading(distance: Floats, reach: float = 4.0) -> Floats:
    """A trend seen in small runs does not go on for ever."""
    return reach * np.tanh(distance / reach)


@dataclass(frozen=True, eq=False)
class Response:
    """A learner's probits at some counts, (sets, 4), with what is needed to put errors on them."""

    probit: Floats
    seed_covariance: Floats
    overfit: Floats  # the probits' response to the length of the part of w that fits noise
    jacobian: Floats | None  # in the coefficients, (sets, 4, coefficients)


@dataclass(frozen=True, eq=False)
class Curve:
    """Maps coefficients, standard normal under the prior, and counts to probits.

    The first coefficients are the parameters in `names`; the rest are the offsets and slopes.
    """

    kind: str
    names: tuple[str, ...]
    mean: Floats
    spread: Floats
    central_sizes: Floats
    central_counts: Floats

    @classmethod
    def around(cls, runs: Measurements, kind: str) -> Self:
        """With its parameters stated at the middle of these runs."""
        prior = PRIOR | KINDS[kind].prior | (WEIGHT_PRIOR if runs.vary_weights else {})
        mean, spread = np.array(list(prior.values())).T
        middle = _log_sizes(runs.counts).mean(axis=0), log_counts(runs.counts).mean(axis=0)
        return cls(kind, tuple(prior), mean, spread, *middle)

    @property
    def n_coefficients(self) -> int:
        return len(self.names) + 4 * 5

    def parameters(self, coefficients: Floats) -> Floats:
        return self.mean + self.spread * coefficients[..., : len(self.names)]

    def respond(
        self, coefficients: Floats, counts: Floats, weights: Floats, *, jacobian: bool = False
    ) -> Response:
        parameters = self.parameters(coefficients)
        probit, theory = self._theory(parameters, counts, weights)
        squeeze = np.exp((probit**2 - theory.margin**2) / 2)
        seed_covariance = theory.margin_covariance * squeeze[:, :, None] * squeeze[:, None, :]
        overfit = squeeze * theory.margin * (1 - (theory.theta**2).sum(axis=-1) / theory.q)[:, None]
        corrections = self._corrections(counts)
        corrected = probit + corrections @ coefficients[len(self.names) :]
        if not jacobian:
            return Response(corrected, seed_covariance, overfit, None)
        nudged, _ = self._theory(parameters + np.diag(_STEP * self.spread), counts, weights, near=theory)
        slopes = np.moveaxis(nudged - probit, 0, -1) / _STEP
        return Response(corrected, seed_covariance, overfit, np.concatenate([slopes, corrections], axis=-1))

    def _theory(
        self, parameters: Floats, counts: Floats, weights: Floats, near: FinitePrediction | None = None
    ) -> tuple[Floats, FinitePrediction]:
        p = dict(zip(self.names, parameters.T[..., None, None], strict=True))
        total, paired = (_log_sizes(counts) - self.central_sizes).T[..., None]
        edges = (1 + np.exp(p["log_d"].clip(0, 12))) ** _BANDS
        dimensions = np.diff(edges)
        rank = np.sqrt(edges[..., 1:] * edges[..., :-1])

        def by_band(name: str, most: float) -> Floats:
            share = dimensions * rank ** -p[f"{name}_decay"]
            log_m = p[f"log_{name}"] + p[f"{name}_growth"] * _fading(paired)
            return np.exp(log_m.clip(-6, np.log(most))) * share / share.sum(axis=-1, keepdims=True)

        variance = (rank / 10) ** -p["variance_decay"]
        spectrum = np.stack(
            np.broadcast_arrays(by_band("m1", 50), by_band("m2", 300), dimensions, variance), -1
        )
        log_l2 = p["log_l2"] + p["l2_growth"] * total + p["l2_drift"] * _fading(total, reach=1.2)
        l2 = np.exp(log_l2.clip(-7, 25))[..., 0]
        if "weight_power" in p:
            bent = np.log(weights) - p["weight_saturation"] * bend(np.log(weights))
            weights = np.exp(p["weight_power"] * bent)
        evened = _loss_weights(counts * weights, p["class_balance"], p["group_balance"])
        theory = predict_with_spectrum(counts, spectrum, l2, weights * evened, near)

        level = theory.margin.mean(axis=-1, keepdims=True)
        return _bounded(level + (theory.margin - level) * np.exp(-p["class_spread"] * LABEL_SIGN)), theory

    def _corrections(self, counts: Floats) -> Floats:
        moved = _fading((log_counts(counts) - self.central_counts) @ PATTERNS.T / 2)
        slopes = moved[:, None, :, None] * PATTERNS.T[:, None, :] * _SLOPES[:, None]
        offsets = np.broadcast_to(PATTERNS.T * _OFFSET, (len(counts), 4, 4))
        return np.concatenate([offsets, slopes.reshape(len(counts), 4, -1)], axis=-1)


def _bounded(margin: Floats) -> Floats:
    return ndtri(LEAST_ERROR + (1 - 2 * LEAST_ERROR) * ndtr(margin))


def _loss_weights(counts: Floats, class_balance: Floats | float, group_balance: Floats | float) -> Floats:
    """Weights that average 1 over the samples. With both at 1, every group has the same total."""
    groups = np.maximum(counts, 1)
    classes = groups + groups[..., [1, 0, 3, 2]]
    weights = classes**-class_balance * (groups / classes) ** -group_balance
    return with_mean_one(weights, counts)
