"""Pilot, plan and really train the plans and their rivals, on settings with many groups.

    python tests/trials/trial_many_groups.py data/results [SETTING ...]

A setting's runs table is trained once, and kept as forecast_SETTING.csv. Plans come from its pilot runs
alone, and are scored on samples that no pilot saw. They go to forecast_many_plans.csv. many_settings.py says
which data is needed.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from many_settings import SETTINGS

import shiftlens as sl
from shiftlens import table

SEEDS = range(1000, 1005)
BUDGET = 0.6  # times the data in hand
RIVALS = [
    "nothing",
    "reweighting",
    "planned weights",
    "smallest group first",
    "smallest group first, balanced",
]


def tuned(setting, runs):
    """As a pilot does: train the weights that the runs suggest, refit, and repeat."""
    for seed in range(3):
        weights = sl.calibrate(runs, backtest=False).best_weights(setting.have)
        runs = pd.concat(
            [runs, pd.DataFrame([setting.run(setting.have, weights, 50 + seed) | {"role": "pilot"}])]
        )
    return runs


def trained(setting, model, have):
    dear = np.sqrt(have.max() / have)
    available, groups, measured = np.maximum(setting.stock - have, 0), model.groups, {}
    for costs, cost in {"equal": 1, "rare is dear": dear / np.average(dear, weights=have)}.items():
        plans = {
            name: model.plan(have, share * BUDGET * have.sum(), cost=cost, available=available)
            for name, share in {"plan": 1, "plan at half the budget": 0.5}.items()
        }
        rows = {name: plan.rivals.set_index("strategy").loc["plan"] for name, plan in plans.items()}
        rows |= dict(plans["plan"].rivals.set_index("strategy").filter(RIVALS, axis=0).iterrows())
        for strategy, row in rows.items():
            counts, weights = (row[groups.columns(prefix)].to_numpy(float) for prefix in ("n", "weight"))
            for seed in SEEDS:
                if (key := (*counts, *weights, seed)) not in measured:
                    run = setting.run(counts, weights, seed, scored_on="judging")
                    measured[key] = np.array([run[column] for column in groups.columns("acc")])
                yield {
                    "costs": costs,
                    "strategy": strategy,
                    "seed": seed,
                    "spend": row["spend"],
                    "forecast": row["worst_group_accuracy"],
                    "adjusted_accuracy": measured[key].mean(),
                    "worst_group_accuracy": measured[key].min(),
                }


def trial(name, setting, folder):
    path = folder / f"forecast_{name}.csv"
    if not path.exists():
        sl.write_runs(pd.concat([tuned(setting, setting.pilot()), setting.targets()]), path)
    runs = sl.read_runs(path).query("role == 'pilot'")
    have = table.counts_of(runs)[0]
    return pd.DataFrame(trained(setting.holding(have), sl.calibrate(runs), have)).assign(setting=name)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    destination = folder / "forecast_many_plans.csv"
    for name in sys.argv[2:] or SETTINGS:
        rows = trial(name, SETTINGS[name], folder)
        print(
            name, (100 * rows.pivot_table("worst_group_accuracy", "strategy", "costs")).round(1), flush=True
        )
        earlier = pd.read_csv(destination).query("setting != @name") if destination.exists() else None
        pd.concat([earlier, rows]).round(4).to_csv(destination, index=False)
