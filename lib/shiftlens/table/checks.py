"""What a runs table must hold, and the ways in which its columns can contradict each other."""

from itertools import compress

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS, Groups
from shiftlens.table.columns import COUNTS, RATES, SUMMARIES, canonical
from shiftlens.table.grouping import split_by_groups
from shiftlens.table.numbers import refuse_cells
from shiftlens.table.query import absent_groups, by_group, mix_forms, trained_counts

_MIX_FORMS = (COUNTS, RATES, ["shift", "zeta"])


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
        long = " With a row for each run and group, give run, label, attribute, n and accuracy." * may_be_long
        raise InputError(f"The column {column} is missing; {part} needs {choices}.{long}")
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
        for row, rate in np.argwhere(np.abs(first - second) > tolerance)[:1]:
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
    for row, group in np.argwhere(weighted & (counts != 0) & ~(weights > 0))[:1]:
        raise InputError(
            f"Row {runs.index[row]}, column {groups.columns('weight')[group]}: a weighted run needs a weight "
            "above 0 for every group. For a group that it left out, write a count of 0."
        )


def _check_summaries_agree(runs: pd.DataFrame, groups: Groups) -> None:
    accuracies, untested = by_group(runs, groups, "acc"), by_group(runs, groups, "n_test") == 0
    for row, group in np.argwhere(untested & ~np.isnan(accuracies))[:1]:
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
