"""Telling copies of a row, exact or with fewer digits, from rows that are equal by chance."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from shiftlens.datasets.base import TEST, UNUSED, VALIDATION, Dataset, Features, digest
from shiftlens.datasets.cell_types import holds_vectors
from shiftlens.datasets.keys import keys_of_cells
from shiftlens.groups import Floats, Ints

Mask = NDArray[np.bool_]

_UNLIKELY = 0.01  # pairs of equal rows that chance would give in the whole table
_MOST_COPIES = 10  # of the average row; more means a table of a few kinds of row
_ENOUGH = 20  # rows, to tell a pattern from chance
COARSEST = 0.1  # SDs of a column; rounding that moves it further makes other data
SAMPLE = 2000  # rows that show what kind of numbers a column has
_MOST_MEASURES = 16
_FEWEST_PAIRS = 5  # that chance would not explain
_BLANK = 1e30
_latest_search: dict[str, tuple[Ints, Ints]] = {}  # `copies` and then `units` mostly ask the same


def rows_are_distinctive(data: Dataset) -> bool:
    """Whether chance would give no two rows the same inputs, as with measurements, images or prose."""
    _, first = np.unique(data.input_keys, return_index=True)
    if len(first) * _MOST_COPIES < len(data.y):
        return False
    if not isinstance(data.inputs, Features):
        return True
    columns = list(data.columns.features)
    if len(columns) == 1:  # no other column can show how often its values coincide
        return holds_vectors(data.table[columns[0]])
    expected = len(data.y) ** 2 / 2
    for name in columns:
        counts = np.unique(keys_of_cells(data.table[[name]].iloc[first]), return_counts=True)[1]
        expected *= (counts * (counts - 1.0)).sum() / max(len(first) * (len(first) - 1), 1)
        if expected < _UNLIKELY:
            return True
    return False


def copies(data: Dataset, earlier: Mask) -> Mask:
    """The rows that repeat another's inputs, label and attribute, or their rounding, beyond chance.

    `earlier` rows were accepted before, and stay. So does the test split, which is never used.
    """
    rows = np.flatnonzero((data.split != UNUSED) & ~((data.split == TEST) & data.split_given))
    is_validation = (data.split == VALIDATION) & data.split_given
    rows = rows[np.lexsort((data.row_keys[rows], ~is_validation[rows], ~earlier[rows]))]
    found = np.zeros(len(data.y), bool)
    cells = pd.DataFrame({"inputs": data.input_keys[rows], "y": data.y[rows], "a": data.a[rows]})
    is_first = ~cells.duplicated().to_numpy()
    if (repeats := ~is_first & ~earlier[rows]).any():
        kind = cells.groupby(list(cells)).ngroup().to_numpy()
        found[rows] = repeats & (
            rows_are_distinctive(data)
            or _repeated_in_bulk(kind)
            or _repeat_the_earlier(kind, earlier[rows], data.group[rows] + 1)
        )
    coarse, fine = rounded_pairs(data, rows[is_first])
    stays = 2 * earlier + is_validation  # and otherwise the one with more digits
    rounded = np.where(stays[coarse] > stays[fine], fine, coarse)
    found[rows] |= np.isin(data.input_keys[rows], data.input_keys[rounded]) & ~earlier[rows]
    return found


def _repeated_in_bulk(kind: Ints) -> bool:
    """If N(k) kinds of row occur k times, random draws of any odds keep k·N(k)² ≤ (k+1)·N(k−1)·N(k+1)."""
    number = np.bincount(np.bincount(kind), minlength=_MOST_COPIES + 2).astype(float)
    k = np.arange(2, _MOST_COPIES + 1)
    ample = number + 3 * np.sqrt(number) + 3  # allowing for noise in small counts
    beyond_chance = k * number[k] ** 2 > 2 * (k + 1) * ample[k - 1] * ample[k + 1]
    return bool((beyond_chance & (number[k] >= _ENOUGH)).any())


def _repeat_the_earlier(kind: Ints, earlier: Mask, group: Ints) -> bool:
    """A new row should equal an earlier one about as often as its group's earlier rows equal each other."""
    times = np.bincount(kind, earlier)[kind]
    twinned, rows = np.bincount(group, earlier & (times > 1)), np.bincount(group, earlier)
    expected = ((twinned + 1) / (rows + 1))[group[~earlier]].sum()
    return bool((times[~earlier] > 0).sum() > 1.25 * expected + 4 * np.sqrt(expected))


def units(data: Dataset, rounded: bool = True) -> Ints | None:
    """A number that rows share if a split must keep them together: those of `split_by`, and copies."""
    rows = np.arange(len(data.y))
    links = []
    _, first, inputs = np.unique(data.input_keys, return_index=True, return_inverse=True)
    # Where most kinds of row occur once, equal rows may be oversampled ones, and parting them gains little.
    is_fine = np.mean(np.bincount(inputs) == 1) > 0.5 and len(first) > len(rows) / 4
    if len(first) < len(rows) and (is_fine or rows_are_distinctive(data) or _repeated_in_bulk(inputs)):
        links.append((rows, first[inputs]))
    if rounded and len((pairs := rounded_pairs(data, first))[0]):
        links.append(pairs)
    if not links:
        return data.unit
    if data.unit is not None:
        _, first, unit = np.unique(data.unit, return_index=True, return_inverse=True)
        links.append((rows, first[unit]))
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(rows), len(rows)))
    part = connected_components(graph, directed=False)[1]
    return pd.Series(data.row_keys).groupby(part).transform("min").to_numpy()  # whatever the table's order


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
    rows = rows[np.argsort(data.input_keys[rows], kind="stable")]
    question = digest(data.input_keys, data.y, data.a, rows, measured)
    if (pairs := _latest_search.get(question)) is None:
        _latest_search.clear()
        pairs = _latest_search[question] = _search(data, rows, measured)
    return pairs


def _search(data: Dataset, rows: Ints, measured: list[str]) -> tuple[Ints, Ints]:
    measures, rest = measures_of(data, measured)
    measures, rest = measures[rows], rest[rows]
    cells = pd.DataFrame({"rest": rest, "y": data.y[rows], "a": data.a[rows]})
    spread = spread_of(measures)
    places = points(measures, spread, cells.groupby(list(cells)).ngroup().to_numpy())
    neighbours = KDTree(places).query(places, [2, 4], p=np.inf, distance_upper_bound=COARSEST)[1]
    first = np.flatnonzero(neighbours[:, 0] < len(rows))
    values = np.vstack([comparable(measures), np.full(measures.shape[1], -_BLANK)])  # for "no neighbour"
    near = values[first]
    half_a_digit = 0.5 * 10.0 ** (magnitude(near) + 1 - significant_digits(near))
    half_a_digit = np.where(near == 0, spread / 100, half_a_digit)  # a 0 does not show its digits
    slack = half_a_digit + 2e-7 * np.abs(near) + 1 / _BLANK
    nearest, third = ((np.abs(near - values[other]) / slack).max(axis=1) for other in neighbours[first].T)
    within = (nearest > 0) & (nearest <= 1)
    # Rows that lie this close by chance also lie just beyond rounding, or in crowds.
    by_chance = np.count_nonzero(((nearest > 1) & (nearest <= 3)) | (third <= 3))
    within &= within.sum() >= _FEWEST_PAIRS + 2 * by_chance
    return rows[first[within]], rows[neighbours[first[within], 0]]
