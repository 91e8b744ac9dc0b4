"""Working out which data to collect next, and how to weight it: for a budget, or to reach a target."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from shiftlens.forecasting import advice
from shiftlens.forecasting.calibration import AA, OVERALL, WGA, Calibration, interval
from shiftlens.forecasting.response import with_mean_one
from shiftlens.groups import Floats, Ints
from shiftlens.planning import rivals
from shiftlens.planning._worth import Worth, is_guessing, paired_outcomes, rows_to_evaluate
from shiftlens.planning.objective import Choice, Goal, Objective
from shiftlens.planning.offers import _LEAST_ORDER, Offers
from shiftlens.planning.plan import _NOTICEABLE, HORIZON, WORTHWHILE, Plan, money
from shiftlens.planning.search import Ladder, Search

_CURVE_POINTS = 21
_NEARLY_ALL = 0.9  # of what is available; the search stops a little short of a limit
_CONTRADICTION = 0.1  # of accuracy
_SEARCH_NOISE = 0.002


def best_weights(objective: Objective) -> Choice:
    """For the data in hand."""
    if not objective.calibration.weights_act:
        return objective.plain()
    halfway = objective.plain()._replace(log_weights=-np.log(objective.have + 1) / 2)
    start = halfway._replace(log_weights=np.log(objective.training_set(halfway)[1]))
    return Search(objective, weighted=True).best(0, start)


def make_plan(
    calibration: Calibration, have: Floats, offers: Offers, goal: Goal, held_out: bool = False
) -> Plan:
    """Choices are compared on new data. The plan's older fields are for the runs' own evaluation rows.

    `held_out` says that those rows were taken out of the data in hand.
    """
    fixed = calibration.runs.fixed
    if fixed and not _fix_helps(calibration, offers, have, goal):
        calibration = calibration.unfixed  # `fix` would leave the model as it is
    calibration, runs = calibration.anchored(have), calibration.runs
    on_own_rows = Objective(calibration, offers, have, goal.column, goal.min_overall or 0.0)
    objective = replace(on_own_rows, calibration=replace(calibration, fills_in=False), fresh=True)
    lacking = rows_to_evaluate(runs.usual_test_counts * runs.measured, have, held_out)
    worth = Worth(objective, *_free_remedy(objective), lacking)
    free, open_to = worth.free, _open_offers(objective, goal)
    # No money goes to a target that only the bad luck of the evaluation rows leaves unmet.
    is_met_anyway = _reaches(objective, goal, free) and not _reaches(on_own_rows, goal, free)
    judge = objective if fixed or is_met_anyway else on_own_rows
    choice, reachable, evaluate, ladder = _decided(worth, judge, goal, open_to)
    # A pool that goes unused has still steered the search, so that is done again without it.
    unused = open_to & (choice.units == 0) & (np.arange(len(open_to)) >= offers.first_pool)
    if unused.any() and choice.units.any():
        choice, reachable, evaluate, ladder = _decided(worth, judge, goal, open_to & ~unused)
    spend, stops_paying = float(choice.units @ offers.cost), _stops_paying(ladder, offers)

    scale = goal.budget or spend or stops_paying or ladder.budgets[min(6, len(ladder.budgets) - 1)]
    path = _through(ladder, choice, spend) if spend else ladder
    steps = np.linspace(0, 2, _CURVE_POINTS) * scale
    along = [Search(objective, False).tidied(path.at(step)) for step in np.union1d(steps, spend)]
    along = _without_dips(objective, along, spend)
    new, own = (
        _forecasts(view, goal, free, choice, along, steps[::2], ladder) for view in (objective, on_own_rows)
    )
    paid_gain = float(new["forecast"][goal.metric] - new["free"][goal.metric]) if spend else 0.0
    gains = worth.gains(choice) if spend else np.zeros(1)
    counts, weights = objective.training_set(choice)
    tried = choice if spend or not goal.budget else ladder.at(goal.budget)
    used_up = _used_up(objective, tried) if open_to.any() else ""
    return Plan(
        add=np.round(counts - have).astype(np.int64),
        labels=dict(zip(offers.pools, map(int, choice.units[offers.first_pool :]), strict=True)),
        spend=spend,
        paid_gain=paid_gain,
        paid_gain_interval=_around(paid_gain, gains),
        paid_gain_chance=float(np.mean(gains > 0)),
        evaluate=evaluate,
        stops_paying=stops_paying,
        reachable=reachable,
        chance=None if goal.target is None else _chance(judge, goal.target, choice),
        warnings=_warnings(objective, choice, own["forecast"]["overall_accuracy"]),
        groups=runs.groups,
        have=have.astype(np.int64) if (have % 1 == 0).all() else have,
        mix=calibration.shares(have),
        cost=offers.cost[: offers.first_pool] if offers.first_pool else np.full(len(have), np.nan),
        discard=np.round((1 - choice.kept) * offers.pooled(choice.units)).astype(np.int64),
        weights=weights,
        free_weights=objective.training_set(free)[1],
        knows_weights=runs.vary_weights,
        fixed=fixed,
        fix_helps=runs.fixed,
        measured_now=_measured_now(objective.calibration.unfixed, have, goal.column),
        why_nothing="" if spend else _why_nothing(objective, goal, choice, reachable, used_up),
        used_up=used_up,
        _target_on_new_data=judge.fresh,
        _new_data=new,
        **own,
        **vars(goal),
    )


def _fix_helps(calibration: Calibration, offers: Offers, have: Floats, goal: Goal) -> bool:
    both = (
        Objective(own, offers, have, goal.column, 0.0, True) for own in (calibration, calibration.unfixed)
    )
    with_it, without = (objective.expected([objective.plain()])[0] for objective in both)
    return bool(with_it > without)


def _fix_breaks_floor(objective: Objective) -> bool:
    """The runs' fix had no floor, so they cannot say what a purchase adds to a fix that keeps one."""
    return objective.calibration.runs.fixed and objective.values([objective.plain()])[0] < 0


def _size(objective: Objective) -> float:
    return max(objective.have.sum(), objective.calibration.runs.sizes.max())


def _open_offers(objective: Objective, goal: Goal) -> np.ndarray:
    """None if the runs are no evidence for spending, as when the theory alone speaks for a group."""
    offers, runs = objective.offers, objective.calibration.runs
    is_open = offers.limit > 0
    if not is_open.any() or is_guessing(runs) or runs.filled_in.any() or _fix_breaks_floor(objective):
        return np.zeros(len(is_open), bool)
    if goal.budget is None:
        return is_open
    # A price far beyond the question would stretch the ladder, and be where more stops paying.
    dearest = max(2 * goal.budget, HORIZON * _size(objective) * offers.cost[is_open].min())
    return is_open & (offers.cost <= dearest)


def _decided(
    worth: Worth, judge: Objective, goal: Goal, open_to: np.ndarray
) -> tuple[Choice, bool | None, Ints, Ladder]:
    """The choice, whether it meets any target, the evaluation rows to label first, and its ladder."""
    objective, offers, calibration = worth.objective, judge.offers, judge.calibration
    buying = replace(objective, offers=replace(offers, limit=offers.limit * open_to))
    search = Search(buying, calibration.weights_act, worth.to_beat)
    ladder = search.ladder(worth.free, HORIZON * _size(objective))
    stops_paying = _stops_paying(ladder, offers)
    evaluate, reachable = worth.lacking * calibration.runs.filled_in, None
    if goal.budget is None:
        choice, reachable = _for_target(search, ladder, worth, judge, goal, stops_paying)
    else:
        best = search.best(goal.budget, ladder.at(goal.budget))
        cheaper = ladder.choices[: np.searchsorted(ladder.budgets, goal.budget, side="right")]
        choice = worth.cheapest_of([*cheaper, best], stops_paying)
        if not choice.units.any() and not evaluate.any():
            evaluate = _if_affordable(worth.to_evaluate(best), offers, goal.budget)
    if not choice.units.any():
        choice = objective.plain() if _reaches(judge, goal, objective.plain()) else worth.free
    return choice, reachable, evaluate, ladder


def _stops_paying(ladder: Ladder, offers: Offers) -> float | None:
    return _where_gains_end(
        np.array([choice.units @ offers.cost for choice in ladder.choices]), ladder.values
    )


def _if_affordable(rows: Ints, offers: Offers, budget: float) -> Ints:
    units = np.pad(rows.astype(float), (0, len(offers.pools)))
    return rows if offers.first_pool and offers.affordable(units, budget) else 0 * rows


def _forecasts(
    objective: Objective,
    goal: Goal,
    free: Choice,
    choice: Choice,
    along: list[Choice],
    budgets: Floats,
    ladder: Ladder,
) -> dict[str, Any]:
    """The fields of a plan that depend on the test set."""
    calibration, plain, groups = objective.calibration, objective.plain(), objective.calibration.runs.groups
    others = {"planned weights": free} if calibration.weights_act else {}
    spend = float(choice.units @ objective.offers.cost) if goal.budget is None else goal.budget
    table = rivals.rivals(objective, spend, choice, others)
    rows = table.drop(columns=["spend", "keeps_floor", *groups.columns("add"), *groups.columns("weight")])
    before, after = rows.loc["nothing"], rows.loc["plan"]
    possible_before, possible_after = paired_outcomes(objective, plain, choice)[:, goal.column]
    if calibration.runs.fixed:  # now is without the fix
        unfixed = replace(objective, calibration=calibration.unfixed)
        before = rivals.described(unfixed, [plain]).loc[0, rows.columns]
        possible_before = np.roll(paired_outcomes(unfixed, plain, plain)[0, goal.column], 2)
    gain = float(after[goal.metric] - before[goal.metric])
    highest = objective.expected([ladder.choices[ladder.values.argmax()]])[0]
    return {
        "before": before,
        "free": rows.loc["planned weights" if others else "nothing"],
        "forecast": after,
        "gain": gain,
        "gain_interval": _around(gain, possible_after - possible_before),
        "ceiling": float(max(after[goal.metric], highest)),
        "curve": rivals.described(objective, along).drop_duplicates("spend").reset_index(drop=True),
        "rivals": table.copy().reset_index(),
        "rival_curves": rivals.rival_curves(objective, budgets),
    }


def _around(value: float, draws: Floats) -> tuple[float, float]:
    least, most = interval(draws)
    return min(float(least), value), max(float(most), value)


def _free_remedy(objective: Objective) -> tuple[Choice, float]:
    """The weights to advise, and the highest value of any.

    Weights that were really trained at about this mix are preferred, unless others are clearly better.
    """
    calibration, runs, have = objective.calibration, objective.calibration.runs, objective.have
    best = best_weights(objective)
    ratios = np.log((runs.counts + 1) / (have + 1))
    tried = runs[runs.weighted & (ratios.std(axis=1) < 0.3) & (np.abs(ratios.mean(axis=1)) < 0.7)]
    trained = with_mean_one(tried.weights * (tried.counts + 1) / (have + 1), have)  # the same totals
    candidates = [objective.plain(), best]
    bonus = np.array([_NOTICEABLE, 0.0])
    if calibration.weights_act and len(tried) and objective.metric != OVERALL:
        fitted = calibration.expected(tried.counts, tried.weights)[:, objective.metric]
        surprise = np.nan_to_num(tried.summaries[:, objective.metric - AA] - fitted) / 2
        nearest = np.abs(np.log(trained / objective.training_set(best)[1])).mean(axis=1).argmin()
        candidates += [best._replace(log_weights=np.log(weights)) for weights in trained]
        bonus = np.r_[_NOTICEABLE, min(surprise[nearest], 0) - WORTHWHILE, surprise]
    values = objective.values(candidates)
    return candidates[np.where(values >= values[0], values + bonus, -np.inf).argmax()], float(values.max())


def _reaches(objective: Objective, goal: Goal, choice: Choice) -> bool:
    if goal.target is None or objective.values([choice])[0] < goal.target:
        return False
    return goal.confidence is None or _chance(objective, goal.target, choice) >= goal.confidence


def _chance(objective: Objective, target: float, choice: Choice) -> float:
    return float(
        np.mean(paired_outcomes(objective, objective.plain(), choice)[1, objective.metric] >= target)
    )


def _for_target(
    search: Search, ladder: Ladder, worth: Worth, judge: Objective, goal: Goal, stops_paying: float | None
) -> tuple[Choice, bool]:
    """For a target out of reach, the choice comes as near as is worth paying for."""

    def reaches(choice: Choice) -> bool:
        return _reaches(judge, goal, choice)

    for rung, choice in enumerate(ladder.choices):
        if reaches(choice) and (not rung or ladder.values[rung] > ladder.values[0]):
            return search.cheapest(reaches, ladder.choices[rung - 1], choice) if rung else choice, True
    if goal.target is not None and goal.target <= judge.values(ladder.choices).max():  # but not surely enough
        chances = np.array([_chance(judge, goal.target, choice) for choice in ladder.choices])
        return worth.cheapest_of([ladder.choices[np.argmax(chances >= chances.max() - 0.05)]], None), False
    spends = np.array([choice.units @ judge.offers.cost for choice in ladder.choices])
    last = len(spends) if stops_paying is None else int(np.argmax(spends >= stops_paying)) + 1
    return worth.cheapest_of(ladder.choices[:last], stops_paying), False


def _through(ladder: Ladder, choice: Choice, spend: float) -> Ladder:
    knot = int(np.searchsorted(ladder.budgets, spend, side="right"))
    choices = [*ladder.choices[:knot], choice, *ladder.choices[knot:]]
    return replace(ladder, budgets=np.insert(ladder.budgets, knot, spend), choices=choices)


def _without_dips(objective: Objective, choices: list[Choice], spend: float) -> list[Choice]:
    """Between its rungs the ladder is rough, and a point that a cheaper one beats is no best plan."""
    values = objective.values(choices)
    is_best = values >= np.maximum.accumulate(values) - _SEARCH_NOISE
    spends = np.array([choice.units @ objective.offers.cost for choice in choices])
    return list(compress(choices, is_best | (spends == spend)))


def _where_gains_end(spends: Floats, values: Floats) -> float | None:
    """The first rung, after the steepest step, whose doubling is not worthwhile, and not as a mere dip."""
    gains = np.diff(values)
    steep = gains[1:] >= WORTHWHILE  # the step from 0 is no doubling
    if not steep.any() and not (gains[:1].sum() >= WORTHWHILE and gains[1:].sum() < 2 * WORTHWHILE):
        return 0.0
    steepest = 1 + gains[1:].argmax() if steep.any() else 0
    with_the_next = gains + np.append(gains[1:], 0)
    ended = (gains < WORTHWHILE) & (with_the_next < 2 * WORTHWHILE) & (np.arange(len(gains)) > steepest)
    return float(spends[ended.argmax()]) if ended.any() else None


def _measured_now(calibration: Calibration, have: Floats, metric: int) -> float | None:
    runs, shares, scored = calibration.runs_at(have), calibration.shares(have), calibration.runs.scored
    measured = np.column_stack([runs.summaries, runs.group_accuracy[:, scored] @ shares[scored]])
    known = measured[~np.isnan(measured[:, metric]), metric]
    return float(known.mean()) if len(known) else None


def _why_nothing(
    objective: Objective, goal: Goal, choice: Choice, reachable: bool | None, used_up: str
) -> str:
    offers, runs = objective.offers, objective.calibration.runs
    if reachable and runs.fixed:
        return "the fix alone meets the target"
    if reachable:
        return "weights alone meet the target" if choice.log_weights.any() else "the target is already met"
    if runs.filled_in.any():
        return f"no run measured {advice.some_groups(runs.groups, runs.filled_in)}"
    if _fix_breaks_floor(objective):
        return "these runs' fix ignores the floor on overall accuracy, so they cannot price one that keeps it"
    if objective.calibration.is_flat:
        return "these runs show no gain from data"
    if is_guessing(runs):
        return "these runs do no better than guessing, so they cannot show that data would help"
    if not offers.limit.any():
        return "nothing is available"
    cheapest = offers.cost[offers.limit > 0].min()
    if goal.budget is not None and goal.budget < cheapest:
        return f"the budget of {money(goal.budget)} is below the cost of one sample, {money(cheapest)}"
    if goal.budget is not None and goal.budget < _LEAST_ORDER * cheapest:
        return f"the budget of {money(goal.budget)} pays for under {_LEAST_ORDER} samples"
    if objective.values([choice])[0] < 0:
        return "no purchase was found that meets the floor on overall accuracy"
    over = " over the fix" if runs.fixed else " over weights alone" if choice.log_weights.any() else ""
    if reachable is False:
        return f"the target is out of reach, and no step towards it clearly pays{over}"
    if used_up:
        return f"with so little available, what can be had is not worth adding{over}"
    return f"what can be had is not worth adding, with no clear gain{over}"


def _used_up(objective: Objective, choice: Choice) -> str:
    """The offer that would add most for its price, if no more of it is available."""
    offers = objective.offers
    gains = objective.smooth(choice, objective.floor)[1].units / offers.cost
    names = [*objective.calibration.runs.groups.names[: offers.first_pool], *offers.pools]
    best = gains.argmax()
    return names[best] if gains[best] > 0 and choice.units[best] >= _NEARLY_ALL * offers.limit[best] else ""


def _warnings(objective: Objective, choice: Choice, overall: float) -> list[str]:
    calibration, counts = objective.calibration, objective.training_sets([choice])[0]
    warnings = advice.question_warnings(calibration, counts, most=objective.have)
    if calibration.anchor:
        here = objective.have[None]
        now, fitted = (c.expected(here)[0, WGA] for c in (calibration, replace(calibration, anchor=None)))
        if abs(now - fitted) > _CONTRADICTION:
            warnings.append(
                f"The latest runs at today's counts give a worst group of about {now:.1%}, where the other "
                f"runs suggest {fitted:.1%}. The plan follows the latest; check whether their data differ."
            )
    if overall < objective.floor and not calibration.runs.fixed:
        warnings.append(
            f"No plan was found that keeps overall accuracy at {objective.floor:.1%}. This one comes "
            f"nearest, with {overall:.1%}."
        )
    return warnings
