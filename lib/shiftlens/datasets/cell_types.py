"""A user's columns in their natural types: numbers, True/False, text, dates, or a vector in each cell."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from pandas.api import types

from shiftlens.errors import InputError
from shiftlens.table.categories import MISSING, is_missing
from shiftlens.table.numbers import as_text, decimals, refuse_cells

_NUMBER = r"[+\-−]?[0-9.,\s'’_]*[0-9]\.?(?:[eE][+-]?[0-9]+)?"
_VECTOR = r"[\[(][0-9eE+\-.,\s]+[\])]"
_NO_NUMBER = (*MISSING, "none", "–", "—")
_FEWEST_MEASUREMENTS = 10  # fewer numbers beside a word are categories, such as 0, 1, 2 and 3+


def typed_table(table: pd.DataFrame, missing: Collection[str], features: Collection[str]) -> pd.DataFrame:
    """Missing cells become NaN. What is ambiguous is refused in `features`, and stays text elsewhere."""
    columns = []
    for name, cells in table.items():
        try:
            columns.append(typed(cells, missing))
        except InputError as error:
            if name in features:
                raise InputError(f"{error} If it is no feature, name it in ignore_columns.") from None
            columns.append(cells)
    return pd.concat(columns, axis=1)


def holds_vectors(cells: pd.Series) -> bool:
    filled = cells.dropna() if cells.dtype.kind == "O" else cells[:0]
    return bool(len(filled)) and isinstance(filled.iloc[0], list | tuple | np.ndarray)


def typed(cells: pd.Series, missing: Collection[str]) -> pd.Series:
    if cells.dtype == object:
        cells = cells.infer_objects()
    if types.is_numeric_dtype(cells) or cells.dtype.kind in "mM" or holds_vectors(cells):
        return cells
    text = as_text(cells)
    text = text.mask(is_missing(text, missing))
    written = text[~is_missing(text, _NO_NUMBER)].dropna()
    if written.empty:
        return text
    if (lower := written.str.lower()).isin(["true", "false"]).all():
        flags = (lower == "true").reindex(cells.index)
        return flags if len(written) == len(cells) else flags.astype("boolean")
    if written.iloc[0][0] in "[(" and written.str.fullmatch(_VECTOR).all():
        return written.map(_vector).reindex(cells.index)
    is_number = written.str.fullmatch(_NUMBER)
    if is_number.all():
        return _numbers(written).reindex(cells.index)
    if is_number.mean() > 0.9 and written[is_number].nunique() >= _FEWEST_MEASUREMENTS:
        refuse_cells(written, ~is_number, "is not a number, as the other cells are; correct or empty it")
    return text


def _numbers(written: pd.Series) -> pd.Series:
    if written.str.fullmatch("[+-]?[0-9]{1,18}").all():
        return written.astype(np.int64)
    return decimals(written)


def _vector(text: str) -> object:
    """A list or an array, as Python prints it into a CSV file."""
    try:
        return np.array(text[1:-1].replace(",", " ").split(), dtype=float)
    except ValueError:
        raise InputError(f"{text!r:.40} is not a whole list of numbers; save the table as Parquet.") from None
