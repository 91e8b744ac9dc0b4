"""What a model says about some rows, and the one scorer that turns it into accuracy by group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftlens.errors import InputError
from shiftlens.groups.arrays import Floats, Ints
from shiftlens.groups.naming import Groups

ROUNDING = 0.001  # by which a probability may lie outside 0 to 1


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


def accuracy_by_group(
    correct: ArrayLike, group: ArrayLike, n_groups: int = 4, times: Ints | None = None
) -> GroupAccuracy:
    """`correct` says for each sample whether it was classified right. A negative `group` is not counted.

    `times` says how many samples each entry stands for, if not one.
    """
    correct, group = np.asarray(correct, dtype=np.float64), np.asarray(group, dtype=np.int64)
    if correct.shape != group.shape:
        raise InputError(f"Got {correct.size} predictions for {group.size} samples.")
    counted = group >= 0
    each = np.ones(group.shape) if times is None else times
    count = np.bincount(group[counted], each[counted], n_groups).astype(np.int64)
    hits = np.bincount(group[counted], (each * correct)[counted], n_groups)
    return GroupAccuracy(np.where(count > 0, hits / np.maximum(count, 1), np.nan), count)


@dataclass(frozen=True, eq=False)
class Scores:
    """The class `predicted` for each row, from 0, and `values` of shape (rows, classes) if the model has any.

    Values are probabilities, or else margins or logits. A model with a threshold of its own may predict
    another class than the one with the highest value.
    """

    predicted: Ints
    values: NDArray[np.float32] | None = None

    @classmethod
    def of_some_classes(cls, values: NDArray, columns: Ints, n_classes: int) -> Self:
        """`columns` has the class of each column. A class that the model never saw gets the lowest value."""
        whole = np.full((len(values), n_classes), 0 if _add_up_to_one(values) else -np.inf, np.float32)
        whole[:, columns] = values
        return cls(columns[values.argmax(axis=1)], whole)

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> Self:
        values = [part.values for part in parts if part.values is not None]
        predicted = np.concatenate([part.predicted for part in parts])
        return cls(predicted, np.concatenate(values) if len(values) == len(parts) else None)

    def __getitem__(self, rows: NDArray | slice) -> "Scores":
        return Scores(self.predicted[rows], None if self.values is None else self.values[rows])

    @cached_property
    def are_probabilities(self) -> bool:
        return self.values is not None and _add_up_to_one(self.values)


def _add_up_to_one(values: NDArray) -> bool:
    """To within what a file with two decimals loses."""
    return bool((values >= -ROUNDING).all() and np.allclose(values.sum(axis=1), 1, atol=0.05))


def figures(correct: NDArray, group: Ints, groups: Groups) -> dict[str, Any]:
    """Under the runs table's column names. `correct` says for each row whether its class was predicted."""
    by_group = accuracy_by_group(correct, group, len(groups))
    any_scored = by_group.count.any()
    return {
        **dict(zip(groups.columns("acc"), by_group.accuracy.tolist(), strict=True)),
        **dict(zip(groups.columns("n_test"), by_group.count.tolist(), strict=True)),
        "adjusted_accuracy": by_group.adjusted if any_scored else np.nan,
        "worst_group_accuracy": by_group.worst if any_scored else np.nan,
        "test_accuracy": float(np.mean(correct)),
    }
