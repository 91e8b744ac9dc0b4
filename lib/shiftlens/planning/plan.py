"""A plan of which data to collect next and how to weight it, and how it is put into words."""

from dataclasses import KW_ONLY, asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.forecasting.backtest import Backtest
from shiftlens.groups import BINARY, Floats, Groups, Ints
from shiftlens.planning.money import money

ADDED = BINARY.columns("add")
WORTHWHILE = 0.01  # the least gain for which doubling the spend still pays
HORIZON = 100  # the search stops at this many times the data in hand
_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """What `Forecaster.plan` returns. `print(plan)` says it in words, and `plan.table` shows every group.

    Arrays are in the order of `groups`. Accuracies run from 0 to 1, intervals are 90%, and money is in the
    units of the costs.

    add, weights: the samples to add of each group (from pools, those expected to be kept), and the weight to
        give each sample in training. Weights average 1, and are all 1 if none are advised.
    labels, discard: the items to label from each pool, and the samples found in them that are best left out.
    free_weights: the best weights without new data.
    before, free, forecast: the forecast now, with `free_weights`, and after the plan.
    gain, gain_interval: in `metric`, between a run on today's data and a run after the plan.
    measured_now: `metric` in the runs made at today's counts, if there are any.
    stops_paying: the spend at which doubling it gains less than a point; None if the search found none.
    reachable, chance: whether the target can be met, and the chance that one run after the plan meets it.
    ceiling: the best forecast with all that is available, up to `HORIZON` times the data.
    curve, rivals: the best use of other budgets, and other uses of this one. Their rows have `spend`, add_*,
        weight_* and the columns of a forecast. `rival_curves` has the rules of thumb at other budgets.
    warnings, calibration_warnings, backtest: doubts about this question, and about the runs.
    """

    add: Ints
    labels: dict[str, int]
    spend: float
    metric: str
    gain: float
    gain_interval: tuple[float, float]
    stops_paying: float | None
    budget: float | None
    target: float | None
    reachable: bool | None
    chance: float | None
    ceiling: float
    warnings: list[str]
    before: pd.Series = field(repr=False)
    forecast: pd.Series = field(repr=False)
    curve: pd.DataFrame = field(repr=False)
    rivals: pd.DataFrame = field(repr=False)
    _: KW_ONLY
    groups: Groups = field(default=BINARY, repr=False)
    have: Floats = field(default_factory=lambda: np.zeros(4), repr=False)
    cost: Floats = field(default_factory=lambda: np.ones(4), repr=False)
    discard: Ints = field(default_factory=lambda: np.zeros(4, dtype=np.int64), repr=False)
    weights: Floats = field(default_factory=lambda: np.ones(4))
    free_weights: Floats = field(default_factory=lambda: np.ones(4), repr=False)
    free: pd.Series = field(default_factory=pd.Series, repr=False)
    rival_curves: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    knows_weights: bool = False
    weighting: str | None = None  # how the runs applied weights: sample_weight, resampling or weight column
    columns: tuple[str, ...] = ()  # the user's label and attribute columns, if the runs name them
    min_overall: float | None = None
    confidence: float | None = None
    measured_now: float | None = None
    why_nothing: str = ""
    calibration_warnings: list[str] = field(default_factory=list, repr=False)
    backtest: Backtest | None = field(default=None, repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """A row a group, by name. `cost` is of one sample, and `free` the accuracy with `free_weights`."""
        columns: dict[str, Any] = dict(
            zip(("label", "attribute"), np.transpose(self.groups.pairs), strict=True)
        )
        columns |= {"have": self.have, "add": self.add, "cost": self.cost, "weight": self.weights}
        for name, row in (("now", self.before), ("free", self.free), ("after", self.forecast)):
            for end in ("", "_low", "_high") if name != "free" else ("",):
                columns[name + end] = row[[c + end for c in self.groups.columns("acc")]].to_numpy(dtype=float)
        return pd.DataFrame(columns, index=pd.Index(self.groups.names, name="group"))

    def to_html(self, path: str | Path | None = None) -> str:
        """One page to hand over, which opens offline and prints. It is written to `path` if one is given."""
        from shiftlens.planning.page import page_of

        page = page_of(self)
        if path is not None:
            Path(path).expanduser().write_text(page, encoding="utf-8")
        return page

    def record(self) -> dict[str, Any]:
        """Everything as plain values, with the forecast after the plan also at the top level."""
        series = {name: getattr(self, name).to_dict() for name in ("before", "free", "forecast")}
        tables = {
            name: getattr(self, name).to_dict("records") for name in ("rivals", "curve", "rival_curves")
        }
        arrays = {name: value.tolist() for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        others = {"groups": self.groups.names, "backtest": self.backtest and asdict(self.backtest)}
        first = dict.fromkeys(["groups", "add", "weights"]) | {"summary": str(self)}
        return first | series["forecast"] | vars(self) | series | tables | arrays | others

    def sentences(self) -> list[str]:
        """The plan in words."""
        parts = (
            self._verdict,
            self._action,
            self._effect,
            self._chance,
            self._overall,
            self._for_free,
            self._limit,
        )
        return list(filter(None, (part() for part in parts)))

    def __str__(self) -> str:
        return " ".join(self.sentences())

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>"

    @property
    def is_weighted(self) -> bool:
        return not np.allclose(self.weights, 1)

    @property
    def _target(self) -> str:
        return f"{self.target:.1%} {metric_in_words(self.metric)}"

    def _verdict(self) -> str:
        if self.reachable is not False:
            return ""
        surely = f" with {self.confidence:.0%} confidence" if self.confidence else ""
        floor = " above the floor on overall accuracy" if self.min_overall else ""
        return (
            f"The target of {self._target} cannot be reached{surely}{floor}: the best forecast, with what "
            f"is available and up to {HORIZON} times the data, is {self.ceiling:.1%}."
        )

    def _action(self) -> str:
        by = {"resampling": ", applied by resampling", "sample_weight": ", passed as sample_weight"}
        weigh = f" Train with the plan's weights{by.get(self.weighting or '', '')}." * self.is_weighted
        if not self.spend:
            return f"Add nothing: {self.why_nothing}.{weigh}"
        weigh += " They are untested at the new counts, so pilot again once you have collected." * bool(weigh)
        samples = self._amounts(self.add)
        labels = _listed([f"{n:,} items from {name}" for name, n in self.labels.items() if n])
        left = self.budget - self.spend if self.budget else 0
        rest = f" No clear gain can be had for the other {money(left)}." * bool(left > 0.05 * self.spend)
        if not labels:
            return f"Add {samples}, for {money(self.spend)}.{rest}{weigh}"
        action = f"Label {labels}, for {money(self.spend)} in all, and "
        if self.discard.any():
            return f"{action}keep about {samples}. Leave out the other {self.discard.sum():,}.{rest}{weigh}"
        return f"{action}expect {samples or 'less than a sample'}.{rest}{weigh}"

    def _amounts(self, counts: Ints) -> str:
        added = np.flatnonzero(counts)
        if len(added) <= _MOST_NAMED:
            return _listed([f"{counts[group]:,} of {self.groups.names[group]}" for group in added])
        named, rest = np.split(added[np.argsort(-counts[added], kind="stable")], [_MOST_NAMED - 2])
        amounts = [f"{counts[group]:,} of {self.groups.names[group]}" for group in named]
        return _listed([*amounts, f"{counts[rest].sum():,} of {len(rest)} other groups"])

    def _effect(self) -> str:
        after, low, high = (self.forecast[self.metric + end] for end in ("", "_low", "_high"))
        forecast = f"{after:.1%} (90% interval {low:.1%} to {high:.1%})"
        measured = (
            "" if self.measured_now is None else f" Runs at today's counts measured {self.measured_now:.1%}."
        )
        if not self.spend and not self.is_weighted:
            return f"The forecast {metric_in_words(self.metric)} is {forecast}.{measured}"
        least, most = (100 * end for end in self.gain_interval)
        return (
            f"That takes {metric_in_words(self.metric)} from {self.before[self.metric]:.1%} to {forecast}, "
            f"a gain of {100 * self.gain:.1f} points ({least:.1f} to {most:.1f}).{measured}"
        )

    def _chance(self) -> str:
        if not (self.reachable or self.confidence):
            return ""
        asked = f", and {self.confidence:.0%} was asked for" if self.confidence else ""
        return f"One run has a {self.chance:.0%} chance of meeting the target of {self._target}{asked}."

    def _overall(self) -> str:
        if self.metric == "overall_accuracy" or not (self.spend or self.is_weighted):
            return ""
        before, after = self.before["overall_accuracy"], self.forecast["overall_accuracy"]
        if round(before, 3) == round(after, 3):
            return f"Overall accuracy stays at {after:.1%}."
        return f"Overall accuracy {'falls' if after < before else 'rises'} from {before:.1%} to {after:.1%}."

    def _for_free(self) -> str:
        if self.knows_weights:
            if np.allclose(self.free_weights, 1):
                return "Weights alone are not forecast to help."
            free = self.free[self.metric]
            return f"Weights alone, at no cost, are forecast to give {free:.1%}." if self.spend else ""
        reweighted = self.rivals.set_index("strategy").loc["reweighting", self.metric]
        if reweighted < self.before[self.metric] + WORTHWHILE:
            return ""
        return (
            "The runs do not vary weights, so the plan advises none. Weighted runs would tell how much of "
            f"this is free: if the learner is typical, balanced weights alone give about {reweighted:.0%}."
        )

    def _limit(self) -> str:
        if self.stops_paying is None:
            return f"More data keeps paying as far as the search goes, {HORIZON} times today's."
        if not self.stops_paying:
            return "More data pays slowly: no doubling of the spend adds a whole point." if self.spend else ""
        rounded = money(float(f"{self.stops_paying:.2g}"))
        return f"More stops paying at a spend of about {rounded}: doubling that gains less than one point."


def metric_in_words(metric: str) -> str:
    return metric.replace("worst_group", "worst-group").replace("_", " ")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
