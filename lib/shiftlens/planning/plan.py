"""A plan of which data to collect next and how to weight it, and how it is put into words."""

from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shiftlens.forecasting.backtest import Backtest
from shiftlens.groups import BINARY, Floats, Groups, Ints
from shiftlens.planning.offers import money

ADDED = BINARY.columns("add")
WORTHWHILE = 0.01  # the least gain for which doubling the spend still pays
_NOTICEABLE = 0.005  # of accuracy: the least that weights, or more money, must add
HORIZON = 100  # the search stops at this many times the data in hand
_MOST_NAMED = 6
_NO_PURCHASE = ("nothing", "plan", "planned weights", "reweighting", "plan and reweighting")


@dataclass(frozen=True, eq=False)
class Plan:
    """What to collect and what that adds. `print(plan)` says it in words, and `plan.table` has every group.

    Arrays are in the order of `groups`. Accuracies run from 0 to 1, intervals are 90%, and money is in the
    units of the costs.

    paid_gain, paid_gain_interval, paid_gain_chance: what the purchase adds to the best free remedy on new
        data, in `metric`, and the chance that it adds anything. All are 0 if nothing is bought.
    on_new_data: this plan, with every forecast for a large fresh test set. Its words and its page use those.
        The plan's own forecasts are of what one more run would measure on the runs' evaluation rows.
    fixed, fix_helps: whether the runs were scored after their fix, and whether that is the free remedy.
    evaluate: the evaluation rows to label first, if they are the better purchase. They are not in `spend`.
    add, weights: the samples to add of each group (from pools, those expected to be kept), and the weight to
        give each sample in training. Weights average 1, and are all 1 if none are advised.
    labels, discard: the items to label from each pool, and the samples found in them that are best left out.
    free_weights: the best weights without new data.
    before, free, forecast: the forecast now, with the free remedy, and after the plan.
    gain, gain_interval: in `metric`, between a run on today's data and a run after the plan.
    measured_now: `metric` in the runs made at today's counts, if there are any.
    stops_paying: the spend at which doubling it gains less than a point; None if the search found none.
    reachable, chance: whether the target can be met, and the chance that one run after the plan meets it.
    ceiling: the best forecast with all that is available, up to `HORIZON` times the data.
    curve, rivals: the best use of other budgets, and other uses of this one. Their rows have `spend`, add_*,
        weight_* and the columns of a forecast. `rival_curves` has the rules of thumb at other budgets.
        A rival's `keeps_floor` says whether it meets `min_overall`.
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
    paid_gain: float = 0.0
    paid_gain_interval: tuple[float, float] = (0.0, 0.0)
    paid_gain_chance: float = 0.0
    fixed: bool = False
    fix_helps: bool = False
    evaluate: Ints = field(default_factory=lambda: np.zeros(4, dtype=np.int64), repr=False)
    used_up: str = ""  # the group or pool that would add most, if no more of it is available
    mix: Floats | None = field(default=None, repr=False)  # the shares that overall accuracy is under
    about: dict[str, Any] = field(default_factory=dict, repr=False)  # the data, the learner and the question
    _new_data: dict[str, Any] = field(default_factory=dict, repr=False)
    _target_on_new_data: bool = field(default=False, repr=False)

    @property
    def on_new_data(self) -> Self:
        """This plan, with every forecast for a large fresh test set."""
        return replace(self, **self._new_data)

    @property
    def table(self) -> pd.DataFrame:
        """A row a group, by name. `cost` is of one sample, and `free` the accuracy with the free remedy."""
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
        arrays = {name: value.tolist() for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        others = {"groups": self.groups.names, "backtest": self.backtest and asdict(self.backtest)}
        others["on_new_data"] = {name: _plain(value) for name, value in self._new_data.items()}
        fields = {name: _plain(value) for name, value in vars(self).items() if name[0] != "_"}
        first = dict.fromkeys(["groups", "add", "weights"]) | {"summary": str(self)}
        return first | fields["forecast"] | fields | arrays | others

    def sentences(self) -> list[str]:
        """The plan in words. The first is the decision, and accuracies are for new data."""
        new = self.on_new_data
        parts = [
            new._decision(),
            new._paid(),
            self._target_met(),
            new._effect(),
            new._rest(),
            new._next_step(),
        ]
        return list(filter(None, parts))

    def _compared(self) -> pd.DataFrame:
        """Now, the free remedy, the plan and the best rule of thumb, each with its spend and forecast."""
        rows = {"Now": (self.before, 0.0)}
        if self._remedy:
            rows[self._remedy.capitalize()] = self.free, 0.0
        if self.spend:
            rows["The plan"] = self.forecast, self.spend
        rules = self.rivals[~self.rivals["strategy"].isin(_NO_PURCHASE) & (self.rivals["spend"] > 0)]
        if len(rules):
            rule = rules.sort_values([*rules.filter(["keeps_floor"]), self.metric]).iloc[-1]
            rows[f"Best simple rule: {rule['strategy']}"] = rule[self.before.index], rule["spend"]
        table = pd.DataFrame({name: row for name, (row, _) in rows.items()}, dtype=float).T
        keeps_floor = table["overall_accuracy"] >= (self.min_overall or 0)
        return table.assign(spend=[spend for _, spend in rows.values()], keeps_floor=keeps_floor)

    def __str__(self) -> str:
        return " ".join(self.sentences())

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>"

    @property
    def is_weighted(self) -> bool:
        return not np.allclose(self.weights, 1)

    @property
    def _remedy(self) -> str:
        """What can be done for nothing; empty if there is nothing."""
        return "the fix" if self.fix_helps else "" if np.allclose(self.free_weights, 1) else "weights alone"

    def _decision(self) -> str:
        if self.evaluate.any():
            why = self.why_nothing if self.why_nothing.startswith("no run") else "what to buy depends on them"
            where = "data" if self.about.get("evaluate_on") == "fold" else "evaluation set"
            return (
                f"Label evaluation rows first, since {why}: {self._amounts(self.evaluate)}. Add them to the "
                f"{where}, and pilot into a new folder."
            )
        if not self.spend:
            return f"Add nothing: {self.why_nothing}."
        samples = self._amounts(self.add)
        labels = _listed([f"{n:,} items from {name}" for name, n in self.labels.items() if n])
        if not labels:
            return f"Add {samples}, at a cost of {money(self.spend)}."
        action = f"Label {labels}, for {money(self.spend)} in all, and "
        if self.discard.any():
            return f"{action}keep about {samples}. Leave out the other {self.discard.sum():,}."
        return f"{action}expect {samples or 'less than a sample'}."

    def _amounts(self, counts: Ints) -> str:
        added = np.flatnonzero(counts)
        if len(added) <= _MOST_NAMED:
            return _listed([f"{counts[group]:,} of {self.groups.names[group]}" for group in added])
        named, rest = np.split(added[np.argsort(-counts[added], kind="stable")], [_MOST_NAMED - 2])
        amounts = [f"{counts[group]:,} of {self.groups.names[group]}" for group in named]
        return _listed([*amounts, f"{counts[rest].sum():,} of {len(rest)} other groups"])

    def _paid(self) -> str:
        if not self.spend:
            return ""
        least, most = (100 * end for end in self.paid_gain_interval)
        gain = (
            f"That adds {100 * self.paid_gain:.1f} points of {metric_in_words(self.metric)} to "
            f"{self._remedy or 'what you have'} (90% interval {least:.1f} to {most:.1f}), and the chance "
            f"that it adds anything is {min(self.paid_gain_chance, 0.99):.0%}."
        )
        if self.free["overall_accuracy"] < (self.min_overall or 0):
            return f"The money meets the floor on overall accuracy, which nothing free does. {gain}"
        return gain

    def _target_met(self) -> str:
        if self.target is None:
            return ""
        target = f"target of {self.target:.1%} {metric_in_words(self.metric)}"
        judged = self.on_new_data if self._target_on_new_data else self
        where = "" if self._target_on_new_data else " on the runs' evaluation rows"
        if self.reachable:
            asked = f", and {self.confidence:.0%} was asked for" if self.confidence else ""
            there = where and f" ({self.forecast[self.metric]:.1%} is forecast there)"
            return f"One run has a {self.chance:.0%} chance of meeting the {target}{where}{there}{asked}."
        surely = f" with {self.confidence:.0%} confidence" if self.confidence else ""
        if self.min_overall and self.forecast["overall_accuracy"] < self.min_overall:
            return f"No plan was found for the {target} with overall accuracy at {self.min_overall:.1%}."
        floor = " above the floor on overall accuracy" if self.min_overall else ""
        return (
            f"The {target} cannot be reached{surely}{floor}{where}: the best forecast that the search found, "
            f"with what is available and up to {HORIZON} times the data, is {judged.ceiling:.1%}."
        )

    def _effect(self) -> str:
        stages = {"now": self.before}
        if self._remedy:
            stages[f"with {self._remedy}"] = self.free
        if self.spend:
            stages["after the purchase"] = self.forecast
        own, overall = (
            _listed([f"{row[name]:.1%} {when}" for when, row in stages.items()])
            for name in (self.metric, "overall_accuracy")
        )
        low, high = ([*stages.values()][-1][self.metric + end] for end in ("_low", "_high"))
        effect = f"On new data, expect {metric_in_words(self.metric)} of {own}"
        effect += f" (90% interval {low:.1%} to {high:.1%})."
        return effect if self.metric == "overall_accuracy" else f"{effect} Overall accuracy is {overall}."

    def _rest(self) -> str:
        """Why the plan spends no more."""
        left = self.budget - self.spend if self.budget else 0
        if self.used_up and (left > 0.05 * self.spend or self.reachable is False):
            return f"More of {self.used_up} would help most, but no more is available."
        if self.spend and left > 0.05 * self.spend:
            return f"Keep the other {money(left)}, which would add no clear gain."
        if self.budget and self.spend and (self.stops_paying or 0) > self.budget:
            return f"More stops paying at a spend of about {money(float(f'{self.stops_paying:.2g}'))}."
        return ""

    def _next_step(self) -> str:
        if self.fixed and not self.fix_helps:
            return (
                f"The fix is not forecast to raise {metric_in_words(self.metric)}, so these are without it."
            )
        if self.fixed and self.free["overall_accuracy"] < (self.min_overall or 0):
            return "Give the floor to fix, which keeps it if it can. To plan under it, pilot without fix."
        if self.fixed:
            return (
                "Once you have collected, run fix again." if self.spend else "Run fix to get the fixed model."
            )
        if self.is_weighted:
            by = {"resampling": ", applied by resampling", "sample_weight": ", passed as sample_weight"}
            again = ", and pilot again to tune them for the new counts" if self.spend else ""
            step = f"Train with the plan's weights{by.get(self.weighting or '', '')}{again}."
        elif self._remedy:
            step = "Train without weights."
        elif not self.knows_weights:
            step = "These runs never varied weights. Weighted runs would tell how much can be had for free."
            balanced = self.rivals.query("strategy == 'reweighting'")[self.metric].max()
            if balanced > self.before[self.metric] + WORTHWHILE and not self.min_overall:
                step += f" If the learner is typical, balanced weights alone give about {balanced:.0%}."
        elif self.min_overall:
            step = "No weights were found that help and keep the floor on overall accuracy."
        else:
            step = "Weights alone are not forecast to help."
        return (
            f"{step} A fix often gains more than weights: pilot with fix=True (--fix) to plan on top of it."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("records")
    return value.to_dict() if isinstance(value, pd.Series) else value


def metric_in_words(metric: str) -> str:
    return metric.replace("worst_group", "worst-group").replace("_", " ")


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
