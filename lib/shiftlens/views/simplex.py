"""Mixes as a coloured tetrahedron: a corner is one group alone, the centre is balance (figure 2)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import holoviews as hv
import numpy as np
from bokeh.palettes import RdBu11, Viridis11, interp_palette
from numpy.typing import ArrayLike

from shiftlens.groups import GROUPS, Floats, Mix
from shiftlens.theory.simplex import VERTICES, coordinates
from shiftlens.views.style import ACCENT, FONT, INK, MUTED, framed, percent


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
_CORNERS = VERTICES[:, _UPRIGHT]
_EDGES = list(combinations(range(4), 2))
_EYE = np.array([1.5, 0.35, 0.65])
_COLOUR_BAR = {
    "orientation": "h",
    "y": 0,
    "yanchor": "top",
    "len": 0.8,
    "thickness": 10,
    "outlinewidth": 0,
    "tickformat": ".0%",
}
_MARKER = "#e6194b"


def simplex(mix: Mix, values: ArrayLike, *, scale: Scale, title: str = "", cut: float = 1) -> hv.Overlay:
    """A still picture of any set of mixes. Those with β above `cut` are left out, to show the inside."""
    kept = mix.beta.ravel() <= cut
    points, values = _on_screen(_position(mix).reshape(-1, 3)[kept]), np.ravel(values)[kept]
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
    corners = _on_screen(_CORNERS)[:, :2]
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


def rotatable_simplex(
    grid: Mix, values: Floats, *, scale: Scale, here: Mix, cut: bool, camera: dict[str, Any] | None = None
) -> dict[str, Any]:
    """A Plotly figure of a grid from `Mix.grid`, with a pin at `here` and, if `cut`, nothing above it.

    Pass the reader's last `camera`: after its first update, Plotly forgets it despite `uirevision`.
    """
    if cut:
        layers = max(1, int(np.searchsorted(grid.beta[0, 0], here.beta + 1e-9)))
        grid, values = grid[:, :, :layers], values[:, :, :layers]
    return {
        "data": [_solid(grid, values, scale), _frame(), _names(), _pin(here)],
        "layout": _layout(camera or {"eye": dict(zip("xyz", _EYE.tolist(), strict=True))}),
    }


def error_histogram(errors: ArrayLike, tolerance: float) -> hv.Overlay:
    """The errors that colour the simplex, in points, with the band that counts as agreement."""
    counts, edges = np.histogram(100 * np.asarray(errors), bins=60)
    bars = hv.Histogram(
        (edges, counts), kdims=("error", "Theory minus measured AA, in points"), vdims="Mixes"
    )
    band = hv.VSpan(-100 * tolerance, 100 * tolerance).opts(color=ACCENT, alpha=0.08, line_alpha=0)
    return framed(bars.opts(fill_color=ACCENT, line_color="white") * band, width=640, height=280)


def _position(mix: Mix) -> Floats:
    return coordinates(mix.shares)[..., _UPRIGHT]


def _on_screen(points: Floats) -> Floats:
    """Right, up and towards the reader, as seen from the rotatable figure's first position."""
    towards = _EYE / np.linalg.norm(_EYE)
    right = np.cross([0, 0, 1], towards)
    right /= np.linalg.norm(right)
    return points @ np.stack([right, np.cross(towards, right), towards], axis=-1)


def _in_front(points: Floats, cell: float = 0.028) -> np.ndarray:
    """The nearest point in each small cell of the screen, ordered from back to front."""
    nearest_first = np.argsort(-points[:, 2])
    _, first = np.unique((points[nearest_first, :2] / cell).round(), axis=0, return_index=True)
    return nearest_first[np.sort(first)[::-1]]


def _solid(grid: Mix, values: Floats, scale: Scale) -> dict[str, Any]:
    """The grid's six outer sheets, which are all that can be seen, as one opaque mesh.

    It takes every second line of the grid, because Plotly rebuilds each triangle whenever a colour changes.
    """
    lines = (np.unique([*range(0, size, 2), size - 1]) for size in values.shape)
    index = np.arange(values.size).reshape(values.shape)[np.ix_(*lines)]
    triangles = []
    for sheet in (np.moveaxis(index, axis, 0)[end] for axis in range(3) for end in (0, -1)):
        a, b, c, d = sheet[:-1, :-1], sheet[1:, :-1], sheet[1:, 1:], sheet[:-1, 1:]
        triangles += [np.stack(corners).reshape(3, -1) for corners in ((a, b, c), (a, c, d))]
    outer, renumbered = np.unique(np.hstack(triangles), return_inverse=True)
    where = np.unravel_index(outer, values.shape)
    mix = grid[where]
    return {
        "type": "mesh3d",
        **dict(zip("xyz", _position(mix).T.astype(np.float32), strict=True)),
        **dict(zip("ijk", renumbered.reshape(3, -1).astype(np.int32), strict=True)),
        "intensity": values[where].astype(np.float32),
        "customdata": np.stack([mix.alpha_pos, mix.alpha_neg, mix.beta], axis=-1).astype(np.float32),
        "hovertemplate": "α₊ %{customdata[0]:.2f}, α₋ %{customdata[1]:.2f}, β %{customdata[2]:.2f}"
        "<br><b>%{intensity:.1%}</b><extra></extra>",
        "colorscale": list(scale.colours),
        "cmin": scale.low,
        "cmax": scale.high,
        "colorbar": _COLOUR_BAR,
        "lighting": {
            "ambient": 1,
            "diffuse": 0,
            "specular": 0,
            "fresnel": 0,
        },  # shading would falsify colours
    }


def _trace(points: Floats, **style: Any) -> dict[str, Any]:
    return {"type": "scatter3d", **dict(zip("xyz", points.T, strict=True)), "hoverinfo": "skip", **style}


def _frame() -> dict[str, Any]:
    return _trace(_CORNERS[[0, 1, 2, 3, 0, 2, 1, 3]], mode="lines", line={"color": "#8d98a7", "width": 2})


def _names() -> dict[str, Any]:
    text = [f"<b>{group}</b>" for group in GROUPS]
    return _trace(1.17 * _CORNERS, mode="text", text=text, textposition="middle center")


def _pin(here: Mix) -> dict[str, Any]:
    """A dot on a stalk, which still shows when the dot is inside the solid."""
    dot = _position(here)
    return _trace(
        np.array([dot, [*dot[:2], 1.1]]),
        mode="lines+markers",
        line={"color": _MARKER, "width": 4},
        marker={"color": _MARKER, "size": [16, 0], "opacity": 1, "line": {"color": "white", "width": 1}},
    )


def _layout(camera: dict[str, Any]) -> dict[str, Any]:
    axis = {"visible": False, "range": [-1.4, 1.4]}
    return {
        "template": "none",
        "uirevision": "constant",
        "showlegend": False,
        "margin": {"l": 0, "r": 0, "t": 0, "b": 45},
        "font": {"family": FONT, "color": INK, "size": 13},
        "scene": {
            **dict.fromkeys(("xaxis", "yaxis", "zaxis"), axis),
            "aspectmode": "cube",
            "camera": camera,
        },
    }
