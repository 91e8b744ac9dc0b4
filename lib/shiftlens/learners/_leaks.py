"""Columns through which a held-out row would not be new to the model: identifiers, and time stamps."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, VALIDATION, Dataset
from shiftlens.datasets.cell_types import holds_text, holds_vectors
from shiftlens.datasets.columns import named_like_splits
from shiftlens.datasets.features import FEW_VALUES, ID_NAME
from shiftlens.datasets.picks import our_columns
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.files import column_key
from shiftlens.table.numbers import as_text

_ENTITY = re.compile(
    "(patient|subject|participant|person|user|customer|client|account|member|student|employee|speaker"
    "|author|household|session|mrn|e_?mail|pid|u?subjid|patno)_?(id|no|nr|nbr|num|number|code|key|name|address)?"
)
_TIME_NAME = re.compile(r"(^|_)(date|datetime|timestamp|time_stamp|ts|epoch|created|updated)($|_)|_at$")
_DATE = r"\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}.*"
_ENOUGH = 20  # changes of label that chance would give between neighbouring rows
_ROWS_A_CASE = 25  # with more on average, a column's values are taken for categories
_MOST_ROWS = 200_000  # that are looked at


def identifiers(data: Dataset, kept: Collection[str]) -> list[str]:
    """The columns that are named after whom or what a row is about, other than those to be `kept`."""
    columns = data.columns
    table = _named_once(data)
    roles = {columns.label, *columns.attributes, columns.split, *our_columns(table), *kept}
    named = [name for name in table if ID_NAME.search(name) or _ENTITY.fullmatch(column_key(name))]
    return [name for name in named if name not in roles and _is_a_code(table[name])]


def kept_together(data: Dataset, names: list[str]) -> Dataset:
    """Rows that share a value of a repeating identifier, in `names` or the index, become one unit."""
    levels = data.table.index.to_frame(index=False).filter([name for name in data.table.index.names if name])
    cells = {str(name): level for name, level in levels.items() if _is_a_code(level)} | dict(
        data.table[names]
    )
    each = {name: _units(column) for name, column in cells.items()}
    repeating = {name: unit for name, unit in each.items() if unit.max() + 1 < len(unit)}
    if not repeating:
        return data
    # Visits lie within patients, so keeping the patients together keeps both.
    name, unit = min(repeating.items(), key=lambda item: item[1].max())
    if any(pd.Series(unit).groupby(other).nunique().max() > 1 for other in repeating.values()):
        raise InputError(
            f"The values of {' and '.join(repeating):.200} repeat, so rows belong together. Which would be "
            "new when the model is used? Set split_by to that column, or to none."
        )
    shared = np.intersect1d(unit[data.rows(TRAIN)], unit[data.rows(VALIDATION)])
    if data.split_given and shared.size:
        raise InputError(
            f"{len(shared):,} values of {name} have both training and validation rows, which flatters a "
            "model that will meet new ones. Keep each in one split, or if it will meet the same, set "
            "split_by to none."
        )
    return replace(data, unit=unit, columns=replace(data.columns, together=name))


def refuse_giveaways(data: Dataset, kept: Collection[str]) -> None:
    """Data is often gathered class by class, or has several rows for each case under any column's name."""
    step = len(data.y) // _MOST_ROWS + 1
    for name in (name for name in data.columns.features if name not in kept):
        if why := _how_it_gives_away(data.table[name].iloc[::step], data.y[::step]):
            raise InputError(
                f"The feature {name} gives the label away, as it would not on new rows: {why}. Name it in "
                "ignore_columns, or if new rows will be the same, in keep_columns."
            )


def refuse_unread_splits(data: Dataset, kept: Collection[str]) -> None:
    if not data.split_given and (alike := named_like_splits(set(data.columns.features) - set(kept))):
        raise InputError(
            f"Does {min(alike)} mark test rows? If so, give split_column, with train, validation or test "
            "for each row. If not, name it in ignore_columns, or as a feature in keep_columns."
        )


def _named_once(data: Dataset) -> pd.DataFrame:
    return data.table.loc[:, ~data.table.columns.duplicated(keep=False)]


def _is_a_code(cells: pd.Series) -> bool:
    if holds_vectors(cells) or cells.dtype.kind in "mMb" or isinstance(cells.iloc[0], dict):
        return False
    is_whole = holds_text(cells) or bool((cells.dropna().astype(float) % 1 == 0).all())
    return is_whole and cells.nunique() > FEW_VALUES


def _units(cells: pd.Series) -> Ints:
    """A row with a blank is a unit of its own."""
    codes = as_text(cells).replace("", None).factorize()[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _how_it_gives_away(cells: pd.Series, y: Ints) -> str | None:
    cells, y = cells[cells.notna()], y[cells.notna().to_numpy()]
    if len(cells) < _ENOUGH or holds_vectors(cells) or cells.dtype.kind == "b":
        return None
    is_text = holds_text(cells)
    is_date = cells.dtype.kind == "M" or (is_text and as_text(cells.iloc[:100]).str.fullmatch(_DATE).all())
    is_time = is_date or _TIME_NAME.search(column_key(cells.name)) is not None
    if cells.dtype.kind == "f" and not (
        is_time or cells.is_monotonic_increasing or (cells.iloc[:100] % 1 == 0).all()
    ):
        return None  # a measurement, which is most columns of a wide table
    codes, values = (as_text(cells) if is_text else cells).factorize(sort=True)
    if len(values) <= FEW_VALUES and not is_date:
        return None

    order = np.lexsort((pd.util.hash_array(np.arange(len(codes))), codes))  # a table may be sorted by class
    changes, is_same = np.diff(y[order]) != 0, np.diff(codes[order]) == 0
    by_chance = 1 - np.sum((np.bincount(y) / len(y)) ** 2)

    def is_rare(pairs: np.ndarray, share: float) -> bool:
        return bool(by_chance * len(pairs) >= _ENOUGH and pairs.mean() < share * by_chance)

    if is_time and is_rare(changes, 0.5):
        return "rows of about the same time share their class"
    if not is_text and not is_time and len(values) > 0.9 * len(cells):
        is_running = np.median(np.diff(values)) == 1 or cells.is_monotonic_increasing
        if is_running and is_rare(changes, 0.5):
            return "it numbers the rows, and neighbours share their class"
    # Of a measurement, the next value would mostly have the same class too.
    is_case = is_rare(changes[is_same], 0.6 if len(values) > len(cells) / _ROWS_A_CASE else 0.05)
    if is_case and (is_text or changes[is_same].mean() < 0.6 * changes[~is_same].mean() - 0.02):
        return f"its {len(values):,} values each go with one class. If they are cases, set split_by to it"
    return None
