"""A fair comparison of training methods, from a runs table.

Each method's candidates are its distinct `settings_id`s. One is chosen by its mean on validation, never on
test. Seeds are paired: a seed fixes the training rows and the starting weights for every method alike.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from shiftlens import table
from shiftlens.comparison.table import LEVEL, LISTED_APART, Comparison
from shiftlens.errors import InputError
from shiftlens.table.columns import canonical, group_columns

METRICS = ("adjusted_accuracy", "worst_group_accuracy", "test_accuracy")
_DRAWS = 4000
# Runs that differ in these answer different questions, so they are never each other's candidates.
_CONDITIONS = [
    *("dataset", "encoder", "weights", "frozen", "trained_blocks", "pooling", "image_size"),
    *("evaluate_on", "data_id"),
    *("shift", "zeta", "alpha_pos", "alpha_neg", "beta", "n"),
]


def compare_methods(
    runs: pd.DataFrame,
    *,
    metrics: Sequence[str] | None = None,
    select_on: str = "val_worst_group_accuracy",
    baseline: str = "erm",
) -> Comparison:
    """Mean and SD over seeds of each method's chosen candidate, and its paired difference from `baseline`.

    Refuses methods that had different data, seeds or numbers of candidates. `metrics` are columns of `runs`,
    and the column `select_on` chooses among candidates. No interval is corrected for the number of methods.
    """
    runs = _checked(runs, select_on, baseline)
    if group_columns(runs, "acc") and not set(METRICS[:2]) & set(runs):
        runs = runs.assign(**dict(zip(METRICS[:2], table.summaries_of(runs), strict=True)))
    metrics = tuple(metrics or [metric for metric in METRICS if metric in runs])
    for metric in metrics:
        if metric not in runs or not pd.api.types.is_numeric_dtype(runs[metric]):
            raise InputError(f"The runs have no numeric column {metric} to compare.")
    order = sorted(runs["method"].unique(), key=lambda method: (method != baseline, method == LISTED_APART))
    candidates = {method: runs[runs["method"] == method] for method in order}
    _require_equal_chances(candidates)
    chosen = {method: _choose(rows, select_on) for method, rows in candidates.items()}

    rows = []
    for method, method_runs in chosen.items():
        tried = candidates[method]["settings_id"].nunique()
        row = {"method": method, "seeds": len(method_runs), "candidates": tried}
        row["group_labels"] = _group_labels(method_runs, searched=tried > 1 and select_on != "val_accuracy")
        for metric in metrics:
            row |= {
                metric: method_runs[metric].mean(skipna=False),
                f"{metric}_sd": method_runs[metric].std(skipna=False),
            }
            gains = method_runs[metric].to_numpy(float) - chosen[baseline][metric].to_numpy(float)
            noise = np.hypot(_test_noise(method_runs, metric), _test_noise(chosen[baseline], metric))
            found = _gain(gains * np.nan if method == baseline else gains, noise)
            row |= {f"{metric}_{name}": value for name, value in found.items()}
        row["settings_id"] = method_runs["settings_id"].iloc[0]
        rows.append(
            row | dict(method_runs[group_columns(method_runs, "acc", "n_test")].mean(skipna=False).dropna())
        )
    return Comparison(pd.DataFrame(rows), pd.concat(chosen.values()), metrics, baseline, select_on)


def _checked(runs: pd.DataFrame, select_on: str, baseline: str) -> pd.DataFrame:
    for column in ("method", "seed"):
        if column not in runs or runs[column].isna().any():
            raise InputError(f"A comparison needs the column {column}, filled in every row.")
    if not re.match("(es_)?val_", select_on):
        raise InputError(f"Candidates are chosen on validation, so name a val_ column; got {select_on}.")
    methods = runs["method"].astype(str)
    runs = runs.assign(method=methods.mask(methods.str.lower() == baseline.lower(), baseline))
    if baseline not in set(runs["method"]):
        raise InputError(
            f"No run has method {baseline}; name one of {', '.join(methods.unique())} as the baseline."
        )
    for column in [*_CONDITIONS, *group_columns(runs, "n")]:
        if column in runs and runs[column].nunique() > 1:
            raise InputError(
                f"These runs mix several values of {column}.",
                python=f"Select one, as in shiftlens.table.select(runs, {{{column!r}: VALUE}}).",
                command=f"Select one with --where {column}=VALUE, or compare within each with --by {column}.",
            )
    if "settings_id" not in runs:  # a table from elsewhere: its candidates differ in the settings we know
        known = runs[table.settings_in(runs)].astype(object)
        runs = runs.assign(settings_id=[" ".join(map(str, row.dropna())) for _, row in known.iterrows()])
    if (twice := runs.duplicated(["method", "settings_id", "seed"])).any():
        first = runs[twice].iloc[0]
        raise InputError(
            f"{first['method']} has seed {first['seed']} twice with the same settings; keep one."
        )
    return runs.sort_values("seed", kind="stable")


def _require_equal_chances(candidates: dict[str, pd.DataFrame]) -> None:
    seeds = {seed for rows in candidates.values() for seed in rows["seed"]}
    for method, rows in candidates.items():
        for _, candidate in rows.groupby("settings_id"):
            if missing := seeds - set(candidate["seed"]):
                raise InputError(
                    f"A candidate of {method} lacks seed {min(missing)}, so the seeds cannot be paired. "
                    "Finish the sweep, or remove that seed from all methods."
                )
    budgets = {m: rows["settings_id"].nunique() for m, rows in candidates.items() if m != LISTED_APART}
    if len(set(budgets.values())) > 1:
        tried = ", ".join(f"{method} {count}" for method, count in budgets.items())
        raise InputError(
            f"The methods tried unequal numbers of settings ({tried}); give each the same search."
        )


def _choose(rows: pd.DataFrame, select_on: str) -> pd.DataFrame:
    if rows["settings_id"].nunique() == 1:
        return rows
    if select_on not in rows or rows[select_on].isna().any():
        raise InputError(
            f"{rows['method'].iloc[0]} has several settings, and choosing needs {select_on} in every run.",
            python="Record it, or select one setting with shiftlens.table.select.",
            command="Record it, or select one setting with --where.",
        )
    return rows[rows["settings_id"] == rows.groupby("settings_id")[select_on].mean().idxmax()]


def _group_labels(method_runs: pd.DataFrame, searched: bool) -> str:
    used = method_runs["group_labels"].iloc[0] if "group_labels" in method_runs else "not recorded"
    if not searched or "validation" in used:
        return used
    return "validation (search)" if used == "none" else f"{used} and validation (search)"


def _gain(gains: np.ndarray, test_noise: float) -> dict[str, float]:
    """The mean of paired differences, its t interval, and that widened by the test set's standard error."""
    mean = gains.mean()
    tail = (1 + LEVEL) / 2
    half = (
        stats.t.ppf(tail, len(gains) - 1) * gains.std(ddof=1) / len(gains) ** 0.5
        if len(gains) > 1
        else np.nan
    )
    total = np.hypot(half, stats.norm.ppf(tail) * test_noise)
    ends = {"low": mean - half, "high": mean + half, "total_low": mean - total, "total_high": mean + total}
    return {"gain": mean} | {f"gain_{end}": value for end, value in ends.items()}


def _test_noise(runs: pd.DataFrame, metric: str) -> float:
    """The SD of a method's metric over test sets of this size. NaN without the groups' test counts.

    A table does not say which samples two methods both get wrong, so their noises count as independent.
    """
    accuracy, size = table.accuracies_of(runs).mean(axis=0), table.test_counts_of(runs).mean(axis=0)
    scored = ~np.isnan(accuracy)
    if not scored.any() or np.isnan(size[scored]).any():
        return np.nan
    right = (accuracy * size)[scored]
    size = size[scored]
    # One more success and failure keep a small group with no errors from counting as certain.
    draws = np.random.default_rng(0).beta(right + 1, size - right + 1, (_DRAWS, len(size)))
    by_metric = dict(
        zip(METRICS, (draws.mean(axis=1), draws.min(axis=1), draws @ size / size.sum()), strict=True)
    )
    names = np.array(table.groups_of(runs).columns("acc"))[scored]
    by_metric |= dict(zip(map(canonical, names), draws.T, strict=True))
    return float(np.std(by_metric.get(metric, np.nan)))
