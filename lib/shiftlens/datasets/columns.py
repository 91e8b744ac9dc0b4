"""Which columns of a user's own table hold the label, the attribute and the split."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from shiftlens.datasets.base import (
    TEST,
    TRAIN,
    VALIDATION,
    Columns,
    notice,
)
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.categories import category_key
from shiftlens.table.files import column_key, find_column
from shiftlens.table.numbers import as_text, refuse_cells

USUAL_NAMES = {
    "label_column": ("y", "label", "class", "target", "gold_label"),
    "attribute_column": ("a", "attribute", "spurious", "place"),
    "split_column": ("split", "partition"),
    "file_column": ("filename", "file_name", "img_filename", "file", "image", "path"),
    "text_column": ("text", "sentence", "sentence1", "premise", "comment_text"),
    "text_pair_column": ("text_pair", "sentence2", "hypothesis"),
}
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_LIKE_A_SPLIT = re.compile(
    r"splits?|partitions?|folds?|subset|set|(is|in)_?(train|val|test)\w*"
    r"|(train|val|valid|test)_?(idx|index|indices|mask|set)|\w+_split"
)


def column_for(role: str, table: pd.DataFrame, settings: DataSettings) -> str | None:
    """The column that the setting `role` names, or else the one with a usual name for it, if any."""
    if (name := getattr(settings, role)) is not None:
        return find_column(table, name)
    named = [getattr(settings, other) or "" for other in USUAL_NAMES]
    named += settings.ignore_columns or ()
    taken = {column_key(name) for names in named for name in (names, *names.split(","))}
    found = [column for column in table if column_key(column) in set(USUAL_NAMES[role]) - taken]
    if len(found) > 1:
        raise InputError(f"Any of {', '.join(found)} could be the {role}; set {role} to the one you mean.")
    return found[0] if found else None


def cells_for(role: str, table: pd.DataFrame, settings: DataSettings) -> pd.Series:
    column = column_for(role, table, settings)
    if column is None:
        raise InputError(f"Set {role} to one of the table's columns: {', '.join(map(str, table)):.300}.")
    return text_of(table[column])


def split_by_column(table: pd.DataFrame, settings: DataSettings) -> str | None:
    if settings.split_by is None or (
        column_key(settings.split_by) == "none" and settings.split_by not in table
    ):
        return None
    return find_column(table, settings.split_by)


def text_of(cells: pd.Series) -> pd.Series:
    if cells.dtype == object and any(isinstance(cell, dict | list | np.ndarray) for cell in cells):
        raise InputError(f"Column {cells.name} holds lists or records, where each row needs one value.")
    try:
        codes, distinct = cells.factorize(use_na_sentinel=False)  # a category's cells are cleaned once
        return as_text(pd.Series(distinct, name=cells.name)).iloc[codes].set_axis(cells.index)
    except UnicodeDecodeError:
        raise InputError(f"Column {cells.name} holds raw bytes, where names or text are needed.") from None


def columns_of(table: pd.DataFrame, settings: DataSettings) -> Columns:
    """The label, attribute and split columns."""
    label = str(cells_for("label_column", table, settings).name)
    attributes = _attribute_columns(table, settings)
    if label in attributes:
        raise InputError(f"label_column and attribute_column are both {label}; choose two columns.")
    split = column_for("split_column", table, settings)
    if settings.split_column is None and split in (settings.feature_columns or ()):
        split = None
    if split is None:
        taken = {label, *attributes, *(settings.feature_columns or ()), *(settings.ignore_columns or ())}
        others = (str(name) for name, cells in table.items() if name not in taken and _holds_splits(cells))
        split = next(others, None)
    return Columns(label, attributes, split=split)


def _attribute_columns(table: pd.DataFrame, settings: DataSettings) -> tuple[str, ...]:
    named = settings.attribute_column
    if named is None or column_key(named) in map(column_key, table):
        column = column_for("attribute_column", table, settings)
        return (column,) if column else ()
    if column_key(named) in ("none", ""):
        return ()
    return tuple(dict.fromkeys(find_column(table, name.strip()) for name in named.split(",")))


def _holds_splits(cells: pd.Series) -> bool:
    if not len(cells) or str(cells.iloc[0]).strip().lower() not in SPLIT_WORDS:
        return False
    splits = category_key(as_text(cells)).map(SPLIT_WORDS)
    return bool(splits.notna().all() and (splits == TRAIN).any() and (splits != TRAIN).any())


def split_codes(cells: pd.Series) -> Ints:
    codes = category_key(cells).map(SPLIT_WORDS | {"0": TRAIN, "1": VALIDATION, "2": TEST})
    refuse_cells(cells, codes.isna(), "is not a split; write train, validation or test (or 0, 1, 2)")
    return codes.to_numpy(np.int64)


def named_like_splits(names: Iterable[str]) -> list[str]:
    return [name for name in names if _LIKE_A_SPLIT.fullmatch(column_key(name))]


def warn_of_ignored_splits(names: list[str]) -> None:
    if alike := named_like_splits(names):
        notice(
            f"No split was found, so every row may be trained on. If {' or '.join(alike):.100} marks test "
            "rows, give split_column, with train, validation or test (or 0, 1, 2) for each row."
        )


def refuse_leak(units: pd.Series, split: Ints) -> None:
    splits_reached = pd.Series(split, units.index).groupby(units).transform("nunique")
    refuse_cells(units, splits_reached > 1, "is in more than one split, which leaks; keep its rows in one")
