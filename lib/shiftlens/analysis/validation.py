"""The recorded settings on which forecasts are judged, beside the paper's theory and a plain regression."""

from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
class Validation:
    """`outcomes` has a row for each unseen mix and metric; `scores` has one a metric, in points."""

    outcomes: pd.DataFrame
    scores: pd.DataFrame


def validate(runs: pd.DataFrame, small: float = SMALL) -> Validation:
    """Calibrate on the runs of under `small` samples and forecast the others.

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
    tables, scores = [], []
    for column, metric in enumerate(METRICS, 4):
        rows = pd.DataFrame(
            {
                "metric": metric,
                "size": asked.sizes,
                "measured": asked.accuracy[:, column],
                "forecast": forecast[metric],
                "low": forecast[f"{metric}_low"],
                "high": forecast[f"{metric}_high"],
                "theory": getattr(theory, metric),
                "regression": regression[:, column],
            }
        )
        errors = 100 * rows[["forecast", "theory", "regression"]].sub(rows["measured"], axis=0)
        tables.append(rows)
        scores.append(
            {
                **errors.abs().mean(),
                "noise_floor": 100 * floors[column],
                "bias": errors["forecast"].mean(),
                "half_width": 50 * (rows["high"] - rows["low"]).mean(),
                "coverage": 100 * rows["measured"].between(rows["low"], rows["high"]).mean(),
            }
        )
    return Validation(
        pd.concat(tables, ignore_index=True), pd.DataFrame(scores, pd.Index(METRICS, name="metric"))
    )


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
