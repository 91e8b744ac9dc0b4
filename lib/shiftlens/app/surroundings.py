"""The slider page's lower half: all mixes, and accuracy against ζ, m₁ and m₂. Too slow to follow a drag."""

from functools import lru_cache
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn

from shiftlens.app.parts import box, chart, choice, html
from shiftlens.app.scenario import Scenario
from shiftlens.groups import Floats, Mix
from shiftlens.separability.agreement import recorded_grid
from shiftlens.theory.prediction import landscape
from shiftlens.views.curves import against_separability, against_zeta
from shiftlens.views.rotatable import rotatable_simplex
from shiftlens.views.simplex import SCALES
from shiftlens.views.style import METRIC_LABELS

STEPS = 50
_GRID = Mix.grid(STEPS)
_CURVE = {"height": 270, "responsive": True}
_PLOTLY = {"displayModeBar": False, "scrollZoom": False, "responsive": True, "plotGlPixelRatio": 1}
_GUIDE = """
<h2>Every possible mix</h2>
<p>Each point of this solid is one training mix, and yours is the red dot at the foot of the red line.
A corner is one group alone, the centre is balance, and β grows upwards. Drag to rotate it.</p>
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
        self._camera: dict[str, Any] | None = None
        self.simplex.param.watch(self._remember_camera, "relayout_data")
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
            "stack",
            box(
                "card columns",
                box(
                    "stack",
                    html(_GUIDE),
                    box("wrap", choice(settings.metric), choice(settings.inside)),
                    box("wrap", choice(settings.colour)),
                    self._caption,
                ),
                self.simplex,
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
        values, meaning = self._colouring()
        self.simplex.object = rotatable_simplex(
            _GRID,
            values,
            scale=SCALES["error" if scenario.colour == "error" else scenario.metric],
            here=scenario.mix,
            cut=scenario.inside == "cut",
            camera=self._camera,
        )
        cut = " Mixes with a larger β than yours are cut away." if scenario.inside == "cut" else ""
        self._caption.object = f'<p id="colouring" class="remark">{meaning}{cut}</p>'

    def redraw_curves(self) -> None:
        hv.streams.Stream.trigger([self._redraw])

    def _remember_camera(self, event: Any) -> None:
        self._camera = (event.new or {}).get("scene.camera", self._camera)

    def _colouring(self) -> tuple[Floats, str]:
        scenario = self._scenario
        metric = METRIC_LABELS[scenario.metric]
        if scenario.colour == "theory":
            return _theory(scenario.m1, scenario.m2)[scenario.metric], (
                f"{metric} by the theory, for unlimited data and one attribute, "
                f"at m₁ = {scenario.m1:g} and m₂ = {scenario.m2:g}."
            )
        recorded = recorded_grid()
        if scenario.colour == "measured":
            return recorded.on_grid(scenario.metric, STEPS), (
                f"{metric} of linear classifiers trained on MNIST-concat, one for each mix. "
                "These are recorded results, so m₁ and m₂ do not change them."
            )
        return recorded.on_grid(f"{scenario.metric}_error", STEPS), (
            f"{metric}: theory minus measurement on MNIST-concat, at that dataset's own m₁ = "
            f"{recorded.fit.m1:.2f} and m₂ = {recorded.fit.m2:.2f}. "
            f"AA is within 2 points for {recorded.within:.1%} of the mixes."
        )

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
