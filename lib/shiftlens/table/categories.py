"""Columns of categories, such as labels and attributes: their values, in the order that groups have."""

import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from shiftlens.groups import Ints
from shiftlens.table.numbers import refuse_cells
from shiftlens.table.rows import column_key

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-")
_WHOLE = r"[+-]?[0-9]+([.,]0{1,2})?"


def category_key(cells: pd.Series) -> pd.Series:
    """Text cells without what people vary: "+1" and "1.0" are "1", and letter case does not count."""
    keys = {cell: column_key(cell) for cell in cells.unique()}
    whole = pd.Series(list(keys), dtype=str)
    whole = whole[whole.str.fullmatch(_WHOLE)]
    keys |= zip(whole, whole.str.replace(r"[.,]0+", "", regex=True).map(int).astype(str), strict=True)
    return cells.map(keys)


def encode(
    cells: pd.Series, missing: Collection[str] = MISSING, warn: bool = True
) -> tuple[Ints, tuple[str, ...]]:
    """Text cells as codes from 0 in numeric or else alphabetical order, −1 if missing, and their names."""
    known = cells[~cells.str.lower().isin(set(missing) - ({"-"} if (cells == "+").any() else set()))]
    spelling = category_key(known)
    if known.str.fullmatch(_WHOLE).all():
        known, names = spelling, sorted(spelling.unique(), key=int)
    else:
        names = sorted(known.unique())
    usual = known.groupby(spelling).transform(lambda spellings: spellings.mode().iloc[0])
    if (known != usual).any():
        refuse_cells(
            known, known != usual, f"is also written {usual[known != usual].iloc[0]!r}; use one spelling"
        )
    lone = known.drop_duplicates(keep=False)
    if warn and 0 < len(lone) < len(known) / 10:
        warnings.warn(
            f"Only row {lone.index[0]} has {cells.name} {lone.iloc[0]!r:.40}; is it a typo?", stacklevel=2
        )
    codes = known.map({name: code for code, name in enumerate(names)})
    return codes.reindex(cells.index, fill_value=-1).to_numpy(np.int64), tuple(names)
