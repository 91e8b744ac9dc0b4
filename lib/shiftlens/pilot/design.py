"""A pilot's runs: the sizes, mixes and weights that tell the forecaster most."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shiftlens.groups import Floats, Ints

SIZE_RANGE = 40  # the largest run over the smallest
SMALLEST = 24
_LEAST_IN_GROUP = 3
_LARGEST_VARIED = 0.7  # of the data in hand; a larger set has no room for another mix
_JITTER = 0.7  # the SD of a share's logarithm, from each of the class, the attribute value and the group


@dataclass(frozen=True, eq=False)
class Run:
    purpose: str  # "varied", or on the data in hand: "as is", "balanced", "tuned" or "check"
    counts: Ints
    weights: Floats  # of one sample of each group
    seed: int
    columns: dict[str, Any] = field(default_factory=dict)  # its row of the runs table, before any result

    @property
    def id(self) -> str:
        return self.columns["run_id"]


def in_hand(available: Ints, share: float) -> Ints:
    """This `share` of every group, leaving none empty."""
    return np.maximum(np.rint(available * share), available > 0).astype(np.int64)


def normalised(weights: Floats, counts: Ints) -> Floats:
    """With a mean of 1 over the samples. They are rounded, so that a run's id is the same on any machine."""
    weights = np.where(counts > 0, weights / np.average(weights, weights=counts), 1)
    return np.array([float(f"{weight:.4g}") for weight in weights])


def first_runs(
    available: Ints,
    whole: Ints,
    shape: tuple[int, int],
    number: int,
    first_seed: int,
    span: float = SIZE_RANGE,
    weighted: bool = True,
) -> list[Run]:
    """`number` runs. The last two train on `whole`, as it is and balanced, and the others on varied mixes.

    Sizes are spread evenly in their logarithm over a factor of `span`, and every other run has weights.
    Unless they are to be `weighted`, none has, and there is no balanced run.
    """
    random = np.random.default_rng(first_seed)
    largest = min(whole.sum(), _LARGEST_VARIED * available.sum())
    smallest = max(whole.sum() / span, min(max(SMALLEST, 4 * len(whole)), largest / 4))
    designs, equal = [], np.ones(len(whole))
    last = [("as is", whole, equal)]
    if weighted:
        last.append(("balanced", whole, 1 / np.maximum(whole, 1)))
    for index, size in enumerate(np.geomspace(smallest, largest, max(number - len(last), 0))):
        counts = _varied_counts(available, size, shape, random)
        weights = _varied_weights(counts, shape, index % 4 == 1, random) if weighted and index % 2 else equal
        designs.append(("varied", counts, weights))
    designs += last
    return [
        Run(purpose, counts, normalised(weights, counts), (first_seed + index) % 2**32)
        for index, (purpose, counts, weights) in enumerate(designs[len(designs) - number :])
    ]


def _varied_counts(available: Ints, size: float, shape: tuple[int, int], random: np.random.Generator) -> Ints:
    """A mix somewhere between the data's own and the balanced one, pushed off that line at random."""
    shares = (available + 1.0) ** random.random() * np.exp(_JITTER * _noise(shape, random))
    # Rare groups would otherwise be used whole in most runs, and their counts are the ones in question.
    most = np.ceil(available * np.minimum(random.uniform(0.2, 1.4, len(available)), 1))
    return fill(np.maximum(most, np.minimum(available, 3)).astype(np.int64), size, shares.astype(np.float64))


def _varied_weights(
    counts: Ints, shape: tuple[int, int], by_class: bool, random: np.random.Generator
) -> Floats:
    """From mild to fully balanced, between the classes or between all groups."""
    sizes, noise = counts, _noise(shape, random) / 2
    if by_class:
        sizes = np.repeat(counts.reshape(shape).sum(axis=1), shape[1])
        noise = np.repeat(random.normal(size=shape[0]), shape[1])
    return np.maximum(sizes, 1) ** -random.uniform(0.25, 1.0) * np.exp(_JITTER * noise)


def _noise(shape: tuple[int, int], random: np.random.Generator) -> Floats:
    parts = [random.normal(size=size) for size in ((shape[0], 1), (1, shape[1]), shape)]
    return (parts[0] + parts[1] + parts[2]).ravel()


def fill(available: Ints, size: float, weights: Floats) -> Ints:
    """About `size` samples in these proportions. What a group cannot supply goes to the others."""
    scales = np.geomspace(1, 1e4, 2000)[:, None] * size / weights.sum()
    counts = np.minimum(np.maximum(np.rint(scales * weights), _LEAST_IN_GROUP), available)
    return counts[np.abs(counts.sum(axis=1) - size).argmin()].astype(np.int64)
