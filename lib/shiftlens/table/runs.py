"""Reading and writing the runs table: one row a run, with its training mix and its measured accuracy."""

import os
import re
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import BINARY, Groups
from shiftlens.storage import replacing, require_version
from shiftlens.table import columns, long_form, numbers
from shiftlens.table.checks import check_runs
from shiftlens.table.files import MAX_BYTES, column_key, export_csv, read_table
from shiftlens.table.grouping import stored_names
from shiftlens.table.proportions import proportions

FORMAT_VERSION = 1
EXPECTED = [*columns.KNOWN, *long_form.HEADERS]

Source: TypeAlias = str | Path | bytes | pd.DataFrame


def read_runs(source: Source, name: str = "the table", *, max_bytes: int = MAX_BYTES) -> pd.DataFrame:
    """Read and check a runs table: a row a trained model, with its counts and accuracies by group.

    `source` is a CSV, TSV, Excel or Parquet file, its bytes, a sweep's or pilot's folder, or a DataFrame.
    It may have a row for each run and group instead. `name` stands for bytes in messages, and a file over
    `max_bytes` is refused. Returns a DataFrame with a row a run and accuracies from 0 to 1.
    """
    if isinstance(source, str | Path) and (folder := Path(source).expanduser()).is_dir():
        source = folder / "runs.csv"
        if not source.is_file():
            raise InputError(f"{folder} has no runs.csv yet; finish or import a run, or name a table's file.")
    runs = _parsed(source, name, max_bytes)
    check_runs(runs)
    return runs.reset_index(drop=True)


def read_counts(source: Source, name: str = "the table", groups: Groups = BINARY) -> pd.DataFrame:
    """Read a table with a count of each of `groups` in every row (n_00, n_01, …), and perhaps no results.

    It may have a row a group instead, with label, attribute, n, and perhaps weight and run.
    `source` and `name` are as for `read_runs`.
    """
    table, wanted = _parsed(source, name, MAX_BYTES), groups.columns("n")
    headers = set(map(long_form.own_name, table))
    is_wide = not headers.isdisjoint(map(columns.canonical, wanted))
    if "n" in headers and not headers.isdisjoint({"label", "attribute"}) and not is_wide:
        table = _parsed(long_form.counts_by_name(table, groups), name, MAX_BYTES)
    table = table.rename(columns={columns.canonical(column): column for column in wanted})
    for column in wanted:
        if column not in table:
            raise InputError(f"The column {column} is missing; these counts need {', '.join(wanted):.200}.")
        numbers.refuse_cells(table[column], table[column].isna(), "is not a count")
    for column in (c for c in columns.numbered_columns(table, "n") if c not in wanted):
        numbers.refuse_cells(table[column], table[column] > 0, "counts a group that the runs do not have")
    for named in stored_names(table):
        if groups not in (named, Groups.numbered(*groups.shape)):
            raise InputError(f"These counts are of {', '.join(named.names):.200}; the runs name others.")
    return table.reset_index(drop=True)


def write_runs(runs: pd.DataFrame, path: str | Path) -> None:
    """Write the table `runs` to a .csv or .parquet `path`. Readers see the old file or the new one whole.

    This replaces the file. To keep the rows that it has, use `add_runs`.
    """
    path = Path(path).expanduser()
    if path.suffix not in (".csv", ".parquet"):
        raise InputError(f"Cannot write {path.name}; runs tables are written as .csv or .parquet.")
    versioned = runs.assign(format_version=FORMAT_VERSION)
    with replacing(path, tag=str(os.getpid())) as partial:
        if path.suffix == ".csv":
            partial.write_text(export_csv(versioned), encoding="utf-8", newline="")
        else:
            versioned.to_parquet(partial, index=False, compression="zstd", compression_level=15)


def require_known_version(table: pd.DataFrame) -> None:
    for header, cells in table.items():
        if columns.canonical(header) == "format_version":
            require_version("This runs table", float(numbers.decimals(cells).max()), FORMAT_VERSION)


def _parsed(source: Source, name: str, max_bytes: int) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        table = source if source.index.is_unique else source.reset_index(drop=True)
    else:
        table = read_table(source, name, expect=EXPECTED, max_bytes=max_bytes, keep_types=True, repeats=True)
    in_percent = [columns.canonical(header) for header in table if columns.PERCENT_UNIT.search(str(header))]
    table = _respelled(table)
    require_known_version(table)
    table = table.drop(columns="format_version", errors="ignore")
    marks = set()
    if long_form.is_long(table):
        marks = numbers.decimal_marks(table.rename(columns=long_form.own_name)[["accuracy"]])
        table = _respelled(long_form.widened(table, in_percent))

    results = columns.group_columns(table, "acc") + [c for c in columns.SUMMARIES if c in table]
    rates = [c for c in [*columns.RATES, "zeta"] if c in table]
    counts = columns.group_columns(table, "n", "n_test", "drawn") + [c for c in table if c == "n"]
    weights = columns.group_columns(table, "weight")
    marks |= numbers.decimal_marks(table[results + rates + weights])
    counted = numbers.across(table[counts], lambda cells: numbers.whole_numbers(cells, marks))
    parsed = {
        **proportions(table[results], in_percent),
        **proportions(table[rates], in_percent),
        **numbers.across(table[weights], lambda cells: numbers.decimals(cells, marks)),
        **counted,
        **counted.dropna(axis="columns").astype(np.int64),
    }
    if "shift" in table:
        parsed["shift"] = table["shift"].astype(object).map(_shift_name)
    return pd.DataFrame({c: parsed[c] if c in parsed else _carried(table[c], marks) for c in table})


def _carried(cells: pd.Series, marks: set[str]) -> pd.Series:
    """As numbers where they plainly are, but the release 1.10 is not the release 1.1."""
    values, name = numbers.natural_type(cells, marks), str(cells.name)
    is_quantity = name in columns.QUANTITIES or re.search("acc|loss|wga|auc", name, re.IGNORECASE)
    if is_quantity or values.dtype.kind != "f" or cells.dtype.kind == "f":
        return values
    decimals = cells[cells.str.fullmatch(r"[0-9]+\.[0-9]*[1-9]0*", na=False)]
    is_name = name in columns.SETTING_COLUMNS or re.search("version|release", name, re.IGNORECASE)
    if decimals.nunique() > values[decimals.index].nunique() or (
        is_name and decimals.str.endswith("0").any()
    ):
        return cells.mask(cells == "")
    return values


def _respelled(table: pd.DataFrame) -> pd.DataFrame:
    """Two spellings of a column are merged if no row fills both, as in a table of several datasets."""
    merged: dict[str, pd.Series] = {}
    for position, (header, cells) in enumerate(table.items(), start=1):
        if (name := columns.canonical(header)) in merged:
            empty = numbers.as_text(merged[name]) == ""
            if not (~empty & (numbers.as_text(cells) != "")).any():
                cells = merged[name].mask(empty, cells)
            elif columns.is_ours(name) or name in long_form.HEADERS:
                raise InputError(f"Two columns both mean {name}; remove one.")
            else:
                name = f"{name} ({position})"
        merged[name] = cells
    return pd.DataFrame(merged, table.index)


def _shift_name(cell: object) -> object:
    return np.nan if pd.isna(cell) or cell == "" else column_key(cell)
