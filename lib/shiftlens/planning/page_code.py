"""The few lines of Python, shown on a plan's page, that give the user's rows the advised weights."""

from typing import Any, TypeAlias

from shiftlens.groups import JOIN

Plan: TypeAlias = Any  # plan.py imports the page, so the page cannot import its class

_LINE = 108
_MOST_ON_OWN_LINES = 12
_CODE = """\
import numpy as np
import shiftlens as sl

{settings}
weights = {{
{weights}
}}
{choose}weight = sl.row_weights(train, weights, label=columns[0], attribute=columns[1:]{more})
{apply}"""
# By how the weights reached the learner in the runs, since the forecast holds only for that way.
_APPLY = {
    "sample_weight": "model.fit(X, y, sample_weight=weight)  # in a pipeline: laststep__sample_weight",
    "weight column": "train = train.assign(weight=weight)  # multiply each row's loss by it",
    "resampling": (
        "copies = np.floor(weight + np.random.default_rng(0).random(len(train))).astype(int)\n"
        "resampled = train.iloc[np.repeat(np.arange(len(train)), copies)]  # train on these as usual"
    ),
}


def weighting_code(plan: Plan) -> str:
    """Python that weights the rows of a DataFrame `train` as `plan` advises, now and after collecting."""
    groups = plan.groups
    has_label = bool(groups.classes)
    has_attribute = len(groups.attributes) > 1 or not has_label
    names = [JOIN.join([y] * has_label + [a] * has_attribute) for y, a in groups.pairs]

    if plan.columns and has_label and len(plan.columns) > has_attribute:
        settings = f"columns = {list(plan.columns if has_attribute else plan.columns[:1])!r}"
    else:
        count = min(name.count(JOIN) + 1 for name in groups.attributes) * has_attribute
        attributes = ["attribute"] if count == 1 else [f"attribute {i + 1}" for i in range(count)]
        settings = f"columns = {['label'] * has_label + attributes!r}  # put your own columns' names here"
    choose = ""
    if plan.spend:
        settings += "\nstage = 0  # 0 with the data in hand, 1 once you have collected"
        choose = "weights = {name: both[stage] for name, both in weights.items()}\n"

    return _CODE.format(
        settings=settings,
        weights=_entries(names, plan),
        choose=choose,
        more="".join(f", {name}={value!r}" for name, value in _grouping(plan).items()),
        apply=_APPLY.get(plan.weighting or "", _APPLY["sample_weight"]),
    )


def _grouping(plan: Plan) -> dict[str, Any]:
    """A table's cell must not become code, so only plain names pass."""
    return {name: value for name, value in plan.about.get("grouping", {}).items() if name.isidentifier()}


def _entries(names: list[str], plan: Plan) -> str:
    lines: list[str] = []
    for name, now, after in zip(names, plan.free_weights, plan.weights, strict=True):
        entry = f"{name!r}: ({now:.4g}, {after:.4g})," if plan.spend else f"{name!r}: {now:.4g},"
        if len(names) > _MOST_ON_OWN_LINES and lines and len(lines[-1] + entry) < _LINE:
            lines[-1] += f" {entry}"
        else:
            lines.append(f"    {entry}")
    return "\n".join(lines)
