"""Which columns of a user's table are features, and the numbers that the built-in learners get for them."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import Columns, Gatherable, notice
from shiftlens.datasets.cell_types import holds_text, holds_vectors
from shiftlens.datasets.columns import USUAL_NAMES, column_for
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.categories import category_key
from shiftlens.table.files import column_key, find_column
from shiftlens.table.numbers import refuse_cells

MAX_CATEGORIES = 100  # of one column; its rarer values share one more
MAX_ONE_HOT = 10_000
_ROW_NAMES = {"id", "index", "row", "sample_id", "unnamed:_0"}
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|idx)($|[\W_]))|[a-z](ID|Id)$")
_FEW = 20  # a column with no more values than this is a category or a count, whatever it is called


def candidate_features(table: pd.DataFrame, columns: Columns, settings: DataSettings) -> list[str]:
    """Those in `feature_columns`, or else every column that has no other use."""
    once = table.iloc[:0, ~table.columns.duplicated()]
    taken: set[str | None] = {find_column(once, name) for name in settings.ignore_columns or ()}
    if settings.feature_columns is not None:
        names = [find_column(table, name) for name in settings.feature_columns]
    else:
        taken |= {columns.label, *columns.attributes, columns.split}
        taken |= {column_for(role, table, settings) for role in USUAL_NAMES if role != "attribute_column"}
        taken.add(settings.split_by and find_column(table, settings.split_by))
        names = [name for name in table if column_key(name) not in _ROW_NAMES]
    names = [name for name in names if name not in taken]
    if not names or columns.label in names:
        raise InputError(
            f"The features must be one or more columns other than {columns.label}; set feature_columns."
        )
    repeated = set(table.columns[table.columns.duplicated()])
    for name in repeated.intersection(names):
        raise InputError(
            f"The table has the column {name!r} twice; rename one, or name it in ignore_columns."
        )
    return names


def without_identifiers(table: pd.DataFrame, columns: Columns) -> Columns:
    """An identifier often gives the label away, because data is gathered and numbered class by class."""
    labels = table[columns.label].astype(str).factorize(use_na_sentinel=False)[0]
    reasons = {name: why for name in columns.features if (why := _why_identifier(table[name], labels))}
    listed = ", ".join(f"{name} ({why})" for name, why in reasons.items())
    if len(reasons) == len(columns.features):
        raise InputError(f"Every feature seems to be an identifier: {listed:.300}. Set feature_columns.")
    if reasons:
        notice(f"Left out of the features as identifiers: {listed:.300}. Set feature_columns to choose.")
    kept = tuple(name for name in columns.features if name not in reasons)
    return replace(columns, features=kept, left_out=reasons)


def _why_identifier(cells: pd.Series, labels: Ints) -> str | None:
    if cells.hasnans:
        cells, labels = cells.dropna(), labels[cells.notna().to_numpy()]
    is_text = holds_text(cells)
    if not (is_text or (cells.dtype.kind in "iuf" and np.all(np.modf(cells.to_numpy(float))[0] == 0))):
        return None
    codes, values = cells.factorize(sort=True)
    if len(values) <= _FEW:
        return None
    if _ID_NAME.search(str(cells.name)):
        return "it is named like one"
    if is_text and len(values) > len(cells) / 2:
        return "most rows have a text of their own"
    # Measurements that lie this close together would also coincide.
    is_distinct = not is_text and len(values) == len(cells)
    if is_distinct and (np.count_nonzero(np.diff(values) == 1) >= _FEW or cells.is_monotonic_increasing):
        return "it numbers the rows"
    if len(values) >= max(5 * _FEW, len(cells) / 50) and _gives_away(codes, labels):
        return "its many values give the label away"
    return None


def _gives_away(codes: Ints, labels: Ints) -> bool:
    """Whether rows with the same value, or else with the next one, all but always share their label."""
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))  # a table may be sorted by class
    changes, same_value = np.diff(labels[order]) != 0, np.diff(codes[order]) == 0
    by_chance = 1 - np.sum((np.bincount(labels) / len(labels)) ** 2)
    contests = (changes, changes[same_value])
    return any(by_chance * len(pairs) >= _FEW and pairs.mean() < by_chance / 20 for pairs in contests)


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
        np.put_along_axis(block, hot, 1, axis=1)
        return block


def encoded(table: pd.DataFrame) -> Gatherable:
    """Typed columns as float32: the numbers in their order, then the text columns, one-hot."""
    blocks, categories = [np.empty((len(table), 0), np.float32)], []
    for _, cells in table.items():
        if holds_text(cells):
            categories.append(_category_codes(cells))
        else:
            blocks.append(_imputed(cells, _as_numbers(cells)))
    numbers = np.concatenate(blocks, axis=1)
    if not categories:
        return numbers
    starts = numbers.shape[1] + np.cumsum([0, *(codes.max() + 1 for codes in categories)])
    if starts[-1] - starts[0] > MAX_ONE_HOT:
        raise InputError(f"The text columns have over {MAX_ONE_HOT:,} categories; set feature_columns.")
    hot = np.stack(categories, axis=1) + starts[:-1].astype(np.int32)
    return _WithOneHot(numbers, hot, (len(table), int(starts[-1])))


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


def _imputed(cells: pd.Series, values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Blanks take the median, and one more column marks their rows."""
    if np.isfinite(values).all():
        return values
    refuse_cells(cells, pd.Series(np.isinf(values).any(axis=1), cells.index), "is too large for a feature")
    frame = pd.DataFrame(values)
    blank = frame.isna().any(axis=1).to_numpy(np.float32)
    return np.column_stack([frame.fillna(frame.median()).fillna(0).to_numpy(np.float32), blank])


def _category_codes(cells: pd.Series) -> NDArray[np.int32]:
    """In alphabetical order. A blank is a category too, and "Red" is the same one as "red"."""
    codes, spellings = cells.fillna("").factorize()
    merged, values = category_key(pd.Series(spellings)).factorize(sort=True)
    codes = merged[codes]
    if len(values) > MAX_CATEGORIES:
        commonest = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_CATEGORIES])
        codes = np.where(np.isin(codes, commonest), np.searchsorted(commonest, codes), MAX_CATEGORIES)
    return codes.astype(np.int32)
