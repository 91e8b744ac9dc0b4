"""Labels, attributes and splits from the columns of a user's own table."""

import re

import numpy as np
import pandas as pd

from shiftlens.datasets.base import (
    TEST,
    TRAIN,
    UNKNOWN,
    VALIDATION,
    Columns,
    Dataset,
    Features,
    Images,
    Texts,
    notice,
)
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import default_split
from shiftlens.errors import InputError
from shiftlens.groups import JOIN, Ints
from shiftlens.table.categories import MISSING, category_key, encode
from shiftlens.table.files import column_key, find_column
from shiftlens.table.numbers import as_text, refuse_cells

MAX_GROUPS = 10_000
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
    r"|(train|val|valid|test)_?(idx|index|indices|mask|set)|\w+_(split|train|val|test)"
)


def column_for(role: str, table: pd.DataFrame, settings: DataSettings) -> str | None:
    """The column that the setting `role` names, or else the one with a usual name for it, if any."""
    if (name := getattr(settings, role)) is not None:
        return find_column(table, name)
    named = [getattr(settings, other) or "" for other in USUAL_NAMES]
    taken = {column_key(name) for names in named for name in (names, *names.split(","))}
    found = [column for column in table if column_key(column) in set(USUAL_NAMES[role]) - taken]
    if len(found) > 1:
        raise InputError(f"Any of {', '.join(found)} could be the {role}; set {role} to the one you mean.")
    return found[0] if found else None


def cells_for(role: str, table: pd.DataFrame, settings: DataSettings) -> pd.Series:
    column = column_for(role, table, settings)
    if column is None:
        raise InputError(f"Set {role} to one of the table's columns: {', '.join(map(str, table)):.300}.")
    return as_text(table[column])


def columns_of(table: pd.DataFrame, settings: DataSettings) -> Columns:
    """The label, attribute and split columns."""
    label = str(cells_for("label_column", table, settings).name)
    attributes = _attribute_columns(table, settings)
    if label in attributes:
        raise InputError(f"label_column and attribute_column are both {label}; choose two columns.")
    split = column_for("split_column", table, settings)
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
    return bool(splits.notna().all() and (splits == TRAIN).any())


def split_codes(cells: pd.Series) -> Ints:
    codes = category_key(cells).map(SPLIT_WORDS | {"0": TRAIN, "1": VALIDATION, "2": TEST})
    refuse_cells(cells, codes.isna(), "is not a split; write train, validation or test (or 0, 1, 2)")
    return codes.to_numpy(np.int64)


def warn_of_ignored_splits(names: list[str]) -> None:
    if alike := [name for name in names if _LIKE_A_SPLIT.fullmatch(column_key(name))]:
        notice(
            f"No split was found, so every row may be trained on. If {' or '.join(alike):.100} marks test "
            "rows, give split_column, with train, validation or test (or 0, 1, 2) for each row."
        )


def refuse_leak(units: pd.Series, split: Ints) -> None:
    splits_reached = pd.Series(split, units.index).groupby(units).transform("nunique")
    refuse_cells(units, splits_reached > 1, "is in more than one split, which leaks; keep its rows in one")


def missing_spellings(settings: DataSettings) -> tuple[str, ...]:
    return MISSING if settings.missing_values is None else ("", *settings.missing_values)


def with_labels(table: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Without the rows labelled "-", on which the annotators of SNLI and MultiNLI did not agree."""
    labels = cells_for("label_column", table, settings)
    undecided = labels == "-"
    if not undecided.any() or (labels == "+").any() or "-" not in missing_spellings(settings):
        return table
    notice(f"{undecided.sum():,} of {len(table):,} rows were skipped, because their {labels.name} is '-'.")
    return table[~undecided]


def labelled_dataset(
    inputs: Features | Images | Texts,
    table: pd.DataFrame,
    columns: Columns,
    settings: DataSettings,
    units: pd.Series | None = None,
) -> Dataset:
    """Rows that share a value of `split_by`, or else of `units`, stay in one split."""
    labels = as_text(table[columns.label])
    y, class_names = encode(labels, missing_spellings(settings))
    unlabelled = pd.Series(y == UNKNOWN, table.index)
    refuse_cells(labels, unlabelled & (labels == ""), "is not a label; fill it in or remove the row")
    refuse_cells(labels, unlabelled, "stands for a missing label. Remove the row, or set missing_values")
    a, attribute_names = _attribute_codes(table, columns.attributes, settings)
    if len(class_names) < 2 or not attribute_names or len(class_names) * len(attribute_names) > MAX_GROUPS:
        raise InputError(
            f"Column {labels.name} has {len(class_names)} values and "
            f"{' with '.join(columns.attributes) or 'the attribute'} has {len(attribute_names)}. "
            f"Both must be categories, with at least 2 classes and at most {MAX_GROUPS:,} groups; "
            "check label_column and attribute_column."
        )

    if settings.split_by is not None:
        units = as_text(table[find_column(table, settings.split_by)])
        refuse_cells(units, units == "", "cannot say which rows belong together; fill it in")
    unit = None if units is None else units.factorize()[0]
    if columns.split is None:
        warn_of_ignored_splits([name for name in table if name not in (columns.label, *columns.attributes)])
        split = default_split(y, a, unit)
    else:
        split = split_codes(as_text(table[columns.split]))
        if units is not None:
            refuse_leak(units, split)
        _warn_of_untrained_classes(labels, y, split)
    return Dataset(
        settings.dataset,
        inputs,
        y,
        a,
        split,
        class_names,
        attribute_names,
        unit=unit,
        split_given=columns.split is not None,
        columns=columns,
    )


def _attribute_codes(
    table: pd.DataFrame, columns: tuple[str, ...], settings: DataSettings
) -> tuple[Ints, tuple[str, ...]]:
    """One value for each combination that occurs. A row that lacks any of its parts has none."""
    if not columns:
        return np.zeros(len(table), np.int64), ("all",)
    combined, names = np.zeros(len(table), np.int64), [""]
    for column in columns:
        cells = as_text(table[column])
        codes, values = encode(cells, missing_spellings(settings))
        _warn_of_unknown(cells[codes == UNKNOWN])
        known = (combined != UNKNOWN) & (codes != UNKNOWN)
        pairs, combined[known] = np.unique(combined[known] * len(values) + codes[known], return_inverse=True)
        combined[~known] = UNKNOWN
        names = [names[pair // len(values)] + JOIN + values[pair % len(values)] for pair in pairs]
    return combined, tuple(name.removeprefix(JOIN) for name in names)


def _warn_of_unknown(cells: pd.Series) -> None:
    if cells.empty:
        return
    message = f"{len(cells):,} rows have no {cells.name}, so they belong to no group."
    if written := " and ".join(repr(cell) for cell in cells.unique() if cell):
        message += f" {written} counted as missing; to keep it as a value, set missing_values to ''."
    notice(message)


def _warn_of_untrained_classes(labels: pd.Series, y: Ints, split: Ints) -> None:
    """A class that only the evaluation rows have is often a second name for one of the others."""
    untrained = ~np.isin(y, y[split == TRAIN])
    if untrained.any() and not untrained.all():
        new, usual = (", ".join(map(repr, labels[rows].unique()[:5])) for rows in (untrained, ~untrained))
        notice(f"No training row has {labels.name} {new}. Is that another spelling of {usual}?")
