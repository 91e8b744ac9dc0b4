"""What a runs table must hold, and the ways in which its columns can contradict each other."""

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import SHIFTS
from shiftlens.table.columns import ACCURACIES, COUNTS, RATES, SUMMARIES, TEST_COUNTS, group_columns
from shiftlens.table.numbers import refuse_cells
from shiftlens.table.query import is_binary, mix_forms, trained_counts, values_of

_MIX_FORMS = (COUNTS, RATES, ["shift", "zeta"])


def check_runs(runs: pd.DataFrame) -> None:
    if runs.empty:
        raise InputError("The runs table has no rows.")
    # Runs with more classes, or with groups that overlap the labels, are kept as they are.
    _require(runs, "the training mix", _MIX_FORMS, optional=~is_binary(runs))
    _require(runs, "the result", (ACCURACIES, SUMMARIES[:1]), optional=_has_a_group_result(runs))
    if "shift" in runs:
        unknown = runs["shift"].notna() & ~runs["shift"].isin(SHIFTS)
        refuse_cells(runs["shift"], unknown, f"is not one of {', '.join(SHIFTS)}")
    binary = runs[is_binary(runs)]
    _check_mixes_agree(binary)
    _check_summaries_agree(binary)


def _has_a_group_result(runs: pd.DataFrame) -> pd.Series:
    """A group with no test samples has no accuracy, but its column must still be there."""
    has_columns = set(ACCURACIES) <= set(runs.columns)
    return runs[group_columns(runs, "acc")].notna().any(axis=1) & (has_columns | ~is_binary(runs))


def _require(runs: pd.DataFrame, part: str, forms: tuple[list[str], ...], optional: pd.Series) -> None:
    """Every row has one of `forms` complete."""
    complete = [runs.reindex(columns=form).notna().all(axis=1) for form in forms]
    lacking = ~(optional | np.any(complete, axis=0))
    if not lacking.any():
        return
    row = runs.loc[[lacking.idxmax()]]
    nearest = max(forms, key=lambda form: (row.reindex(columns=form).notna().sum().sum(), form[0] in runs))
    column = row.reindex(columns=nearest).isna().any().idxmax()
    choices = " or ".join(", ".join(form) for form in forms)
    if column not in runs:
        raise InputError(f"The column {column} is missing; {part} needs {choices}.")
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
    if "n" in runs:
        totals = np.stack([counts.sum(axis=1), values_of(runs, COUNTS).sum(axis=1)])
        wrong = (np.abs(totals - runs["n"].to_numpy(float)) > 0).all(axis=0)
        refuse_cells(runs["n"], pd.Series(wrong, runs.index), "contradicts the sum of the four counts")


def _check_summaries_agree(runs: pd.DataFrame) -> None:
    accuracies = values_of(runs, ACCURACIES)
    for column, derived in zip(SUMMARIES, (accuracies.mean(axis=1), accuracies.min(axis=1)), strict=True):
        # A table of means over seeds has a mean of minima, which is below the minimum of the means.
        if column in runs:
            excess = runs[column] - derived
            wrong = (excess.abs() if column == SUMMARIES[0] else excess) > 0.0101
            refuse_cells(runs[column], wrong, "contradicts the four group accuracies")
    if set(SUMMARIES) <= set(runs.columns):
        above = runs[SUMMARIES[1]] > runs[SUMMARIES[0]] + 0.0101
        refuse_cells(runs[SUMMARIES[1]], above, "is above adjusted_accuracy, which is the mean of the groups")
    for accuracy, count in zip(ACCURACIES, TEST_COUNTS, strict=True):
        if accuracy in runs and count in runs:
            untested = (runs[count] == 0) & runs[accuracy].notna()
            refuse_cells(runs[accuracy], untested, f"cannot be measured with {count} = 0. Leave it empty")
