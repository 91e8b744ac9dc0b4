"""The order and names of groups, training mixes, and accuracy by group.

A group is a pair (label y, attribute a). With A attribute values its index is y·A + a, so binary data has
the four groups 00, 01, 10, 11, in that order.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftlens.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

GROUPS = ("00", "01", "10", "11")
LABEL_SIGN = np.array([-1.0, -1.0, 1.0, 1.0])
ATTRIBUTE_SIGN = np.array([-1.0, 1.0, -1.0, 1.0])
SHIFTS = ("class_imbalance", "spurious_correlation", "under_representation")


def group_names(n_classes: int = 2, n_attributes: int = 2) -> list[str]:
    """Column suffixes in group order: "01", or "12_3" where a label or attribute can reach 10."""
    separator = "_" if max(n_classes, n_attributes) > 10 else ""
    return [f"{y}{separator}{a}" for y in range(n_classes) for a in range(n_attributes)]


def group_index(y: ArrayLike, a: ArrayLike, n_attributes: int = 2) -> Ints:
    return np.asarray(y, dtype=np.int64) * n_attributes + np.asarray(a, dtype=np.int64)


def checked(name: str, values: ArrayLike, low: float, high: float = np.inf) -> Floats:
    """`values` as a float array, or an error that names the first one outside `low` to `high`."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numeric; got {values!r:.60}.") from None
    outside = ~((array >= low) & (array <= high) & np.isfinite(array))
    if outside.any():
        allowed = f"a finite number of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {allowed}; got {array[outside][0]:.10g}.")
    return array


def per_group(name: str, values: ArrayLike | Mapping[str, Any]) -> Floats:
    """Non-negative numbers whose last axis is the four groups, from an array or a mapping by group name."""
    if isinstance(values, Mapping) or set(map(str, getattr(values, "keys", list)())) == set(GROUPS):
        named = dict(values)  # type: ignore[arg-type]
        if set(named) != set(GROUPS):
            raise InputError(f"{name} needs exactly the keys {', '.join(GROUPS)}; got {list(named)}.")
        return np.stack(broadcast(**{g: checked(name, named[g], 0) for g in GROUPS}), axis=-1)
    array = checked(name, values, 0)
    if array.shape[-1:] != (4,):
        raise InputError(
            f"{name} needs four numbers, for groups {', '.join(GROUPS)}; got shape {array.shape}."
        )
    return array


def broadcast(**arrays: Floats) -> tuple[Floats, ...]:
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"These shapes do not broadcast together: {shapes}.") from None


@dataclass(frozen=True, init=False, eq=False)
class Mix:
    """The shares of the four groups in training data. Scalars or arrays, broadcast together.

    `alpha_pos` is P(a=1 | y=1), `alpha_neg` is P(a=0 | y=0) and `beta` is P(y=1).

    >>> Mix(alpha_pos=0.9, alpha_neg=0.9, beta=0.5).shares.round(2).tolist()
    [0.45, 0.05, 0.05, 0.45]
    """

    alpha_pos: Floats
    alpha_neg: Floats
    beta: Floats

    def __init__(self, *, alpha_pos: ArrayLike, alpha_neg: ArrayLike, beta: ArrayLike) -> None:
        given = {"alpha_pos": alpha_pos, "alpha_neg": alpha_neg, "beta": beta}
        arrays = {name: checked(name, value, 0, 1).copy() for name, value in given.items()}
        if ((arrays["beta"] == 0) | (arrays["beta"] == 1)).any():
            raise InputError(
                "One class is empty (beta is 0 or 1); a classifier needs samples of both classes."
            )
        for name, array in zip(arrays, broadcast(**arrays), strict=True):
            object.__setattr__(self, name, array[()])

    @classmethod
    def from_counts(cls, counts: ArrayLike | Mapping[str, Any]) -> Self:
        """From counts or shares: last axis 00, 01, 10, 11, or a mapping with those keys."""
        n00, n01, n10, n11 = np.moveaxis(per_group("counts", counts), -1, 0)
        negative, positive = n00 + n01, n10 + n11
        for y, size in enumerate((negative, positive)):
            if (size == 0).any():
                raise InputError(
                    f"Class {y} is empty (groups {y}0 and {y}1 are both 0); both classes need samples."
                )
        return cls(alpha_pos=n11 / positive, alpha_neg=n00 / negative, beta=positive / (negative + positive))

    @classmethod
    def typical(cls, shift: str, zeta: ArrayLike) -> Self:
        """One of `SHIFTS` alone, its two majority groups holding the share `zeta` between them."""
        zeta = checked("zeta", zeta, 0, 1)
        match shift:
            case "class_imbalance":
                return cls(alpha_pos=0.5, alpha_neg=0.5, beta=zeta)
            case "spurious_correlation":
                return cls(alpha_pos=zeta, alpha_neg=zeta, beta=0.5)
            case "under_representation":
                return cls(alpha_pos=zeta, alpha_neg=1 - zeta, beta=0.5)
        raise InputError(f"Unknown shift {shift!r}; choose from {', '.join(SHIFTS)}.")

    @classmethod
    def grid(cls, steps: int) -> Self:
        """Every (alpha_pos, alpha_neg, beta) in i/steps for 0 < i < steps, on three axes in that order."""
        axis = np.arange(1, steps) / steps
        return cls(alpha_pos=axis[:, None, None], alpha_neg=axis[:, None], beta=axis)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.beta.shape

    def __getitem__(self, index: Any) -> Self:
        return type(self)(
            alpha_pos=self.alpha_pos[index], alpha_neg=self.alpha_neg[index], beta=self.beta[index]
        )

    @property
    def shares(self) -> Floats:
        """Shape (..., 4), summing to 1."""
        pos, neg, beta = self.alpha_pos, self.alpha_neg, self.beta
        return np.stack([(1 - beta) * neg, (1 - beta) * (1 - neg), beta * (1 - pos), beta * pos], axis=-1)

    def counts(self, n: int) -> Ints:
        """Whole counts that sum to `n`, each within one of its exact share (largest remainders)."""
        exact = (self.shares * n).round(6)
        counts = np.floor(exact)
        rank = np.argsort(np.argsort(counts - exact, axis=-1, kind="stable"), axis=-1)
        return (counts + (rank < n - counts.sum(axis=-1, keepdims=True))).astype(np.int64)

    @property
    def dependence(self) -> Floats:
        """P(a=1 | y=1) − P(a=1 | y=0). Zero when the attribute says nothing about the label."""
        return self.alpha_pos + self.alpha_neg - 1

    @property
    def shifts(self) -> dict[str, Floats]:
        """The paper's tests, P(y=1), P(a=y) and P(a=1), each rescaled to run from −1 to 1 with 0 for absent.

        P(a=y) also leaves ½ when a is independent of y and both are skewed, so read it beside `dependence`.
        """
        shares = self.shares
        signs = (LABEL_SIGN, LABEL_SIGN * ATTRIBUTE_SIGN, ATTRIBUTE_SIGN)
        return {shift: (shares @ sign).round(12) + 0.0 for shift, sign in zip(SHIFTS, signs, strict=True)}


class PredictedByGroup:
    """The two summaries of any theory's accuracies. Folding over the groups beats reducing a short axis."""

    group_accuracy: Floats  # the groups are on the last axis

    @property
    def adjusted_accuracy(self) -> Floats:
        return reduce(np.add, np.moveaxis(self.group_accuracy, -1, 0)) / self.group_accuracy.shape[-1]

    @property
    def worst_group_accuracy(self) -> Floats:
        return reduce(np.minimum, np.moveaxis(self.group_accuracy, -1, 0))


@dataclass(frozen=True, eq=False)
class GroupAccuracy:
    """Accuracy and sample count of every group. An empty group has NaN and is left out of the summaries."""

    accuracy: Floats
    count: Ints

    @property
    def adjusted(self) -> float:
        return float(np.nanmean(self.accuracy))

    @property
    def worst(self) -> float:
        return float(np.nanmin(self.accuracy))

    def weighted(self, weights: ArrayLike) -> float:
        """The accuracy on a mixture with these group weights; NaN if it needs a group with no samples."""
        weights = np.asarray(weights, dtype=np.float64)
        return float(np.average(self.accuracy[weights > 0], weights=weights[weights > 0]))


def accuracy_by_group(correct: ArrayLike, group: ArrayLike, n_groups: int = 4) -> GroupAccuracy:
    """`correct` says for each sample whether it was classified right. A negative `group` is not counted."""
    correct, group = np.asarray(correct, dtype=np.float64), np.asarray(group, dtype=np.int64)
    if correct.shape != group.shape:
        raise InputError(f"Got {correct.size} predictions for {group.size} samples.")
    counted = group >= 0
    count = np.bincount(group[counted], minlength=n_groups)
    hits = np.bincount(group[counted], weights=correct[counted], minlength=n_groups)
    return GroupAccuracy(np.where(count > 0, hits / np.maximum(count, 1), np.nan), count)
