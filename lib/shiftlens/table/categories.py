"""Columns of categories, such as labels and attributes: their values, in the order that groups have."""

import re
import unicodedata
import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from shiftlens.groups import Ints
from shiftlens.table.numbers import MISSING, refuse_cells

_WHOLE = re.compile(r"([+-]?[0-9]+)(?:[.,]0{1,2})?")
_WRAPPED = re.compile(r"""["'“‘]*(.*?\w)["'”’]*[.,;:]?""")
# A sign or a range keeps its hyphen, as in "A-" and "1-2".
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])[\s_\-]+(?=\w)|(?<=\w)[\s_\-]+(?=[^\W\d])|(?<=\W)\s+|\s+(?=\W)")


def category_key(cells: pd.Series) -> pd.Series:
    """Text cells without what people vary.

    "+1" and "1.0" are "1". Letter case, quotation marks, a closing full stop and the space, hyphen or
    underscore between words do not count.
    """
    return cells.map({cell: key_of_text(cell) for cell in cells.unique()})


def key_of_text(cell: object) -> str:
    text = unicodedata.normalize("NFKC", str(cell)).strip().lower()
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1]
    whole = _WHOLE.fullmatch(text)
    return str(int(whole[1])) if whole else _BETWEEN_WORDS.sub("", text)


def is_missing(cells: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """Which text cells hold one of these spellings, in any letter case. Beside "+", "-" is a value."""
    spellings = {spelling.lower() for spelling in missing} - ({"-"} if (cells == "+").any() else set())
    return cells.str.lower().isin(spellings)


def encode(
    cells: pd.Series, missing: Collection[str] = MISSING, warn: bool = True
) -> tuple[Ints, tuple[str, ...]]:
    """Text cells as codes from 0 in numeric or else alphabetical order, −1 if missing, and their names."""
    known = cells[~is_missing(cells, missing)]
    counts = known.value_counts(sort=False)
    if all(map(_WHOLE.fullmatch, counts.index)):
        name_of = {cell: key_of_text(cell) for cell in counts.index}
        names = sorted(set(name_of.values()), key=int)
    else:
        _refuse_two_spellings(known, counts)
        name_of = {cell: cell for cell in counts.index}
        names = sorted(counts.index)
    code_of = {name: code for code, name in enumerate(names)}
    codes = cells.map({cell: code_of[name] for cell, name in name_of.items()}).fillna(-1).to_numpy(np.int64)

    lone = np.flatnonzero(np.bincount(codes[codes >= 0]) == 1)
    if warn and 0 < len(lone) < len(known) / 10:
        first = np.isin(codes, lone).argmax()
        warnings.warn(
            f"Only row {cells.index[first]} has {cells.name} {names[codes[first]]!r:.40}; is it a typo?",
            stacklevel=2,
        )
    return codes, tuple(names)


def _refuse_two_spellings(cells: pd.Series, counts: pd.Series) -> None:
    usual: dict[str, str] = {}
    for cell in counts.sort_values(ascending=False, kind="stable").index:
        if (first := usual.setdefault(key_of_text(cell), cell)) != cell:
            refuse_cells(cells, cells == cell, f"is also written {first!r}; use one spelling")
