"""Theorem 2 and beyond: the label and several binary attributes.

As in the paper, N counts the label too. The 2ᴺ groups run in binary order, the label first: 000, 001, … 111.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, ndtr

from shiftlens.errors import InputError, SolverError
from shiftlens.groups import Floats, Mix, PredictedByGroup, broadcast, checked
from shiftlens.theory.many_solver import best_rule

MAX_N = 11
M1_RANGE = (0.01, 100.0)
M_LIMIT = 1000.0
# Weights to restart from: as τ, and as shifts of the threshold in noise units, which matter when m is large.
_RESTART_TAUS = (0.0, 0.3, -0.3, 1.0, -1.0)
_RESTART_SHIFTS = (1.0, -1.0, 2.5, -2.5)


@dataclass(frozen=True, eq=False)
class ManyPrediction(PredictedByGroup):
    """The linear rule that is best on `shares` with unlimited data, and how it does.

    The rule says class 1 where z₁√m₁ + Σ τₙ·zₙ√mₙ + b > 0. The attributes are those of a `Prediction`, except
    that `tau` has a last axis with a weight for each attribute, and `group_accuracy` one with 2ᴺ groups.
    Accuracies run from 0 to 1.
    """

    shares: Floats  # (..., 2ᴺ)
    tau: Floats  # (..., N − 1)
    b: Floats
    group_accuracy: Floats  # (..., 2ᴺ)
    train_error: Floats

    @property
    def groups(self) -> list[str]:
        """The groups' codes in order, each the label's digit followed by the attributes'."""
        return ["".join(digits) for digits in product("01", repeat=self.tau.shape[-1] + 1)]

    @property
    def train_accuracy(self) -> Floats:
        return 1 - self.train_error


def agreement_gaps(by_group: Floats) -> Floats:
    """For each attribute: the mean over the groups where it agrees with the label, less that over the others.

    Of accuracies, this is how much a classifier relies on the attribute.
    """
    signs = group_signs(by_group.shape[-1].bit_length() - 1)
    return by_group @ (signs[:, 1:] * signs[:, :1]) / (len(signs) / 2)


def group_signs(n: int) -> Floats:
    """Shape (2ᴺ, N): each group's label and attributes as ±1."""
    if not 2 <= n <= MAX_N:
        raise InputError(
            f"The theory takes the label and 1 to {MAX_N - 1} attributes; got {n - 1} attributes."
        )
    return np.array(list(product((-1.0, 1.0), repeat=n)))


def many_shares(*, alpha_pos: ArrayLike, alpha_neg: ArrayLike, beta: ArrayLike) -> Floats:
    """The shares of the 2ᴺ groups, for attributes that are independent given the label.

    `alpha_pos` is P(a=1 | y=1) and `alpha_neg` is P(a=0 | y=0), each with a last axis for the attributes.
    `beta` is P(y=1). Returns shares that sum to 1 on the last axis, in the order that `predict_many` takes.

    >>> many_shares(alpha_pos=[0.9, 0.5], alpha_neg=[0.9, 0.5], beta=0.5).round(3).tolist()
    [0.225, 0.225, 0.025, 0.025, 0.025, 0.025, 0.225, 0.225]
    """
    each = Mix(alpha_pos=alpha_pos, alpha_neg=alpha_neg, beta=checked("beta", beta, 0, 1)[..., None])
    signs = group_signs(each.shape[-1] + 1)
    positive = signs[:, :1] > 0
    agrees = signs[:, 1:] == signs[:, :1]
    alpha = np.where(positive, each.alpha_pos[..., None, :], each.alpha_neg[..., None, :])
    of_class = np.where(positive[:, 0], each.beta[..., :1], 1 - each.beta[..., :1])
    return of_class * np.where(agrees, alpha, 1 - alpha).prod(axis=-1)


def predict_many(shares: ArrayLike, *, m: ArrayLike) -> ManyPrediction:
    """`predict` for a label and up to ten binary attributes. Returns a `ManyPrediction`.

    shares: the training shares or counts of the 2ᴺ groups on the last axis, in binary order with the label
        first. The attributes need not be independent.
    m: the N separabilities on the last axis, the label's first (0.01 to 100) and then the attributes' (0 to
        1,000). Any other axes of the two arguments broadcast.
    """
    shares, m = np.atleast_1d(checked("shares", shares, 0), checked("m", m, 0, M_LIMIT))
    signs = group_signs(m.shape[-1])
    checked("m1", m[..., 0], *M1_RANGE)
    if shares.shape[-1] != len(signs):
        raise InputError(f"{m.shape[-1]} values of m need {len(signs)} shares; got {shares.shape[-1]}.")
    label = signs[:, 0]
    agreement = signs[:, 1:] * signs[:, :1]
    if not ((shares @ (label > 0)).all() and (shares @ (label < 0)).all()):
        raise InputError("One class is empty; a classifier needs samples of both classes.")
    shape = broadcast(shares=shares[..., 0], m=m[..., 0])[0].shape
    shares = np.broadcast_to(shares / shares.sum(axis=-1, keepdims=True), (*shape, len(signs)))
    m = np.broadcast_to(m, (*shape, m.shape[-1]))

    rule = np.empty(m.shape)
    for index in np.ndindex(shape):
        rule[index] = _solve(shares[index], m[index], label, agreement)
    tau, b = rule[..., :-1], rule[..., -1:]
    spread = np.sqrt(m[..., :1] + (tau**2 * m[..., 1:]).sum(axis=-1, keepdims=True))
    margin = (m[..., :1] + (tau * m[..., 1:]) @ agreement.T + label * b) / spread
    return ManyPrediction(shares, tau, b[..., 0][()], ndtr(margin), (shares * ndtr(-margin)).sum(axis=-1))


def _solve(shares: Floats, m: Floats, label: Floats, agreement: Floats) -> Floats:
    beta = shares[label > 0].sum()
    present = shares > 0
    root_m = np.sqrt(m)
    dependence = shares / np.where(label > 0, beta, 1 - beta) @ agreement / 2
    x = np.column_stack([agreement * root_m[1:], label])[present]
    t_per_tau = root_m[1:] / root_m[0]
    count = len(dependence)
    # Start with none, one, two or all of the attributes taken as shortcuts.
    subsets = [subset for subset in product((0, 1), repeat=count) if sum(subset) in (0, 1, 2, count)]
    starts = np.array(subsets) * np.where(dependence < 0, -t_per_tau, t_per_tau)
    values = np.hstack(
        [np.outer(t_per_tau, _RESTART_TAUS), np.outer(1 / root_m[1:].clip(1), _RESTART_SHIFTS)]
    )
    changes = np.column_stack([np.indices(values.shape)[0].ravel(), values.ravel()])

    theta = best_rule(x, shares[present], root_m[0], starts, changes, logit(beta) / (2 * root_m[0]))
    tau = np.divide(theta[:-1], t_per_tau, out=np.zeros(count), where=t_per_tau > 0)
    rule = np.append(tau, theta[-1] * root_m[0])
    if not np.isfinite(rule).all():
        raise SolverError(
            f"No optimum found for m = {m.tolist()} and shares {np.array2string(shares, threshold=16)}."
        )
    return rule
