"""Accuracy by group, and its summaries."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError
from shiftlens.groups.arrays import Floats, Ints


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
