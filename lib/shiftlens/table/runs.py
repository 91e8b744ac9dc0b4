"""Reading and writing the runs table: one row a run, with its training mix and its measured accuracy."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.storage import replacing
from shiftlens.table import columns, numbers
from shiftlens.table.checks import check_runs
from shiftlens.table.files import MAX_BYTES, column_key, export_csv, read_table

FORMAT_VERSION = 1

Source: TypeAlias = str | Path | bytes | pd.DataFrame


def read_runs(source: Source, name: str = "the table", *, max_bytes: int = MAX_BYTES) -> pd.DataFrame:
    """A checked runs table from a file, a sweep's folder or a DataFrame. Accuracies come back from 0 to 1."""
    if isinstance(source, str | Path) and (inside := Path(source, "runs.csv").expanduser()).is_file():
        source = inside
    runs = _parsed(source, name, max_bytes)
    check_runs(runs)
    return runs.reset_index(drop=True)


def read_counts(source: Source, name: str = "the table") -> pd.DataFrame:
    """A table with the four counts n_00 … n_11 in every row, and perhaps no results."""
    table = _parsed(source, name, MAX_BYTES)
    for column in columns.COUNTS:
        if column not in table:
            raise InputError(
                f"The column {column} is missing; a table of counts needs {', '.join(columns.COUNTS)}."
            )
        numbers.refuse_cells(table[column], table[column].isna(), "is not a count")
    return table.reset_index(drop=True)


def write_runs(runs: pd.DataFrame, path: str | Path) -> None:
    """Write .csv or .parquet. Readers see the old file or the new one, never a part."""
    path = Path(path)
    if path.suffix not in (".csv", ".parquet"):
        raise InputError(f"Cannot write {path.name}; runs tables are written as .csv or .parquet.")
    versioned = runs.assign(format_version=FORMAT_VERSION)
    with replacing(path, tag=str(os.getpid())) as partial:
        if path.suffix == ".csv":
            partial.write_text(export_csv(versioned), encoding="utf-8", newline="")
        else:
            versioned.to_parquet(partial, index=False, compression="zstd", compression_level=15)


def _parsed(source: Source, name: str, max_bytes: int) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        table = source if source.index.is_unique else source.reset_index(drop=True)
    else:
        table = read_table(source, name, expect=columns.KNOWN, max_bytes=max_bytes, keep_types=True)
    in_percent = [columns.canonical(header) for header in table if columns.PERCENT_UNIT.search(str(header))]
    table = table.rename(columns=columns.canonical)
    if table.columns.has_duplicates:
        raise InputError(f"Two columns both mean {table.columns[table.columns.duplicated()][0]}; remove one.")
    if "format_version" in table:
        version = numbers.decimals(table["format_version"])
        problem = f"is newer than format {FORMAT_VERSION}, which this shiftlens reads. Upgrade shiftlens"
        numbers.refuse_cells(table["format_version"], version > FORMAT_VERSION, problem)
        table = table.drop(columns="format_version")

    results = columns.group_columns(table, "acc") + [c for c in columns.SUMMARIES if c in table]
    rates = [c for c in [*columns.RATES, "zeta"] if c in table]
    counts = columns.group_columns(table, "n", "n_test", "drawn") + [c for c in table if c == "n"]
    marks = numbers.decimal_marks(table[results + rates])
    parsed = {
        **numbers.proportions(table[results], in_percent),
        **numbers.proportions(table[rates], in_percent),
        **{column: numbers.whole_numbers(table[column], marks) for column in counts},
    }
    if "shift" in table:
        parsed["shift"] = table["shift"].astype(object).map(_shift_name)
    return pd.DataFrame(
        {c: parsed[c] if c in parsed else numbers.natural_type(table[c], marks) for c in table}
    )


def _shift_name(cell: object) -> object:
    return np.nan if pd.isna(cell) or cell == "" else column_key(cell)
