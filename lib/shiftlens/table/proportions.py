"""Columns of accuracies or shares, written as 0.91, 91 or 91%."""

from collections.abc import Collection

import pandas as pd

from shiftlens.table.numbers import across, as_text, decimals, floats, refuse_cells


class Percent(float):
    """A number that is to be written with its % sign."""


def proportions(table: pd.DataFrame, in_percent: Collection[str] = ()) -> pd.DataFrame:
    """Columns that share one scale, as fractions. Those named in `in_percent` said so in their header."""
    values, signed = across(table, _without_sign), across(table, _has_sign) > 0
    signed |= (values > 1).any() & values.columns.isin(in_percent)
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


def _has_sign(cells: pd.Series) -> pd.Series:
    is_text = not pd.api.types.is_numeric_dtype(cells)
    return as_text(cells).str.endswith("%") if is_text else pd.Series(False, cells.index)


def _without_sign(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        values = decimals(cells)
    else:
        values = floats(cells, as_text(cells).str.removesuffix("%").str.strip().str.replace(",", "."))
    refuse_cells(cells, (values < 0) | (values > 100), "is outside 0 to 1 (or 0 to 100%)")
    return values
