"""The simplex as a Plotly figure that the reader can rotate."""

from typing import Any

import numpy as np

from shiftlens.groups import GROUPS, Floats, Mix
from shiftlens.views.simplex import CORNERS, EYE, Scale, position
from shiftlens.views.style import FONT, INK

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


def rotatable_simplex(
    grid: Mix, values: Floats, *, scale: Scale, here: Mix, cut: bool, camera: dict[str, Any] | None = None
) -> dict[str, Any]:
    """A Plotly figure of a grid from `Mix.grid`, with a dot at `here` and, if `cut`, nothing above it."""
    if cut:
        layers = max(1, int(np.searchsorted(grid.beta[0, 0], here.beta + 1e-9)))
        grid, values = grid[:, :, :layers], values[:, :, :layers]
    return {"data": [_solid(grid, values, scale), _frame(), _names()], "layout": _layout(here, camera)}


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
        **dict(zip("xyz", position(mix).T.astype(np.float32), strict=True)),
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
    return _trace(CORNERS[[0, 1, 2, 3, 0, 2, 1, 3]], mode="lines", line={"color": "#8d98a7", "width": 2})


def _names() -> dict[str, Any]:
    text = [f"<b>{group}</b>" for group in GROUPS]
    return _trace(1.17 * CORNERS, mode="text", text=text, textposition="middle center")


def _dot(here: Mix) -> list[dict[str, Any]]:
    """A red dot with a white rim. Annotations lie over the scene, so the solid never hides it."""
    place = dict(zip("xyz", position(here).tolist(), strict=True))
    return [
        {**place, "text": "●", "showarrow": False, "font": {"color": colour, "size": size}}
        for colour, size in (("white", 30), (_MARKER, 22))
    ]


def _layout(here: Mix, camera: dict[str, Any] | None) -> dict[str, Any]:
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
            "camera": camera or {"eye": dict(zip("xyz", EYE.tolist(), strict=True))},
            "annotations": _dot(here),
        },
    }
