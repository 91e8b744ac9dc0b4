"""The ways to get more data: samples bought by group, and items labelled from pools."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError
from shiftlens.forecasting.measurements import MAX_COUNT
from shiftlens.groups import BINARY, Floats, Groups, checked

ByGroup: TypeAlias = ArrayLike | Mapping[Any, Any]
SMALLEST_FIRST = "smallest group first"
_LEAST_ORDER = 5  # units of one offer; fewer are not worth anyone's trouble
_ROUNDED_RATES = 1.02
_SLACK = 1 + 1e-12  # 30 samples at 0.1 each fit a budget of 3


@dataclass(frozen=True)
class Pool:
    """Unlabelled items, whose group is known only once they are labelled.

    `cost` is that of one label. `rates` are the groups' shares of the items, in group order or by name; what
    is left of 1 is of no use, and None means the mix of the data in hand. `size` is the number of items, and
    None means no limit.
    """

    name: str
    cost: float
    rates: ByGroup | None = None
    size: float | None = None


@dataclass(frozen=True, eq=False)
class Offers:
    """A unit of offer i costs `cost[i]` and yields `rates[i]` samples. The pools come last."""

    rates: Floats
    cost: Floats
    limit: Floats
    pools: list[str]

    @classmethod
    def of(
        cls,
        groups: Groups,
        have: Floats,
        cost: ByGroup | None,
        available: ByGroup | None,
        pools: Sequence[Pool],
    ) -> Self:
        rows: list[tuple[Any, Any, Any]] = []
        if cost is not None or available is not None or not pools:
            costs = one_a_group("cost", 1 if cost is None else cost, groups, default=1)
            limits = one_a_group("available", _limited(available), groups, default=MAX_COUNT)
            rows += zip(np.eye(len(groups)), costs, limits, strict=True)
        for pool in pools:
            given = have / have.sum() if pool.rates is None else pool.rates
            rates = one_a_group(f"the rates of {pool.name}", given, groups, default=0)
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
            raise InputError("Every cost must be above 0. Count samples that are free among those you have.")
        return cls(rates, costs, np.floor(limits), names)

    @property
    def first_pool(self) -> int:
        """The number of offers by group, which is that of the groups or 0."""
        return len(self.cost) - len(self.pools)

    @property
    def has_open_pools(self) -> bool:
        return bool(self.limit[self.first_pool :].any())

    def limits(self, groups: Groups) -> dict[str, int]:
        """The units that can be had of each group or pool that has a limit."""
        names = [*groups.names[: self.first_pool], *self.pools]
        return {name: int(most) for name, most in zip(names, self.limit, strict=True) if most < MAX_COUNT}

    def pooled(self, units: Floats) -> Floats:
        """The samples of each group that the pools' labels are expected to find."""
        return units[..., self.first_pool :] @ self.rates[self.first_pool :]

    def added(self, units: Floats, kept: Floats | float = 1.0) -> Floats:
        """The samples of each group, when the share `kept` of those from pools is kept."""
        return kept * self.pooled(units) + (units[..., : self.first_pool] if self.first_pool else 0)

    def affordable(self, units: Floats, budget: float) -> np.ndarray:
        return (units @ self.cost <= budget * _SLACK) & (units >= 0).all(-1) & (units <= self.limit).all(-1)

    def bought(self, money: float) -> Floats:
        """The whole units of each offer alone that this much money pays for."""
        return np.minimum(np.floor(money / self.cost * _SLACK), self.limit)

    def filled(self, rule: Callable[[float], Floats], budget: float, most: float = 4 * MAX_COUNT) -> Floats:
        """The whole units where `rule`, which grows with its argument up to `most`, meets the budget."""
        low, high = 0.0, most
        for _ in range(64):
            middle = (low + high) / 2
            fits = rule(middle).clip(0, self.limit) @ self.cost <= budget
            low, high = (middle, high) if fits else (low, middle)
        exact = rule(low).clip(0, self.limit)
        units = np.floor(exact)
        left = budget * _SLACK - units @ self.cost
        for i in np.argsort(units - exact, kind="stable"):
            if exact[i] - units[i] > 1e-3 and self.cost[i] <= left:
                units[i], left = units[i] + 1, left - self.cost[i]
        return units

    def without_tokens(self, units: Floats) -> Floats:
        """The money for orders of a few units goes to the others. The smallest orders are dropped first."""
        spend = float(units @ self.cost)
        while len(tokens := np.flatnonzero((units > 0) & (units < _LEAST_ORDER))):
            dropped = tokens[np.argsort(units[tokens], kind="stable")[: (len(tokens) + 1) // 2]]
            kept = np.where(np.isin(np.arange(len(units)), dropped), 0, units)
            units = self.filled(kept.__mul__, spend, _LEAST_ORDER)
        return units

    def rivals(self, have: Floats, budget: float) -> dict[str, Floats]:
        """The units that the usual rules of thumb would get for the budget."""
        index = np.arange(len(self.cost))
        rules: dict[str, Callable[[float], Floats]] = {}
        if self.first_pool:
            groups, held = index < self.first_pool, np.pad(have, (0, len(self.pools)))
            rules["proportional"] = lambda total: total * held / have.sum()
            rules["equal"] = lambda each: np.where(groups, each, 0.0)
            rules[SMALLEST_FIRST] = lambda level: (level - held) * groups
        for i, name in enumerate(self.pools, self.first_pool):
            rules[f"only {name}"] = (index == i).astype(float).__mul__
        return {name: self.filled(rule, budget) for name, rule in rules.items()}


def _limited(amounts: Any) -> Any:
    """None and infinity mean unlimited."""
    if isinstance(amounts, Mapping):
        return {group: _limited(n) for group, n in amounts.items()}
    if hasattr(amounts, "map"):  # a Series keeps its index
        return amounts.map(_limited)
    if np.ndim(amounts):
        return [_limited(amount) for amount in amounts]
    return MAX_COUNT if amounts is None or amounts == np.inf else amounts


def one_a_group(name: str, values: Any, groups: Groups = BINARY, default: float | None = None) -> Floats:
    """In group order or by name. A single number stands for all groups."""
    array = groups.numbers(name, np.full(len(groups), values) if np.isscalar(values) else values, default)
    if array.ndim > 1:
        raise InputError(f"{name} needs one number for each of the {len(groups)} groups; got {array.shape}.")
    return array


def money(amount: float) -> str:
    return f"{amount:,.2f}".removesuffix(".00") if amount >= 1 or not amount else f"{amount:.3g}"
