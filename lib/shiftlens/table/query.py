"""Selecting rows of a checked runs table, and taking them out as arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import BINARY, SHIFTS, Floats, Groups, Mix
from shiftlens.table.columns import (
    QUANTITIES,
    RATES,
    SETTING_COLUMNS,
    canonical,
    group_columns,
    groups_of,
    split_by_groups,
)
from shiftlens.table.files import find_column
from shiftlens.table.numbers import as_text, natural_type


def select(runs: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    """The rows that have these values. "1e-3" matches 0.001, and letter case counts only if it must."""
    for name, wanted in where.items():
        column = runs[find_column(runs, name)]
        text = as_text(column)
        number = pd.to_numeric(str(wanted), errors="coerce")
        matches = text == str(wanted)
        if not matches.any() and (column.dtype.kind in "biuf" or column.name in QUANTITIES):
            matches = pd.to_numeric(column, errors="coerce") == number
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


def settings_in(runs: pd.DataFrame) -> list[str]:
    """The table's `SETTING_COLUMNS`, less a measured `loss` and an `experiment` that only names each run."""
    names = [column for column in SETTING_COLUMNS if column in runs]
    if "loss" in names and natural_type(runs["loss"], ",").dtype.kind == "f":
        names.remove("loss")
    if "experiment" in names and runs["experiment"].nunique() == len(runs) > 2:
        names.remove("experiment")
    return names


def require_one_setting(runs: pd.DataFrame) -> None:
    """Refuse rows from different experiments, which no single fit describes."""
    for column in settings_in(runs):
        if as_text(runs[column]).nunique() > 1:
            raise InputError(
                f"These runs mix several values of {column} ({_some(runs[column])}).",
                python=f"Select one, as in shiftlens.table.select(runs, {{{column!r}: VALUE}}).",
                command=f"Select one with --where {column}=VALUE, or fit each with --by {column}."
                " If it is no setting, rename it.",
            )


def mix_of(runs: pd.DataFrame) -> Mix:
    """The shares of the four groups in each run's loss, repeats and weights included."""
    require_binary(runs)
    by_counts, by_rates, by_shift = mix_forms(runs)
    rates = _first_complete(by_counts, _first_complete(by_rates, by_shift))
    one_class = np.isnan(rates).any(axis=1) | (rates[:, 2] % 1 == 0)
    if one_class.any():
        raise InputError(
            f"Run {one_class.argmax() + 1} has an empty class, which the theory cannot use; remove it."
        )
    mix = Mix(alpha_pos=rates[:, 0], alpha_neg=rates[:, 1], beta=rates[:, 2])
    weights = weights_of(runs)
    return mix if (weights == 1).all() else Mix.from_counts(mix.shares * weights)


def counts_of(runs: pd.DataFrame) -> Floats:
    """Distinct training samples, shape (runs, groups). From a mix and `n` they need not be whole."""
    groups = groups_of(runs)
    counts = by_group(runs, groups, "n")
    if groups.is_binary and np.isnan(counts).any():
        counts = _first_complete(counts, _unweighted_shares(runs) * values_of(runs, ["n"]))
    if np.isnan(counts).any():
        run = np.isnan(counts).any(axis=1).argmax() + 1
        wanted = ", ".join(groups.columns("n"))
        or_n = ", or n" if groups.is_binary else ""
        raise InputError(f"Run {run} does not say how many samples it had; add {wanted:.200}{or_n}.")
    return counts


def weights_of(runs: pd.DataFrame) -> Floats:
    """The weight of one sample of each group in the loss, shape (runs, groups); 1 where not given."""
    return np.nan_to_num(by_group(runs, groups_of(runs), "weight"), nan=1.0)


def accuracies_of(runs: pd.DataFrame) -> Floats:
    """Each run's accuracy in each group, NaN where not given."""
    return by_group(runs, groups_of(runs), "acc")


def summaries_of(runs: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each run's adjusted and worst-group accuracy, NaN where that is not known.

    They are over all four groups of binary data, and otherwise over the groups that any run scores.
    """
    groups = accuracies_of(runs)
    if not groups_of(runs).is_binary and not np.isnan(groups).all():
        groups = groups[:, ~np.isnan(groups).all(axis=0)]
    given = values_of(runs, ["adjusted_accuracy", "worst_group_accuracy"])
    derived = np.stack([groups.mean(axis=1), groups.min(axis=1)], axis=-1)
    adjusted, worst = np.where(np.isnan(groups).all(axis=1, keepdims=True), given, derived).T
    return adjusted, worst


def test_counts_of(runs: pd.DataFrame) -> Floats:
    """Each run's test samples in each group, NaN where not given."""
    return by_group(runs, groups_of(runs), "n_test")


def by_group(runs: pd.DataFrame, groups: Groups, prefix: str) -> Floats:
    """The columns with this prefix, (runs, groups). A group with no columns at all has no samples."""
    values = values_of(runs, groups.columns(prefix))
    if prefix in ("n", "drawn") and not groups.is_binary:
        values[np.ix_(~np.isnan(values).all(axis=1), absent_groups(runs, groups))] = 0
    return values


def absent_groups(runs: pd.DataFrame, groups: Groups) -> np.ndarray:
    present = set(map(canonical, runs))
    return np.array([not present & {canonical(f"n_{c}"), canonical(f"acc_{c}")} for c in groups.codes])


def values_of(runs: pd.DataFrame, columns: Sequence[str]) -> Floats:
    """These columns, in either spelling, with NaN for one that the table lacks."""
    if set(columns) <= set(runs.columns):
        return runs[list(columns)].to_numpy(dtype=float, na_value=np.nan, copy=True)
    spelled = {canonical(column): column for column in runs}
    found = runs.reindex(columns=[spelled.get(canonical(column), column) for column in columns])
    return found.to_numpy(dtype=float, na_value=np.nan, copy=True)


def trained_counts(runs: pd.DataFrame, groups: Groups = BINARY) -> Floats:
    """With repeats."""
    return _first_complete(by_group(runs, groups, "drawn"), by_group(runs, groups, "n"))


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


def _unweighted_shares(runs: pd.DataFrame) -> Floats:
    return mix_of(runs.drop(columns=group_columns(runs, "weight"))).shares


def require_binary(runs: pd.DataFrame) -> None:
    if not all(groups.is_binary for groups, _ in split_by_groups(runs)):
        raise InputError(
            "The paper's theory is binary, and these runs do not have two classes and two attribute values. "
            "Forecasts and plans take any groups.",
            python="For several binary attributes, see estimate_many.",
            command="For several binary attributes, see `estimate --many`.",
        )


def _some(column: pd.Series) -> str:
    values = column.astype("string").fillna("blank").unique()
    return ", ".join(f"{value:.40}" for value in values[:5]) + (", …" if len(values) > 5 else "")
