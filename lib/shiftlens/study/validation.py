"""Forecasts and plans scored against real training, beside the paper's theory and a plain regression."""

import numpy as np
import pandas as pd

from shiftlens import bundled, table
from shiftlens.errors import InputError
from shiftlens.forecaster import calibrate
from shiftlens.forecasting.ensemble import with_summaries
from shiftlens.forecasting.measurements import OUTCOMES, Measurements
from shiftlens.forecasting.recorded import SMALL
from shiftlens.groups import Floats
from shiftlens.separability.estimate import estimate_separability

METRICS = OUTCOMES[4:]


def validate(runs: pd.DataFrame, small: float = SMALL) -> pd.DataFrame:
    """Calibrate on the runs of under `small` samples and forecast the others: a row for each mix and metric.

    Larger mixes that were run with several seeds are not forecast. They give the noise floor, which is the
    mean absolute error of a forecaster that knew each mix's true mean.
    """
    measured = Measurements.of(runs)
    repeated = pd.DataFrame(measured.counts).duplicated(keep=False).to_numpy()
    large = measured.sizes >= small
    pilot, unseen = runs[~large], runs[large & ~repeated]
    if pilot.empty or unseen.empty:
        raise InputError(f"Validation needs runs both below and above {small:g} samples; change `small`.")
    asked = measured[large & ~repeated]

    forecast = calibrate(pilot).forecast(asked.counts)
    theory = estimate_separability(pilot).predict(table.mix_of(unseen))
    regression = _probit_regression(measured[~large], asked.counts)
    floors = _noise_floors(measured[large & repeated])
    tables = [
        {
            "metric": metric,
            "size": asked.sizes,
            "measured": asked.accuracy[:, column],
            "forecast": forecast[metric],
            "low": forecast[f"{metric}_low"],
            "high": forecast[f"{metric}_high"],
            "theory": getattr(theory, metric),
            "regression": regression[:, column],
            "noise_floor": floors[column],
        }
        for column, metric in enumerate(METRICS, 4)
    ]
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


def recorded_validation() -> pd.DataFrame:
    """`validate` on every setting, as it was recorded, with a column `setting`."""
    return pd.read_csv(bundled.DATA / "results" / "forecast_validation.csv")


def scores(outcomes: pd.DataFrame) -> pd.DataFrame:
    """From `validate`: the three mean absolute errors and the rest in points, and coverage in percent."""
    errors = outcomes[["forecast", "theory", "regression"]].sub(outcomes["measured"], axis=0)
    terms = errors.abs().assign(
        noise_floor=outcomes["noise_floor"],
        bias=errors["forecast"],
        half_width=(outcomes["high"] - outcomes["low"]) / 2,
        coverage=outcomes["measured"].between(outcomes["low"], outcomes["high"]),
    )
    keys = [outcomes[column] for column in ("setting", "metric") if column in outcomes]
    return 100 * terms.groupby(keys, sort=False).mean()


def recorded_plan_trials() -> pd.DataFrame:
    """Runs on planned and rival datasets. `measured` is the `metric` that the plan was made for."""
    runs = table.read_runs(bundled.DATA / "results" / "forecast_plans.csv")
    return runs.assign(measured=runs[METRICS[0]].where(runs["metric"] == METRICS[0], runs[METRICS[1]]))


def plan_trial_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Each strategy's mean over seeds, and the plan's lead over the best other way to collect, in points."""
    rows = {}
    for key, runs in trials.groupby(["setting", "costs", "metric"], sort=False):
        by_seed = 100 * runs.pivot_table("measured", "seed", "strategy", sort=False)
        best = by_seed.drop(columns=["plan", "nothing", "reweighting"]).mean().idxmax()
        lead = by_seed["plan"] - by_seed[best]
        rows[key] = {**by_seed.mean(), "lead": lead.mean(), "lead_standard_error": lead.sem()}
    return pd.DataFrame(rows).T.rename_axis(["setting", "costs", "metric"])


def _probit_regression(runs: Measurements, counts: Floats) -> Floats:
    """Each group's probit, regressed on the four log counts."""

    def design(counts: Floats) -> Floats:
        return np.column_stack([np.ones(len(counts)), np.log(np.maximum(counts, 0.5))])

    slopes = np.linalg.lstsq(design(runs.counts), runs.probit)[0]
    return with_summaries((design(counts) @ slopes).T).T


def _noise_floors(runs: Measurements) -> Floats:
    """NaN without repeated mixes."""
    by_mix = pd.DataFrame(runs.accuracy).groupby(list(runs.counts.T))
    seeds = by_mix.transform("size").to_numpy()[:, None]
    deviations = (runs.accuracy - by_mix.transform("mean")).abs()
    return (deviations * np.sqrt(seeds / (seeds - 1))).mean().to_numpy()
