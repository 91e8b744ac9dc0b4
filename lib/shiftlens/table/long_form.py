"""Runs as people keep them, with a row for each run and group."""

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import Groups
from shiftlens.table import numbers
from shiftlens.table.categories import encode
from shiftlens.table.columns import PERCENT_UNIT, SETTING_COLUMNS
from shiftlens.table.files import column_key
from shiftlens.table.grouping import name_columns

HEADERS = ("run", "label", "attribute", "n", "accuracy", "n_test", "weight")
_PREFIXES = {"n": "n", "accuracy": "acc", "n_test": "n_test", "weight": "weight"}


def own_name(header: object) -> str:
    key = column_key(PERCENT_UNIT.sub("", str(header)))
    return key if key in HEADERS else str(header)


def is_long(table: pd.DataFrame) -> bool:
    headers = set(map(own_name, table))
    return {"run", "accuracy"} <= headers and not headers.isdisjoint({"label", "attribute"})


def widened(table: pd.DataFrame, in_percent: list[str]) -> pd.DataFrame:
    """A row a run, under the number of its first row. Other columns stay if a run has one value of each."""
    table = table.rename(columns=own_name)
    if "n" not in table:
        raise InputError("The column n is missing; it holds each group's number of training samples.")
    (y, classes), (a, attributes) = (_categories(table, column) for column in ("label", "attribute"))
    groups = Groups(classes, attributes or ("0",))
    group = groups.index(y, a)
    keys = [c for c in ("run", "seed", *SETTING_COLUMNS) if c in table and c not in ("label", "attribute")]
    numbers.refuse_cells(table["run"], numbers.as_text(table["run"]) == "", "names no run")
    run = table.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    twice = pd.Series(run * len(groups) + group, table.index).duplicated()
    numbers.refuse_cells(table["run"], twice, "has this group twice; give each run a name of its own")
    first = table.loc[~pd.Series(run, table.index).duplicated()]
    listed = np.zeros((len(first), len(groups)), dtype=bool)
    listed[run, group] = True
    for row, absent in np.argwhere(~listed & listed.any(axis=0))[:1]:
        raise InputError(
            f"Run {first['run'].iloc[row]} has no row for {groups.names[absent]}, and others have. "
            "Add it, with n = 0 if the run had none."
        )

    constant = [c for c in table if c not in HEADERS[1:] and (table[c].groupby(run).nunique() <= 1).all()]
    parts = [first[constant].assign(**name_columns(groups))]
    for column, values in _measures(table, in_percent).items():
        cells = np.full(listed.shape, 0.0 if column in ("n", "n_test") else np.nan)
        cells[run, group] = values
        parts.append(pd.DataFrame(cells, first.index, groups.columns(_PREFIXES[column])))
    return pd.concat(parts, axis="columns")


def _categories(table: pd.DataFrame, column: str) -> tuple[np.ndarray, tuple[str, ...]]:
    if column not in table:
        return np.zeros(len(table), dtype=np.int64), ()
    cells = numbers.as_text(table[column])
    if column == "attribute" and (cells == "").all():
        return np.zeros(len(table), dtype=np.int64), ()
    numbers.refuse_cells(cells, cells == "", "names no group; fill it in or remove the row")
    return encode(cells, missing=())


def _measures(table: pd.DataFrame, in_percent: list[str]) -> dict[str, pd.Series]:
    accuracy = table[["accuracy"]]
    marks = numbers.decimal_marks(accuracy)
    measures = {c: numbers.whole_numbers(table[c], marks) for c in ("n", "n_test") if c in table}
    numbers.refuse_cells(table["n"], measures["n"].isna(), "is not a count")
    weights = {"weight": numbers.decimals(table["weight"])} if "weight" in table else {}
    return measures | dict(numbers.proportions(accuracy, list(map(own_name, in_percent)))) | weights
