"""Adding runs to a table that others write to as well, in its own style, leaving their cells as they are."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import BaseFileLock, FileLock

from shiftlens.storage import replacing
from shiftlens.table import columns, long_form, numbers
from shiftlens.table.editing import Cells, Edit, edited
from shiftlens.table.files import read_table
from shiftlens.table.proportions import Percent
from shiftlens.table.runs import EXPECTED, FORMAT_VERSION, read_runs, require_known_version, write_runs


def locked(path: str | Path) -> BaseFileLock:
    """Hold this around reading a table and `add_runs`, when what you add depends on what is there."""
    path = Path(path).expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"), is_singleton=True)


def add_runs(
    runs: pd.DataFrame, path: str | Path, *, remove: Collection[str] = (), check: bool = False
) -> None:
    """Add the rows `runs` to the table at `path`, or start one there. Any number of writers may do so.

    A run whose `run_id` is in the table updates that row's cells. All other rows, columns and cells stay as
    they were typed, but for the rows whose `run_id` is in `remove`. With `check`, nothing is written unless
    `read_runs` accepts the result.
    """
    path = Path(path).expanduser().resolve()
    runs = runs.convert_dtypes()  # a blank would otherwise turn a column of counts into decimals
    with locked(path):
        if not path.exists() or not path.stat().st_size:
            write_runs(runs, path)
            return
        table = read_table(path, expect=EXPECTED, keep_types=True, repeats=True, may_be_empty=True)
        require_known_version(table)
        if "format_version" in table:
            runs = runs.assign(format_version=FORMAT_VERSION)
        is_long = long_form.is_long(table)
        new = _in_style_of(table, long_form.lengthened(runs, table) if is_long else runs)
        ids = numbers.as_text(table["run_id"]) if list(table).count("run_id") == 1 else pd.Series(dtype=str)
        rows = {run_id: row for row, run_id in ids[::-1].items()}
        updates = [rows.pop(cells.get("run_id"), None) for cells in new]
        removed = set(ids.index[ids.isin(remove)]) - set(updates)
        contents = edited(path, Edit(new, updates, removed, _decimal_mark(table)))
        if check:
            read_runs(contents, path.name)
        with replacing(path, tag=str(os.getpid())) as partial:
            partial.write_bytes(contents)


def _meaning(header: object) -> str:
    return columns.canonical(long_form.own_name(header))


def _in_style_of(table: pd.DataFrame, runs: pd.DataFrame) -> list[Cells]:
    """The filled cells of each run, under the table's own headers, and in percent where it is."""
    headers = {_meaning(header): header for header in reversed(table.columns)}
    results = {*columns.group_columns(runs, "acc"), *columns.SUMMARIES, "accuracy"}
    present = [headers[name] for name in map(_meaning, results) if name in headers]
    typed = numbers.as_text(pd.Series(table[present].head(1000).to_numpy(object).ravel()))
    signed, bare = (
        typed.str.endswith("%").any(),
        typed.str.fullmatch(r"([2-9]|[1-9][0-9]+)([.,][0-9]*)?").any(),
    )
    bare |= any(columns.PERCENT_UNIT.search(header) for header in present)

    def styled(column: str, value: Any) -> Any:
        if column not in results or not (signed or bare):
            return value
        percent = round(100 * value, 8)
        return percent if bare and not 0 < percent <= 1 else Percent(percent)

    names = {column: headers.get(_meaning(column), column) for column in runs}
    return [
        {names[column]: styled(column, value) for column, value in run.items() if pd.isna(value) is not True}
        for run in runs.to_dict("records")
    ]


def _decimal_mark(table: pd.DataFrame) -> str:
    measured = [c.startswith(("acc", "weight_", *columns.SUMMARIES)) for c in map(_meaning, table)]
    return "," if numbers.decimal_marks(table.loc[:, measured]) == {","} else "."
