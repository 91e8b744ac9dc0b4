"""A plan in words. They follow from its status and its figures, and nothing is decided here."""

from typing import Any, TypeAlias

import numpy as np

from shiftlens.groups import Ints
from shiftlens.planning.baseline import OVERALL
from shiftlens.planning.offers import HORIZON, LEAST_ORDER, money

Plan: TypeAlias = Any  # plan.py imports this module, so this cannot import its class

_MOST_NAMED = 6
_NOT_WORTH_IT = {
    "nothing available": "nothing is available",
    "budget too small": f"the budget pays for under {LEAST_ORDER} samples",
    "little gain": "what can be had is forecast to gain too little to be worth adding",
    "no gain": "these runs show no gain from data",
}
_CANNOT_TELL = {
    "doubtful": "the best purchase is about as likely to do harm as good",
    "no evidence": "these runs are too few, too alike or too noisy to show that accuracy rises with data",
    "guessing": "these runs do no better than guessing",
    "unmeasured": "some group has too few rows to be measured",
}


def sentences(plan: Plan) -> list[str]:
    parts = [
        _decision(plan),
        _floor_missed(plan),
        _evidence_to_get(plan),
        _paid(plan),
        _chance(plan),
        _effect(plan),
    ]
    return list(filter(None, [*parts, _rest(plan), _next_step(plan)]))


def metric_in_words(metric: str) -> str:
    return metric.replace("worst_group", "worst-group").replace("_", " ")


def _decision(plan: Plan) -> str:
    status, question = plan.status, plan.question
    if status == "collect":
        return _order(plan)
    if status == "met":
        return f"Add nothing: the {_target(plan)} is already met{' by the fix' if _is_fixed(plan) else ''}."
    reason = (_NOT_WORTH_IT | _CANNOT_TELL).get(status)
    if question.target is None and status in _NOT_WORTH_IT:
        return f"Add nothing: {reason}."
    if question.target is None and status in _CANNOT_TELL:
        return f"Cannot tell what more data would add: {reason}."
    if status in _CANNOT_TELL:
        return (
            f"The {_target(plan)} cannot be met today, and there is no telling what would meet it: {reason}."
        )
    if reason:
        return f"The {_target(plan)} cannot be met: {reason}."

    price = f"for {money(plan.nearest['spend'])}" if plan.nearest["spend"] else "with no purchase"
    within = "within the budget" if question.target is None else f"with up to {HORIZON} times the data"
    if status == "out of reach":
        nearest = f"a forecast of {plan.nearest[plan.metric]:.1%}"
        return f"The {_target(plan)} cannot be met {within}: what comes nearest is {nearest}, {price}."
    floors = _listed([f"{floor:.1%} {metric_in_words(name)}" for name, floor in plan.floors.items()])
    nearest = _listed([f"{plan.nearest[name]:.1%}" for name in plan.floors])
    return f"The floor of {floors} cannot be met {within}: what comes nearest is {nearest}, {price}."


def _floor_missed(plan: Plan) -> str:
    """If the decision is about something else."""
    missed = [
        f"{floor:.1%} {metric_in_words(name)}"
        for name, floor in plan.floors.items()
        if plan.forecast[name] < floor
    ]
    return f"The floor of {_listed(missed)} is not met." if missed and plan.status != "floor missed" else ""


def _target(plan: Plan) -> str:
    confidence = plan.question.confidence
    surely = f", with {confidence:.0%} confidence," if confidence else ""
    return f"target of {plan.question.target:.1%} {metric_in_words(plan.metric)}{surely}"


def _is_fixed(plan: Plan) -> bool:
    return plan.remedy not in (None, "as is")


def _order(plan: Plan) -> str:
    samples = _amounts(plan, plan.add)
    labels = _listed([f"{n:,} items from {name}" for name, n in plan.labels.items() if n])
    if not labels:
        return f"Add {samples}, at a cost of {money(plan.spend)}."
    action = f"Label {labels}, for {money(plan.spend)} in all, and "
    if plan.discard.any():
        return f"{action}keep about {samples}. Leave out the other {plan.discard.sum():,}."
    return f"{action}expect {samples or 'less than a sample'}."


def _amounts(plan: Plan, counts: Ints) -> str:
    groups = np.flatnonzero(counts)
    rest = []
    if len(groups) > _MOST_NAMED:
        groups, others = np.split(groups[np.argsort(-counts[groups], kind="stable")], [_MOST_NAMED - 2])
        rest = [f"{counts[others].sum():,} of {len(others)} other groups"]
    return _listed([f"{counts[group]:,} of {plan.groups.names[group]}" for group in groups] + rest)


def _evidence_to_get(plan: Plan) -> str:
    if plan.evaluate.any():
        return f"Label random rows to measure them first: {_amounts(plan, plan.evaluate)}. Then pilot anew."
    if plan.status == "no evidence":
        return "More runs, over a wider range of sizes, would tell."
    return ""


def _paid(plan: Plan) -> str:
    if not plan.spend:
        return ""
    least, most = (100 * end for end in plan.paid_gain_interval)
    gain = (
        f"That adds {100 * plan.paid_gain:.1f} points of {metric_in_words(plan.metric)} to "
        f"{'the fix' if _is_fixed(plan) else 'what you have'} (90% interval {least:.1f} to {most:.1f}), and "
        f"the chance that it adds anything is {min(plan.paid_gain_chance, 0.99):.0%}."
    )
    if any(plan.free[name] < floor for name, floor in plan.floors.items()):
        return f"The money meets the floor, which no fix does. {gain}"
    return gain


def _chance(plan: Plan) -> str:
    if not plan.reachable:
        return ""
    target = f"target of {plan.question.target:.1%}"
    return f"One run has a {min(plan.chance, 0.99):.0%} chance of meeting the {target}."


def _effect(plan: Plan) -> str:
    stages = {"now": plan.before}
    if _is_fixed(plan):
        stages["with the fix"] = plan.free
    if plan.spend:
        stages["after the purchase"] = plan.forecast

    def at_each_stage(metric: str) -> str:
        return _listed([f"{row[metric]:.1%} {when}" for when, row in stages.items()])

    if np.isnan(plan.free[plan.metric]):
        return f"On new data, expect overall accuracy of {at_each_stage(OVERALL)}."
    low, high = (plan.forecast[plan.metric + end] for end in ("_low", "_high"))
    effect = f"On new data, expect {metric_in_words(plan.metric)} of {at_each_stage(plan.metric)}"
    effect += f" (90% interval {low:.1%} to {high:.1%})."
    return effect if plan.metric == OVERALL else f"{effect} Overall accuracy is {at_each_stage(OVERALL)}."


def _rest(plan: Plan) -> str:
    """Why the plan spends no more."""
    budget = plan.question.budget
    is_left_over = budget is not None and budget - plan.spend > 0.05 * budget
    if plan.used_up and (is_left_over or plan.reachable is False):
        others = f" or {len(plan.used_up) - 3} others" if len(plan.used_up) > 3 else ""
        return f"Of {', '.join(plan.used_up[:3])}{others}, no more is available."
    if plan.spend and is_left_over:
        return f"Keep the other {money(budget - plan.spend)}, which would add no clear gain."
    if budget and plan.spend and (plan.stops_paying or 0) > budget:
        return f"More stops paying at a spend of about {money(float(f'{plan.stops_paying:.2g}'))}."
    return ""


def _next_step(plan: Plan) -> str:
    if plan.remedy is None:
        return "These runs had no fix, which often gains more than data does. A pilot plans on top of it."
    if np.isnan(plan.free[plan.metric]):
        return ""
    if plan.remedy == "as is":
        return f"The fix does not raise {metric_in_words(plan.metric)} here, so these figures are without it."
    if not plan.spend:
        return "Run fix to get the fixed model."
    if not plan.floors:
        return "Once you have collected, run fix again."
    shares = ", ".join(f"{share:.3g}" for share in plan.mix)
    return (
        f"Once you have collected, run fix again with mix=[{shares}], since the floor "
        "is for that mix of groups."
    )


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
