"""Accuracy of L2-penalised logistic regression trained on a finite sample of the Gaussian model.

The learner minimises Σᵢ cᵢ·log(1 + exp(−yᵢ(w·xᵢ + b))) + ½·l2·‖w‖² in d dimensions, two of which carry the
signal μ_g = (y√m₁, a√m₂). In high dimensions its solution concentrates on θ (the signal part of w), b,
q = ‖w‖² and V, which solve, for ξ standard normal and σ the logistic function:

    u = y(θ·μ_g + b) + √q·ξ      e = u + V·g      g = c_g·σ(−e)      h = g·σ(e) / (1 + V·g·σ(e))

    D = Σ n_g·E[h]        θ·(l2 + D) = Σ n_g·y·E[g]·μ_g        0 = Σ n_g·y·E[g]
    V = d / (l2 + D)      q = ‖θ‖² + d·Σ n_g·E[g²] / (l2 + D)²

Real features have unequal variances λ, and a direction of small variance is learned only once D·λ outgrows
l2. With a spectrum of them, l2 + D becomes l2/λ + D in each direction, and d becomes a sum over directions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from shiftlens.errors import SolverError
from shiftlens.groups import (
    ATTRIBUTE_SIGN,
    BINARY,
    LABEL_SIGN,
    Floats,
    Mix,
    PredictedByGroup,
    broadcast,
    checked,
)
from shiftlens.theory.finite_kernel import solve


@dataclass(frozen=True, eq=False)
class FinitePrediction(PredictedByGroup):
    """The typical trained classifier, as `predict_finite` returns it.

    group_accuracy: from 0 to 1, with the groups on the last axis. These are means over training samples, so a
        single run's worst group is on average lower than `worst_group_accuracy`, the lowest of them.
    margin: each group's accuracy as a probit.
    theta, b: the weights on the label's and the attribute's direction, and the bias.
    q: the squared length of all the weights, those on noise included.
    v: how far one training sample pulls its own score, for each unit of its gradient.
    """

    theta: Floats
    b: Floats
    q: Floats
    v: Floats
    margin: Floats
    group_accuracy: Floats
    _means: Floats = field(repr=False)
    _counts: Floats = field(repr=False)
    _moments: Floats = field(repr=False)
    _stiffness: Floats = field(repr=False)
    _unknowns: Floats = field(repr=False)

    @property
    def margin_covariance(self) -> Floats:
        """How the four margins vary between training samples, (..., 4, 4): the sandwich formula in (θ, b)."""
        slope, squared, curvature = np.moveaxis(self._moments, -1, 0)
        means = self._means

        def summed(by_group: Floats, diagonal: Floats) -> Floats:
            total = means.mT @ ((self._counts * by_group)[..., None] * means)
            total[..., [0, 1], [0, 1]] += diagonal
            return total

        hessian = summed(curvature, self._stiffness)
        scatter = summed(np.maximum(squared - slope**2, 0), (self._counts * squared).sum(axis=-1)[..., None])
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
    """Each group's accuracy after logistic regression on a finite sample of the Gaussian model.

    All the arguments broadcast. Returns a `FinitePrediction`.

    counts: the training samples of the groups 00, 01, 10 and 11, on the last axis or by those keys.
    m1, m2: the separabilities of the label and of the attribute, as for `predict`.
    d: the number of features.
    l2: the strength of the penalty against the summed loss, which is 1/C in scikit-learn's terms.
    weights: what the loss of one sample of each group is multiplied by.

    >>> predict_finite([450, 50, 50, 450], m1=2, m2=4, d=100, l2=10).group_accuracy.round(2).tolist()
    [0.97, 0.7, 0.7, 0.97]
    """
    counts, weights, m1, m2, d, l2 = broadcast(
        counts=BINARY.numbers("counts", counts),
        weights=BINARY.numbers("weights", weights),
        m1=checked("m1", m1, 0)[..., None],
        m2=checked("m2", m2, 0)[..., None],
        d=checked("d", d, 1)[..., None],
        l2=checked("l2", l2, 1e-8)[..., None],
    )
    Mix.from_counts(counts * weights)  # refuses an empty class
    spectrum = np.stack([m1, m2, d, np.ones_like(d)], axis=-1)[..., :1, :]
    return predict_with_spectrum(counts, spectrum, l2[..., 0], weights)


def predict_with_spectrum(
    counts: Floats, spectrum: Floats, l2: Floats, weights: Floats, near: FinitePrediction | None = None
) -> FinitePrediction:
    """The same for features of unequal variance, with inputs that the caller has checked.

    `spectrum` is (..., bands, 4): each band's part of m₁ and of m₂, its dimensions and their variance.
    Everything else broadcasts to its leading axes. `near` is a solution of similar settings, to start from.
    """
    shape = spectrum.shape[:-2]

    def flat(values: ArrayLike, *last: int) -> Floats:
        return np.broadcast_to(values, (*shape, *last)).astype(np.float64, order="C").reshape(-1, *last)

    guesses = np.nan if near is None else near._unknowns
    inputs = flat(counts, 4), flat(weights, 4), flat(spectrum, *spectrum.shape[-2:]), flat(l2)
    solution = solve(*inputs, flat(guesses, 5))
    if (failed := np.isnan(solution[0]).any(axis=-1)).any():
        size, weight, bands, penalty = (values[failed][0] for values in inputs)
        m1, m2, d, _ = bands.sum(axis=0)
        raise SolverError(
            f"The finite-sample equations did not converge for counts {size.tolist()}, weights "
            f"{weight.tolist()}, m1={m1:g}, m2={m2:g}, d={d:g}, l2={penalty:g}."
        )
    unknowns, moments, learned = (part.reshape(*shape, *part.shape[1:]) for part in solution)
    theta = unknowns[..., :2]
    curvature = np.exp(unknowns[..., 4])
    once, twice = learned[..., 0, :], learned[..., 1, :]
    roots = once / np.sqrt(twice)
    roots[..., 2] = 1
    means = roots[..., None, :] * np.stack([np.ones(4), LABEL_SIGN * ATTRIBUTE_SIGN, LABEL_SIGN], axis=-1)
    q = (theta**2).sum(axis=-1) + np.exp(2 * unknowns[..., 3])
    margin = (means * unknowns[..., None, :3]).sum(axis=-1) / np.sqrt(q)[..., None]
    return FinitePrediction(
        theta=theta,
        b=unknowns[..., 2],
        q=q,
        v=once[..., 2] / curvature,
        margin=margin,
        group_accuracy=ndtr(margin),
        _means=means,
        _counts=counts,
        _moments=moments[..., 0],
        _stiffness=curvature[..., None] * once[..., :2] / twice[..., :2],
        _unknowns=unknowns,
    )
