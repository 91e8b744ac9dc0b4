"""A plan as one HTML page that opens offline and prints well, and that page's parts for other pages.

The words and the drawings are in page.html and page_parts.html.
All their figures are for new data. A part needs `STYLE`. Users' names are escaped throughout.
"""

import math
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import ArrayLike

from shiftlens.planning.offers import money

STYLE = Path(__file__).with_suffix(".css").read_text("utf-8")
Plan: TypeAlias = Any  # plan.py imports the page, so the page cannot import its class


def page_of(plan: Plan) -> str:
    """The whole page, with no script and nothing to fetch."""
    return _TEMPLATES.get_template("page.html").render(plan=plan, today=date.today(), style=STYLE)


def part(name: str, plan: Plan) -> str:
    """One of the macros in page_parts.html, such as "stages", "purchases" or "spend_chart"."""
    macro = getattr(_TEMPLATES.get_template("page_parts.html").module, name)
    return f'<div class="plan">{macro(plan)}</div>'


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


def _opening(text: str, most: int) -> str:
    """As many whole sentences as fit in `most` characters, and at least one."""
    ends = [found.end() for found in re.finditer(r"\.(?= [A-Z0-9])|$", text)]
    return text[: max((end for end in ends if end <= most), default=ends[0])]


def _heat(accuracy: float, lowest: float) -> str:
    """From near white at 100% to orange at `lowest` (60% at most), all light enough for black text."""
    depth = np.nan_to_num((1 - accuracy) / max(1 - lowest, 0.4))
    return f"hsl({42 - 26 * depth:.0f} 85% {98 - 40 * depth:.0f}%)"


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"percent": _percent, "money": money, "count": "{:,.0f}".format, "heat": _heat}
_TEMPLATES.filters["opening"] = _opening
_TEMPLATES.tests["known"] = math.isfinite
_TEMPLATES.globals |= {"axis": _Axis.over, "points": _points}
