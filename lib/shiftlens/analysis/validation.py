"""The recorded settings on which forecasts are judged, beside the paper's theory and a plain regression."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftlens import bundled, table
from shiftlens.analysis.ensemble import outcomes
from shiftlens.analysis.forecast import calibrate
from shiftlens.analysis.measurements import OUTCOMES, Measurements
from shiftlens.analysis.separability import estimate_separability
from shiftlens.errors import InputError
from shiftlens.groups import Floats

SMALL = 600  # samples; the recorded runs below this calibrate, and those above are forecast
METRICS = OUTCOMES[4:]


class Setting(NamedTuple):
    title: str
    held_out: bool  # whether these features were first scored after the model and its priors were fixed


SETTINGS = {
    "mnist": Setting("MNIST-concat, linear probe", False),
    "waterbirds": Setting("Waterbirds, frozen ResNet-18", False),
    "waterbirds_dinov2": Setting("Waterbirds, frozen DINOv2", True),
    "multinli": Setting("MultiNLI, frozen MiniLM", True),
    "adult": Setting("Adult census, logistic regression", True),
    "mnist_cnn": Setting("MNIST-concat, small CNN", False),
    "waterbirds_finetuned": Setting("Waterbirds, fine-tuned ResNet-18", False),
}


def recorded_runs(name: str) -> pd.DataFrame:
    if name not in SETTINGS:
        raise InputError(f"Unknown setting {name!r}; choose from {', '.join(SETTINGS)}.")
    return table.read_runs(bundled.DATA / "results" / f"forecast_{name}.csv")


def pilot_runs(name: str) -> pd.DataFrame:
    """The small runs of a recorded setting."""
    runs = recorded_runs(name)
    return runs[table.counts_of(runs).sum(axis=1) < SMALL].reset_index(drop=True)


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
    return outcomes((design(counts) @ slopes).T).T


def _noise_floors(runs: Measurements) -> Floats:
    """NaN without repeated mixes."""
    by_mix = pd.DataFrame(runs.accuracy).groupby(list(runs.counts.T))
    seeds = by_mix.transform("size").to_numpy()[:, None]
    deviations = (runs.accuracy - by_mix.transform("mean")).abs()
    return (deviations * np.sqrt(seeds / (seeds - 1))).mean().to_numpy()
