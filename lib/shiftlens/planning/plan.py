"""What a plan is asked, and what it answers."""

from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.forecasting.backtest import Backtest
from shiftlens.groups import Floats, Groups, Ints, checked
from shiftlens.planning.baseline import METRICS
from shiftlens.planning.page import page_of
from shiftlens.planning.wording import sentences

Status = Literal[
    "collect",
    "met",  # the target, with no purchase
    "out of reach",
    "floor missed",
    # Nothing is worth buying:
    "nothing available",
    "budget too small",
    "little gain",
    "no gain",
    # The runs cannot tell:
    "doubtful",
    "no evidence",
    "guessing",
    "unmeasured",
]


@dataclass(frozen=True)
class Question:
    """The arguments of `Forecaster.plan` that say what is wanted, checked. `metric` gets its long name."""

    budget: float | None
    target: float | None
    metric: str
    min_overall: float | None = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        metric = METRICS.get(str(self.metric).lower(), self.metric)
        if metric not in METRICS.values():
            raise InputError(f"metric must be wga, aa, overall or recall; got {self.metric!r}.")
        if (self.budget is None) == (self.target is None):
            raise InputError("Give either a budget or a target.")
        if self.confidence is not None and self.target is None:
            raise InputError("A confidence is the chance of meeting a target; give a target, not a budget.")
        object.__setattr__(self, "metric", metric)
        ranges = {"budget": (0, 1e15), "target": (0, 1), "min_overall": (0, 1), "confidence": (0.5, 0.99)}
        for name, (low, high) in ranges.items():
            if (value := getattr(self, name)) is not None:
                title = f"{name} (an accuracy, as in 0.85)" if high == 1 else name
                object.__setattr__(self, name, float(checked(title, value, low, high)))

    @property
    def most_spend(self) -> float:
        """The budget, with room for rounding: 30 samples at 0.1 each fit a budget of 3."""
        return np.inf if self.budget is None else self.budget * (1 + 1e-12)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What to collect and what that adds. `print(plan)` says it in words, and `plan.table` has every group.

    Every figure is for new data. Arrays are in the order of `groups`. Accuracies run from 0 to 1, intervals
    are 90%, and money is in the units of the costs.

    status: "collect", or why nothing is bought. `question` has what was asked.
    add, spend: the samples to add of each group (from pools, those expected to be kept), and their price.
    labels, discard: the items to label from each pool, and the samples found in them that are best left out.
    before, free, forecast: the figures now, after the fix, and after the purchase too. With a pilot, the
        first two are those of `fix` on the same data.
    remedy: the fix's, such as "offsets"; None if the runs had no fix.
    paid_gain, paid_gain_interval, paid_gain_chance: what the purchase adds to `free`, in the metric, and the
        chance that it adds anything. All are 0 if nothing is bought.
    chance: that one run after the plan meets the target.
    nearest: the `spend` and the figures of the purchase that came nearest to what was asked.
    stops_paying: the spend from which doubling the data adds under half a point; None if that is far off.
    evaluate: the evaluation rows to label first, if their lack leaves the plan in doubt.
    curve, rivals: the best use of other budgets, and other uses of this one. Their rows have `spend`, add_*
        and the figures of a forecast.
    warnings, backtest: doubts about this question and the runs, and how well the runs were forecast.
    """

    question: Question
    status: Status
    groups: Groups
    have: Floats
    add: Ints
    labels: dict[str, int]
    discard: Ints
    cost: Floats  # of one sample
    spend: float
    before: pd.Series
    free: pd.Series
    forecast: pd.Series
    remedy: str | None
    floors: dict[str, float]  # by metric
    paid_gain: float
    paid_gain_interval: tuple[float, float]
    paid_gain_chance: float
    nearest: dict[str, float]
    stops_paying: float | None
    evaluate: Ints
    limits: dict[str, int]  # of each group or pool that has one
    used_up: list[str]  # those of which the best purchase takes all
    mix: Floats  # the shares that overall accuracy is under
    weights: Floats  # the fix's for the grown data, if the learner gives no scores; otherwise all 1
    curve: pd.DataFrame
    rivals: pd.DataFrame
    warnings: list[str]
    chance: float | None = None
    backtest: Backtest | None = None
    failed_check: str = ""  # the verdict on the pilot's last plan, if it did not hold
    about: dict[str, Any] = field(default_factory=dict)  # the names of the data, its columns and the learner

    @property
    def metric(self) -> str:
        return self.question.metric

    @property
    def reachable(self) -> bool | None:
        """Whether the plan meets its target; None for a budget."""
        return None if self.question.target is None else self.status in ("collect", "met")

    @property
    def table(self) -> pd.DataFrame:
        """A row a group, by name. `cost` is of one sample, and `free` the accuracy after the fix."""
        index = pd.Index(self.groups.names, name="group")
        table = pd.DataFrame(self.groups.pairs, index, ["label", "attribute"])
        table = table.assign(have=self.have, add=self.add, cost=self.cost)
        for name, row in (("now", self.before), ("free", self.free), ("after", self.forecast)):
            for end in ("", "_low", "_high"):
                table[name + end] = row[[column + end for column in self.groups.columns("acc")]].to_numpy()
        return table

    @property
    def compared(self) -> pd.DataFrame:
        """Now, the fix, the plan and the best rule of thumb, each with its spend and its figures."""
        rows = {"Now": (self.before, 0.0)}
        if self.remedy:
            rows["The fix"] = self.free, 0.0
        if self.spend:
            rows["The plan"] = self.forecast, self.spend
        rules = self.rivals[2:].query("spend > 0").sort_values(["keeps_floor", self.metric])
        for _, rule in rules[-1:].iterrows():
            rows[f"Best simple rule: {rule['strategy']}"] = rule[self.before.index], rule["spend"]
        table = pd.DataFrame({name: row for name, (row, _) in rows.items()}, dtype=float).T
        keeps_floor = (table[list(self.floors)] >= list(self.floors.values())).all(axis="columns")
        return table.assign(spend=[spend for _, spend in rows.values()], keeps_floor=keeps_floor)

    def sentences(self) -> list[str]:
        """The plan in words. The first is the decision."""
        return sentences(self)

    def to_html(self, path: str | Path | None = None) -> str:
        """One page to hand over, which opens offline and prints. It is written to `path` if one is given."""
        page = page_of(self)
        if path is not None:
            Path(path).expanduser().write_text(page, encoding="utf-8")
        return page

    def record(self) -> dict[str, Any]:
        """Everything as plain values, with the question and the forecast after the plan at the top level."""
        fields = {name: _plain(value) for name, value in vars(self).items() if name != "question"}
        fields |= {"groups": self.groups.names, "backtest": self.backtest and asdict(self.backtest)}
        summary = {"summary": str(self), "reachable": self.reachable}
        return summary | asdict(self.question) | fields["forecast"] | fields

    def __repr__(self) -> str:
        return " ".join(self.sentences())

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>"


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    if isinstance(value, pd.Series):
        return value.to_dict()
    return value.tolist() if isinstance(value, np.ndarray) else value
