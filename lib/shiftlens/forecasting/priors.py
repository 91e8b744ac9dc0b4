"""The forecaster's model of a learner: the finite-sample theory, how it may drift with size, and priors.

Accuracies are modelled as probits. A kind of learner is a normal prior over the same parameters.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN, Floats
from shiftlens.theory.finite import FinitePrediction, predict_with_spectrum

# Mean and standard deviation of each parameter: round figures that cover fits to some forty tables of runs
# on digits, birds, face attributes and simulated data.
_PRIOR = {
    "log_m1": (0.7, 0.8),
    "log_m2": (1.5, 1.1),
    "log_d": (5.4, 0.6),
    "log_l2": (2.2, 1.8),
    # Powers of a direction's rank, by which its variance and its share of m₁ and m₂ fall.
    "variance_decay": (0.75, 0.25),
    "m1_decay": (1.08, 0.2),
    "m2_decay": (0.85, 0.3),
    # Powers of the training set's size, by which these grow.
    "m1_growth": (0.0, 0.015),
    "m2_growth": (0.0, 0.03),
    "l2_growth": (0.0, 0.01),
    # A further power for l2 that soon fades, as when small runs get too few steps, or a fixed number.
    "l2_drift": (0.0, 0.05),
    # From 0 to 1, how far the learner evens out the classes, and the groups inside a class.
    "class_balance": (0.0, 0.05),
    "group_balance": (0.0, 0.05),
    # Half the log ratio of the two classes' spreads.
    "class_spread": (0.0, 0.1),
}
PARAMETERS = tuple(_PRIOR)


class Kind(NamedTuple):
    probability: float
    prior: dict[str, tuple[float, float]]  # where it differs from the above
    noise_scales: tuple[float, ...] = (0.9, 0.03, 0.75, 0.14)  # typical, of `posterior.noise_parts`
    # These two set the intervals, and were chosen for about 90% coverage on the same tables.
    posterior_scale: float = 0.8
    drift: float = 0.008  # misfit that no run can reveal, in probits for each unit of distance from the runs


NETWORK = "network, features improve with size"
KINDS = {
    "linear, fixed penalty": Kind(0.4, {}),
    "linear, penalty grows with size": Kind(0.13, {"l2_growth": (1.0, 0.05)}),
    "linear, whitened features": Kind(0.05, {"variance_decay": (0.0, 0.1), "log_d": (4.8, 1.4)}),
    "linear, few features": Kind(
        0.15,
        {"log_m1": (0.0, 1.0), "log_m2": (3.0, 1.5), "log_d": (3.3, 0.8), "m1_decay": (1.1, 0.3)},
        noise_scales=(1.15, 0.07, 0.7, 0.14),
        posterior_scale=1.0,
        drift=0.045,
    ),
    NETWORK: Kind(
        0.22,
        {
            "log_m1": (0.9, 0.9),
            "log_d": (5.4, 1.0),
            "log_l2": (2.8, 2.2),
            "variance_decay": (0.6, 0.5),
            "m1_growth": (0.16, 0.07),
            "m2_growth": (0.05, 0.08),
            "l2_drift": (0.0, 0.6),
        },
        noise_scales=(1.4, 0.08, 0.85, 0.14),
        posterior_scale=1.0,
        drift=0.045,
    ),
    "balances classes or groups": Kind(
        0.05,
        {
            "class_balance": (1.0, 0.15),
            "group_balance": (0.5, 0.5),
            "m1_growth": (0.04, 0.07),
            "l2_growth": (0.3, 0.4),
        },
    ),
}


# The four ways in which probits can move together: all groups, by class, by attribute, and by their product.
PATTERNS = np.stack([np.ones(4), LABEL_SIGN, ATTRIBUTE_SIGN, LABEL_SIGN * ATTRIBUTE_SIGN])
# What the theory misses: the prior size of each pattern's offset, and of its slope along each pattern of log
# counts. The first of those is size, which the theory should be left to explain.
_OFFSET = 0.05
_SLOPES = np.array([0.007, 0.015, 0.015, 0.015])

LEAST_ERROR = 0.001  # keeps the probit of a collapsed run finite
_BANDS = np.linspace(0, 1, 9)
_STEP = 1e-3


def possible_kinds(runs: pd.DataFrame) -> list[str]:
    """All kinds, less those that a table rules out by naming a linear probe and its penalty."""
    settings = runs.iloc[0].dropna()
    ruled_out = []
    if settings.get("method") == "linear_probe":
        ruled_out.append(NETWORK)
        if "C" in settings:
            ruled_out.append("linear, penalty grows with size")
        elif "l2" in settings:
            ruled_out += ["linear, fixed penalty", "linear, whitened features"]
    return [kind for kind in KINDS if kind not in ruled_out]


def log_counts(counts: Floats) -> Floats:
    return np.log(counts + 2)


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
class Learner:
    """Maps coefficients, standard normal under the prior, and counts to probits.

    The first coefficients are `PARAMETERS`; the rest are the offsets and slopes.
    """

    kind: str
    mean: Floats
    spread: Floats
    central_sizes: Floats
    central_counts: Floats

    n_coefficients = len(PARAMETERS) + 4 * 5

    @classmethod
    def around(cls, counts: Floats, kind: str) -> Self:
        """With its parameters stated at the middle of these runs."""
        mean, spread = np.array(list((_PRIOR | KINDS[kind].prior).values())).T
        return cls(kind, mean, spread, _log_sizes(counts).mean(axis=0), log_counts(counts).mean(axis=0))

    def parameters(self, coefficients: Floats) -> Floats:
        return self.mean + self.spread * coefficients[..., : len(PARAMETERS)]

    def respond(
        self,
        coefficients: Floats,
        counts: Floats,
        repeats: Floats | float,
        *,
        jacobian: bool = False,
        reweighted: bool = False,
    ) -> Response:
        parameters = self.parameters(coefficients)
        probit, theory = self._theory(parameters, counts, repeats, reweighted)
        squeeze = np.exp((probit**2 - theory.margin**2) / 2)
        seed_covariance = theory.margin_covariance * squeeze[:, :, None] * squeeze[:, None, :]
        overfit = squeeze * theory.margin * (1 - (theory.theta**2).sum(axis=-1) / theory.q)[:, None]
        corrections = self._corrections(counts)
        corrected = probit + corrections @ coefficients[len(PARAMETERS) :]
        if not jacobian:
            return Response(corrected, seed_covariance, overfit, None)
        nudged, _ = self._theory(
            parameters + np.diag(_STEP * self.spread), counts, repeats, reweighted, near=theory
        )
        slopes = np.moveaxis(nudged - probit, 0, -1) / _STEP
        return Response(corrected, seed_covariance, overfit, np.concatenate([slopes, corrections], axis=-1))

    def _theory(
        self,
        parameters: Floats,
        counts: Floats,
        repeats: Floats | float,
        reweighted: bool,
        near: FinitePrediction | None = None,
    ) -> tuple[Floats, FinitePrediction]:
        p = dict(zip(PARAMETERS, parameters.T[..., None, None], strict=True))
        total, paired = (_log_sizes(counts) - self.central_sizes).T[..., None]
        edges = (1 + np.exp(p["log_d"].clip(0, 12))) ** _BANDS
        dimensions, rank = np.diff(edges), np.sqrt(edges[..., 1:] * edges[..., :-1])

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
        balance = (1, 1) if reweighted else (p["class_balance"], p["group_balance"])
        theory = predict_with_spectrum(
            counts, spectrum, l2, repeats * _loss_weights(counts * repeats, *balance), near
        )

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
    classes = groups + groups[:, [1, 0, 3, 2]]
    weights = classes**-class_balance * (groups / classes) ** -group_balance
    return weights / ((weights * counts).sum(axis=-1) / counts.sum(axis=-1))[..., None]
