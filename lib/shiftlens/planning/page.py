"""A plan as one HTML page that opens offline and prints well, and that page's parts for other pages.

The words and the drawings are in page.html and page_parts.html.
All their figures are for new data. A part needs `STYLE`. Users' names are escaped throughout.
"""

import math
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import ArrayLike

from shiftlens.groups import JOIN
from shiftlens.planning.offers import money

STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")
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


def page_of(plan: Plan) -> str:
    """The whole page, with no script and nothing to fetch."""
    return _TEMPLATES.get_template("page.html").render(
        plan=plan.on_new_data, words=plan.sentences(), today=date.today(), style=STYLE
    )


def stages(plan: Plan) -> str:
    """A table of the three summary accuracies: now, with the free remedy, and after the plan."""
    return _part("stages", plan)


def purchases(plan: Plan) -> str:
    """A table of what to collect of each group, or to label from each pool, and its price."""
    return _part("purchases", plan)


def remedy(plan: Plan) -> str:
    """What can be had for nothing, and the code that does it."""
    return _part("remedy", plan)


def heat_maps(plan: Plan) -> str:
    """Accuracy by class and attribute value as coloured tables: now, and after the plan."""
    return _part("heat_maps", plan)


def by_group(plan: Plan) -> str:
    """Each group's accuracy now and after the plan, with intervals. Today's worst group comes first."""
    return _part("by_group", plan)


def spend_chart(plan: Plan) -> str:
    """The plan's metric against spend, beside the rules of thumb. Empty if nothing can be bought."""
    return _part("spend_chart", plan)


def rivals(plan: Plan) -> str:
    """A table of now, the free remedy, the plan and the best rule of thumb."""
    return _part("rivals", plan)


@dataclass(frozen=True)
class _Axis:
    """Round ticks that enclose some values. Calling it gives a value's place, from 0 to 100."""

    ticks: list[float]

    @classmethod
    def over(cls, *values: ArrayLike, least_span: float = 0.02) -> Self:
        known = np.concatenate([np.asarray(part, dtype=float).ravel() for part in values])
        low, high = np.nanmin(known), np.nanmax(known)
        rough = max(high - low, least_span) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= rough * (1 - 1e-9))
        last = math.ceil(high / step - 1e-9)
        first = max(min(math.floor(low / step + 1e-9), last - 1), 0)
        return cls([i * step for i in range(first, max(last, first + 1) + 1)])

    def __call__(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def _points(x: _Axis, y: _Axis, spends: ArrayLike, accuracies: ArrayLike) -> str:
    """The `points` of an SVG line, whose y runs downwards."""
    pairs = np.column_stack([spends, accuracies])
    return " ".join(
        f"{x(spend):g},{100 - y(value):g}" for spend, value in pairs[~np.isnan(pairs).any(axis=1)]
    )


def _percent(value: float, digits: int = 1) -> str:
    return "–" if math.isnan(value) else f"{value:.{digits}%}"


def _heat(accuracy: float, lowest: float) -> str:
    """From near white at 100% to orange at `lowest` (60% at most), all light enough for black text."""
    depth = np.nan_to_num((1 - accuracy) / max(1 - lowest, 0.4))
    return f"hsl({42 - 26 * depth:.0f} 85% {98 - 40 * depth:.0f}%)"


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


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"percent": _percent, "money": money, "count": "{:,.0f}".format, "heat": _heat}
_TEMPLATES.tests |= {"known": math.isfinite, "unequal": lambda weights: not np.allclose(weights, 1)}
_TEMPLATES.tests["failed_check"] = lambda note: note.startswith("The saved plan") and "did not hold" in note
_TEMPLATES.globals |= {"axis": _Axis.over, "points": _points, "weighting_code": weighting_code}


def _part(name: str, plan: Plan) -> str:
    macro = getattr(_TEMPLATES.get_template("page_parts.html").module, name)
    return f'<div class="plan">{macro(plan.on_new_data)}</div>'
