"""Which columns of a user's table are features."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from shiftlens.datasets.base import Columns, notice
from shiftlens.datasets.cell_types import holds_text
from shiftlens.datasets.columns import USUAL_NAMES, column_for, split_by_column
from shiftlens.datasets.picks import our_columns
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.table.files import column_key, find_column

ROW_NAMES = {"id", "index", "row", "sample_id", "unnamed:_0"}
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|idx)($|[\W_]))|[a-z](ID|Id)$")
FEW_VALUES = 20  # a column with no more values than this is a category or a count, whatever it is called
_NAMED, OWN_TEXT = "it is named like one", "most rows have a text of their own"
LEFT_OUT, DOUBTFUL = "columns left out", "doubtful features"  # what a warning is about


def candidate_features(table: pd.DataFrame, columns: Columns, settings: DataSettings) -> list[str]:
    """Those in `feature_columns`, or else every column that has no other use."""
    once = table.iloc[:0, ~table.columns.duplicated()]
    taken: set[str | None] = {find_column(once, name) for name in settings.ignore_columns or ()}
    if settings.feature_columns is not None:
        names = [find_column(table, name) for name in settings.feature_columns]
    else:
        taken |= {columns.label, *columns.attributes, columns.split, *our_columns(table)}
        taken |= {column_for(role, table, settings) for role in USUAL_NAMES if role != "attribute_column"}
        taken.add(split_by_column(table, settings))
        names = list(table)
    names = [name for name in names if name not in taken]
    is_empty = not names or (
        settings.feature_columns is None and ROW_NAMES.issuperset(map(column_key, names))
    )
    if is_empty or columns.label in names:
        raise InputError(
            f"The features must be one or more columns other than {columns.label}; set feature_columns, or "
            "text_column for prose."
        )
    if repeated := set(table.columns[table.columns.duplicated()]).intersection(names):
        raise InputError(
            f"The table has the column {min(repeated)!r} twice; rename one, or name it in ignore_columns."
        )
    return names


def without_identifiers(table: pd.DataFrame, columns: Columns) -> Columns:
    """An identifier often gives the label away, because data is gathered and numbered class by class.

    Only a name shows what a column is for, so one that merely behaves like an identifier stays.
    """
    labels = table[columns.label].astype(str).factorize(use_na_sentinel=False)[0]
    reasons = {name: why for name in columns.features if (why := _why_identifier(table[name], labels))}
    left_out = {name: why for name, why in reasons.items() if why == _NAMED}
    doubtful = {name: why for name, why in reasons.items() if why != _NAMED}
    if len(left_out) == len(columns.features):
        raise InputError(
            f"Every feature is named like an identifier: {', '.join(left_out):.300}. Set feature_columns."
        )
    if left_out:
        notice(
            f"Named like identifiers, and left out of the features: {', '.join(left_out):.300}. "
            "Set feature_columns to choose.",
            about=LEFT_OUT,
        )
    if doubtful:
        listed = ", ".join(f"{name} ({why})" for name, why in doubtful.items())
        prose = " To train on a column of prose, set text_column." if OWN_TEXT in doubtful.values() else ""
        notice(
            f"Kept as features, but perhaps identifiers: {listed:.300}. An identifier can give the label "
            f"away, so name any in ignore_columns.{prose}",
            about=DOUBTFUL,
        )
    kept = tuple(name for name in columns.features if name not in left_out)
    return replace(columns, features=kept, left_out=left_out, doubtful=doubtful)


def _why_identifier(cells: pd.Series, labels: Ints) -> str | None:
    if column_key(cells.name) in ROW_NAMES:
        return _NAMED
    if cells.hasnans:
        cells, labels = cells.dropna(), labels[cells.notna().to_numpy()]
    is_text = holds_text(cells)
    if not (is_text or (cells.dtype.kind in "iuf" and np.all(np.modf(cells.to_numpy(float))[0] == 0))):
        return None
    codes, values = cells.factorize(sort=True)
    if len(values) <= FEW_VALUES:
        return None
    if ID_NAME.search(str(cells.name)):
        return _NAMED
    if is_text and len(values) > len(cells) / 2:
        return OWN_TEXT
    # Measurements that lie this close together would also coincide.
    is_distinct = not is_text and len(values) == len(cells)
    if is_distinct and (
        np.count_nonzero(np.diff(values) == 1) >= FEW_VALUES or cells.is_monotonic_increasing
    ):
        return "it numbers the rows"
    if len(values) >= max(5 * FEW_VALUES, len(cells) / 50) and _gives_away(codes, labels):
        return "its many values give the label away"
    return None


def _gives_away(codes: Ints, labels: Ints) -> bool:
    """Whether rows with the same value, or else with the next one, all but always share their label."""
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))  # a table may be sorted by class
    changes, same_value = np.diff(labels[order]) != 0, np.diff(codes[order]) == 0
    by_chance = 1 - np.sum((np.bincount(labels) / len(labels)) ** 2)
    contests = (changes, changes[same_value])
    return any(by_chance * len(pairs) >= FEW_VALUES and pairs.mean() < by_chance / 20 for pairs in contests)
