"""Score the forecasts and their rivals on every recorded setting.

    python tests/trials/trial_forecasts.py data/results

It writes forecast_validation.csv for the settings of four groups, and forecast_many_validation.csv.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd

import shiftlens as sl
from shiftlens.forecasting.recorded import MANY_GROUP_SETTINGS, SETTINGS, recorded_runs
from shiftlens.validation import scores, validate

if __name__ == "__main__":
    warnings.simplefilter("ignore", sl.ForecastWarning)
    for file, names in {"validation": SETTINGS, "many_validation": MANY_GROUP_SETTINGS}.items():
        tables = [validate(recorded_runs(name)).assign(setting=name) for name in names]
        outcomes = pd.concat(tables, ignore_index=True)
        sl.write_runs(outcomes.round(5), Path(sys.argv[1], f"forecast_{file}.csv"))
        print(scores(outcomes).round(2).to_string(), end="\n\n")
