"""From a question to a plan: a budget or a target picks one row of the table of purchases."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.forecasting import caveats
from shiftlens.forecasting.calibration import Calibration, interval
from shiftlens.forecasting.flat import is_guessing, trend
from shiftlens.groups import FEW_ROWS, Floats, Ints
from shiftlens.planning.baseline import OVERALL, WGA, Baseline, floors_of
from shiftlens.planning.offers import HORIZON, LEAST_ORDER, Offers
from shiftlens.planning.outlook import Outlook
from shiftlens.planning.plan import Plan, Question, Status
from shiftlens.planning.purchases import Purchases, shortfall

NOTICEABLE = 0.005  # of accuracy: the least that a purchase, or a doubling of the data, must add
LIKELY = 0.6  # the least chance of a gain for which a budget is spent
_IN_SIGHT = 10  # times the data in hand, up to which forecasts were validated
_CURVE_POINTS = 21


def make_plan(
    calibration: Calibration,
    baseline: Baseline | None,
    have: Floats,
    mix: Floats | None,
    offers: Offers,
    question: Question,
) -> Plan:
    """`mix` weights overall accuracy. By default it is that of the baseline's rows, or else `have`."""
    metric, runs = question.metric, calibration.runs
    floors = floors_of(baseline.goal) if baseline else {}
    if question.min_overall is not None:
        floors[OVERALL] = question.min_overall
    as_is, outlook = _outlooks(calibration, baseline, have, have if mix is None and not baseline else mix)
    if metric not in outlook.metrics:
        raise InputError("A plan for recall needs a pilot whose metric is recall.")
    before, free = (view.table(have[None]).iloc[0] for view in (as_is, outlook))
    if before[metric] > free[metric] and not shortfall(before.to_frame().T, floors).any():
        free, outlook = before, replace(as_is, calibration=calibration.unfixed)  # the fix is no help here

    obstacle = "unmeasured" if np.isnan(free[metric]) else _obstacle(calibration)
    most = HORIZON * max(have.sum(), runs.sizes.max()) / offers.rates.sum(axis=1)
    is_open = (offers.rates @ outlook.scored > 0) & (obstacle is None)
    purchases = Purchases.of(
        outlook, replace(offers, limit=np.minimum(offers.limit, most // 1) * is_open), have, metric, floors
    )
    missed = shortfall(purchases.expected, floors)
    value = purchases.expected[metric].to_numpy()
    # More is worth buying for as long as doubling the data would add a noticeable gain.
    worth = np.where(
        missed > 0, -1 - missed, value - NOTICEABLE * np.log2(1 + purchases.units.sum(1) / have.sum())
    )
    if question.target is None:
        best = int(worth[purchases.spend <= question.most_spend].argmax())
        status = _for_budget(outlook, offers, have, question, purchases, best, missed)
    else:
        best, status = _for_target(outlook, have, question, purchases, missed)
    if obstacle and (status != "met" or np.isnan(free[metric])):
        status = obstacle
    if status == "no gain" and missed[0]:
        status = "floor missed"
    row = best if status == "collect" else 0

    units = purchases.units[row]
    added = purchases.added[row]
    spend = float(purchases.spend[row])
    after = outlook.table((have + added)[None]).iloc[0]
    paid_gain = float(after[metric] - free[metric]) if row else 0.0
    gains = outlook.gains(have, have + added, metric) if row else np.zeros(1)
    low, high = interval(gains)
    stops_paying = float(purchases.spend[worth.argmax()])
    is_in_sight = (
        purchases.units[worth.argmax()].sum() <= _IN_SIGHT * have.sum() and worth.argmax() < len(worth) - 1
    )
    chance = None
    if question.target is not None:
        chance = float(np.mean(outlook.outcomes((have + added)[None], metric) >= question.target))
    scale = question.budget or spend or stops_paying or purchases.spend[-1] / 2
    return Plan(
        question=question,
        status=status,
        groups=runs.groups,
        have=have.astype(np.int64) if (have % 1 == 0).all() else have,
        add=added.round().astype(np.int64),
        labels=dict(zip(offers.pools, map(int, units[offers.first_pool :]), strict=True)),
        discard=(offers.added(units) - added).round().astype(np.int64),
        cost=offers.cost[: offers.first_pool] if offers.first_pool else np.full(len(have), np.nan),
        spend=spend,
        before=before,
        free=free,
        forecast=after,
        remedy=_remedy(calibration, baseline, helps=free is not before),
        floors=floors,
        paid_gain=paid_gain,
        paid_gain_interval=(min(float(low), paid_gain), max(float(high), paid_gain)),
        paid_gain_chance=float(np.mean(gains > 0)),
        nearest=purchases.expected.iloc[best].to_dict() | {"spend": float(purchases.spend[best])},
        stops_paying=stops_paying if is_in_sight and not obstacle else None,
        evaluate=_rows_to_evaluate(outlook, free, status, metric),
        limits=offers.limits(runs.groups),
        used_up=offers.used_up(purchases.units[best], runs.groups),
        mix=outlook.shares,
        weights=outlook.weights(have + added),
        curve=_curve(outlook, have, purchases, np.where(missed > 0, -1 - missed, value), row, scale),
        rivals=_rivals(outlook, offers, have, added, spend, question.budget or spend, floors),
        warnings=caveats.question_warnings(calibration, (have + added)[None]),
        chance=chance,
    )


def _outlooks(
    calibration: Calibration, baseline: Baseline | None, have: Floats, mix: Floats | None
) -> tuple[Outlook, Outlook]:
    """Of the learner as it is, and after its fix."""
    if baseline is None:
        return Outlook(calibration.unfixed, mix), Outlook(calibration, mix)
    # At the assessed counts the forecaster adds nothing, which spares fitting the runs before their fix.
    as_is = calibration if (have == baseline.counts).all() else calibration.unfixed
    return Outlook(as_is, mix, baseline, baseline.before), Outlook(calibration, mix, baseline, baseline.after)


def _remedy(calibration: Calibration, baseline: Baseline | None, helps: bool) -> str | None:
    if not (baseline.goal.fix if baseline else calibration.runs.fixed):
        return None
    if not helps:
        return "as is"
    return baseline.remedy if baseline else "offsets"


def _obstacle(calibration: Calibration) -> Status | None:
    """Why the runs are no evidence for any purchase, if they are not."""
    if calibration.runs.filled_in.any():
        return "unmeasured"
    if is_guessing(calibration.runs):
        return "guessing"
    statuses: dict[str, Status] = {"flat": "no gain", "unknown": "no evidence"}
    return statuses.get(trend(calibration.runs))


def _for_budget(
    outlook: Outlook,
    offers: Offers,
    have: Floats,
    question: Question,
    purchases: Purchases,
    best: int,
    missed: Floats,
) -> Status:
    """Whether the `best` purchase within the budget is to be made."""
    if missed[best]:
        return "floor missed"
    if missed[0]:  # money that meets the floor needs no other reason
        return "collect"
    if not (offers.limit >= LEAST_ORDER).any():
        return "nothing available"
    if question.most_spend < LEAST_ORDER * offers.cost[offers.limit >= LEAST_ORDER].min():
        return "budget too small"
    values = purchases.expected[question.metric]
    if values[best] - values[0] < NOTICEABLE:
        return "little gain"
    gains = outlook.gains(have, have + purchases.added[best], question.metric)
    return "collect" if np.mean(gains > 0) >= LIKELY else "doubtful"


def _for_target(
    outlook: Outlook, have: Floats, question: Question, purchases: Purchases, missed: Floats
) -> tuple[int, Status]:
    """The cheapest purchase that meets the target, or else the one that comes nearest."""
    if missed.min() > 0:
        return int(missed.argmin()), "floor missed"
    assured = purchases.expected[question.metric].to_numpy()
    if question.confidence is not None:
        outcomes = outlook.outcomes(have + purchases.added, question.metric)
        assured = np.minimum(assured, np.quantile(outcomes, 1 - question.confidence, axis=1, method="lower"))
    assured = np.where(missed > 0, -1, assured)
    meets = assured >= (question.target or 0) - 1e-12
    if not meets.any():
        return int(assured.argmax()), "out of reach"
    return int(meets.argmax()), "met" if meets[0] else "collect"


def _rows_to_evaluate(outlook: Outlook, free: pd.Series, status: Status, metric: str) -> Ints:
    """What each group lacks to be measured, if that is what leaves the plan in doubt."""
    runs = outlook.calibration.runs
    if status == "unmeasured" and outlook.figures and outlook.figures.thin:
        is_thin = np.isin(np.arange(len(runs.groups)), outlook.figures.thin)
        return (FEW_ROWS - outlook.figures.measured.count) * is_thin
    if status == "unmeasured":
        return FEW_ROWS * runs.filled_in
    tested = outlook.figures.measured.count if outlook.figures else runs.usual_test_counts
    may_be_worst = free[[f"{name}_low" for name in runs.groups.columns("acc")]].to_numpy() <= free[WGA]
    lacking = np.maximum(FEW_ROWS - tested, 0).astype(np.int64)
    return lacking * may_be_worst * (status == "doubtful" and metric == WGA)


def _described(outlook: Outlook, have: Floats, added: Floats, spend: Floats) -> pd.DataFrame:
    """A row for each purchase: its spend, what it adds, and its forecast."""
    columns = outlook.calibration.runs.groups.columns("add")
    parts = [pd.DataFrame({"spend": spend}), pd.DataFrame(added.round().astype(np.int64), columns=columns)]
    return pd.concat([*parts, outlook.table(have + added)], axis="columns")


def _curve(
    outlook: Outlook, have: Floats, purchases: Purchases, value: Floats, row: int, scale: float
) -> pd.DataFrame:
    """The best purchase for each of some budgets up to twice `scale`, and the plan's own `row`."""
    budgets = np.linspace(0, 2 * scale, _CURVE_POINTS)
    rows = np.union1d([value[purchases.spend <= budget].argmax() for budget in budgets], [row])
    return _described(outlook, have, purchases.added[rows], purchases.spend[rows])


def _rivals(
    outlook: Outlook,
    offers: Offers,
    have: Floats,
    added: Floats,
    spend: float,
    budget: float,
    floors: dict[str, float],
) -> pd.DataFrame:
    rules = offers.rules_of_thumb(have, budget)
    units = np.array(list(rules.values()))
    table = _described(
        outlook,
        have,
        np.vstack([0 * added, added, offers.added(units)]),
        np.r_[0, spend, units @ offers.cost],
    )
    strategy = pd.DataFrame({"strategy": ["nothing", "plan", *rules]})
    return pd.concat([strategy, table], axis="columns").assign(keeps_floor=shortfall(table, floors) == 0)
