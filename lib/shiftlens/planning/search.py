"""Finding the whole numbers of units to buy that maximise a forecast."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from shiftlens.groups import Floats
from shiftlens.planning.offers import Offers

_MOST_RUNGS = 24
_FIRST_RUNG = 1e-4  # of the samples on the last
_NEGLIGIBLE = 1e-6  # of accuracy


@dataclass(frozen=True, eq=False)
class Search:
    offers: Offers
    have: Floats
    score: Callable[[Floats], Floats]  # of units, (candidates, offers)

    def best(self, budget: float, starts: list[Floats], finest: float = 0.0) -> tuple[Floats, float]:
        """Move money between offers, and into or out of the purse, in ever smaller amounts.

        It stops at `finest` of the spend, or at single units. More of a common group can do harm, so the best
        plan may leave money unspent.
        """
        offers = self.offers
        units, value = self._pick(np.array([*starts, *offers.rivals(self.have, budget).values()]), budget)
        amount = min(budget, float(offers.limit @ offers.cost)) / 4
        smallest = max(amount * 4 * finest, offers.cost.min() / 2)
        amount = max(amount, smallest)
        for _ in range(200):
            moved, moved_value = self._pick(np.vstack([units, self._moves(units, amount, budget)]), budget)
            gain, units, value = moved_value - value, moved, moved_value
            if gain < (3e-4 if finest else _NEGLIGIBLE):
                amount /= 2 if gain > 0 else 3
                if amount < smallest:
                    break
        return units, value

    def ladder(self, most: float) -> tuple[Floats, Floats, Floats]:
        """Budgets that double, after 0, with nearly the best units and score for each.

        The last pays for `most` samples from every offer, or twice over for all there is.
        """
        capped = replace(
            self.offers, limit=np.minimum(self.offers.limit, np.ceil(most / self.offers.rates.sum(1)))
        )
        top = capped.limit @ capped.cost * (2 if (capped.limit == self.offers.limit).all() else 1)
        budgets = top / 2.0 ** np.arange(_MOST_RUNGS)[::-1]
        cheapest = capped.cost.min()
        budgets = np.r_[0, budgets[budgets >= max(cheapest, min(top / 4, _FIRST_RUNG * most * cheapest))]]
        search = replace(self, offers=capped)
        rungs = [np.zeros(len(self.offers.cost))]
        values = [float(self.score(rungs[0][None])[0])]
        for budget in budgets[1:]:
            starts = [rungs[-1], np.minimum(2 * rungs[-1], capped.limit)]
            units, value = search.best(budget, starts, finest=0.015)
            rungs.append(units)
            values.append(value)
        return budgets, np.array(rungs), np.array(values)

    def cheapest(self, target: float, short: Floats, enough: Floats) -> Floats:
        """The cheapest units that reach `target`, from units that fall short and units that do not."""
        units = self._first_to_reach(target, short, enough)
        for _ in range(2):
            improved, _ = self.best(float(units @ self.offers.cost), [units], finest=0.01)
            units = self._first_to_reach(target, np.zeros_like(units), improved)
        return units

    def _first_to_reach(self, target: float, short: Floats, enough: Floats) -> Floats:
        while np.abs(enough - short).max() > 1:
            line = np.ceil(np.linspace(short, enough, 9))
            first = np.r_[False, self.score(line[1:-1]) >= target, True].argmax()
            short, enough = line[first - 1], line[first]
        return enough

    def _moves(self, units: Floats, amount: float, budget: float) -> Floats:
        cost, limit = self.offers.cost, self.offers.limit
        purse, moves = len(units), []
        for source, sink in permutations(range(purse + 1), 2):
            moved = units.copy()
            if source != purse:
                # Enough for one unit of the sink, however dear.
                needed = max(amount, cost[sink] if sink != purse else 0)
                moved[source] -= min(units[source], np.ceil(needed / cost[source]))
            if sink != purse:
                spare = budget - moved @ cost
                wanted = np.ceil(amount / cost[sink]) if source == purse else np.inf
                moved[sink] += min(self.offers.bought(spare)[sink], wanted, limit[sink] - units[sink])
            if source == purse or moved[source] < units[source]:
                moves.append(moved)
        return np.array(moves)

    def _pick(self, candidates: Floats, budget: float) -> tuple[Floats, float]:
        """The best affordable candidate; among equals, the cheapest."""
        candidates = np.unique(candidates[self.offers.affordable(candidates, budget)], axis=0)
        candidates = candidates[np.argsort(candidates @ self.offers.cost, kind="stable")]
        values = self.score(candidates)
        return candidates[values.argmax()], float(values.max())
