"""Mixes as a coloured tetrahedron: a corner is one group alone, the centre is balance (figure 2)."""

from dataclasses import dataclass
from itertools import combinations

import holoviews as hv
import numpy as np
from bokeh.palettes import RdBu11, Viridis11, interp_palette
from numpy.typing import ArrayLike

from shiftlens.groups import GROUPS, Floats, Mix
from shiftlens.theory.simplex import VERTICES, coordinates
from shiftlens.views.style import ACCENT, INK, MUTED, framed, percent


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    colours: tuple[str, ...] = Viridis11


# Fixed, so that a colour keeps its meaning while a slider moves.
SCALES = {
    "adjusted_accuracy": Scale(0.5, 1),
    "worst_group_accuracy": Scale(0, 1),
    "error": Scale(-0.05, 0.05, RdBu11[::-1]),
}

_UPRIGHT = [1, 2, 0]  # β grows upwards
CORNERS = VERTICES[:, _UPRIGHT]
_EDGES = list(combinations(range(4), 2))
EYE = np.array([1.5, 0.35, 0.65])


def simplex(mix: Mix, values: ArrayLike, *, scale: Scale, title: str = "", cut: float = 1) -> hv.Overlay:
    """A still picture of any set of mixes. Those with β above `cut` are left out, to show the inside."""
    kept = mix.beta.ravel() <= cut
    points = _on_screen(position(mix).reshape(-1, 3)[kept])
    values = np.ravel(values)[kept]
    shown = _in_front(points)
    dots = hv.Points((*points[shown, :2].T, values[shown]), vdims="value").opts(
        color="value",
        cmap=list(interp_palette(scale.colours, 255)),
        clim=(scale.low, scale.high),
        colorbar=True,
        clabel="",
        colorbar_opts={"formatter": percent(), "width": 12},
        size=float(np.clip(90 / mix.beta.size ** (1 / 3), 6.5, 11)),
        line_color=MUTED if mix.beta.size < 2000 else None,
        line_width=0.5,
    )
    corners = _on_screen(CORNERS)[:, :2]
    edges = hv.Path([corners[list(edge)] for edge in _EDGES]).opts(color="#b6bec9", line_width=1)
    names = hv.Labels((*(1.1 * corners).T, GROUPS)).opts(text_color=INK, text_font_size="13px")
    return framed(
        edges * dots * names,
        title=title,
        height=380,
        xlim=(-1.7, 1.7),
        ylim=(-1.75, 1.75),
        xaxis=None,
        yaxis=None,
        show_grid=False,
    )


def error_histogram(errors: ArrayLike, tolerance: float) -> hv.Overlay:
    """The errors that colour the simplex, in points, with the band that counts as agreement."""
    counts, edges = np.histogram(100 * np.asarray(errors), bins=60)
    bars = hv.Histogram(
        (edges, counts), kdims=("error", "Theory minus measured AA, in points"), vdims="Mixes"
    )
    band = hv.VSpan(-100 * tolerance, 100 * tolerance).opts(color=ACCENT, alpha=0.08, line_alpha=0)
    return framed(bars.opts(fill_color=ACCENT, line_color="white") * band, width=640, height=280)


def position(mix: Mix) -> Floats:
    return coordinates(mix.shares)[..., _UPRIGHT]


def _on_screen(points: Floats) -> Floats:
    """Right, up and towards the reader, as seen from the rotatable figure's first position."""
    towards = EYE / np.linalg.norm(EYE)
    right = np.cross([0, 0, 1], towards)
    right /= np.linalg.norm(right)
    return points @ np.stack([right, np.cross(towards, right), towards], axis=-1)


def _in_front(points: Floats, cell: float = 0.028) -> np.ndarray:
    """The nearest point in each small cell of the screen, ordered from back to front."""
    nearest_first = np.argsort(-points[:, 2])
    _, first = np.unique((points[nearest_first, :2] / cell).round(), axis=0, return_index=True)
    return nearest_first[np.sort(first)[::-1]]
