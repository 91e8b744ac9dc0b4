"""The rule for choosing rows: the smallest margins first, without copies or near-duplicates."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

from shiftlens.datasets import Dataset, Features, ImageFiles, Texts
from shiftlens.datasets.copies import rows_are_distinctive
from shiftlens.errors import InputError
from shiftlens.fixing.offsets import Words
from shiftlens.groups import Floats, Ints
from shiftlens.learners import Reader, encoding_reader

_THUMBNAIL = 16  # pixels a side, by which images are compared

_SKETCH = 32  # numbers for each row, which keep distances to about an eighth
_SAMPLE = 300  # labelled rows. The unit of distance is from one of them to the nearest other
_NEAR, _SAME = 0.4, 0.02  # in that unit. A copy may have been rounded, or saved again
_MOST_PASSED_OVER = 50_000  # near-duplicates; then the pool has little else to offer
_FIRST_LOOK, _LARGEST_LOOK = 512, 4096  # rows that are sketched at a time


def margins_of(values: NDArray) -> Floats:
    """The gap between each row's two best scores."""
    if values.shape[1] > 2:
        values = np.partition(values, -2, axis=1)
    margins = np.abs(values[:, -1] - values[:, -2])
    if np.isnan(margins).any():
        raise InputError("The model's scores hold NaN; it may have diverged.")
    return margins


def smallest_first(values: Floats, random: np.random.Generator) -> Iterator[Ints]:
    """Positions, some at a time, with ties in random order. A large pool is never sorted as a whole."""
    below, wanted = -np.inf, _FIRST_LOOK
    while (left := values > below).any():
        limit = np.partition(values, wanted)[wanted] if wanted < len(values) else np.inf
        rows = random.permutation(np.flatnonzero(left & (values <= limit)))
        yield from in_parts(rows[np.argsort(values[rows], kind="stable")])
        below = limit
        wanted = 4 * wanted


def in_parts(rows: Ints) -> Iterator[Ints]:
    start, size = 0, _FIRST_LOOK
    while start < len(rows):
        yield rows[start : start + size]
        start += size
        size = min(2 * size, _LARGEST_LOOK)


class Vectors:
    """Numbers by which two rows are compared: a table's encoding, a text's words or an image's thumbnail."""

    def __init__(self, data: Dataset, missing: tuple[str, ...]) -> None:
        self.data, self.read = data, _thumbnails
        # With a few coarse columns, to pass over equal rows as copies would leave only oddities.
        twinned = pd.Series(data.input_keys).duplicated(keep=False).mean()
        self.equal_by_chance = twinned > 0.5 and not rows_are_distinctive(data)
        if isinstance(data.inputs, Features):
            like = data.table.iloc[:0][list(data.columns.features)]
            if like.select_dtypes("number").shape[1] == data.inputs.values.shape[1]:
                numbers = Reader(
                    like, missing, "array", marks=data.columns.marks
                )  # an encoding is slow to learn on a wide table
                self.read = lambda rows: np.nan_to_num(numbers(rows), posinf=0, neginf=0)
            else:
                self.read = encoding_reader(data, missing)
        elif isinstance(data.inputs, Texts):
            self.read = Words(list(data.columns.features))
        elif not isinstance(data.inputs, ImageFiles):
            raise InputError(f"The images of {data.name} are no files, so it takes no new rows.")

    def labelled(self, rows: Ints) -> NDArray:
        inputs = self.data.inputs
        return inputs.values[rows] if isinstance(inputs, Features) else self.read(self.data.table.iloc[rows])


def _thumbnails(rows: Any) -> NDArray:
    pixels = ImageFiles(Path(), rows["path"].tolist()).pixels(_THUMBNAIL)
    return pixels[np.arange(len(rows))].reshape(len(rows), -1)


class Picker:
    """Fills a batch, beside the `labelled` rows of the data. `pool` gives its rows' vectors, by position."""

    def __init__(self, vectors: Vectors, labelled: Ints, pool: Callable[[Ints], NDArray]) -> None:
        random = np.random.default_rng(0)
        self.pool = pool
        sample = vectors.labelled(random.permutation(labelled)[:_SAMPLE]).astype(np.float64)
        width = sample.shape[1]
        spread = sample.std(axis=0)
        self.projection = np.eye(width) if width <= _SKETCH else random.normal(size=(width, _SKETCH))
        if isinstance(vectors.data.inputs, Features):
            self.projection /= np.where(spread > 0, spread, 1)[:, None]
        apart = squareform(pdist(np.unique(sample, axis=0) @ self.projection))
        np.fill_diagonal(apart, np.inf)
        unit = np.median(apart.min(axis=1)) if len(apart) > 1 else 1.0
        self.near = _NEAR * unit
        self.same = 0.0 if vectors.equal_by_chance else _SAME * unit
        known = [vectors.labelled(rows) @ self.projection for rows in in_parts(labelled)]
        self.known = None if vectors.equal_by_chance else KDTree(np.concatenate(known), balanced_tree=False)
        self.batch = np.empty((0, self.projection.shape[1]))

    def take(self, candidates: Iterable[Ints], number: int, varied: bool) -> Ints:
        """The first that are no copies. If `varied`, near-duplicates come only when nothing else is left."""
        taken: list[int] = []
        passed: list[tuple[int, NDArray]] = []
        size = len(self.batch)
        batch = np.concatenate([self.batch, np.empty((number, self.batch.shape[1]))])

        def keep(row: int, sketch: NDArray, radius: float) -> bool:
            gaps = batch[: size + len(taken)] - sketch
            if np.einsum("ij,ij->i", gaps, gaps).min(initial=np.inf) < radius**2:
                return False
            batch[size + len(taken)] = sketch
            taken.append(row)
            return True

        for row, sketch in self._new(candidates) if number else ():
            if not keep(row, sketch, self.near if varied and len(passed) < _MOST_PASSED_OVER else self.same):
                passed += [(row, sketch)] if len(passed) < _MOST_PASSED_OVER else []
            if len(taken) == number:
                break
        for row, sketch in passed:
            if len(taken) < number:
                keep(row, sketch, self.same)
        self.batch = batch[: size + len(taken)]
        return np.array(taken, np.int64)

    def _new(self, candidates: Iterable[Ints]) -> Iterator[tuple[int, NDArray]]:
        for rows in filter(len, candidates):
            sketches = self.pool(rows) @ self.projection
            if self.known is not None:
                is_new = np.isinf(self.known.query(sketches, distance_upper_bound=self.same)[0])
                rows, sketches = rows[is_new], sketches[is_new]
            yield from zip(rows.tolist(), sketches, strict=True)
