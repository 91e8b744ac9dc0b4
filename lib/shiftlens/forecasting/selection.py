"""Which rows of a user's tables the forecaster takes, and what it tells them about the rest."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.forecasting.measurements import Measurements
from shiftlens.groups import Floats, Groups, Ints
from shiftlens.table.query import by_group

MAX_FITTED_RUNS = 120
_MOST_KINDS_OF_WARNING = 3


def to_fit(runs: pd.DataFrame) -> tuple[Measurements, list[str]]:
    """The distinct runs, the latest last and thinned if there are many, and notices about the table."""
    is_fixed = runs.filter(regex="^unfixed_").notna().any(axis="columns").to_numpy()
    if is_fixed.any() and not is_fixed.all():
        measured, notes = to_fit(runs[is_fixed])
        notes.append(
            f"Runs that were not scored after a fix, as the others were, are left out: {sum(~is_fixed):,}."
        )
        return replace(measured, rows=np.flatnonzero(is_fixed)[measured.rows]), notes
    measured = Measurements.of(runs)
    cells = pd.DataFrame(np.hstack([measured.counts, measured.weights, measured.accuracy]))
    repeated = cells.assign(seed=runs.get("seed", 0)).duplicated().to_numpy()
    rows = np.flatnonzero(~repeated)
    notes = _carried_warnings(runs[~repeated])
    if count := repeated.sum():
        subject = "1 row repeats" if count == 1 else f"{count:,} rows repeat"
        notes.append(f"{subject} the counts and accuracies of another, and each such run was counted once.")
    if "round" in runs:
        rounds = pd.to_numeric(runs["round"], errors="coerce").fillna(np.inf).to_numpy()
        rows = rows[np.argsort(rounds[rows], kind="stable")]
    if len(rows) > MAX_FITTED_RUNS:
        notes.append(
            f"Only {MAX_FITTED_RUNS} of the {len(rows):,} runs were fitted, spread over their sizes."
        )
        earlier, latest = np.split(rows, [len(rows) - MAX_FITTED_RUNS // 12])
        shuffled = np.random.default_rng(0).permutation(earlier)
        by_size = shuffled[np.argsort(measured.sizes[shuffled], kind="stable")]
        spread = by_size[np.linspace(0, len(earlier) - 1, MAX_FITTED_RUNS - len(latest)).round().astype(int)]
        rows = rows[np.isin(rows, np.r_[spread, latest])]
    return measured[rows], notes


def _carried_warnings(runs: pd.DataFrame) -> list[str]:
    """Those of the column `warnings`, once for each kind, whatever its figures."""
    texts = runs.get("warnings", pd.Series()).dropna().astype(str)
    texts = texts[texts != ""]
    kinds = texts.groupby(texts.str.replace(r"\(.*?\)|[\d.]+", "", regex=True)).agg(["size", "first"])
    commonest = kinds.sort_values("size", ascending=False).head(_MOST_KINDS_OF_WARNING)
    return [f"{count} of the {len(runs)} runs warned, as in: {text}" for count, text in commonest.to_numpy()]


def about(runs: pd.DataFrame) -> dict[str, Any]:
    """For a plan's page: the names of the data, its columns and the learner."""

    def latest(*columns: str) -> str | None:
        cells = (column.dropna() for _, column in runs.reindex(columns=list(columns)).items())
        return next((str(filled.iloc[-1]) for filled in cells if len(filled)), None)

    columns = filter(None, [latest("label_column"), *(latest("attribute_column") or "").split(",")])
    learner = dict.fromkeys(filter(None, [latest("learner", "method"), latest("encoder", "model")]))
    names = {"data": latest("data_source", "dataset"), "learner": " on ".join(learner)}
    return names | {"columns": list(columns), "settings_id": latest("settings_id")}


def names_of(runs: pd.DataFrame, rows: Ints) -> list[str]:
    """What a message calls these runs."""
    names = runs.get("run", runs.get("run_id", pd.Series(index=runs.index)))
    if "run" in runs:
        return [f"Run {names.iloc[row]}" for row in rows]
    return [f"Run {row + 1}" + (f", {names.iloc[row]}" if pd.notna(names.iloc[row]) else "") for row in rows]


def has_count_columns(columns: Iterable[object], groups: Groups) -> bool:
    """Not fooled by a group called "N America" or "n01440764"."""
    others = set(map(str, columns)) - {*groups.names, *groups.classes, *groups.attributes}
    return any(re.match(r"\s*n([ _-]|\d|$)", column, re.IGNORECASE) for column in others)


def counts_and_weights(sets: pd.DataFrame, groups: Groups) -> tuple[Floats, Floats]:
    """From a table with n_* and perhaps weight_* columns."""
    sets = table.read_counts(sets, groups=groups)
    return by_group(sets, groups, "n"), np.nan_to_num(by_group(sets, groups, "weight"), nan=1.0)
