"""The slider page's lower half: all mixes, and accuracy against ζ, m₁ and m₂. Too slow to follow a drag."""

from functools import lru_cache
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn

from shiftlens.app.parts import box, chart, choice, html, styled
from shiftlens.app.scenario import Scenario, written
from shiftlens.groups import Floats, Mix
from shiftlens.separability.agreement import TOLERANCE, recorded_grid
from shiftlens.theory.prediction import landscape
from shiftlens.views.curves import against_separability, against_zeta
from shiftlens.views.rotatable import rotatable_simplex
from shiftlens.views.simplex import SCALES, Scale
from shiftlens.views.style import METRIC_LABELS

STEPS = 50
_GRID = Mix.grid(STEPS)
_CURVE = {"height": 270, "responsive": True}
_PLOTLY = {"displayModeBar": False, "scrollZoom": False, "responsive": True, "plotGlPixelRatio": 1}
_GUIDE = """
<h2>Every possible mix</h2>
<p>Each point of this solid is one training mix. Yours is the red dot, which shows through when it lies
inside. A corner is one group alone, the centre is balance, and β grows upwards. Drag to rotate it.</p>
<p class="note">An edge is an extreme shift:<br>00–01 and 10–11 are class imbalance,<br>
00–11 and 01–10 spurious correlation,<br>00–10 and 01–11 under-representation.</p>"""


class Surroundings(pn.viewable.Viewer):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self._scenario = scenario
        self._caption = html()
        self.simplex = pn.pane.Plotly(
            config=_PLOTLY, sizing_mode="stretch_width", height=400, margin=0, css_classes=["simplex"]
        )
        self._redraw = hv.streams.Stream()
        self.recolour()

    def __panel__(self) -> pn.Column:
        settings = self._scenario.param
        curves = {
            "One shift at a time, at your m₁ and m₂": self._against_zeta,
            "Your mix with a clearer class": lambda: self._against("m1"),
            "Your mix with a clearer attribute": lambda: self._against("m2"),
        }
        return box(
            "stack slow",
            box(
                "card columns",
                box(
                    "stack",
                    html(_GUIDE),
                    box("wrap", choice(settings.metric), choice(settings.inside)),
                    box("wrap", choice(settings.colour)),
                    self._caption,
                ),
                box(
                    "stack tight", self.simplex, pn.widgets.Button(label="Reset the view", **styled("reset"))
                ),
            ),
            html('<p class="note">The curves are for unlimited data and one attribute.</p>'),
            box(
                "columns narrow",
                *(
                    box("card", html(f"<h2>{title}</h2>"), chart(hv.DynamicMap(draw, streams=[self._redraw])))
                    for title, draw in curves.items()
                ),
            ),
        )

    def recolour(self) -> None:
        scenario = self._scenario
        values, scale, meaning = self._colouring()
        self.simplex.object = rotatable_simplex(
            _GRID,
            values,
            scale=scale,
            here=scenario.mix,
            cut=scenario.inside == "cut",
        )
        cut = " Mixes with a larger β than yours are cut away." if scenario.inside == "cut" else ""
        self._caption.object = f'<p id="colouring" class="remark">{meaning}{cut}</p>'

    def redraw_curves(self) -> None:
        hv.streams.Stream.trigger([self._redraw])

    def _colouring(self) -> tuple[Floats, Scale, str]:
        metric, m1, m2 = self._scenario.metric, self._scenario.m1, self._scenario.m2
        label = METRIC_LABELS[metric]
        if self._scenario.colour == "theory":
            meaning = (
                f"{label} by the theory, for unlimited data and one attribute, "
                f"at m₁ = {written(m1)} and m₂ = {written(m2)}."
            )
            return _theory(m1, m2)[metric], SCALES[metric], meaning
        recorded = recorded_grid()
        if self._scenario.colour == "measured":
            meaning = (
                f"{label} of linear classifiers trained on MNIST-concat, one for each mix. "
                "These are recorded results, so m₁ and m₂ do not change them."
            )
            return recorded.on_grid(metric, STEPS), SCALES[metric], meaning
        misses = recorded.table[f"{metric}_error"][~recorded.table.calibration].abs()
        meaning = (
            f"{label}: theory minus measurement on MNIST-concat, at that dataset's own m₁ = "
            f"{recorded.fit.m1:.2f} and m₂ = {recorded.fit.m2:.2f}. The theory is within {100 * TOLERANCE:g} "
            f"points for {(misses <= TOLERANCE).mean():.1%} of the mixes, and misses by at most "
            f"{100 * misses.max():.1f}."
        )
        scale = Scale(-misses.max(), misses.max(), SCALES["error"].colours)
        return recorded.on_grid(f"{metric}_error", STEPS), scale, meaning

    def _against_zeta(self) -> Any:
        scenario = self._scenario
        return against_zeta(m1=scenario.m1, m2=scenario.m2, metric=scenario.metric, **_CURVE)

    def _against(self, varied: str) -> Any:
        scenario = self._scenario
        return against_separability(
            scenario.mix, varied, m1=scenario.m1, m2=scenario.m2, metric=scenario.metric, **_CURVE
        )


@lru_cache(maxsize=8)
def _theory(m1: float, m2: float) -> dict[str, Floats]:
    """Shared between visitors, who only read it."""
    grid = landscape(m1=m1, m2=m2, steps=STEPS)
    return {metric: getattr(grid, metric).astype(np.float32) for metric in METRIC_LABELS}
