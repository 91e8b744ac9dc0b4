"""Whether a saved plan's forecast held, once the user has collected."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shiftlens import table
from shiftlens.forecaster import ForecastWarning, calibrate
from shiftlens.groups import Ints
from shiftlens.pilot.ledger import Ledger
from shiftlens.planning.plan import metric_in_words

_FALSE_ALARMS = 0.05  # over all the groups together
_NAMED = 5


@dataclass(frozen=True, eq=False)
class Check:
    """A saved plan against the model that was then trained on the grown data, with the plan's weights.

    `table` has a row for each group: planned and collected samples, forecast, low, high, measured, held.
    `forecast` and `measured` are the plan's `metric`. The forecast comes from the runs that made the plan,
    and is for the rows really trained on. `promised` is what the plan said, for all the rows it asked for.
    """

    held: bool
    metric: str
    forecast: float
    measured: float
    promised: float
    table: pd.DataFrame

    def __str__(self) -> str:
        name = metric_in_words(self.metric)
        figures = f"{name} was forecast at {self.forecast:.1%} and measured {self.measured:.1%}"
        if self.held:
            return f"The saved plan's forecast held for every group: {figures}."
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
            "summary": str(self),
        }


def check_plan(plan: dict[str, Any], ledger: Ledger, have: Ints) -> Check | None:
    """None if this learner has no runs from when the plan was made, or has not trained the new set yet."""
    earlier, now = replace(ledger, pools=plan["pools"]).table(), ledger.table()
    if earlier.empty or now.empty:
        return None
    run = now[(now["purpose"] == "check") & (now["pool"] == ledger.pools[-1])].tail(1)
    if run.empty:
        return None
    with warnings.catch_warnings(action="ignore", category=ForecastWarning):
        forecast = calibrate(earlier).forecast(table.counts_of(run), weights=table.weights_of(run)).iloc[0]

    tested, groups = table.test_counts_of(run)[0], ledger.groups
    names = [*groups.columns("acc"), "adjusted_accuracy"]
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
        {"planned": plan["add"], "collected": have - np.array(plan["have"], dtype=int)}
        | {name: values[:-1] for name, values in results.items()},
        index=pd.Index(groups.names, name="group"),
    )
    metric = plan["metric"]
    reached = run.iloc[0][metric.replace("overall", "test")]
    return Check(bool(held.all()), metric, forecast[metric], reached, plan["forecast"][metric], by_group)
