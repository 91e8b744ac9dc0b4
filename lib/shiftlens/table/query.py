"""Selecting rows of a checked runs table, and taking them out as arrays for the binary theory."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS, Floats, Mix
from shiftlens.table.columns import (
    ACCURACIES,
    COUNTS,
    DRAWN,
    RATES,
    SETTING_COLUMNS,
    TEST_COUNTS,
    group_columns,
)
from shiftlens.table.files import find_column


def select(runs: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    """The rows that have these values. "1e-3" matches 0.001, and letter case counts only if it must."""
    for name, wanted in where.items():
        column = runs[find_column(runs, name)]
        text = column.astype("string").fillna("")
        number = pd.to_numeric(str(wanted), errors="coerce")
        matches = (text == str(wanted)) | (pd.to_numeric(column, errors="coerce") == number)
        if not matches.any():
            matches = text.str.lower() == str(wanted).lower()
        if not matches.any():
            raise InputError(f"No run has {name}={wanted}; that column holds {_some(column)}.")
        runs = runs[matches]
    return runs


def split_by(runs: pd.DataFrame, by: Sequence[str]) -> list[tuple[dict[str, object], pd.DataFrame]]:
    """The rows of each combination of values in these columns, with that combination."""
    if not by:
        return [({}, runs)]
    names = [find_column(runs, name) for name in by]
    return [
        (rows[names].to_dict("records")[0], rows) for _, rows in runs.groupby(names, sort=False, dropna=False)
    ]


def require_one_setting(runs: pd.DataFrame) -> None:
    """Refuse rows from different experiments, which no single fit describes."""
    for column in SETTING_COLUMNS:
        if column in runs and runs[column].astype("string").nunique(dropna=False) > 1:
            raise InputError(
                f"These runs mix several values of {column} ({_some(runs[column])}). "
                f"Select one with --where {column}=VALUE, or fit each with --by {column}."
            )


def is_binary(runs: pd.DataFrame) -> pd.Series:
    """For each row, whether it speaks of no group beyond 00, 01, 10 and 11."""
    beyond = set(group_columns(runs, "n", "acc")) - {*COUNTS, *ACCURACIES}
    return runs[list(beyond)].isna().all(axis=1)


def mix_of(runs: pd.DataFrame) -> Mix:
    """The shares that each run trained on, repeats included."""
    _require_binary(runs)
    by_counts, by_rates, by_shift = mix_forms(runs)
    rates = _first_complete(by_counts, _first_complete(by_rates, by_shift))
    one_class = np.isnan(rates).any(axis=1) | (rates[:, 2] % 1 == 0)
    if one_class.any():
        raise InputError(
            f"Run {one_class.argmax() + 1} has an empty class, which the theory cannot use; remove it."
        )
    return Mix(alpha_pos=rates[:, 0], alpha_neg=rates[:, 1], beta=rates[:, 2])


def counts_of(runs: pd.DataFrame) -> Floats:
    """Distinct training samples, shape (runs, 4). From a mix and `n` they need not be whole."""
    counts = _first_complete(values_of(runs, COUNTS), mix_of(runs).shares * values_of(runs, ["n"]))
    if np.isnan(counts).any():
        run = np.isnan(counts).any(axis=1).argmax() + 1
        raise InputError(f"Run {run} does not say how many samples it had; add {', '.join(COUNTS)}, or n.")
    return counts


def accuracies_of(runs: pd.DataFrame) -> Floats:
    """Shape (runs, 4), NaN where not given."""
    _require_binary(runs)
    return values_of(runs, ACCURACIES)


def summaries_of(runs: pd.DataFrame) -> tuple[Floats, Floats]:
    """Adjusted and worst-group accuracy over all four groups, NaN where that is not known."""
    groups = accuracies_of(runs)
    given = values_of(runs, ["adjusted_accuracy", "worst_group_accuracy"])
    derived = np.stack([groups.mean(axis=1), groups.min(axis=1)], axis=-1)
    adjusted, worst = np.where(np.isnan(groups).all(axis=1, keepdims=True), given, derived).T
    return adjusted, worst


def test_counts_of(runs: pd.DataFrame) -> Floats:
    """Shape (runs, 4), NaN where not given."""
    return values_of(runs, TEST_COUNTS)


def values_of(runs: pd.DataFrame, columns: Sequence[str]) -> Floats:
    return runs.reindex(columns=columns).to_numpy(dtype=float, na_value=np.nan, copy=True)


def trained_counts(runs: pd.DataFrame) -> Floats:
    return _first_complete(values_of(runs, DRAWN), values_of(runs, COUNTS))


def mix_forms(runs: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
    """(α₊, α₋, β) of each row by its counts, its rates and its named shift; NaN where it lacks that form."""
    n00, n01, n10, n11 = trained_counts(runs).T
    with np.errstate(invalid="ignore"):
        by_counts = np.stack(
            [n11 / (n10 + n11), n00 / (n00 + n01), (n10 + n11) / (n00 + n01 + n10 + n11)], axis=-1
        )
    by_shift = np.full_like(by_counts, np.nan)
    zeta = values_of(runs, ["zeta"])[:, 0]
    for shift in SHIFTS if "shift" in runs else ():
        rows = runs["shift"].isin([shift]).to_numpy() & ~np.isnan(zeta)
        mix = Mix.typical(shift, zeta[rows])
        by_shift[rows] = np.stack([mix.alpha_pos, mix.alpha_neg, mix.beta], axis=-1)
    return by_counts, values_of(runs, RATES), by_shift


def _first_complete(preferred: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(preferred).any(axis=1, keepdims=True), otherwise, preferred)


def _require_binary(runs: pd.DataFrame) -> None:
    if not is_binary(runs).all():
        raise InputError(
            "These runs have more than two classes or attribute values, and the theory is binary. "
            "Recode them as one against the rest; for several binary attributes, see `estimate --many`."
        )


def _some(column: pd.Series) -> str:
    values = column.astype("string").fillna("blank").unique()
    return ", ".join(f"{value:.40}" for value in values[:5]) + (", …" if len(values) > 5 else "")
