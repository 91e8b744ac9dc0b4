"""Accuracy by group of the best linear classifier, given a mix and two separabilities."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError, SolverError
from shiftlens.groups import Floats, Mix, PredictedByGroup, broadcast, checked
from shiftlens.theory import solver

M1_RANGE = (1e-3, 1e3)
M2_RANGE = (0.0, 1e6)
MAX_POINTS = 20_000_000  # about 2 GB while solving


@dataclass(frozen=True, eq=False)
class Prediction(PredictedByGroup):
    """The linear rule that is best on `mix` with unlimited data, and how it does. `predict` returns it.

    The rule says class 1 where z₁√m₁ + τ·z₂√m₂ + b > 0, for the whitened features z. Arrays have the shape of
    the broadcast inputs, and accuracies run from 0 to 1.

    mix, m1, m2: the inputs.
    tau, b: the weight on the attribute, where the label's own feature has weight 1, and the bias.
    group_accuracy: with one more axis, for the groups 00, 01, 10 and 11.
    adjusted_accuracy, worst_group_accuracy: the mean and the lowest of those four.
    train_accuracy, train_error: on data of the training mix.
    """

    mix: Mix
    m1: Floats
    m2: Floats
    tau: Floats
    b: Floats
    group_accuracy: Floats  # last axis 00, 01, 10, 11
    train_error: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tau.shape

    @property
    def train_accuracy(self) -> Floats:
        return 1 - self.train_error


def predict(mix: Mix, *, m1: ArrayLike, m2: ArrayLike) -> Prediction:
    """Each group's accuracy under the best linear classifier for a training mix, with unlimited data.

    This is Theorem 1's classifier, and the global optimum. The three arguments broadcast, to at most 20
    million points. Returns a `Prediction`.

    mix: the groups' shares of the training data.
    m1: the label's separability, from 0.001 to 1,000. It is the squared distance from a class's centre to the
        midpoint of the two, in standard deviations. Balanced data gives the accuracy Φ(√m1).
    m2: the attribute's separability, in the same units, from 0 to a million.

    >>> p = predict(Mix.typical("spurious_correlation", zeta=0.9), m1=2.87, m2=4.4)
    >>> round(float(p.adjusted_accuracy), 3)
    0.925
    """
    if not isinstance(mix, Mix):
        raise InputError(f"predict needs a Mix, such as Mix.from_counts(counts); got a {type(mix).__name__}.")
    m1, m2 = checked("m1", m1, *M1_RANGE), checked("m2", m2, *M2_RANGE)
    shape = broadcast(mix=np.asarray(mix.beta), m1=m1, m2=m2)[0].shape
    _require_room(math.prod(shape))
    return _prediction(mix, m1, m2, _solve(mix, m1, m2))


def landscape(*, m1: float, m2: float, steps: int = 50) -> Prediction:
    """`predict` over a grid of all mixes, for one `m1` and one `m2`.

    Each of α₊, α₋ and β takes the values i/`steps` for 0 < i < `steps`. Returns a `Prediction` with three
    axes, in that order.
    """
    if not isinstance(steps, Integral) or steps < 2:
        raise InputError(f"steps must be a whole number of at least 2; got {steps!r}.")
    _require_room((int(steps) - 1) ** 3)
    label, attribute = checked("m1", m1, *M1_RANGE), checked("m2", m2, *M2_RANGE)
    if label.ndim or attribute.ndim:
        raise InputError("landscape takes one m1 and one m2; use predict to vary them.")
    mix = Mix.grid(steps)
    half = steps // 2

    # Renaming the values of a, or of both a and y, only permutes the groups, so a quarter decides the rest.
    rows = np.empty((*mix.shape, 7))
    rows[:half, :, :half] = _solve(mix[:half, :, :half], label, attribute)
    mirrored = steps - 1 - half
    rows[half:, :, :half] = _flip_attribute(rows[:mirrored, :, :half][::-1, ::-1])
    rows[:, :, half:] = _flip_both(rows[:, :, :mirrored][:, :, ::-1].swapaxes(0, 1))
    return _prediction(mix, label, attribute, rows)


def _flip_attribute(rows: Floats) -> Floats:
    flipped = rows[..., [0, 1, 2, 4, 3, 6, 5]]
    flipped[..., solver.TAU] *= -1
    return flipped


def _flip_both(rows: Floats) -> Floats:
    flipped = rows[..., [0, 1, 2, 6, 5, 4, 3]]
    flipped[..., solver.BIAS] *= -1
    return flipped


def _require_room(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(
            f"{points:,} points are too many to hold in memory; the limit is {MAX_POINTS:,}. "
            "Use fewer steps, or predict in parts."
        )


def _solve(mix: Mix, m1: Floats, m2: Floats) -> Floats:
    settings = np.stack(np.broadcast_arrays(mix.alpha_pos, mix.alpha_neg, mix.beta, m1, m2), axis=-1)
    rows = solver.solve(settings.reshape(-1, 5)).reshape(*settings.shape[:-1], 7)
    failed = ~np.isfinite(rows[..., solver.TRAIN_ERROR])
    if failed.any():
        raise SolverError(
            f"No optimum found for (alpha_pos, alpha_neg, beta, m1, m2) = {settings[failed][0].tolist()}."
        )
    return rows


def _prediction(mix: Mix, m1: Floats, m2: Floats, rows: Floats) -> Prediction:
    return Prediction(
        mix=mix,
        m1=m1[()],
        m2=m2[()],
        tau=rows[..., solver.TAU][()],
        b=rows[..., solver.BIAS][()],
        group_accuracy=rows[..., solver.GROUP_ACCURACY],
        train_error=rows[..., solver.TRAIN_ERROR][()],
    )
