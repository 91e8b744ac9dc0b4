"""Reading, checking and writing the runs table: a row a run, with its training mix and its accuracy."""

import os
import re
from itertools import compress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS, Groups
from shiftlens.storage import replacing, require_version
from shiftlens.table import columns, long_form, numbers
from shiftlens.table.columns import COUNTS, RATES, SUMMARIES, canonical, split_by_groups, stored_names
from shiftlens.table.files import MAX_BYTES, column_key, export_csv, read_table
from shiftlens.table.numbers import proportions, refuse_cells
from shiftlens.table.query import absent_groups, by_group, mix_forms, split_by, trained_counts

FORMAT_VERSION = 1
EXPECTED = [*columns.KNOWN, *long_form.HEADERS]

Source: TypeAlias = str | Path | bytes | pd.DataFrame
_MIX_FORMS = (COUNTS, RATES, ["shift", "zeta"])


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


def read_datasets(source: Source, name: str = "the table", max_bytes: int = MAX_BYTES) -> pd.DataFrame:
    """`read_runs` of each dataset in a table by itself, since each has its own groups."""
    is_folder = isinstance(source, str | Path) and Path(source).expanduser().is_dir()
    if is_folder or isinstance(source, pd.DataFrame):
        return read_runs(source)
    cells = read_table(source, name, expect=EXPECTED, max_bytes=max_bytes, keep_types=True, repeats=True)
    by = [column for column in cells if column_key(column) == "dataset" and long_form.is_long(cells)]
    return pd.concat([read_runs(rows) for _, rows in split_by(cells, by)], ignore_index=True)


def read_counts(source: Source, groups: Groups) -> pd.DataFrame:
    """Read a table with a count of each of `groups` in every row (n_00, n_01, …), and perhaps no results."""
    table = _parsed(source, "the table", MAX_BYTES)
    wanted = groups.columns("n")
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
        marks = numbers.decimal_marks(table.rename(columns=long_form.usual_header)[["accuracy"]])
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
    values = numbers.natural_type(cells, marks)
    name = str(cells.name)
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


def check_runs(runs: pd.DataFrame) -> None:
    if runs.empty:
        raise InputError("The runs table has no rows.")
    if "shift" in runs:
        unknown = runs["shift"].notna() & ~runs["shift"].isin(SHIFTS)
        refuse_cells(runs["shift"], unknown, f"is not one of {', '.join(SHIFTS)}")
    for groups, rows in split_by_groups(runs):
        _check_complete(rows, groups)
        if groups.is_binary:
            _check_mixes_agree(rows)
        _check_total(rows, groups)
        _check_weights(rows, groups)
        _check_summaries_agree(rows, groups)


def _check_complete(runs: pd.DataFrame, groups: Groups) -> None:
    """A group with no test samples has no accuracy, but its column must still be there."""
    listed = ~absent_groups(runs, groups) | groups.is_binary
    counts, accuracies = ([*compress(map(canonical, groups.columns(p)), listed)] for p in ("n", "acc"))
    has_counts, has_result = (runs.reindex(columns=c).notna().any(axis=1) for c in (counts, accuracies))
    if groups.is_binary:
        _require(runs, "the training mix", _MIX_FORMS, optional=pd.Series(False, runs.index))
    else:  # a comparison of methods needs no counts
        _require(runs, "the training mix", (counts,), optional=~has_counts)
    _require(runs, "the result", (accuracies, SUMMARIES[:1]), has_result & (set(accuracies) <= set(runs)))


def _require(runs: pd.DataFrame, part: str, forms: tuple[list[str], ...], optional: pd.Series) -> None:
    """Every row has one of `forms` complete."""
    complete = [runs.reindex(columns=form).notna().all(axis=1) for form in forms]
    lacking = ~(optional | np.any(complete, axis=0))
    if not lacking.any():
        return
    row = runs.loc[[lacking.idxmax()]]
    nearest = max(forms, key=lambda form: (row.reindex(columns=form).notna().sum().sum(), form[0] in runs))
    column = row.reindex(columns=nearest).isna().any().idxmax()
    choices = " or ".join(", ".join(form) if len(form) <= 4 else f"{form[0]} … {form[-1]}" for form in forms)
    if column not in runs:
        may_be_long = "n" in runs and not {"label", "attribute", "group"}.isdisjoint(runs.columns)
        long = " With a row for each run and group, give run, label, attribute, n and accuracy."
        raise InputError(
            f"The column {column} is missing; {part} needs {choices}.{long if may_be_long else ''}"
        )
    raise InputError(f"Row {row.index[0]}, column {column}: the cell is empty; {part} needs {choices}.")


def _rounding(values: np.ndarray) -> np.ndarray:
    """Half a unit of the last decimal written, taking at least two as meant."""
    places = sum(np.abs(np.round(values, digits) - values) > 1e-12 for digits in range(2, 6))
    return 0.5 * np.power(10.0, -2 - np.asarray(places)) + 1e-7


def _check_mixes_agree(runs: pd.DataFrame) -> None:
    counts = trained_counts(runs)
    by_counts, by_rates, by_shift = mix_forms(runs)
    with np.errstate(divide="ignore"):  # whole counts can only come so close to a share
        grain = 1.5 / np.stack([counts[:, 2:].sum(1), counts[:, :2].sum(1), counts.sum(1) / 1.5], axis=-1)
    pairs = [
        (by_counts, by_rates, grain + _rounding(by_rates), "the counts and alpha_pos, alpha_neg, beta"),
        (by_counts, by_shift, grain + _rounding(by_shift), "the counts and shift, zeta"),
        (
            by_rates,
            by_shift,
            np.nan_to_num(grain) + np.maximum(_rounding(by_rates), _rounding(by_shift)),
            "alpha_pos, alpha_neg, beta and shift, zeta",
        ),
    ]
    for first, second, tolerance, names in pairs:
        if len(faults := np.argwhere(np.abs(first - second) > tolerance)):
            row, rate = faults[0]
            raise InputError(
                f"Row {runs.index[row]}: {names} contradict each other ({RATES[rate]} is "
                f"{first[row, rate]:.4g} by one and {second[row, rate]:.4g} by the other). "
                "Correct or remove one."
            )


def _check_total(runs: pd.DataFrame, groups: Groups) -> None:
    if "n" in runs:
        drawn, distinct = (runs["n"] - by_group(runs, groups, p).sum(axis=1) for p in ("drawn", "n"))
        # Beside drawn_*, `n` also counts the samples whose attribute is unknown.
        wrong = (distinct.abs() > 0) & ~(drawn >= 0)
        refuse_cells(runs["n"], wrong, "contradicts the sum of the groups' counts")


def _check_weights(runs: pd.DataFrame, groups: Groups) -> None:
    weights, counts = (by_group(runs, groups, prefix) for prefix in ("weight", "n"))
    weighted = ~np.isnan(weights).all(axis=1, keepdims=True)
    if len(faults := np.argwhere(weighted & (counts != 0) & ~(weights > 0))):
        row, group = faults[0]
        raise InputError(
            f"Row {runs.index[row]}, column {groups.columns('weight')[group]}: a weighted run needs a weight "
            "above 0 for every group. For a group that it left out, write a count of 0."
        )


def _check_summaries_agree(runs: pd.DataFrame, groups: Groups) -> None:
    accuracies = by_group(runs, groups, "acc")
    untested = by_group(runs, groups, "n_test") == 0
    if len(faults := np.argwhere(untested & ~np.isnan(accuracies))):
        row, group = faults[0]
        accuracy, count = (groups.columns(prefix)[group] for prefix in ("acc", "n_test"))
        raise InputError(
            f"Row {runs.index[row]}, column {accuracy} cannot be measured with {count} = 0; leave it empty."
        )
    scored = np.ma.array(accuracies, mask=(untested | absent_groups(runs, groups)) & (not groups.is_binary))
    for column, derived in zip(SUMMARIES, (scored.mean(axis=1), scored.min(axis=1)), strict=True):
        # A table of means over seeds has a mean of minima, which is below the minimum of the means.
        if column in runs:
            excess = runs[column] - derived.filled(np.nan)
            wrong = (excess.abs() if column == SUMMARIES[0] else excess) > 0.0101
            refuse_cells(runs[column], wrong, "contradicts the accuracies of the groups")
    if set(SUMMARIES) <= set(runs.columns):
        above = runs[SUMMARIES[1]] > runs[SUMMARIES[0]] + 0.0101
        refuse_cells(runs[SUMMARIES[1]], above, "is above adjusted_accuracy, which is the mean of the groups")
