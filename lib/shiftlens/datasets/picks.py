"""The columns that say how a row came to be labelled. They are never features."""

import numpy as np
import pandas as pd

from shiftlens.datasets.base import CHOSEN, PICK, TRAIN, VALIDATION
from shiftlens.datasets.columns import split_codes, text_of
from shiftlens.datasets.splits import without_train_only
from shiftlens.groups import Ints
from shiftlens.table.numbers import refuse_cells

KEY, GUESS = "shiftlens_key", "shiftlens_guess"
RANDOM = "random"


def our_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if str(name).startswith((PICK, KEY, GUESS))]


def picks_of(table: pd.DataFrame) -> pd.Series:
    """CHOSEN, RANDOM, or "" for a row that came from no batch."""
    if PICK not in table:
        return pd.Series("", table.index)
    picks = text_of(table[PICK]).str.lower().replace("nan", "")
    refuse_cells(picks, ~picks.isin([CHOSEN, RANDOM, ""]), f"must be {CHOSEN}, {RANDOM} or empty")
    return picks


def splits_with_picks(table: pd.DataFrame, column: str, unit: Ints | None) -> Ints:
    """A batch needs no split: its random rows join any validation split, and the others train."""
    cells = text_of(table[column])
    picks = picks_of(table).to_numpy()
    is_given = (cells != "").to_numpy() | (picks == "")
    split = np.full(len(table), TRAIN)
    split[is_given] = split_codes(cells[is_given])
    if (split == VALIDATION).any():
        split[~is_given & (picks == RANDOM)] = VALIDATION
    if unit is not None and not is_given.all():  # a new row stays with the others of its unit
        order = np.argsort(~is_given, kind="stable")
        first = pd.Series(split[order]).groupby(unit[order]).first().to_numpy()
        split = np.where(is_given, split, first[unit])
    return without_train_only(split, picks == CHOSEN, unit)
