"""The ways to get more data: samples bought by group, and items labelled from pools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from shiftlens.errors import InputError
from shiftlens.forecasting.measurements import MAX_COUNT
from shiftlens.groups import BINARY, Floats, Groups, checked

ByGroup: TypeAlias = ArrayLike | Mapping[Any, Any]
LEAST_ORDER = 5  # units of one offer; fewer are not worth anyone's trouble
HORIZON = 100  # no offer adds more than this many times the data in hand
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

    def limits(self, groups: Groups) -> dict[str, int]:
        """The units that can be had of each group or pool that has a limit."""
        offers = zip(self._names(groups), self.limit, strict=True)
        return {name: int(most) for name, most in offers if most < MAX_COUNT}

    def used_up(self, units: Floats, groups: Groups) -> list[str]:
        """The groups and pools of which these units take all."""
        return list(compress(self._names(groups), (units > 0) & (units >= self.limit)))

    def _names(self, groups: Groups) -> list[str]:
        return [*groups.names[: self.first_pool], *self.pools]

    def from_pools(self, units: Floats) -> Floats:
        """The samples of each group that the pools' labels are expected to find."""
        return units[..., self.first_pool :] @ self.rates[self.first_pool :]

    def added(self, units: Floats) -> Floats:
        """The samples of each group that these units give."""
        return self.from_pools(units) + (units[..., : self.first_pool] if self.first_pool else 0)

    def fill(self, have: Floats, shares: Floats, spends: Floats) -> Floats:
        """For each row of `shares` and its spend, the units that raise what you `have` towards those shares.

        The money for an order of only a few units goes to the others, and the smallest are dropped first.
        """
        held = np.r_[have[: self.first_pool], np.zeros(len(self.pools))]
        units = self._to_level(held, shares, spends, np.where(self.limit < LEAST_ORDER, 0, self.limit))
        while (is_small := (units > 0) & (units < LEAST_ORDER)).any():
            rank = np.where(is_small, units, np.inf).argsort(axis=1, kind="stable").argsort(axis=1)
            is_kept = (units > 0) & (rank >= is_small.sum(axis=1, keepdims=True) / 2)
            rows = is_small.any(axis=1)
            units[rows] = self._to_level(held, shares[rows], spends[rows], self.limit * is_kept[rows])
        return units

    def _to_level(self, held: Floats, shares: Floats, spends: Floats, limit: Floats) -> Floats:
        """Whole units of level × shares − held, at the highest level that each spend pays for."""
        low, high = np.full((len(spends), 1), -30.0), np.full((len(spends), 1), 70.0)  # logs of the level
        for _ in range(48):
            middle = (low + high) / 2
            fits = np.clip(np.exp(middle) * shares - held, 0, limit) @ self.cost <= spends
            low, high = np.where(fits[:, None], middle, low), np.where(fits[:, None], high, middle)
        exact = np.clip(np.exp(low) * shares - held, 0, limit)
        units = np.floor(exact)
        # What is left pays for one more of the offers with the largest remainders.
        left = spends * _SLACK - units @ self.cost
        rows = np.arange(len(spends))
        for offer in np.argsort(units - exact, axis=1, kind="stable").T:
            is_added = (exact[rows, offer] - units[rows, offer] > 1e-3) & (self.cost[offer] <= left)
            units[rows, offer] += is_added
            left -= is_added * self.cost[offer]
        return units

    def rules_of_thumb(self, have: Floats, budget: float) -> dict[str, Floats]:
        """The units that each of the usual rules would get for the budget."""
        offers = np.arange(len(self.cost))
        rules = {}
        if self.first_pool:
            is_group = offers < self.first_pool
            held = np.r_[have, np.zeros(len(self.pools))]
            rules["proportional"] = 0 * held, held
            rules["equal"] = 0 * held, is_group
            rules["smallest group first"] = held, is_group
        for offer, name in enumerate(self.pools, self.first_pool):
            rules[f"only {name}"] = 0 * offers, offers == offer
        return {
            name: self._to_level(start, shares[None], np.array([budget]), self.limit)[0]
            for name, (start, shares) in rules.items()
        }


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
