"""A plan of which data to collect next, and how it is put into words."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

from shiftlens.groups import GROUPS, Ints

ADDED = [f"add_{group}" for group in GROUPS]
WORTHWHILE = 0.01  # the least gain for which doubling the spend still pays
HORIZON = 100  # the search stops at this many times the data in hand, from each group or pool


@dataclass(frozen=True, eq=False)
class Plan:
    """Accuracies run from 0 to 1 and intervals are 90%. `print(plan)` says it in words.

    `curve` (accuracy against spend) and `rivals` (a row a strategy) have `spend`, add_00 … add_11 and the
    columns of a forecast.
    """

    add: Ints  # samples of each group; from pools, the expected yield
    labels: dict[str, int]  # items to label from each pool
    spend: float
    metric: str
    gain: float
    gain_interval: tuple[float, float]  # between a run on today's data and a run after the plan
    stops_paying: float | None  # the spend at which doubling it gains under a point; None if not found
    budget: float | None
    target: float | None
    reachable: bool | None  # whether the forecast reaches the target; None without one
    chance: float | None  # that one run after the plan measures at least the target
    ceiling: float  # the best forecast with all that is available, up to `HORIZON`
    warnings: list[str]
    before: pd.Series = field(repr=False)
    forecast: pd.Series = field(repr=False)
    curve: pd.DataFrame = field(repr=False)
    rivals: pd.DataFrame = field(repr=False)

    def __str__(self) -> str:
        sentences = [self._verdict(), self._action(), self._effect(), self._limit(), self._for_free()]
        return " ".join(filter(None, sentences))

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self))}</p>"

    def record(self) -> dict[str, Any]:
        """Everything as plain values, with the forecast after the plan also at the top level."""
        series = {name: getattr(self, name).to_dict() for name in ("before", "forecast")}
        tables = {name: getattr(self, name).to_dict("records") for name in ("rivals", "curve")}
        return (
            {"add": None, "summary": str(self)}
            | series["forecast"]
            | vars(self)
            | series
            | tables
            | {"add": self.add.tolist()}
        )

    @property
    def _metric_name(self) -> str:
        return self.metric.replace("worst_group", "worst-group").replace("_", " ")

    def _verdict(self) -> str:
        if self.reachable is not False:
            return ""
        return (
            f"The target of {self.target:.1%} cannot be reached: the best forecast, with what is "
            f"available and up to {HORIZON} times the data, is {self.ceiling:.1%}."
        )

    def _action(self) -> str:
        if not self.spend:
            reason = "the target is already met" if self.reachable else "what can be had is not worth adding"
            return f"Add nothing: {reason}."
        samples = _listed([f"{n:,} of group {g}" for g, n in zip(GROUPS, self.add, strict=True) if n])
        labels = _listed([f"{n:,} items from {name}" for name, n in self.labels.items() if n])
        left = self.budget - self.spend if self.budget else 0
        rest = f" The other {money(left)} buys nothing that helps." if left > 0.05 * self.spend else ""
        if labels:
            expected = samples or "less than a sample"
            return f"Label {labels}, for {money(self.spend)} in all, and expect {expected}.{rest}"
        return f"Add {samples}, for {money(self.spend)}.{rest}"

    def _effect(self) -> str:
        after, low, high = (self.forecast[self.metric + end] for end in ("", "_low", "_high"))
        forecast = f"{after:.1%} (90% interval {low:.1%} to {high:.1%})"
        chance = (
            "" if not self.reachable else f" One run has a {self.chance:.0%} chance of meeting the target."
        )
        if not self.spend:
            return f"The forecast {self._metric_name} is {forecast}.{chance}"
        least, most = (100 * end for end in self.gain_interval)
        return (
            f"That takes {self._metric_name} from {self.before[self.metric]:.1%} to {forecast}, a gain of "
            f"{100 * self.gain:.1f} points ({least:.1f} to {most:.1f}).{chance}"
        )

    def _limit(self) -> str:
        if self.stops_paying is None:
            return f"More data keeps paying as far as the search goes, {HORIZON} times today's."
        if not self.stops_paying:
            return "No doubling of the spend gains as much as one point."
        rounded = money(float(f"{self.stops_paying:.2g}"))
        return f"More stops paying at a spend of about {rounded}: doubling that gains less than one point."

    def _for_free(self) -> str:
        reweighted = self.rivals.set_index("strategy").loc["reweighting", self.metric]
        if reweighted < self.before[self.metric] + WORTHWHILE:
            return ""
        return f"Reweighting the groups you have, at no cost, is forecast to give {reweighted:.1%}."


def money(amount: float) -> str:
    return f"{amount:,.2f}".removesuffix(".00") if amount >= 1 or not amount else f"{amount:.3g}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
