"""Score the forecasts on every recorded setting.

    python tests/benchmarks/trial_forecasts.py data/results/forecast_validation.csv

A second table shows the same runs without the columns that name the learner.
"""

import sys
import warnings

import pandas as pd

import shiftlens as sl
from shiftlens.forecasting.recorded import SETTINGS, recorded_runs
from shiftlens.study.validation import scores, validate


def validated(tables):
    return pd.concat(validate(runs).assign(setting=name) for name, runs in tables.items()).reset_index(
        drop=True
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sl.ForecastWarning)
    tables = {name: recorded_runs(name) for name in SETTINGS}
    outcomes = validated(tables)
    sl.write_runs(outcomes.round(5), sys.argv[1])
    print(scores(outcomes).round(2).to_string(), end="\n\n")
    unnamed = {name: runs.drop(columns="method") for name, runs in tables.items() if "C" in runs}
    print(scores(validated(unnamed))[["forecast", "coverage"]].round(2).to_string())
