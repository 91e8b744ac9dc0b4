"""Finding the best samples and weights for a budget, and for a ladder of budgets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.optimize import minimize

from shiftlens.forecasting.calibration import OVERALL, WGA
from shiftlens.groups import Floats
from shiftlens.planning.objective import Choice, Objective
from shiftlens.planning.offers import _LEAST_ORDER, SMALLEST_FIRST

_FIRST_RUNG = 1e-4  # of the samples on the last
_ROUGH, _FINE = 25, 150  # steps of the optimiser
_FEW_OFFERS = 8  # for which single units are worth trading
_WORTH_DISCARDING = 0.005  # of accuracy
_DOUBTFUL_TO_CLEAR = (1.5, 3.5)  # leads over the rule, in multiples of the misfit to the runs
_MILDER = (1, 0.97, 0.93, 0.87, 0.8, 0.7, 0.5, 0.3)
_BEYOND_THE_RUNS = 0.3  # how far log weights may leave the range that was tried


@dataclass(frozen=True, eq=False)
class Ladder:
    """Budgets that double, after 0, with nearly the best choice for each, and its value."""

    budgets: Floats
    choices: list[Choice]
    values: Floats

    def at(self, budget: float) -> Choice:
        """Between two rungs, in whole units and so within the budget."""
        place = np.interp(budget, self.budgets, np.arange(len(self.budgets)))
        below, above, share = self.choices[int(place)], self.choices[int(np.ceil(place))], place % 1
        units, kept, log_weights = (
            low + share * (high - low) for low, high in zip(below, above, strict=True)
        )
        return Choice(np.floor(units + 1e-9), kept if below.units.any() else above.kept, log_weights)


@dataclass(frozen=True, eq=False)
class Search:
    objective: Objective
    weighted: bool  # whether it may choose weights
    for_free: float = 0.0  # the value of the best choice that costs nothing

    def best(self, budget: float, near: Choice, *, rough: bool = False) -> Choice:
        """More of a common group can do harm, so the best choice may leave money unspent."""
        objective, offers = self.objective, self.objective.offers
        near = near if self.weighted else near._replace(log_weights=0 * near.log_weights)
        by_rule = offers.rivals(objective.have, budget)
        rules = [objective.plain(units) for units in by_rule.values() if units.any()]
        starts = [self._whole(near, budget, stretch=True), *(near._replace(units=r.units) for r in rules)]
        start = max(
            starts, key=lambda choice: objective.smooth(choice, objective.floor)[0] + choice.units.any()
        )
        found = self._above_the_floor(start, budget, _ROUGH if rough else _FINE)
        candidates = [found, self._whole(found, budget, stretch=True), self._whole(near, budget), *rules]
        if offers.has_open_pools:
            everything = found._replace(kept=np.ones_like(found.kept))
            lost = np.subtract(*objective.values([found, everything]))
            candidates = [everything, *candidates[2:]] if lost < _WORTH_DISCARDING else candidates
        best = self._pick([*candidates, objective.plain()])
        if self.weighted and budget and objective.metric == WGA and offers.first_pool:
            best = self._pick(
                [self._hedged(best, by_rule[SMALLEST_FIRST], budget), self._whole(near, budget)]
            )
        elif np.count_nonzero(offers.limit) <= _FEW_OFFERS and not rough:
            best = self._traded(best, budget)
        return self.tidied(best)

    def tidied(self, choice: Choice) -> Choice:
        return choice._replace(units=self.objective.offers.without_tokens(choice.units))

    def ladder(self, free: Choice, most: float) -> Ladder:
        """The last rung pays for `most` samples from every pool or four groups, or twice for all there is.

        Rungs are powers of two, so that an offer which is never taken does not move them.
        """
        offers, groups = self.objective.offers, len(self.objective.have)
        each = most * np.where(np.arange(len(offers.cost)) < offers.first_pool, min(1, 4 / groups), 1)
        capped = replace(offers, limit=np.minimum(offers.limit, np.ceil(each / offers.rates.sum(1))))
        top = float(capped.limit @ capped.cost) * (2 if (capped.limit == offers.limit).all() else 1)
        search, budgets, choices = (
            replace(self, objective=replace(self.objective, offers=capped)),
            [0.0],
            [free],
        )
        if top:
            first = min(top / 4, max(_FIRST_RUNG * most, _LEAST_ORDER) * capped.cost[capped.limit > 0].min())
            for budget in 2 ** np.arange(np.ceil(np.log2(first)), np.ceil(np.log2(top)) + 1):
                is_same = (capped.bought(budget / 4) == capped.bought(budget)).all()  # all else is too dear
                choices.append(choices[-1] if is_same else search.best(budget, choices[-1], rough=True))
                budgets.append(budget)
        return Ladder(np.array(budgets), choices, self.objective.values(choices))

    def cheapest(self, reaches: Callable[[Choice], bool], short: Choice, enough: Choice) -> Choice:
        """The cheapest choice that `reaches`, from one that falls short and one that does not."""
        cost = self.objective.offers.cost

        def suffices(choice: Choice) -> bool:
            return reaches(self.tidied(choice))

        found = self.tidied(_first_to_reach(suffices, short, enough))
        for _ in range(2):
            improved = self.best(float(found.units @ cost), found, rough=True)
            if reaches(improved):
                found = self.tidied(_first_to_reach(suffices, short, improved))
        return found

    def _hedged(self, best: Choice, smallest_first: Floats, budget: float) -> Choice:
        """Drawn back towards filling the smallest groups with balanced weights, unless it is clearly ahead.

        A search exploits the model's errors, and most of all in weights for counts that no run has had.
        At least half of the forecast gain from spending is kept.
        """
        objective = self.objective
        rule = objective.balanced(objective.plain(smallest_first))
        ahead, behind = objective.values([best, rule])
        trust = np.interp((ahead - behind) / objective.calibration.misfit, _DOUBTFUL_TO_CLEAR, (0, 1))
        counts, weights = objective.training_sets([rule, best])

        def blend(share: float) -> Choice:
            totals = np.array([1 - share, share]) @ np.log((counts + 1) * weights)
            mixed = self._whole(best._replace(units=rule.units + share * (best.units - rule.units)), budget)
            mixed = mixed._replace(log_weights=totals - np.log(objective.training_set(mixed)[0] + 1))
            return mixed._replace(log_weights=np.log(objective.training_set(mixed)[1]))

        blends = [blend(share) for share in np.linspace(trust, 1, 6)]
        # A value below 0 misses the floor on overall accuracy.
        enough = objective.values(blends) >= max((ahead + self.for_free) / 2, min(ahead, 0))
        return blends[enough.argmax()] if enough.any() else best

    def _above_the_floor(self, start: Choice, budget: float, steps: int) -> Choice:
        """The floor is only a penalty to the optimiser, so it is raised until the forecast clears it."""
        objective, floor = self.objective, self.objective.floor
        for _ in range(3):
            start = self._whole(self._climbed(start, budget, floor, steps), budget)
            overall = objective.calibration.expected(*objective.training_sets([start]))[0, OVERALL]
            if overall >= objective.floor:
                return start
            floor += objective.floor - overall + 3e-4
        # Milder weights may clear what is left.
        return self._pick([start._replace(log_weights=share * start.log_weights) for share in _MILDER])

    def _climbed(self, start: Choice, budget: float, floor: float, steps: int) -> Choice:
        """L-BFGS on the logs of the amounts, with a penalty for overspending that `_whole` then undoes."""
        objective, offers = self.objective, self.objective.offers
        most, cuts = offers.bought(budget), np.cumsum([len(part) for part in start[:2]])
        scale = np.minimum(offers.rates @ objective.have + 3, most + 1)
        slopes = objective.smooth(start, 0)[1]
        worth = np.abs(slopes.units) @ start.units + 1e-3 * np.abs(slopes.log_weights).sum() + 1e-9

        def choice_at(x: Floats) -> Choice:
            amounts, kept, log_weights = np.split(x, cuts)
            return Choice(scale * np.expm1(amounts), kept, log_weights)

        def cost(x: Floats) -> tuple[float, Floats]:
            choice = choice_at(x)
            value, slopes = objective.smooth(choice, floor)
            spend = max(float(choice.units @ offers.cost), budget, 1e-300)
            excess = np.log(spend / budget) if budget else 0.0
            by_units = (slopes.units - 20 * worth * excess * offers.cost / spend) * (scale + choice.units)
            gradient = np.r_[by_units, slopes.kept, slopes.log_weights]
            # The slope of what cannot move would still upset the optimiser's idea of the curvature.
            return -100 * (value - 10 * worth * excess**2), -100 * gradient * can_move

        tried = np.log(objective.calibration.runs.weights)
        reach = (tried.min() - _BEYOND_THE_RUNS, tried.max() + _BEYOND_THE_RUNS) if self.weighted else (0, 0)
        bounds = [(0, end) for end in np.log1p(most / scale)]
        bounds += [(0 if offers.has_open_pools else 1, 1)] * len(start.kept) + [reach] * len(start.kept)
        x = np.r_[np.log1p(start.units / scale), start.kept, start.log_weights]
        can_move = np.array([low < high for low, high in bounds])
        if not can_move.any():
            return start
        options = {"maxiter": steps, "maxls": 8, "ftol": 2e-4 / steps**2, "gtol": 1e-7}
        return choice_at(minimize(cost, x, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)

    def _whole(self, choice: Choice, budget: float, *, stretch: bool = False) -> Choice:
        """Whole units within the budget, in the same proportions. With `stretch`, for all of it."""
        units = self.objective.offers.filled(choice.units.__mul__, budget, 1e6 if stretch else 1)
        return choice._replace(units=units)

    def _traded(self, choice: Choice, budget: float) -> Choice:
        """Swap single units for as long as that helps."""
        offers, purse = self.objective.offers, len(choice.units)
        for _ in range(12):
            candidates = [choice]
            for source, sink in permutations(range(purse + 1), 2):
                units = choice.units.copy()
                if source != purse:
                    units[source] -= np.ceil(offers.cost[sink] / offers.cost[source]) if sink != purse else 1
                if sink != purse:
                    units[sink] += max(
                        1, offers.bought(budget - float(units @ offers.cost))[sink] * (source != purse)
                    )
                if offers.affordable(units, budget):
                    candidates.append(choice._replace(units=units))
            if (best := self._pick(candidates)) is choice:
                break
            choice = best
        return choice

    def _pick(self, candidates: list[Choice]) -> Choice:
        """The best forecast; among equals, the cheapest."""
        candidates = sorted(candidates, key=lambda choice: choice.units @ self.objective.offers.cost)
        return candidates[self.objective.values(candidates).round(9).argmax()]


def _first_to_reach(reaches: Callable[[Choice], bool], short: Choice, enough: Choice) -> Choice:
    """By bisection on the line between them."""
    line, low, high, found = Ladder(np.array([0.0, 1.0]), [short, enough], np.empty(2)), 0.0, 1.0, enough
    while (high - low) * np.abs(enough.units - short.units).max() > 0.5:
        middle = (low + high) / 2
        if reaches(choice := line.at(middle)):
            high, found = middle, choice
        else:
            low = middle
    return found
