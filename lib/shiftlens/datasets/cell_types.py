"""A user's columns in their natural types: numbers, True/False, text, dates, or a vector in each cell."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from shiftlens.errors import InputError
from shiftlens.table.categories import is_missing
from shiftlens.table.numbers import NO_NUMBER, as_text, decimal_marks, decimals, natural_type, refuse_cells

_NUMBER = (
    "[+\\-−]?(?:(?:[0-9]{1,3}(?:[., \u00a0\u202f\u2009'’_][0-9]{3})+|[0-9]+)(?:[.,][0-9]*)?|[.,][0-9]+)"
    "(?:[eE][+-]?[0-9]+)?"
)
_UNIT = "^[$€£¥] ?|[ \u00a0\u202f]?[%$€£¥]$"
_VECTOR = r"[\[(][0-9eE+\-.,\s]+[\])]"
_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
_FEWEST_MEASUREMENTS = 10  # fewer numbers beside a word are categories, such as 0, 1, 2 and 3+


def typed_table(
    table: pd.DataFrame,
    missing: Collection[str],
    features: Collection[str],
    marks: Collection[str] | None = None,
) -> pd.DataFrame:
    """Missing cells become NaN. Outside `features`, only plain numbers are read, so 007 stays a name.

    `marks` are the decimal marks, if this is only a part of the table that shows them.
    """
    marks = marks_of(table) if marks is None else marks
    codes = pd.to_numeric(pd.Series(list(missing)), errors="coerce").dropna().tolist()  # such as -999
    columns = []
    features = set(features)
    for name, cells in table.items():
        if name in features:
            try:
                cells = _typed(cells, missing, marks)
            except InputError as error:
                raise InputError(f"{error} If it is no feature, name it in ignore_columns.") from None
            except UnicodeDecodeError:
                raise InputError(f"Column {name} holds raw bytes; name it in ignore_columns.") from None
        elif isinstance(cells.dtype, pd.StringDtype):
            cells = _carried_along(cells.mask(is_missing(cells, missing)), marks)
        columns.append(cells.mask(cells.isin(codes)) if codes and cells.dtype.kind in "if" else cells)
    return pd.concat(columns, axis=1)


def _carried_along(text: pd.Series, marks: Collection[str]) -> pd.Series:
    values = natural_type(text, marks)
    # The classes 1.1 and 1.10 would be one number.
    return text if values.dtype.kind == "f" and values.nunique() < text.nunique() else values


def marks_of(table: pd.DataFrame, otherwise: Collection[str] = ()) -> tuple[str, ...]:
    """The decimal marks that its cells prove, or `otherwise`."""
    text = table.iloc[:1000, [isinstance(dtype, pd.StringDtype) for dtype in table.dtypes]]
    has_comma = any(cells.str.contains(",", regex=False).any() for _, cells in text.items())
    if not has_comma and "," not in otherwise:  # then no column needs the others to say which it is
        return tuple(otherwise)
    return tuple(sorted(decimal_marks(text) or otherwise))


def holds_text(cells: pd.Series) -> bool:
    """Of a typed column: whether it is neither numbers, True/False, dates nor vectors."""
    return not (types.is_numeric_dtype(cells) or cells.dtype.kind in "mM" or holds_vectors(cells))


def holds_vectors(cells: pd.Series) -> bool:
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return False
    return isinstance(next(iter(cells.dropna().iloc[:1]), None), list | tuple | np.ndarray)


def _typed(cells: pd.Series, missing: Collection[str], marks: Collection[str]) -> pd.Series:
    if isinstance(cells.dtype, pd.ArrowDtype):
        cells = pd.Series(pa.array(cells).to_pandas().array, cells.index, name=cells.name)
    if cells.dtype == object:
        cells = cells.infer_objects()
    if cells.dtype == object and types.infer_dtype(cells) == "decimal":
        return cells.astype(float)
    if cells.dtype == object and types.infer_dtype(cells) == "date":
        return pd.to_datetime(cells)
    if not holds_text(cells):
        return cells
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = as_text(cells)
    if "," not in marks:
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                pa.array(cells[:100]).cast(kind)  # a failing cast is slow
                return pd.Series(np.asarray(pa.array(cells).cast(kind)), cells.index, name=cells.name)
    # A column of categories has few distinct cells, and each is read once.
    codes, _ = cells.factorize(use_na_sentinel=False)
    distinct = as_text(cells.iloc[np.unique(codes, return_index=True)[1]])
    values = _read(distinct, pd.Series(np.bincount(codes), distinct.index), missing, marks)
    return values.iloc[codes].set_axis(cells.index)


def _read(text: pd.Series, counts: pd.Series, missing: Collection[str], marks: Collection[str]) -> pd.Series:
    text = text.mask(is_missing(text, missing))
    written = text[~is_missing(text, NO_NUMBER)].dropna()
    if written.empty:
        return text
    if (lower := written.str.lower()).isin(["true", "false"]).all():
        flags = (lower == "true").reindex(text.index)
        return flags if len(written) == len(text) else flags.astype("boolean")
    if written.str.fullmatch(_VECTOR).all():
        return written.map(_vector).reindex(text.index)
    if written.str.contains(_UNIT).all() and written.str.extract(f"({_UNIT})")[0].nunique() == 1:
        written = written.str.replace(_UNIT, "", regex=True)
    for accounting in (r"^\(([0-9.,]+)\)$", r"^([0-9.,]+)-$"):
        written = written.str.replace(accounting, r"-\1", regex=True)
    if written.str.fullmatch("-?[0-9]{1,18}").all():
        return written.astype(np.int64).reindex(text.index)
    is_number = written.str.fullmatch(_NUMBER)
    if is_number.all():
        return decimals(written, marks).reindex(text.index)
    refuse_cells(written, written.str.fullmatch(_SPREADSHEET_ERROR), "is an error; correct or empty it")
    if is_number.sum() >= _FEWEST_MEASUREMENTS and np.average(is_number, weights=counts[written.index]) > 0.9:
        refuse_cells(written, ~is_number, "is not a number, as the other cells are; correct or empty it")
    return text


def _vector(text: str) -> object:
    """A list or an array, as Python prints it into a CSV file."""
    try:
        return np.array(text[1:-1].replace(",", " ").split(), dtype=float)
    except ValueError:
        raise InputError(f"{text!r:.40} is not a whole list of numbers; save the table as Parquet.") from None
