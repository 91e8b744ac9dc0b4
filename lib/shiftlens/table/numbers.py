"""Numbers as people write them: decimal commas, thousands separators, and 0.91, 91 or 91%."""

import re
from collections.abc import Collection
from typing import NoReturn

import numpy as np
import pandas as pd

from shiftlens.errors import InputError

_MISSING = ["", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—"]
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_SPACED_THOUSANDS = "[1-9][0-9]{0,2}(?:[ \u00a0\u202f\u2009'’_][0-9]{3})+(?:[.,]0*)?"


def refuse_cells(cells: pd.Series, bad: pd.Series, problem: str) -> None:
    """Raise for the first cell marked `bad`, naming its row, column and content."""
    if bad.any():
        _refuse(cells, bad.idxmax(), problem)


def as_text(cells: pd.Series) -> pd.Series:
    """Trimmed, with accents in one form, and "" where a cell is empty."""
    return cells.astype("string").fillna("").astype(str).str.strip().str.normalize("NFC")


def decimal_marks(table: pd.DataFrame) -> set[str]:
    """The decimal marks in columns whose values are too small for thousands separators."""
    written = [cells for _, cells in table.items() if not pd.api.types.is_numeric_dtype(cells)]
    return {mark for mark in ".," for cells in written if _text(cells).str.contains(mark, regex=False).any()}


def decimals(cells: pd.Series) -> pd.Series:
    """Numbers without thousands separators, so a comma is a decimal mark. NaN where a cell is empty."""
    if pd.api.types.is_numeric_dtype(cells):
        return _finite(cells, cells.astype(float))
    return _floats(cells, _text(cells).str.replace(",", "."))


def whole_numbers(cells: pd.Series, marks: Collection[str] = ()) -> pd.Series:
    """Counts, with or without thousands separators. `marks` are the decimal marks seen elsewhere."""
    values = decimals(cells) if pd.api.types.is_numeric_dtype(cells) else _grouped(cells, marks)
    refuse_cells(
        cells, values.notna() & ((values < 0) | (values % 1 != 0)), "is not a whole number of at least 0"
    )
    refuse_cells(cells, values > 1e15, "is too large for a count")
    return values if values.isna().any() else values.astype(np.int64)


def proportions(table: pd.DataFrame, in_percent: Collection[str] = ()) -> pd.DataFrame:
    """Columns that share one scale, as fractions. Those named in `in_percent` said so in their header."""
    values, signed = pd.DataFrame(index=table.index), pd.DataFrame(False, table.index, table.columns)
    for column, cells in table.items():
        if pd.api.types.is_numeric_dtype(cells):
            values[column] = decimals(cells)
        else:
            text = _text(cells)
            signed[column] = text.str.endswith("%")
            values[column] = _floats(cells, text.str.removesuffix("%").str.strip().str.replace(",", "."))
        refuse_cells(cells, (values[column] < 0) | (values[column] > 100), "is outside 0 to 1 (or 0 to 100%)")
        if column in in_percent and (values[column] > 1).any():
            signed[column] = True

    large, small = (values > 1) & ~signed, (values > 0) & (values <= 1) & ~signed
    if large.any(axis=None) and small.any(axis=None):
        odd, others = (
            (small, "percentages") if small.sum().sum() < large.sum().sum() else (large, "fractions")
        )
        column = odd.any().idxmax()
        problem = f"is ambiguous among {others}. Write percentages with a % sign, or everything from 0 to 1"
        refuse_cells(table[column], odd[column], problem)
    for column in set(in_percent) & set(table.columns):
        refuse_cells(
            table[column], small[column], "is ambiguous under a % header. Give it a % sign, or drop that"
        )
    return values.mask(signed | large, (values / 100).round(14))


def natural_type(cells: pd.Series, marks: Collection[str] = ()) -> pd.Series:
    """A column that we only carry along: numbers or booleans if all its cells plainly are, else as it is."""
    if not pd.api.types.is_string_dtype(cells):
        return cells
    cells = cells.mask(cells == "")
    written = cells.dropna()
    if len(written) == len(cells) and written.str.lower().isin(["true", "false"]).all():
        return written.str.lower() == "true"
    if set(marks) == {","}:
        written = written.str.replace(",", ".")
    is_code = written.str.match(r"0[0-9]|[0-9]{16}|[0-9]+[eE][0-9]")
    if written.str.fullmatch(_PLAIN).all() and not is_code.any():
        kind = np.int64 if written.str.fullmatch("[+-]?[0-9]+").all() else float
        return written.astype(kind).reindex(cells.index)
    return cells


def _text(cells: pd.Series) -> pd.Series:
    return as_text(cells).str.replace("−", "-")


def _grouped(cells: pd.Series, marks: Collection[str]) -> pd.Series:
    text = _text(cells)
    text = text.mask(text.str.fullmatch(_SPACED_THOUSANDS), text.str.replace("[^0-9.,]", "", regex=True))
    for separator, mark in (",.", ".,"):
        group = f"{re.escape(separator)}[0-9]{{3}}"
        grouped = text.str.fullmatch(f"[1-9][0-9]{{0,2}}(?:{group})+(?:{re.escape(mark)}0*)?")
        may_be_decimal = text.str.fullmatch(f"[0-9]+{re.escape(separator)}000")
        if set(marks) == {separator}:
            grouped &= ~text.str.fullmatch(f"[0-9]+{group}")
        elif set(marks) != {mark} and (may_be_decimal | (text == "")).all():
            refuse_cells(cells, grouped, "could be thousands or decimals. Write it without a separator")
        text = text.mask(grouped, text.str.replace(separator, "", regex=False))
    return _floats(cells, text.str.replace(",", "."))


def _floats(cells: pd.Series, text: pd.Series) -> pd.Series:
    missing = text.str.lower().isin(_MISSING)
    refuse_cells(cells, ~missing & ~text.str.fullmatch(_PLAIN), "is not a number")
    return _finite(cells, text.mask(missing).astype(float))


def _finite(cells: pd.Series, values: pd.Series) -> pd.Series:
    refuse_cells(cells, np.isinf(values), "is not finite")
    return values


def _refuse(cells: pd.Series, row: object, problem: str) -> NoReturn:
    content = "an empty cell" if pd.isna(cells[row]) or cells[row] == "" else f"{str(cells[row])!r:.40}"
    raise InputError(f"Row {row}, column {cells.name}: {content} {problem}.")
