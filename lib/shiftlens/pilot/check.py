"""Whether a saved plan's forecast held, once the user has collected."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.forecaster import ForecastWarning, calibrate
from shiftlens.groups import Groups
from shiftlens.pilot import files
from shiftlens.pilot.ledger import Ledger, runs_table
from shiftlens.pilot.state import SavedPlan
from shiftlens.planning.baseline import AA, OVERALL, RECALL, WGA
from shiftlens.planning.wording import metric_in_words
from shiftlens.runs.records import Record, id_of

_FALSE_ALARMS = 0.05  # over all the groups together
_NAMED = 5
_SLIGHT = 0.02  # of accuracy: a miss that is no reason to doubt the new samples
_CLOSE = 0.05  # of the plan's metric; a larger gap inside the ranges shows only that they are wide


@dataclass(frozen=True, eq=False)
class Check:
    """A saved plan against the model that was then trained on the grown data, with the plan's weights.

    `table` has a row for each group: planned and collected samples, forecast, low, high, measured, held.
    `forecast` and `measured` are the plan's `metric`. The forecast comes from the runs that made the plan,
    and is for the rows really trained on. `promised` is what the plan said, for all the rows it asked for.
    `held` is whether every group and their mean lie in their ranges. `verdict` also allows for wide ranges
    and slight misses. With `fix`, `doubt` says if the new rows are unlike the old, and then it has not held.
    """

    held: bool
    metric: str
    forecast: float
    measured: float
    promised: float
    table: pd.DataFrame
    doubt: str = ""

    @property
    def verdict(self) -> str:
        """One of "held", "did not hold" and "cannot tell"."""
        if self.doubt:
            return "did not hold"
        if self.held:
            return "held" if abs(self.measured - self.forecast) <= _CLOSE else "cannot tell"
        table = self.table
        missed = table[~table["held"]]
        gap = table["measured"] - table["forecast"]
        if missed.empty:
            return "did not hold" if abs(gap.mean()) > _SLIGHT else "cannot tell"
        # A group that got no rows says little about the new ones, so it must miss its range clearly.
        outside = (missed["measured"] - missed["measured"].clip(missed["low"], missed["high"])).abs()
        miss = gap[missed.index].abs().where(missed["collected"] > 0, outside)
        return "did not hold" if miss.max() > _SLIGHT else "cannot tell"

    def __str__(self) -> str:
        name = metric_in_words(self.metric)
        figures = f"{name} was forecast at {self.forecast:.1%} and measured {self.measured:.1%}"
        if self.doubt:
            return (
                f"The saved plan did not hold, because the new rows are unlike the old. {self.doubt} Check "
                f"their labels and their source before you train on them. On the old rows, {figures}."
            )
        if self.verdict == "held":
            return f"The saved plan's forecast held for every group: {figures}."
        if self.verdict == "cannot tell":
            why = (
                "Too few rows to judge that gap"
                if self.held
                else "The misses are too slight to blame the new rows"
            )
            return f"The check cannot tell whether the saved plan's forecast held: {figures}. {why}."
        missed = self.table[~self.table["held"]]
        missed = missed.loc[(missed["measured"] - missed["forecast"]).sort_values().index[:_NAMED]]
        each = [f"{group} {row.measured:.1%} for {row.forecast:.1%}" for group, row in missed.iterrows()]
        return (
            f"The saved plan's forecast did not hold: {figures}. Outside their range: "
            f"{'; '.join(each) or 'no one group, but their mean'}. The new samples may differ from the old, "
            "so check their labels and their source before collecting more."
        )

    def record(self) -> dict[str, Any]:
        """Everything as plain values."""
        groups = self.table.reset_index().to_dict("records")
        return {name: value for name, value in vars(self).items() if name != "table"} | {
            "groups": groups,
            "verdict": self.verdict,
            "summary": str(self),
        }


def kept_checks(out: Path) -> list[dict[str, Any]]:
    """Every check's record, with its `round` and its `plan` in words, the oldest first."""
    return files.read(out / files.CHECKS).get("checks", [])


def failed_check(out: Path, round_: int) -> str:
    """The verdicts on the plans that did not hold in this round."""
    checks = [kept for kept in kept_checks(out) if kept["round"] == round_]
    return " ".join(kept["summary"] for kept in checks if kept["verdict"] == "did not hold")


def keep(check: Check, plan: SavedPlan, round_: int, out: Path) -> None:
    """Checking the same plan again in the same round, as after mending labels, replaces its verdict."""
    others = [kept for kept in kept_checks(out) if (kept["round"], kept["plan"]) != (round_, plan.summary)]
    latest = {"round": round_, "plan": plan.summary} | check.record()
    files.write(out / files.CHECKS, {"checks": [*others, latest]})


def runs_behind(plan: SavedPlan, records: Sequence[Record], groups: Groups) -> list[Record]:
    """One learner's. If the plan does not say whose, they are those that repeat its forecast."""
    by_learner: dict[str, list[Record]] = {}
    for record in records:
        if id_of(record) in plan.runs or record["settings"]["pool"] in plan.pools:
            by_learner.setdefault(record["settings"]["settings_id"], []).append(record)

    def gap(learner_runs: list[Record]) -> float:
        try:
            forecast = _forecast(runs_table(learner_runs, groups), np.add(plan.have, plan.add), plan.weights)
        except InputError:  # too few of them to have made a plan
            return np.inf
        return sum(abs(forecast[name] - (plan.forecast[name] or 0)) for name in groups.columns("acc"))

    candidates = list(by_learner.values()) or [[]]
    return min(candidates, key=gap) if len(candidates) > 1 else candidates[0]


def _forecast(runs: pd.DataFrame, counts: Any, weights: Any, mix: Any = None) -> pd.Series:
    with warnings.catch_warnings(action="ignore", category=ForecastWarning):
        return calibrate(runs).forecast(counts, weights=weights, mix=mix).iloc[0]


def check_plan(plan: SavedPlan, behind: Sequence[Record], ledger: Ledger) -> Check | None:
    """`behind` are the runs that made the plan. None if the grown set has not been trained yet."""
    if (record := ledger.latest("check")) is None:
        return None
    groups = ledger.study.groups
    have = np.array(ledger.study.have)
    run = runs_table([record], groups)
    earlier = runs_table([ledger.judged(r) or r for r in behind], groups)  # by the labels as they now are
    mix = np.array(plan.mix or plan.have)
    tested = table.test_counts_of(run)[0]
    forecast = _forecast(earlier, table.counts_of(run), table.weights_of(run), mix)
    names = [*groups.columns("acc"), AA]
    middle, low, high = (
        forecast[[name + end for name in names]].to_numpy(float) for end in ("", "_low", "_high")
    )
    measured = run[names].to_numpy(float)[0]
    # Of many 90% intervals some would miss by chance. Accuracy also moves in steps of one evaluation row.
    wider = ndtri(1 - _FALSE_ALARMS / 2 / len(names)) / ndtri(0.95)
    step = 1 / np.maximum([*tested, tested.sum()], 1)
    low = np.maximum(middle - wider * (middle - low) - step, 0)
    high = np.minimum(middle + wider * (high - middle) + step, 1)
    held = ~((measured < low) | (measured > high))

    results = {"forecast": middle, "low": low, "high": high, "measured": measured, "held": held}
    by_group = pd.DataFrame(
        {"planned": plan.add, "collected": have - np.array(plan.have, dtype=int)}
        | {name: values[:-1] for name, values in results.items()},
        index=pd.Index(groups.names, name="group"),
    )
    metric = WGA if plan.metric == RECALL else plan.metric  # the offsets of every run aim at WGA
    scored = ~np.isnan(measured[:-1])
    overall = float(np.average(measured[:-1][scored], weights=mix[scored]))  # under the plan's mix
    reached = overall if metric == OVERALL else run.iloc[0][metric]
    return Check(bool(held.all()), metric, forecast[metric], reached, plan.forecast[metric], by_group)
