"""Runs as people keep them, with a row for each run and group."""

from itertools import chain

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import Groups
from shiftlens.table import numbers
from shiftlens.table.categories import encode
from shiftlens.table.columns import NAMES, PERCENT_UNIT, canonical, groups_of, name_columns, numbered_columns
from shiftlens.table.files import column_key
from shiftlens.table.numbers import proportions
from shiftlens.table.query import settings_in, values_of

HEADERS = ("run", "label", "attribute", "n", "accuracy", "n_test", "weight")
_PREFIXES = {"n": "n", "accuracy": "acc", "n_test": "n_test", "weight": "weight"}


def usual_header(header: object) -> str:
    key = column_key(PERCENT_UNIT.sub("", str(header)))
    return key if key in HEADERS else str(header)


def is_long(table: pd.DataFrame) -> bool:
    headers = set(map(usual_header, table))
    is_wide = "beta" in table or numbered_columns(map(canonical, table), "n", "acc")
    return {"run", "accuracy"} <= headers and not headers.isdisjoint({"label", "attribute"}) and not is_wide


def lengthened(runs: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """A row for each group of `runs`, to go under the long `table`. Runs with no name get the next number."""
    table = table.rename(columns=usual_header)
    groups = groups_of(runs)
    last = pd.to_numeric(table["run"], errors="coerce").max()
    first = int(last) + 1 if np.isfinite(last) else table["run"].nunique() + 1
    measures = {column: groups.columns(prefix) for column, prefix in _PREFIXES.items()}
    shared = runs.drop(columns=[*NAMES, *chain(*measures.values())], errors="ignore")
    if "run" not in shared:
        shared = shared.assign(run=range(first, first + len(runs)))
    long = shared.iloc[np.repeat(range(len(runs)), len(groups))].reset_index(drop=True)
    for column, names in zip(("label", "attribute"), zip(*groups.pairs, strict=True), strict=True):
        if len(set(names)) > 1:
            long[column] = names * len(runs)
            if column in table and pd.api.types.is_numeric_dtype(table[column]):
                long[column] = pd.to_numeric(long[column])
    for column, wide in measures.items():
        long[column] = values_of(runs, wide).ravel()
    return long


def widened(table: pd.DataFrame, in_percent: list[str]) -> pd.DataFrame:
    """A row a run, under the number of its first row. Other columns stay if a run has one value of each."""
    table = table.rename(columns=usual_header)
    if "n" not in table:
        raise InputError("The column n is missing; it holds each group's number of training samples.")
    (y, classes), (a, attributes) = (_categories(table, column) for column in ("label", "attribute"))
    groups = Groups(classes, attributes or ("0",))
    group = groups.index(y, a)
    keys = [c for c in ("run", "seed", *settings_in(table)) if c in table and c not in ("label", "attribute")]
    numbers.refuse_cells(table["run"], numbers.as_text(table["run"]) == "", "names no run")
    run = table[keys].apply(numbers.as_text).groupby(keys, sort=False).ngroup().to_numpy()
    twice = pd.Series(run * len(groups) + group, table.index).duplicated()
    numbers.refuse_cells(table["run"], twice, "has this group twice; give each run a name of its own")
    first = table.loc[~pd.Series(run, table.index).duplicated()]
    listed = np.zeros((len(first), len(groups)), dtype=bool)
    listed[run, group] = True
    if len(faults := np.argwhere(~listed & listed.any(axis=0))):
        row, absent = faults[0]
        raise InputError(
            f"Run {first['run'].iloc[row]} (row {first.index[row]}) has no row for {groups.names[absent]}, "
            f"the group of row {table.index[group == absent][0]}. Check the spellings, or add it with n = 0."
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
    weights = {"weight": numbers.decimals(table["weight"], marks)} if "weight" in table else {}
    return measures | dict(proportions(accuracy, list(map(usual_header, in_percent)))) | weights
