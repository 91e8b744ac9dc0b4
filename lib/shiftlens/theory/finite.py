"""Accuracy of L2-penalised logistic regression trained on a finite sample of the Gaussian model.

The learner minimises Σᵢ cᵢ·log(1 + exp(−yᵢ(w·xᵢ + b))) + ½·l2·‖w‖² in d dimensions, two of which carry the
signal μ_g = (y√m₁, a√m₂). In high dimensions its solution concentrates on θ (the signal part of w), b,
q = ‖w‖² and V, which solve, for ξ standard normal and σ the logistic function:

    u = y(θ·μ_g + b) + √q·ξ      e = u + V·g      g = c_g·σ(−e)      h = g·σ(e) / (1 + V·g·σ(e))

    d/V = l2 + Σ n_g·E[h]        θ·d/V = Σ n_g·y·E[g]·μ_g
    0 = Σ n_g·y·E[g]             q = ‖θ‖² + V²/d·Σ n_g·E[g²]
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from shiftlens.errors import SolverError
from shiftlens.groups import ATTRIBUTE_SIGN, LABEL_SIGN, Floats, Mix, broadcast, checked, per_group
from shiftlens.theory.finite_kernel import solve


@dataclass(frozen=True, eq=False)
class FinitePrediction:
    """The typical trained classifier. Accuracies are means over training samples, groups last."""

    theta: Floats
    b: Floats
    q: Floats
    v: Floats
    margin: Floats
    _means: Floats = field(repr=False)
    _counts: Floats = field(repr=False)
    _moments: Floats = field(repr=False)
    _stiffness: Floats = field(repr=False)

    @property
    def group_accuracy(self) -> Floats:
        return ndtr(self.margin)

    @property
    def adjusted_accuracy(self) -> Floats:
        return self.group_accuracy.mean(axis=-1)

    @property
    def worst_group_accuracy(self) -> Floats:
        """The lowest mean accuracy. A single run's worst group is on average lower."""
        return self.group_accuracy.min(axis=-1)

    @property
    def margin_covariance(self) -> Floats:
        """How the four margins vary between training samples, (..., 4, 4): the sandwich formula in (θ, b)."""
        slope, squared, curvature = np.moveaxis(self._moments, -1, 0)
        means, signal = self._means, np.diag([1.0, 1.0, 0.0])

        def summed(by_group: Floats, isotropic: Floats) -> Floats:
            weighted = (self._counts * by_group)[..., None] * means
            return means.mT @ weighted + isotropic[..., None, None] * signal

        hessian = summed(curvature, self._stiffness)
        scatter = summed(np.maximum(squared - slope**2, 0), (self._counts * squared).sum(axis=-1))
        length = np.sqrt(self.q)[..., None, None]
        sensitivity = means / length
        sensitivity[..., :2] -= self.margin[..., None] * self.theta[..., None, :] / length**2
        response = np.linalg.solve(hessian, sensitivity.mT)
        return response.mT @ scatter @ response


def predict_finite(
    counts: ArrayLike | Mapping[str, Any],
    *,
    m1: ArrayLike,
    m2: ArrayLike,
    d: ArrayLike,
    l2: ArrayLike,
    weights: ArrayLike | Mapping[str, Any] = (1, 1, 1, 1),
) -> FinitePrediction:
    """Solve the equations for `counts` (..., 4). Everything broadcasts.

    `l2` weighs the penalty against the summed loss, so it is 1/C in scikit-learn's terms. `weights`
    multiplies each group's loss.

    >>> predict_finite([450, 50, 50, 450], m1=2, m2=4, d=100, l2=10).group_accuracy.round(2).tolist()
    [0.97, 0.7, 0.7, 0.97]
    """
    counts, weights, m1, m2, d, l2 = broadcast(
        counts=per_group("counts", counts),
        weights=per_group("weights", weights),
        m1=checked("m1", m1, 0)[..., None],
        m2=checked("m2", m2, 0)[..., None],
        d=checked("d", d, 1)[..., None],
        l2=checked("l2", l2, 1e-8)[..., None],
    )
    Mix.from_counts(counts * weights)  # refuses an empty class
    groups = np.stack(
        np.broadcast_arrays(
            np.sqrt(m1), LABEL_SIGN * ATTRIBUTE_SIGN * np.sqrt(m2), LABEL_SIGN, counts, weights
        ),
        axis=-1,
    )
    shape = counts.shape[:-1]
    unknowns, moments = solve(groups.reshape(-1, 4, 5), d[..., 0].flatten(), l2[..., 0].flatten())
    unknowns = unknowns.reshape(*shape, 5)
    failed = np.isnan(unknowns).any(axis=-1)
    if failed.any():
        at = tuple(np.argwhere(failed)[0])
        raise SolverError(
            f"The finite-sample equations did not converge for counts {counts[at].tolist()}, weights "
            f"{weights[at].tolist()}, m1={m1[at][0]:g}, m2={m2[at][0]:g}, d={d[at][0]:g}, l2={l2[at][0]:g}."
        )
    theta, v, means = unknowns[..., :2], np.exp(unknowns[..., 4]), groups[..., :3]
    q = (theta**2).sum(axis=-1) + np.exp(2 * unknowns[..., 3])
    margin = (means * unknowns[..., None, :3]).sum(axis=-1) / np.sqrt(q)[..., None]
    values = moments[..., 0].reshape(*shape, 4, 3)
    return FinitePrediction(theta, unknowns[..., 2], q, v, margin, means, counts, values, d[..., 0] / v)
