"""Time a calibration, a forecast and plans."""

import statistics
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import shiftlens as sl
from shiftlens.forecasting.recorded import pilot_runs

SETTINGS = ["waterbirds", "waterbirds_finetuned"]
HAVE = [1400, 74, 22, 423]
POOLS = [sl.Pool("web", 0.1, [0.73, 0.04, 0.01, 0.22]), sl.Pool("coast", 0.5, [0.1, 0.3, 0.2, 0.4])]


def seconds(call, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timings(name):
    runs = pilot_runs(name).drop(columns="method", errors="ignore")  # so that every kind of learner is fitted
    model = sl.calibrate(runs)
    target = model.plan(HAVE, 800).forecast["worst_group_accuracy"]
    return {
        "calibration (s)": seconds(lambda: sl.calibrate(runs), 1),
        "forecast (ms)": 1000 * seconds(lambda: model.forecast(HAVE), 20),
        "plan, budget (s)": seconds(lambda: model.plan(HAVE, 800, cost=[1, 2, 5, 1]), 1),
        "plan, target (s)": seconds(lambda: model.plan(HAVE, target=target), 1),
        "plan, 2 pools and 4 groups (s)": seconds(lambda: model.plan(HAVE, 800, cost=3, pools=POOLS), 1),
    }


def training_baseline():
    """What a forecast replaces, at the least: one probe on features that are already in memory."""
    y = np.repeat([0, 0, 1, 1], HAVE)
    x = np.random.default_rng(0).standard_normal((len(y), 512)) + 0.1 * y[:, None]
    return seconds(lambda: LogisticRegression(C=0.01).fit(x, y), 5)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sl.ForecastWarning)
    print(pd.DataFrame({name: timings(name) for name in SETTINGS}).T.round(2).to_string())
    print(f"Baseline: one scikit-learn probe at the same counts takes {1000 * training_baseline():.0f} ms.")
