"""Time calibrations, forecasts and plans, in CPU time, beside the training that they replace."""

import resource
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import shiftlens as sl
from shiftlens import table
from shiftlens.forecasting.recorded import pilot_runs


def seconds(call, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        result = call()
    return (time.process_time() - start) / repeats, result


def simulated(classes, attributes, runs=48):
    """Of a learner that takes the nearest class mean, with the weighted counts as its prior."""
    random, groups, rows = np.random.default_rng(0), sl.Groups.numbered(classes, attributes), []
    means, have = 0.6 * random.normal(size=(classes, 1, 30)), random.lognormal(4, 0.7, groups.shape)
    test = means[:, :, None] + random.normal(size=(*groups.shape, 100, 30))
    for index in range(runs):
        counts = np.ceil(
            have * np.minimum(1, random.uniform(0.2, 1) * random.lognormal(0, 0.5, groups.shape))
        )
        weights = counts ** -(index % 2 * random.uniform(0, 1))
        learned = means + random.normal(size=(*groups.shape, 30)) / np.sqrt(counts)[..., None]
        bias = np.log(counts * weights) - (learned**2).sum(axis=-1) / 2
        predicted = (test @ learned.transpose(1, 2, 0) + bias.T[:, None]).argmax(axis=-1)
        accuracy = (predicted == np.arange(classes)[:, None, None]).mean(axis=-1)
        rows.append(np.concatenate([counts, weights, accuracy, 100 + 0 * counts], axis=None))
    return pd.DataFrame(
        rows, columns=[c for p in ("n", "weight", "acc", "n_test") for c in groups.columns(p)]
    )


def timings(runs):
    calibration, model = seconds(lambda: sl.calibrate(runs))
    have = table.counts_of(runs).max(axis=0)
    for_budget, plan = seconds(lambda: model.plan(have, 0.6 * have.sum()))
    y = np.repeat(np.arange(len(have)) // model.groups.shape[1], have.astype(int))
    x = np.random.default_rng(0).standard_normal((len(y), 512)) + 0.1 * (y[:, None] % 2)
    return {
        "groups": len(have),
        "calibrate (s)": calibration,
        "forecast (ms)": 1000 * seconds(lambda: model.forecast(have), 5)[0],
        "plan, budget (s)": for_budget,
        "plan, target (s)": seconds(lambda: model.plan(have, target=plan.forecast[plan.metric]))[0],
        "baseline: one probe (ms)": 1000 * seconds(lambda: LogisticRegression(C=0.01).fit(x, y))[0],
        "peak memory so far (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # Without the column that names the probe, every kind of learner is fitted.
    tables = {
        "waterbirds": pilot_runs("waterbirds").drop(columns="method"),
        "pacs": pilot_runs("pacs_weighted"),
    }
    tables |= {f"simulated {k} × {a}": simulated(k, a) for k, a in [(20, 10), (200, 1), (50, 20)]}
    sl.calibrate(tables["waterbirds"][:2])  # compiles
    with threadpool_limits(1):
        for name, runs in tables.items():
            print(name, {measure: round(value, 1) for measure, value in timings(runs).items()}, flush=True)
