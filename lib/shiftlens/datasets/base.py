"""What every dataset yields: inputs, labels, attributes and splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shiftlens.groups import Ints, group_index, group_names

TRAIN, VALIDATION, TEST = 0, 1, 2
UNKNOWN = -1


class Gatherable(Protocol):
    """An array, a memory map, or anything else that builds rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Ints, /) -> NDArray: ...


@dataclass(frozen=True, eq=False)
class Features:
    """One vector a sample: `values[rows]` is float32 of shape (len(rows), d)."""

    values: Gatherable


class Images(Protocol):
    def pixels(self, side: int) -> Gatherable:
        """Every image, decoded once at `side` × `side`: `[rows]` is uint8 of shape (len(rows), H, W, C)."""


@dataclass(frozen=True, eq=False)
class Texts:
    """One text a sample, or a pair."""

    first: Sequence[str]
    second: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    inputs: Features | Images | Texts
    y: Ints
    a: Ints  # UNKNOWN where the data has no attribute label
    split: Ints
    class_names: tuple[str, ...]
    attribute_names: tuple[str, ...]
    fingerprint: str  # a hash of the contents, never of a path

    @property
    def group(self) -> Ints:
        return np.where(self.a == UNKNOWN, UNKNOWN, group_index(self.y, self.a, len(self.attribute_names)))

    @property
    def group_names(self) -> list[str]:
        return group_names(len(self.class_names), len(self.attribute_names))

    def rows(self, split: int) -> Ints:
        return np.flatnonzero(self.split == split)

    def group_counts(self, rows: Ints) -> Ints:
        group = self.group[rows]
        return np.bincount(group[group != UNKNOWN], minlength=len(self.group_names))
