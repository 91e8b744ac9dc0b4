"""Working out which data to collect next, and how to weight it: for a budget, or to reach a target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shiftlens.forecasting import advice
from shiftlens.forecasting.calibration import AA, OVERALL, WGA, Calibration, interval
from shiftlens.forecasting.response import with_mean_one
from shiftlens.groups import Floats
from shiftlens.planning import rivals
from shiftlens.planning.goal import Goal
from shiftlens.planning.objective import Choice, Objective
from shiftlens.planning.offers import Offers
from shiftlens.planning.plan import HORIZON, WORTHWHILE, Plan, money
from shiftlens.planning.search import Ladder, Search

_CURVE_POINTS = 21
_NOTICEABLE = 0.005  # of accuracy: the least that weights must add to be advised
_CONTRADICTION = 0.1  # of accuracy
_THIN_EVALUATION = 50  # samples of a group


def best_weights(objective: Objective) -> Choice:
    """For the data in hand."""
    if not objective.calibration.weights_act:
        return objective.plain()
    halfway = objective.plain()._replace(log_weights=-np.log(objective.have + 1) / 2)
    start = halfway._replace(log_weights=np.log(objective.training_set(halfway)[1]))
    return Search(objective, weighted=True).best(0, start)


def make_plan(calibration: Calibration, have: Floats, offers: Offers, goal: Goal) -> Plan:
    calibration, runs = calibration.anchored(have), calibration.runs
    objective = Objective(calibration, offers, have, goal.column, goal.min_overall or 0.0)
    free = _free_remedy(objective)
    search = Search(objective, calibration.weights_act, float(objective.values([free])[0]))
    ladder = search.ladder(free, HORIZON * max(have.sum(), runs.sizes.max()) * min(1, 4 / len(have)))
    stops_paying = _where_gains_end(np.array([c.units @ offers.cost for c in ladder.choices]), ladder.values)

    if goal.budget is None:
        choice, reachable = _for_target(search, ladder, goal, stops_paying)
    else:
        choice, reachable = search.best(goal.budget, ladder.at(goal.budget)), None
        if stops_paying == 0 and np.subtract(*objective.values([choice, free])) < _NOTICEABLE:
            choice = free
    if not choice.units.any():
        choice = objective.plain() if _reaches(objective, goal, objective.plain()) else free
    spend, others = float(choice.units @ offers.cost), {"planned weights": free} if search.weighted else {}

    scale = goal.budget or spend or stops_paying or ladder.budgets[min(6, len(ladder.budgets) - 1)]
    steps = np.linspace(0, 2, _CURVE_POINTS) * scale
    path = _through(ladder, scale, choice) if spend else ladder
    curve = rivals.described(objective, [path.at(step) for step in steps]).drop_duplicates("spend")
    table = rivals.rivals(objective, spend if goal.budget is None else goal.budget, choice, others)
    forecasts = table.drop(columns=["spend", *runs.groups.columns("add"), *runs.groups.columns("weight")])
    before, after = forecasts.loc["nothing"], forecasts.loc["plan"]

    counts, weights = objective.training_set(choice)
    possible_before, possible_after = _paired_outcomes(objective, choice)[:, goal.column]
    gain = float(after[goal.metric] - before[goal.metric])
    least, most = interval(possible_after - possible_before)
    return Plan(
        add=np.round(counts - have).astype(np.int64),
        labels=dict(zip(offers.pools, map(int, choice.units[offers.first_pool :]), strict=True)),
        spend=spend,
        gain=gain,
        gain_interval=(min(float(least), gain), max(float(most), gain)),
        stops_paying=stops_paying,
        reachable=reachable,
        chance=None if goal.target is None else float(np.mean(possible_after >= goal.target)),
        ceiling=max(float(after[goal.metric]), _best_on(objective, ladder)),
        warnings=_warnings(objective, choice, after),
        before=before,
        forecast=after,
        curve=curve.reset_index(drop=True),
        rivals=table.copy().reset_index(),
        groups=runs.groups,
        have=have.astype(np.int64) if (have % 1 == 0).all() else have,
        cost=offers.cost[: offers.first_pool] if offers.first_pool else np.full(len(have), np.nan),
        discard=np.round((1 - choice.kept) * offers.pooled(choice.units)).astype(np.int64),
        weights=weights,
        free_weights=objective.training_set(free)[1],
        free=forecasts.loc["planned weights" if others else "nothing"],
        knows_weights=runs.vary_weights,
        measured_now=_measured_now(objective),
        why_nothing="" if spend else _why_nothing(objective, goal, choice, reachable),
        rival_curves=rivals.rival_curves(objective, steps[::2]),
        **vars(goal),
    )


def _free_remedy(objective: Objective) -> Choice:
    """Weights that were really trained at about this mix are preferred, unless others are clearly better."""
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
    return candidates[np.where(values >= values[0], values + bonus, -np.inf).argmax()]


def _reaches(objective: Objective, goal: Goal, choice: Choice) -> bool:
    if goal.target is None or objective.values([choice])[0] < goal.target:
        return False
    return goal.confidence is None or _chance(objective, goal.target, choice) >= goal.confidence


def _chance(objective: Objective, target: float, choice: Choice) -> float:
    return float(np.mean(_paired_outcomes(objective, choice)[1, objective.metric] >= target))


def _for_target(
    search: Search, ladder: Ladder, goal: Goal, stops_paying: float | None
) -> tuple[Choice, bool]:
    """For a target out of reach, the choice comes as near as is worth paying for."""

    def reaches(choice: Choice) -> bool:
        return _reaches(search.objective, goal, choice)

    for rung, choice in enumerate(ladder.choices):
        if reaches(choice):
            return search.cheapest(reaches, ladder.choices[rung - 1], choice) if rung else choice, True
    if goal.target is not None and goal.target <= ladder.values.max():  # only the confidence is lacking
        chances = np.array([_chance(search.objective, goal.target, choice) for choice in ladder.choices])
        return ladder.choices[np.argmax(chances >= chances.max() - 0.05)], False
    spends = np.array([choice.units @ search.objective.offers.cost for choice in ladder.choices])
    return ladder.choices[-1 if stops_paying is None else int(np.argmax(spends >= stops_paying))], False


def _best_on(objective: Objective, ladder: Ladder) -> float:
    best = ladder.choices[ladder.values.argmax()]
    return float(objective.calibration.expected(*objective.training_sets([best]))[0, objective.metric])


def _through(ladder: Ladder, budget: float, choice: Choice) -> Ladder:
    knot = int(np.searchsorted(ladder.budgets, budget, side="right"))
    choices = [*ladder.choices[:knot], choice, *ladder.choices[knot:]]
    return replace(ladder, budgets=np.insert(ladder.budgets, knot, budget), choices=choices)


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


def _paired_outcomes(objective: Objective, choice: Choice) -> Floats:
    """Draws of a run now and one after. They share seed noise as far as they share samples."""
    counts, weights = objective.training_sets([objective.plain(), choice])
    draws = objective.calibration.draw(counts, weights)
    shared = np.sqrt((counts[0] + 1) / (counts[1] + 1)).min() * (0.7 if choice.log_weights.any() else 1)
    noise = draws.noise.copy()
    noise[1] = shared * noise[1] + np.sqrt(1 - shared**2) * np.roll(noise[1], 2, axis=-1)
    return objective.calibration.accuracies(draws.centre + draws.doubt + noise, counts)


def _measured_now(objective: Objective) -> float | None:
    runs = objective.calibration.runs_at(objective.have)
    shares, scored = objective.calibration.shares(objective.have), objective.calibration.runs.scored
    measured = np.column_stack([runs.summaries, runs.group_accuracy[:, scored] @ shares[scored]])
    known = measured[~np.isnan(measured[:, objective.metric]), objective.metric]
    return float(known.mean()) if len(known) else None


def _why_nothing(objective: Objective, goal: Goal, choice: Choice, reachable: bool | None) -> str:
    offers = objective.offers
    if reachable:
        return "weights alone meet the target" if choice.log_weights.any() else "the target is already met"
    if objective.calibration.is_flat:
        return "these runs show no gain from data"
    if not offers.limit.any():
        return "nothing is available"
    cheapest = offers.cost[offers.limit > 0].min()
    if goal.budget is not None and goal.budget < cheapest:
        return f"the budget of {money(goal.budget)} is below the cost of one sample, {money(cheapest)}"
    return "what can be had is not worth adding" + ", once the groups are weighted" * bool(
        choice.log_weights.any()
    )


def _warnings(objective: Objective, choice: Choice, after: pd.Series) -> list[str]:
    calibration, runs = objective.calibration, objective.calibration.runs
    counts, weights = objective.training_sets([choice])
    warnings = advice.question_warnings(calibration, counts, most=objective.have)
    if calibration.anchor:
        here = objective.have[None]
        now, fitted = (c.expected(here)[0, WGA] for c in (calibration, replace(calibration, anchor=None)))
        if abs(now - fitted) > _CONTRADICTION:
            warnings.append(
                f"The latest runs at today's counts give a worst group of about {now:.1%}, where the other "
                f"runs suggest {fitted:.1%}. The plan follows the latest; check whether their data differ."
            )
    if after["overall_accuracy"] < objective.floor:
        warnings.append(
            f"No plan was found that keeps overall accuracy at {objective.floor:.1%}. This one comes "
            f"nearest, with {after['overall_accuracy']:.1%}."
        )
    lowest = after[[f"{column}_low" for column in runs.groups.columns("acc")]].to_numpy(dtype=float)
    thin = (runs.usual_test_counts < _THIN_EVALUATION) & (lowest < after["worst_group_accuracy"])
    if objective.metric == WGA and thin.any():
        fresh = calibration.summarise(counts, weights, np.full(len(thin), 1e6))[0, 0, WGA]
        warnings.append(
            f"{advice.some_groups(runs.groups, thin)} may be worst, and had under {_THIN_EVALUATION} "
            f"evaluation samples. On a large fresh test set, expect a worst group of about {fresh:.1%}."
        )
    return warnings
