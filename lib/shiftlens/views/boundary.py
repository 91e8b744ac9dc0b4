"""The four clusters and a linear rule between them, in noise units (the paper's figure 1)."""

from typing import Any

import holoviews as hv
import numpy as np

from shiftlens.groups import ATTRIBUTE_SIGN, GROUPS, LABEL_SIGN, Floats
from shiftlens.views.style import GROUP_COLOURS, INK, framed

Rule = tuple[float, float, float]  # says class 1 where rule · (core feature, attribute feature, 1) > 0

_DOTS = 900
_NOISE = np.random.default_rng(0).standard_normal((4, _DOTS, 2)).astype(np.float32)
_MARGIN = 3.5  # noise units shown beyond a cluster's centre
_SIDE_COLOURS = ("#eef4fb", "#fdf4e8")
_AXES = [
    hv.Dimension("x", label="Evidence of the class"),
    hv.Dimension("y", label="Evidence of the attribute"),
]


def boundary(
    shares: Floats, *, m1: float, m2: float, rule: Rule, trained: Rule | None = None, **options: Any
) -> hv.Overlay:
    """Training samples by group, with `rule` as a solid line and `trained`, if given, as a dashed one."""
    reach = _reach(m1, m2)
    sides = [
        hv.Polygons([side], _AXES).opts(fill_color=colour, line_alpha=0)
        for side, colour in zip(_sides(rule, reach), _SIDE_COLOURS, strict=True)
    ]
    clusters = [
        hv.Points(cluster, _AXES).opts(color=GROUP_COLOURS[group], size=4.5, alpha=0.75, line_alpha=0)
        for group, cluster in zip(GROUPS, _clusters(shares, m1, m2), strict=True)
    ]
    names = hv.Labels({**_corners(reach), "text": GROUPS}, _AXES, "text").opts(
        text_color=INK, text_font_size="13px", text_font_style="bold"
    )
    lines = [hv.Curve(_line(rule, reach), *_AXES).opts(color=INK, line_width=2)]
    if trained is not None:
        lines.append(
            hv.Curve(_line(trained, reach), *_AXES).opts(color="#d6249f", line_width=2.5, line_dash="dashed")
        )
    x, y = reach
    return framed(
        hv.Overlay([*sides, *clusters, names, *lines]), xlim=(-x, x), ylim=(-y, y), show_grid=False, **options
    )


def move_boundary(rendered: Any, shares: Floats, *, m1: float, m2: float, rule: Rule) -> None:
    """Give `hv.render(boundary(…))` new numbers. A DynamicMap takes too long over this to follow a slider."""
    reach = _reach(m1, m2)
    sides = [{"xs": [[[side["x"]]]], "ys": [[[side["y"]]]]} for side in _sides(rule, reach)]
    layers = [*sides, *_clusters(shares, m1, m2), _corners(reach), _line(rule, reach)]
    for renderer, columns in zip(rendered.renderers, layers, strict=True):
        renderer.data_source.data.update(columns)
    for axis_range, limit in zip((rendered.x_range, rendered.y_range), reach, strict=True):
        axis_range.update(start=-limit, end=limit)


def _reach(m1: float, m2: float) -> Floats:
    return np.sqrt([m1, m2]) + _MARGIN


def _clusters(shares: Floats, m1: float, m2: float) -> list[dict[str, Floats]]:
    """The same noise every time, so that dots glide with a slider and do not flicker."""
    sizes = np.ceil(shares * _DOTS - 1e-9).astype(int)
    return [
        {"x": noise[:size, 0] + y * m1**0.5, "y": noise[:size, 1] + a * m2**0.5}
        for noise, size, y, a in zip(_NOISE, sizes, LABEL_SIGN, ATTRIBUTE_SIGN, strict=True)
    ]


def _corners(reach: Floats) -> dict[str, Floats]:
    return {"x": 0.91 * reach[0] * LABEL_SIGN, "y": 0.91 * reach[1] * ATTRIBUTE_SIGN}


def _line(rule: Rule, reach: Floats) -> dict[str, Floats]:
    """The boundary, cut where it leaves the top or bottom and held to the sides of the frame."""
    core, attribute, bias = rule
    x_limit, y_limit = 1.02 * reach
    y = np.array([-y_limit, y_limit])
    if attribute != 0:
        at_the_sides = -(bias + core * np.array([-x_limit, x_limit])) / attribute
        y = np.sort([*y, *at_the_sides.clip(-y_limit, y_limit)])
    x = -(bias + attribute * y) / max(core, 1e-9)
    return {"x": x.clip(-x_limit, x_limit), "y": y}


def _sides(rule: Rule, reach: Floats) -> list[dict[str, Floats]]:
    """Outlines of the regions where the rule says class 0 and class 1."""
    line = _line(rule, reach)
    x_limit, y_limit = 1.02 * reach
    return [
        {"x": np.r_[line["x"], edge, edge], "y": np.r_[line["y"], y_limit, -y_limit]}
        for edge in (-x_limit, x_limit)
    ]
