"""The ways to get more data: samples bought by group, and items labelled from pools."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError
from shiftlens.forecasting.measurements import MAX_COUNT
from shiftlens.groups import BINARY, GROUPS, Floats, checked

ByGroup = ArrayLike | Mapping[str, Any]
_ROUNDED_RATES = 1.02
_SLACK = 1 + 1e-12  # 30 samples at 0.1 each fit a budget of 3


@dataclass(frozen=True)
class Pool:
    """Unlabelled items. `rates` are the groups' shares of them; what is left of 1 is of no use."""

    name: str
    cost: float  # of one label
    rates: ByGroup
    size: float | None = None  # unlimited if not given


@dataclass(frozen=True, eq=False)
class Offers:
    """A unit of offer i costs `cost[i]` and yields `rates[i]` samples. The pools come last."""

    rates: Floats
    cost: Floats
    limit: Floats
    pools: list[str]

    @classmethod
    def of(cls, cost: ByGroup | None, available: ByGroup | None, pools: Sequence[Pool]) -> Self:
        rows: list[tuple[Any, Any, Any]] = []
        if cost is not None or available is not None or not pools:
            costs = four_numbers("cost", 1 if cost is None else cost)
            rows += zip(np.eye(4), costs, four_numbers("available", _limited(available)), strict=True)
        for pool in pools:
            rates = four_numbers(f"the rates of {pool.name}", pool.rates)
            if not 0 < rates.sum() <= _ROUNDED_RATES:
                raise InputError(
                    f"The rates of {pool.name} add up to {rates.sum():g}; give shares that add up to 1, "
                    "as in 0.73,0.04,0.01,0.22."
                )
            price = checked(f"the cost of {pool.name}", pool.cost, 0)
            size = checked(f"the size of {pool.name}", _limited(pool.size), 0)
            rows.append((rates / max(1, rates.sum()), price, size))
        names = [pool.name for pool in pools]
        if len(set(names)) < len(names):
            raise InputError("Two pools have the same name; rename one.")
        rates, costs, limits = (np.array(column, dtype=float) for column in zip(*rows, strict=True))
        if costs.min() <= 0:
            raise InputError("Every cost must be above 0. Count samples that are free in `have`.")
        return cls(rates, costs, np.floor(limits), names)

    @property
    def by_group(self) -> bool:
        return len(self.cost) > len(self.pools)

    def affordable(self, units: Floats, budget: float) -> np.ndarray:
        return (units @ self.cost <= budget * _SLACK) & (units >= 0).all(-1) & (units <= self.limit).all(-1)

    def bought(self, money: Floats) -> Floats:
        """The whole units of each offer that this much money for it pays for."""
        return np.floor(money / self.cost * _SLACK)

    def filled(self, rule: Callable[[float], Floats], budget: float) -> Floats:
        """The whole units where `rule`, which grows with its argument, meets the budget or the limits."""
        low, high = 0.0, 4 * MAX_COUNT
        for _ in range(64):
            middle = (low + high) / 2
            fits = rule(middle).clip(0, self.limit) @ self.cost <= budget
            low, high = (middle, high) if fits else (low, middle)
        exact = rule(low).clip(0, self.limit)
        units = np.floor(exact)
        for i in np.argsort(units - exact, kind="stable"):
            more = units + (np.arange(len(units)) == i)
            if exact[i] > units[i] and self.affordable(more, budget):
                units = more
        return units

    def rivals(self, have: Floats, budget: float) -> dict[str, Floats]:
        """The units that the usual rules of thumb would get for the budget."""
        index = np.arange(len(self.cost))
        rules: dict[str, Callable[[float], Floats]] = {}
        if self.by_group:
            groups, held = index < 4, np.pad(have, (0, len(self.pools)))
            rules["proportional"] = lambda total: total * held / have.sum()
            rules["equal"] = lambda each: np.where(groups, each, 0.0)
            rules["smallest group first"] = lambda level: (level - held) * groups
        for i, name in enumerate(self.pools, len(index) - len(self.pools)):
            if len(index) > 1:
                rules[f"only {name}"] = (index == i).astype(float).__mul__
        return {name: self.filled(rule, budget) for name, rule in rules.items()}


def _limited(amounts: Any) -> Any:
    """None and infinity mean unlimited."""
    if isinstance(amounts, Mapping):
        return dict.fromkeys(GROUPS, MAX_COUNT) | {group: _limited(n) for group, n in amounts.items()}
    if isinstance(amounts, list | tuple | np.ndarray):
        return [_limited(amount) for amount in amounts]
    if hasattr(amounts, "keys"):
        return _limited(dict(amounts) if set(amounts.keys()) <= set(GROUPS) else list(amounts))
    return MAX_COUNT if amounts is None or amounts == np.inf else amounts


def four_numbers(name: str, values: Any) -> Floats:
    """One for each group; a single number stands for all four."""
    array = BINARY.numbers(name, np.full(4, values) if np.isscalar(values) else values)
    if array.ndim > 1:
        raise InputError(
            f"{name} needs four numbers, for groups {', '.join(GROUPS)}; got shape {array.shape}."
        )
    return array
