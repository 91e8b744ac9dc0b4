"""Train on the planned datasets and on their rivals, to see whether the plans hold.

    python tests/benchmarks/trial_plans.py OUT_FOLDER data/results/forecast_plans.csv

Plans come from each setting's small runs alone. Waterbirds must be under SHIFTLENS_DATA.
"""

import sys
from itertools import product

import pandas as pd

import shiftlens as sl
from shiftlens import table
from shiftlens.forecasting.recorded import pilot_runs
from shiftlens.runs import run_sweep
from shiftlens.runs.sweep_file import read_sweep
from shiftlens.study.validation import METRICS

# Counts in hand, further samples available, and seeds.
TRIALS = {
    "waterbirds": ([1400, 74, 22, 423], [4520, 2531, 509, 1109], range(100, 110)),
    "mnist": ([700, 60, 25, 215], None, range(100, 110)),
}
PRICES = {"equal": ([1, 1, 1, 1], 400), "unequal": ([1, 2, 8, 1], 800)}
STRATEGIES = ["nothing", "plan", "proportional", "equal", "smallest group first", "reweighting"]


def planned(name):
    have, available, seeds = TRIALS[name]
    model = sl.calibrate(pilot_runs(name))
    for (costs, (cost, budget)), metric in product(PRICES.items(), METRICS):
        rivals = model.plan(have, budget, cost=cost, available=available, metric=metric).rivals
        for (_, row), seed in product(rivals[rivals.strategy.isin(STRATEGIES)].iterrows(), seeds):
            labels = {"setting": name, "costs": costs, "metric": metric, "strategy": row.strategy}
            forecast = {f"forecast{end}": row[metric + end] for end in ("", "_low", "_high")}
            yield labels | {"spend": row.spend, "seed": seed} | dict(row[table.COUNTS]) | forecast


def trained(name, out):
    rows = pd.DataFrame(planned(name))
    rows["balance"] = rows.strategy.map({"reweighting": "groups"}).fillna("none")
    keys = [*table.COUNTS, "seed", "balance"]
    settings = read_sweep(f"forecast_{name}").settings
    runs = [
        settings | {"counts": counts, "seed": seed, "balance": balance}
        for *counts, seed, balance in rows[keys].drop_duplicates().to_numpy().tolist()
    ]
    results = run_sweep(runs, out, workers=1).runs
    return rows.merge(
        results[[*keys, *table.ACCURACIES, *table.TEST_COUNTS, *METRICS]], on=keys, validate="m:1"
    )


if __name__ == "__main__":
    out, destination = sys.argv[1:]
    sl.write_runs(pd.concat(trained(name, out) for name in TRIALS).round(4), destination)
