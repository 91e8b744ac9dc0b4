"""Working out which data to collect next: for a budget, or to reach a target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.forecasting import advice
from shiftlens.forecasting.ensemble import Ensemble, interval, with_summaries
from shiftlens.forecasting.measurements import OUTCOMES, checked_counts, forecast_table
from shiftlens.groups import GROUPS, Floats, checked
from shiftlens.planning.offers import ByGroup, Offers, Pool
from shiftlens.planning.plan import ADDED, HORIZON, WORTHWHILE, Plan
from shiftlens.planning.search import Search

_METRICS = {"aa": "adjusted_accuracy", "wga": "worst_group_accuracy"}
_CURVE_POINTS = 21


def make_plan(
    ensemble: Ensemble,
    have: ByGroup,
    budget: float | None,
    target: float | None,
    metric: str,
    cost: ByGroup | None,
    available: ByGroup | None,
    pools: Sequence[Pool],
) -> Plan:
    held, offers = checked_counts("have", have), Offers.of(cost, available, pools)
    budget, target, metric = _checked_goal(held, budget, target, metric)
    column = OUTCOMES.index(metric)

    def score(units: Floats) -> Floats:
        return ensemble.draw(held + units @ offers.rates, doubt=False).expected()[:, column]

    search = Search(offers, held, score)
    budgets, rungs, values = search.ladder(HORIZON * max(held.sum(), ensemble.runs.sizes.max()))
    stops_paying = _where_gains_end(rungs @ offers.cost, values)

    if budget is not None:
        below = rungs[np.searchsorted(budgets, budget, side="right") - 1]
        units, _ = search.best(budget, [below, _along(budgets, rungs, budget)])
    elif target is None or values[0] >= target:
        units = rungs[0]
    elif values[-1] >= target:
        first = np.argmax(values >= target)
        units = search.cheapest(target, rungs[first - 1], rungs[first])
    else:
        units = rungs[-1] if stops_paying is None else rungs[np.argmax(rungs @ offers.cost >= stops_paying)]
    spend = float(units @ offers.cost)

    scale = budget or spend or stops_paying or budgets[min(6, len(budgets) - 1)]
    knot = np.searchsorted(budgets, scale)
    path = np.insert(budgets, knot, scale), np.insert(rungs, knot, units, axis=0)
    steps = np.linspace(0, 2, _CURVE_POINTS) * scale
    curve_units = np.array([_along(*(path if spend else (budgets, rungs)), step) for step in steps])
    curve = _described(ensemble, held, curve_units @ offers.rates, curve_units @ offers.cost)
    rivals = _rivals(ensemble, held, offers, units, spend if budget is None else budget)
    before, after = (rivals.loc[name].drop(["spend", *ADDED]) for name in ("nothing", "plan"))

    counts = held + units @ offers.rates
    possible_before, possible_after = _paired_outcomes(ensemble, held, counts)[:, column]
    gain = float(after[metric] - before[metric])
    least, most = interval(possible_after - possible_before)
    return Plan(
        add=np.round(units @ offers.rates).astype(np.int64),
        labels={name: int(n) for name, n in zip(offers.pools, units[4 * offers.by_group :], strict=True)},
        spend=spend,
        metric=metric,
        gain=gain,
        gain_interval=(min(float(least), gain), max(float(most), gain)),
        stops_paying=stops_paying,
        budget=budget,
        target=target,
        reachable=None if target is None else bool(values[-1] >= target),
        chance=None if target is None else float(np.mean(possible_after >= target)),
        ceiling=float(max(values[-1], after[metric])),
        warnings=advice.question_warnings(ensemble, counts[None]) + advice.reweighting_warnings(ensemble),
        before=before,
        forecast=after,
        curve=curve[curve[metric] >= curve[metric].cummax()].drop_duplicates("spend").reset_index(drop=True),
        rivals=rivals.rename_axis("strategy").reset_index(),
    )


def _checked_goal(
    have: Floats, budget: float | None, target: float | None, metric: str
) -> tuple[float | None, float | None, str]:
    if have.ndim > 1:
        raise InputError(f"have needs four numbers, for groups {', '.join(GROUPS)}; got shape {have.shape}.")
    name = _METRICS.get(str(metric).lower(), metric)
    if name not in _METRICS.values():
        raise InputError(f"metric must be {' or '.join(_METRICS.values())} (aa or wga); got {metric!r}.")
    if budget is not None and target is None:
        return float(checked("budget", budget, 0, 1e15)), None, name
    if target is not None and budget is None:
        return None, float(checked("target (an accuracy, as in 0.85)", target, 0, 1)), name
    raise InputError("Give either a budget or a target.")


def _along(budgets: Floats, rungs: Floats, budget: float) -> Floats:
    """Whole units between two rungs, and so within the budget."""
    return np.floor([np.interp(budget, budgets, units) for units in rungs.T])


def _where_gains_end(spends: Floats, values: Floats) -> float | None:
    """The first rung, after the steepest step, whose doubling is not worthwhile, and not as a mere dip."""
    gains = np.diff(values)
    if not (gains >= WORTHWHILE).any():
        return 0.0
    with_the_next = gains + np.append(gains[1:], 0)
    ended = (gains < WORTHWHILE) & (with_the_next < 2 * WORTHWHILE) & (np.arange(len(gains)) > gains.argmax())
    return float(spends[ended.argmax()]) if ended.any() else None


def _described(
    ensemble: Ensemble, have: Floats, added: Floats, spend: Floats, reweighted: bool = False
) -> pd.DataFrame:
    bought = pd.DataFrame({"spend": spend} | dict(zip(ADDED, added.round().astype(np.int64).T, strict=True)))
    summary = ensemble.summarise(have + added, reweighted=reweighted)
    return bought.join(forecast_table((have + added).round(), summary))


def _rivals(ensemble: Ensemble, have: Floats, offers: Offers, units: Floats, budget: float) -> pd.DataFrame:
    strategies = {"nothing": 0 * units, "plan": units} | offers.rivals(have, budget)
    added = {name: bought @ offers.rates for name, bought in strategies.items()}
    spends = [float(bought @ offers.cost) for bought in strategies.values()]
    if not offers.by_group:
        # A pool cannot follow these rules. They show what choosing as many samples by group would be worth.
        chosen = Offers.of(1, None, ()).rivals(have, added["plan"].sum().round())
        added |= {f"{name}, if groups could be chosen": bought for name, bought in chosen.items()}
        spends += [np.nan] * len(chosen)
    samples, spend = np.array(list(added.values())), np.array(spends)
    plain = _described(ensemble, have, samples, spend).set_axis(list(added))
    reweighted = _described(ensemble, have, samples[:2], spend[:2], reweighted=True)
    return pd.concat([plain, reweighted.set_axis(["reweighting", "plan and reweighting"])])


def _paired_outcomes(ensemble: Ensemble, before: Floats, after: Floats) -> Floats:
    """Draws of two runs under one model. They share seed noise as far as they share samples."""
    draws = ensemble.draw(np.array([before, after]))
    shared = np.sqrt((before + 1) / (after + 1)).min()
    noise = draws.noise.copy()
    noise[1] = shared * noise[1] + np.sqrt(1 - shared**2) * np.roll(noise[1], 2, axis=-1)
    return with_summaries(draws.centre + draws.doubt + noise)
