"""Counts of a given size and mix, and the unweighted design of the first release's pilots."""

import numpy as np
from scipy.stats import qmc

from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints

SIZE_RANGE = 40  # the largest run over the smallest
SMALLEST = 24
_LEAST_IN_GROUP = 3


def informative_counts(available: Ints, runs: int, largest: int, seed: int) -> Ints:
    """Sizes spread evenly in their logarithm, with shares spread evenly over the simplex.

    The last two runs anchor the questions that people ask: the balanced mix, and the data's own.
    """
    largest = min(largest, int(available.sum()))
    if largest < SMALLEST or not (available[:2].any() and available[2:].any()):
        raise InputError(
            f"A pilot needs {SMALLEST} training samples, of both classes; got {available.tolist()}."
        )
    sizes = np.geomspace(max(largest / SIZE_RANGE, min(SMALLEST, largest / 4)), largest, runs)
    shares = -np.log(qmc.Halton(4, rng=seed).random(runs))  # exponentials, so uniform once normalised
    shares[-2:] = np.ones(4), available + 1e-9
    sizes[-2] = min(largest, 4 * int(available[available > 0].min()))
    return np.array([fill(available, size, weights) for size, weights in zip(sizes, shares, strict=True)])


def fill(available: Ints, size: float, weights: Floats) -> Ints:
    """About `size` samples in these proportions. What a group cannot supply goes to the others."""
    scales = np.geomspace(1, 1e4, 2000)[:, None] * size / weights.sum()
    counts = np.minimum(np.maximum(np.rint(scales * weights), _LEAST_IN_GROUP), available)
    return counts[np.abs(counts.sum(axis=1) - size).argmin()].astype(np.int64)
