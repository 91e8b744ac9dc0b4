"""The numbers that stand for a table's columns, for learners that take nothing else."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import Gatherable
from shiftlens.datasets.cell_types import holds_text, holds_vectors
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.categories import category_key
from shiftlens.table.numbers import refuse_cells

MAX_CATEGORIES = 100  # of one column; its rarer values share one more
MAX_ONE_HOT = 10_000
_NO_COLUMN = -1  # for a category that the first table lacked
_ENOUGH_FOR_A_MEDIAN = 500  # rows, where it only fills blanks that later rows may have


def as_pandas(source: Any) -> Any:
    """A table of Polars or Arrow as a DataFrame, and anything else as it is."""
    is_foreign = not isinstance(source, pd.DataFrame) and hasattr(source, "to_pandas")
    return source.to_pandas() if is_foreign else source


@dataclass(frozen=True, eq=False)
class _WithOneHot:
    """Keeps a category as its column's number, so that memory does not grow with the categories."""

    numbers: NDArray[np.float32]
    hot: NDArray[np.int32]  # (rows, text columns)
    shape: tuple[int, ...]

    def __getitem__(self, rows: Ints) -> NDArray[np.float32]:
        hot = self.hot[rows]
        block = np.zeros((len(hot), self.shape[1]), np.float32)
        block[:, : self.numbers.shape[1]] = self.numbers[rows]
        row, column = np.nonzero(hot != _NO_COLUMN)
        block[row, hot[row, column]] = 1
        return block


@dataclass(frozen=True, eq=False)
class Encoding:
    """Typed columns as float32: the numbers in their order, then the text columns, one-hot.

    It is learnt from one table, and gives other rows the same columns.
    """

    medians: dict[str, NDArray[np.float32]]  # what fills a blank
    marked: set[str]  # the columns that had blanks, whose blank rows one more column marks
    categories: dict[str, pd.Index]  # in alphabetical order; a blank is one too, and "Red" is "red"
    with_rest: set[str]  # the columns whose rarer values share one more

    @property
    def known(self) -> dict[str, list[str]]:
        """The values of each column whose categories hold them all."""
        return {name: list(values) for name, values in self.categories.items() if name not in self.with_rest}

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        encoding = cls({}, set(), {}, set())
        for name in table:
            cells = table[name]
            if holds_text(cells):
                counts = _category_keys(cells).value_counts().sort_index()
                commonest = counts.sort_values(ascending=False, kind="stable").index[:MAX_CATEGORIES]
                encoding.categories[name] = commonest.sort_values()
                if len(counts) > MAX_CATEGORIES:
                    encoding.with_rest.add(name)
            elif np.isnan(values := _as_numbers(cells)).any():
                encoding.marked.add(name)
                encoding.medians[name] = pd.DataFrame(values).median().fillna(0).to_numpy(np.float32)
            else:
                encoding.medians[name] = np.median(values[:_ENOUGH_FOR_A_MEDIAN], axis=0)
        return encoding

    def __call__(self, table: pd.DataFrame) -> Gatherable:
        blocks = [self._filled(table[name]) for name in self.medians]
        numbers = np.concatenate([np.empty((len(table), 0), np.float32), *blocks], axis=1)
        if not self.categories:
            return numbers
        hot = np.empty((len(table), len(self.categories)), np.int32)
        start = numbers.shape[1]
        for position, (name, known) in enumerate(self.categories.items()):
            codes = known.get_indexer(_category_keys(table[name]))
            other = start + len(known) if name in self.with_rest else _NO_COLUMN
            hot[:, position] = np.where(codes < 0, other, start + codes)
            start += len(known) + (name in self.with_rest)
        if start - numbers.shape[1] > MAX_ONE_HOT:
            raise InputError(f"The text columns have over {MAX_ONE_HOT:,} categories; set feature_columns.")
        return _WithOneHot(numbers, hot, (len(table), start))

    def _filled(self, cells: pd.Series) -> NDArray[np.float32]:
        values = _as_numbers(cells)
        name = str(cells.name)
        if name not in self.marked and np.isfinite(values).all():
            return values
        too_large = pd.Series(np.isinf(values).any(axis=1), cells.index)
        refuse_cells(cells, too_large, "is too large for a feature")
        blank = np.isnan(values)
        filled = np.where(blank, self.medians[name], values)
        return np.column_stack([filled, blank.any(axis=1)]) if name in self.marked else filled


def encoded(table: pd.DataFrame) -> Gatherable:
    return Encoding.of(table)(table)


def _category_keys(cells: pd.Series) -> pd.Series:
    codes, spellings = cells.fillna("").factorize()
    return category_key(pd.Series(spellings)).iloc[codes]


def _as_numbers(cells: pd.Series) -> NDArray[np.float32]:
    """Of shape (rows, numbers in a cell), and NaN where missing. Dates and durations are in days."""
    if cells.dtype.kind == "M":
        cells = cells - pd.Timestamp(0, tz=cells.dt.tz)
    if cells.dtype.kind == "m":
        cells = cells / pd.Timedelta(days=1)
    with np.errstate(over="ignore"):
        if not holds_vectors(cells):
            return cells.to_numpy(float, na_value=np.nan).astype(np.float32)[:, None]
        filled = cells.notna().to_numpy()
        try:
            vectors = np.array(cells[filled].tolist(), np.float32).reshape(filled.sum(), -1)
        except (ValueError, TypeError):
            raise InputError(
                f"The lists in column {cells.name} must hold equally many numbers. "
                "If it is no feature, name it in ignore_columns."
            ) from None
    values = np.full((len(cells), vectors.shape[1]), np.nan, np.float32)
    values[filled] = vectors
    return values
