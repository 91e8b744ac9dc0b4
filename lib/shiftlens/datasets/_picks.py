"""The columns that say how a row came to be labelled. They are never features."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import TEST, TRAIN, UNUSED, VALIDATION
from shiftlens.datasets.columns import split_codes, text_of
from shiftlens.groups import Ints
from shiftlens.table.numbers import refuse_cells

PICK, KEY, GUESS = "shiftlens_pick", "shiftlens_key", "shiftlens_guess"
CHOSEN, RANDOM = "chosen", "random"


def our_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if str(name).startswith((PICK, KEY, GUESS))]


def picks_of(table: pd.DataFrame) -> pd.Series:
    """CHOSEN, RANDOM, or "" for a row that came from no batch."""
    if PICK not in table:
        return pd.Series("", table.index)
    picks = text_of(table[PICK]).str.lower().replace("nan", "")
    refuse_cells(picks, ~picks.isin([CHOSEN, RANDOM, ""]), f"must be {CHOSEN}, {RANDOM} or empty")
    return picks


def are_chosen(table: pd.DataFrame, rows: int) -> NDArray[np.bool_]:
    """The rows that a model picked. They are no random draws, so they may be trained on and nothing else."""
    return (picks_of(table) == CHOSEN).to_numpy() if PICK in table else np.zeros(rows, bool)


def splits_with_picks(table: pd.DataFrame, column: str, unit: Ints | None) -> Ints:
    """A batch needs no split: its random rows join any validation split, and the others train."""
    cells, picks = text_of(table[column]), picks_of(table).to_numpy()
    is_given = (cells != "").to_numpy() | (picks == "")
    split = np.full(len(table), TRAIN)
    split[is_given] = split_codes(cells[is_given])
    if (split == VALIDATION).any():
        split[~is_given & (picks == RANDOM)] = VALIDATION
    if unit is not None and not is_given.all():  # a new row stays with the others of its unit
        order = np.argsort(~is_given, kind="stable")
        first = pd.Series(split[order]).groupby(unit[order]).first().to_numpy()
        split = np.where(is_given, split, first[unit])
    return without_chosen(split, table, unit)


def without_chosen(split: Ints, table: pd.DataFrame, unit: Ints | None) -> Ints:
    """Chosen rows leave the held-out splits. They train, unless that could leak a unit's other rows."""
    is_misplaced = are_chosen(table, len(split)) & np.isin(split, (VALIDATION, TEST))
    return np.where(is_misplaced, TRAIN if unit is None else UNUSED, split)
