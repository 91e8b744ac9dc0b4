"""What the pages share that open offline and print well: their style, axes and filters for Jinja."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import ArrayLike

STYLE = Path(__file__).with_name("page.css").read_text("utf-8")


def templates_beside(module: str) -> Environment:
    """For the templates in the folder of this file. Users' names are escaped throughout."""
    templates = Environment(
        loader=FileSystemLoader([Path(module).parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": _percent, "count": "{:,.0f}".format, "heat": _heat}
    templates.tests["known"] = math.isfinite
    templates.globals |= {"axis": _Axis.over, "points": _points, "style": STYLE}
    return templates


@dataclass(frozen=True)
class _Axis:
    """Round ticks that enclose some values. Calling it gives a value's place, from 0 to 100."""

    ticks: list[float]

    @classmethod
    def over(cls, *values: ArrayLike, least_span: float = 0.02) -> Self:
        known = np.concatenate([np.asarray(part, dtype=float).ravel() for part in values])
        low = np.nanmin(known)
        high = np.nanmax(known)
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
