"""Rows that differ only in how many digits of their measurements were kept."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from shiftlens.datasets._keys import keys_of_cells
from shiftlens.datasets.base import Dataset
from shiftlens.groups import Floats, Ints

COARSEST = 0.1  # SDs of a column; rounding that moves it further makes other data
SAMPLE = 2000  # rows that show what kind of numbers a column has
_MOST_MEASURES = 16
_FEWEST_PAIRS = 5  # that chance would not explain
_BLANK = 1e30


def measured_columns(data: Dataset) -> list[str]:
    """The features that have decimals."""
    features = data.table.iloc[:: max(len(data.table) // SAMPLE, 1)][list(data.columns.features)]
    decimals = features.select_dtypes("floating")
    return sorted(decimals.columns[(decimals % 1).any().to_numpy(bool)])


def measures_of(data: Dataset, measured: list[str]) -> tuple[NDArray[np.float32], Ints]:
    """Enough of the `measured` columns to tell rows apart, and a hash of all the other features."""
    others = [name for name in data.columns.features if name not in set(measured)] if measured else []
    kept = data.table[measured[:_MOST_MEASURES]].apply(pd.to_numeric, errors="coerce")
    return kept.to_numpy(np.float32, na_value=np.nan), keys_of_cells(data.table[others])


def comparable(measures: NDArray[np.float32]) -> Floats:
    """With a number for blanks, far from all others."""
    return np.nan_to_num(measures.astype(float), nan=_BLANK)


def spread_of(measures: NDArray[np.float32]) -> Floats:
    return np.nan_to_num(pd.DataFrame(measures).std().to_numpy(float)) + 1 / _BLANK


def points(measures: NDArray[np.float32], spread: Floats, kind: Ints) -> Floats:
    """For a search of neighbours. Rows of another kind lie far away, along an axis of their own."""
    return np.column_stack([comparable(measures) / spread, 1e3 * kind])


def magnitude(values: Floats) -> Floats:
    return np.floor(np.log10(np.maximum(np.abs(values), 1 / _BLANK)) + 1e-7)  # float32 has 0.01 as 0.00999…


def significant_digits(values: Floats) -> Floats:
    """Of numbers that have passed through float32; 8 stands for all that it holds."""
    significant = np.full(values.shape, 8.0)
    for digits in range(7, 0, -1):
        unit = 10.0 ** (magnitude(values) + 1 - digits)
        significant[np.isclose(np.round(values / unit) * unit, values, rtol=1.2e-7, atol=0)] = digits
    return significant


def rounded_pairs(data: Dataset, rows: Ints) -> tuple[Ints, Ints]:
    """Those of these distinct rows that are another of them with fewer digits, and that other."""
    if not (measured := measured_columns(data)):
        return rows[:0], rows[:0]
    measures, rest = measures_of(data, measured)
    measures, rest = measures[rows], rest[rows]
    cells = pd.DataFrame({"rest": rest, "y": data.y[rows], "a": data.a[rows]})
    spread = spread_of(measures)
    places = points(measures, spread, cells.groupby(list(cells)).ngroup().to_numpy())
    neighbours = KDTree(places).query(places, [2, 4], p=np.inf, distance_upper_bound=COARSEST)[1]
    first = np.flatnonzero(neighbours[:, 0] < len(rows))
    values = np.vstack([comparable(measures), np.full(measures.shape[1], -_BLANK)])  # for "no neighbour"
    own = values[first]
    half_a_digit = 0.5 * 10.0 ** (magnitude(own) + 1 - significant_digits(own))
    half_a_digit = np.where(own == 0, spread / 100, half_a_digit)  # a 0 does not show its digits
    slack = half_a_digit + 2e-7 * np.abs(own) + 1 / _BLANK
    nearest, third = ((np.abs(own - values[other]) / slack).max(axis=1) for other in neighbours[first].T)
    within = (nearest > 0) & (nearest <= 1)
    # Rows that lie this close by chance also lie just beyond rounding, or in crowds.
    by_chance = np.count_nonzero(((nearest > 1) & (nearest <= 3)) | (third <= 3))
    within &= within.sum() >= _FEWEST_PAIRS + 2 * by_chance
    return rows[first[within]], rows[neighbours[first[within], 0]]
