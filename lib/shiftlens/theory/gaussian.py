"""Lemmas 1 to 3 in the features' own coordinates: feature n is N(±μₙ, Σₙ), and the first is the label's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, block_diag, cho_factor, cho_solve
from scipy.special import ndtr

from shiftlens.errors import InputError
from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN, Floats, Mix
from shiftlens.theory.prediction import predict


@dataclass(frozen=True, eq=False)
class LinearRule:
    """Predicts y = 1 where x·weights + bias > 0. x is the label's feature followed by the attribute's."""

    weights: Floats
    bias: Floats


class GaussianFeatures:
    """The theory for features in their own coordinates.

    `means` holds two vectors and `covariances` two matrices: first the label's feature, then the attribute's.
    A feature is centred on plus its mean where the label (or attribute) is 1, and on minus its mean where it
    is 0. The two features are independent within a group.

    >>> features = GaussianFeatures(means=[[1.0, 1.0], [2.0]], covariances=[np.eye(2), [[4.0]]])
    >>> features.separability.tolist()
    [2.0, 1.0]
    """

    def __init__(self, *, means: Sequence[ArrayLike], covariances: Sequence[ArrayLike]) -> None:
        if len(means) != 2 or len(covariances) != 2:
            raise InputError("Give two means and two covariances: the label's feature, then the attribute's.")
        self.means = [np.atleast_1d(np.asarray(mean, dtype=float)) for mean in means]
        self.covariances = [np.atleast_2d(np.asarray(cov, dtype=float)) for cov in covariances]
        self._directions = [_direction(*block) for block in zip(self.means, self.covariances, strict=True)]

    @property
    def separability(self) -> Floats:
        """m₁ and m₂, each μᵀΣ⁻¹μ."""
        return np.array(
            [mean @ direction for mean, direction in zip(self.means, self._directions, strict=True)]
        )

    @property
    def group_means(self) -> Floats:
        """The centre of each group, shape (4, dimensions of both features)."""
        return np.hstack([np.outer(LABEL_SIGN, self.means[0]), np.outer(ATTRIBUTE_SIGN, self.means[1])])

    def best_rule(self, mix: Mix) -> LinearRule:
        """The linear rule with the least error on `mix`, by Lemma 2 and Theorem 1.

        Its weights are Σ₁⁻¹μ₁ followed by τ·Σ₂⁻¹μ₂.
        """
        m1, m2 = self.separability
        best = predict(mix, m1=m1, m2=m2)
        label = np.multiply.outer(np.ones(mix.shape), self._directions[0])
        attribute = np.multiply.outer(best.tau, self._directions[1])
        return LinearRule(np.concatenate([label, attribute], axis=-1), best.b)

    def group_accuracy(self, rule: LinearRule) -> Floats:
        """Any linear `rule`'s accuracy on each of the four groups, from 0 to 1. For the best, Lemma 3."""
        weights = np.asarray(rule.weights, dtype=float)
        if weights.shape[-1:] != self.group_means.shape[1:] or not weights.any(axis=-1).all():
            raise InputError(f"The rule needs {self.group_means.shape[1]} weights, not all zero.")
        spread = np.sqrt((weights @ block_diag(*self.covariances) * weights).sum(axis=-1, keepdims=True))
        return ndtr(LABEL_SIGN * (weights @ self.group_means.T + np.asarray(rule.bias)[..., None]) / spread)

    def accuracy(self, rule: LinearRule, mix: Mix) -> Floats:
        """Any linear `rule`'s accuracy on data of this `mix`, from 0 to 1 (Lemma 1)."""
        return (mix.shares * self.group_accuracy(rule)).sum(axis=-1)


def _direction(mean: Floats, covariance: Floats) -> Floats:
    if mean.ndim != 1 or covariance.shape != (mean.size, mean.size):
        raise InputError(
            f"A mean of shape {mean.shape} does not fit a covariance of shape {covariance.shape}."
        )
    if not (
        np.isfinite(mean).all() and np.isfinite(covariance).all() and np.allclose(covariance, covariance.T)
    ):
        raise InputError("Means must be finite, and covariances finite and symmetric.")
    try:
        return cho_solve(cho_factor(covariance), mean)
    except LinAlgError:
        raise InputError(
            "A covariance is not positive definite; add a small ridge to its diagonal."
        ) from None
