"""Telling copies of a row, which leak across a split, from rows that are equal by chance."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shiftlens.datasets._digits import rounded_pairs
from shiftlens.datasets._keys import keys_of_cells
from shiftlens.datasets.base import TEST, UNUSED, VALIDATION, Dataset, Features
from shiftlens.datasets.cell_types import holds_vectors
from shiftlens.groups import Ints

Mask = NDArray[np.bool_]

_UNLIKELY = 0.01  # pairs of equal rows that chance would give in the whole table
_MOST_COPIES = 10  # of the average row; more means a table of a few kinds of row
_ENOUGH = 20  # rows, to tell a pattern from chance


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
    rows, links = np.arange(len(data.y)), []
    _, first, inputs = np.unique(data.input_keys, return_index=True, return_inverse=True)
    if len(first) < len(rows) and (rows_are_distinctive(data) or _repeated_in_bulk(inputs)):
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
