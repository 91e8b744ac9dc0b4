"""Train on the planned datasets and on their rivals, to see whether the plans hold.

    python tests/trials/trial_plans.py OUT_FOLDER data/results/forecast_plans.csv [SETTING ...]

Plans come from each setting's small runs alone. Waterbirds must be under SHIFTLENS_DATA. Naming settings
replaces only their rows.
"""

import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import shiftlens as sl
from shiftlens import table
from shiftlens.forecasting.recorded import pilot_runs
from shiftlens.runs import run_sweep
from shiftlens.runs.sweep_file import read_sweep
from shiftlens.study.validation import METRICS

# The cost of each group, and the budget as a multiple of the trial's.
PRICES = {"equal": ([1, 1, 1, 1], 1), "unequal": ([1, 2, 8, 1], 2)}
ESSENTIAL = ("nothing", "plan", "smallest group first")


class Trial(NamedTuple):
    have: list
    available: list | None
    budget: int = 400
    seeds: range = range(100, 110)
    metrics: list = METRICS
    prices: tuple = tuple(PRICES)
    strategies: tuple = (*ESSENTIAL, "proportional", "equal", "reweighting")


NETWORK = Trial(
    [700, 37, 11, 212], [5220, 2568, 520, 1320], 200, range(100, 106), METRICS[1:], ("equal",), ESSENTIAL
)
TRIALS = {
    "waterbirds": Trial([1400, 74, 22, 423], [4520, 2531, 509, 1109]),
    "mnist": Trial([700, 60, 25, 215], None),
    "waterbirds_dinov2_tuned": NETWORK,
    "waterbirds_last_block": NETWORK,
}


def planned(name):
    trial, model = TRIALS[name], sl.calibrate(pilot_runs(name))
    for costs, metric in product(trial.prices, trial.metrics):
        cost, multiple = PRICES[costs]
        offers = {"cost": cost, "available": trial.available}
        rivals = model.plan(trial.have, multiple * trial.budget, metric=metric, **offers).rivals
        for (_, row), seed in product(rivals[rivals.strategy.isin(trial.strategies)].iterrows(), trial.seeds):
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
    results = run_sweep(runs, Path(out, name), workers=1).runs
    results["balance"] = results.get("balance", "none")  # a network has no such setting
    return rows.merge(
        results[[*keys, *table.ACCURACIES, *table.TEST_COUNTS, *METRICS]], on=keys, validate="m:1"
    )


if __name__ == "__main__":
    out, destination, *names = sys.argv[1:]
    tables = [trained(name, out).round(4) for name in names or TRIALS]
    kept = [sl.read_runs(destination).query("setting not in @names")] if names else []
    sl.write_runs(pd.concat(kept + tables), destination)
