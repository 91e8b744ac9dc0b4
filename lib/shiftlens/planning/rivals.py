"""The plan beside what else the same money could do, as tables of forecasts."""

import numpy as np
import pandas as pd

from shiftlens.forecasting.calibration import METRICS, OVERALL
from shiftlens.groups import Floats
from shiftlens.planning.objective import Choice, Objective
from shiftlens.planning.offers import SMALLEST_FIRST, Offers


def described(objective: Objective, choices: list[Choice]) -> pd.DataFrame:
    """A row a choice: its spend, what it adds, its weights and its forecast."""
    spend = np.array([choice.units for choice in choices]) @ objective.offers.cost
    return _rows(objective, spend, *objective.training_sets(choices))


def _rows(objective: Objective, spend: Floats, counts: Floats, weights: Floats) -> pd.DataFrame:
    groups, forecast = objective.calibration.runs.groups, objective.calibration.table(counts, weights)
    if objective.fresh:  # overall accuracy keeps its forecast, which a floor was set against
        fresh = objective.calibration.table(counts, weights, objective.test_counts)
        overall = [METRICS[OVERALL] + end for end in ("", "_low", "_high")]
        fresh[overall] = fresh[overall].add(forecast[overall[0]] - fresh[overall[0]], axis=0).clip(0, 1)
        forecast = fresh
    forecast[groups.columns("n")] = counts.round().astype(np.int64)
    parts = [
        pd.DataFrame({"spend": spend}),
        pd.DataFrame((counts - objective.have).round().astype(np.int64), columns=groups.columns("add")),
        pd.DataFrame(weights, columns=groups.columns("weight")),
    ]
    return pd.concat([*parts, forecast], axis="columns")


def _rules(objective: Objective, budget: float) -> dict[str, Choice]:
    units = objective.offers.rivals(objective.have, budget)
    rules = {name: objective.plain(bought) for name, bought in units.items()}
    if objective.calibration.runs.vary_weights and SMALLEST_FIRST in rules:
        rules[f"{SMALLEST_FIRST}, balanced"] = objective.balanced(rules[SMALLEST_FIRST])
    return rules


def rivals(objective: Objective, budget: float, plan: Choice, others: dict[str, Choice]) -> pd.DataFrame:
    """Indexed by strategy. "reweighting" gives every group the same total weight."""
    choices = {"nothing": objective.plain(), "plan": plan} | _rules(objective, budget) | others
    if not objective.calibration.runs.fixed:  # the fix has dealt with weights
        choices["reweighting"] = objective.balanced(objective.plain())
        choices["plan and reweighting"] = objective.balanced(plan)
    rows = described(objective, list(choices.values())).set_axis(list(choices))
    if not objective.offers.first_pool:
        # A pool cannot follow these rules. They show what choosing as many samples by group would be worth.
        have, groups = objective.have, objective.calibration.runs.groups
        size = objective.offers.added(plan.units, plan.kept).sum().round()
        chosen = Offers.of(groups, have, 1, None, ()).rivals(have, size)
        counts = have + np.array(list(chosen.values()))
        ideal = _rows(objective, np.full(len(counts), np.nan), counts, np.ones_like(counts))
        rows = pd.concat([rows, ideal.set_axis([f"{name}, if groups could be chosen" for name in chosen])])
    return rows.assign(keeps_floor=rows[METRICS[OVERALL]] >= objective.floor).rename_axis("strategy")


def rival_curves(objective: Objective, budgets: Floats) -> pd.DataFrame:
    """The forecast of the plan's metric under each rule of thumb, at these budgets."""
    rows = []
    for budget in budgets:
        rules = _rules(objective, budget)
        expected = objective.expected(list(rules.values()))
        for (name, choice), value in zip(rules.items(), expected, strict=True):
            rows.append((name, choice.units @ objective.offers.cost, value))
    curves = pd.DataFrame(rows, columns=["strategy", "spend", METRICS[objective.metric]])
    return curves.drop_duplicates(["strategy", "spend"]).reset_index(drop=True)
