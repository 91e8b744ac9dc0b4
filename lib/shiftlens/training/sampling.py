"""Which rows a method trains on, and in which batches."""

import numpy as np

from shiftlens.datasets.base import Dataset
from shiftlens.groups import Floats, Ints

_BATCHES_SORTED_TOGETHER = 50


def _labels(dataset: Dataset, rows: Ints, balance: str) -> Ints:
    return (dataset.y if balance == "classes" else dataset.group)[rows]


def _equalising_weights(dataset: Dataset, rows: Ints, balance: str) -> Floats:
    labels = _labels(dataset, rows, balance)
    return 1 / np.bincount(labels)[labels]


def subsample(dataset: Dataset, rows: Ints, balance: str, generator: np.random.Generator) -> Ints:
    """As many rows of each class or group as the smallest non-empty one has."""
    if balance == "none":
        return rows
    labels = _labels(dataset, rows, balance)
    present, sizes = np.unique(labels, return_counts=True)
    return np.concatenate(
        [generator.choice(rows[labels == label], sizes.min(), replace=False) for label in present]
    )


def epoch_rows(dataset: Dataset, rows: Ints, balance: str, generator: np.random.Generator) -> Ints:
    """The rows shuffled, or as many draws with replacement that favour no class or group."""
    if balance == "none":
        return generator.permutation(rows)
    weights = _equalising_weights(dataset, rows, balance)
    return generator.choice(rows, len(rows), p=weights / weights.sum())


def batch_count(n: int, batch_size: int) -> int:
    """Batches of nearly equal size, so that no step rests on a few leftover samples, or on one."""
    return min(-(-n // batch_size), n // 2)


def batches(rows: Ints, batch_size: int, lengths: Ints | None, generator: np.random.Generator) -> list[Ints]:
    """With `lengths`, a batch holds texts of like length, and so little padding."""
    count = batch_count(len(rows), batch_size)
    if lengths is None:
        return np.array_split(rows, count)
    pool = np.arange(len(rows)) // (batch_size * _BATCHES_SORTED_TOGETHER)
    by_length = np.array_split(rows[np.lexsort((lengths[rows], pool))], count)
    return [by_length[index] for index in generator.permutation(count)]
