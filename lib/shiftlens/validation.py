"""Forecasts and plans scored against real training, beside the paper's theory and a plain regression."""

import numpy as np
import pandas as pd

from shiftlens import bundled, table
from shiftlens.errors import InputError
from shiftlens.forecaster import calibrate
from shiftlens.forecasting import rivals
from shiftlens.forecasting.measurements import Measurements
from shiftlens.forecasting.recorded import SMALL, is_pilot
from shiftlens.groups import Floats
from shiftlens.separability.estimate import estimate_separability

METRICS = ["adjusted_accuracy", "worst_group_accuracy"]
RIVALS = {"regression": rivals.log_count_regression, "power_law": rivals.power_law, "rolf": rivals.rolf}


def validate(runs: pd.DataFrame, small: float = SMALL) -> pd.DataFrame:
    """Calibrate on a table's small runs and forecast the others: a row for each of those and each metric.

    The small runs are those whose `role` is "pilot", or without that column those of under `small` samples.
    A row has what was `measured`, the `forecast` with its `low` and `high` ends, and the forecasts of the
    paper's `theory` (for four groups) and of `RIVALS`, all from 0 to 1.

    Larger mixes that were run with several seeds are not forecast. They give the `noise_floor`, which is the
    mean absolute error of a forecaster that knew each mix's true mean.
    """
    measured = Measurements.of(runs)
    repeated = pd.DataFrame(np.hstack([measured.counts, measured.weights])).duplicated(keep=False).to_numpy()
    large = ~is_pilot(runs, small)
    pilot, unseen = runs[~large], runs[large & ~repeated]
    if pilot.empty or unseen.empty:
        raise InputError(f"Validation needs runs both below and above {small:g} samples; change `small`.")
    asked = measured[large & ~repeated]

    forecast = calibrate(pilot).forecast(asked.counts, weights=asked.weights)
    theory = estimate_separability(pilot).predict(table.mix_of(unseen)) if measured.groups.is_binary else None
    by_group = {name: rival(measured[~large], asked) for name, rival in RIVALS.items()}
    others = {name: (accuracy.mean(axis=1), accuracy.min(axis=1)) for name, accuracy in by_group.items()}
    floors = _noise_floors(measured[large & repeated])
    tables = [
        {
            "metric": metric,
            "size": asked.sizes,
            "measured": asked.summaries[:, column],
            "forecast": forecast[metric],
            "low": forecast[f"{metric}_low"],
            "high": forecast[f"{metric}_high"],
            "theory": getattr(theory, metric, np.nan),
            **{name: summaries[column] for name, summaries in others.items()},
            "noise_floor": floors[column],
        }
        for column, metric in enumerate(METRICS)
    ]
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


def recorded_validation(many_groups: bool = False) -> pd.DataFrame:
    """`validate` on every setting of four groups, or of more, as it was recorded, with a column `setting`."""
    name = "forecast_many_validation.csv" if many_groups else "forecast_validation.csv"
    return pd.read_csv(bundled.DATA / "results" / name)


def scores(outcomes: pd.DataFrame) -> pd.DataFrame:
    """From `validate`: each forecaster's mean absolute error in points, for each setting and metric.

    `bias` is the mean of forecast less measured, `half_width` is half the interval's mean length, and
    `coverage` is the percentage of outcomes inside their interval.
    """
    errors = outcomes.filter(["forecast", "theory", *RIVALS]).sub(outcomes["measured"], axis=0)
    terms = errors.abs().assign(
        noise_floor=outcomes["noise_floor"],
        bias=errors["forecast"],
        half_width=(outcomes["high"] - outcomes["low"]) / 2,
        coverage=outcomes["measured"].between(outcomes["low"], outcomes["high"]),
    )
    keys = [outcomes[column] for column in ("setting", "metric") if column in outcomes]
    return 100 * terms.groupby(keys, sort=False).mean()


def _noise_floors(runs: Measurements) -> Floats:
    """NaN without repeated mixes."""
    by_mix = pd.DataFrame(runs.summaries).groupby(list(runs.counts.T))
    seeds = by_mix.transform("size").to_numpy()[:, None]
    deviations = (runs.summaries - by_mix.transform("mean")).abs()
    return (deviations * np.sqrt(seeds / (seeds - 1))).mean().to_numpy()
