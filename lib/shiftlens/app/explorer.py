"""The slider page."""

import asyncio
from typing import Any

import holoviews as hv
import pandas as pd
import panel as pn
import param

from shiftlens.app import readouts
from shiftlens.app.parts import Toggles, alerts, box, choice, html, styled
from shiftlens.app.scenario import FURTHER_SETTINGS, PENALTY, Scenario
from shiftlens.app.surroundings import Surroundings
from shiftlens.app.widgets import Download, File, Slider
from shiftlens.errors import SolverError
from shiftlens.separability.agreement import recorded_grid
from shiftlens.separability.published_mixes import presets
from shiftlens.table import export_csv
from shiftlens.views.boundary import boundary, move_boundary

PAUSE = 0.08  # seconds without a change before the slow figures follow

_LOGARITHMIC = ("m1", "m2", "m3", "n", "d")
_INTRODUCTION = """
<p class="lede">Training data is rarely even. If most waterbirds (the <b>class</b>) are pictured on water
(an <b>attribute</b>), a model learns to look at the background, and fails on waterbirds on land. Move the
sliders to see what each of the four groups loses.</p>"""
_BOUNDARY = """<h2>Where the classifier draws the line</h2><p class="note">Blue side: class 0.
Orange side: class 1. A tilt means that it uses the attribute.</p>"""
_UNSOLVED = "The theory could not be solved for these settings. Try less extreme ones."
_ASSUMPTIONS = {
    "unlimited": "This theory assumes <b>unlimited data</b> and the best linear classifier: only the shares "
    "count, not the number of samples.",
    "sample": f"Logistic regression (L2 penalty {PENALTY:g}) on <b>n samples</b>, averaged over draws. "
    "The worst group of a single run tends to be lower.",
    "attribute": "<b>Unlimited data</b> with a second shortcut, which is the third digit of a group. "
    "The shifts and the boundary are those of the first attribute.",
}


class Explorer(pn.viewable.Viewer):
    settled = param.Event(doc="The settings have stopped changing.")
    behind = param.Boolean(doc="The slow figures are still those of earlier settings.")

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self.scenario = scenario
        self.surroundings = Surroundings(scenario)
        self._changes = 0
        self._summary, self._tables = html(classes="summary results"), html(classes="card tables")
        self._published, self._assumption = html(), html()
        buttons = [pn.widgets.Button(label=name, **styled("preset")) for name in presets()]
        self._presets = Toggles(
            objects=[html('<span class="note">Start from</span>'), *buttons], **styled("toggles", "presets")
        )
        self._extras = {
            theory: box("stack tight", *self._controls(*names))
            for theory, names in FURTHER_SETTINGS.items()
            if names
        }
        self._boundary = hv.render(
            boundary(scenario.mix.shares, m1=1, m2=1, rule=(1, 0, 0), height=290, responsive=True)
        )
        figure = pn.pane.Bokeh(self._boundary, sizing_mode="stretch_width", margin=0)
        self._picture = box("card boundary", html(_BOUNDARY), figure)
        self._download = Download("Download these numbers", self._as_csv)
        self.follow()
        for button in buttons:
            button.on_click(lambda event: scenario.start_from(event.obj.label))
        scenario.param.watch(self.follow, scenario.names)
        scenario.param.watch(self._settle, scenario.names)

    def __panel__(self) -> pn.Column:
        controls = box(
            "card stack tight controls",
            html("<h2>The training mix</h2>"),
            *self._controls("beta", "alpha_pos", "alpha_neg"),
            html('<h2>The features <span class="note">(separability)</span></h2>'),
            *self._controls("m1", "m2"),
            choice(self.scenario.param.theory),
            *self._extras.values(),
            self._assumption,
            self._download,
        )
        results = box("stack results", box("columns", self._tables, self._picture), self._published)
        # They lie below the first screen and take most of the drawing, so the read-outs do not wait for them.
        pn.state.onload(lambda: results.append(self.surroundings))
        workbench = box("workbench", self._summary, controls, results)
        return box("stack", html(_INTRODUCTION), self._presets, workbench)

    def numbers(self) -> pd.DataFrame:
        """The settings and results on show, as one row."""
        scenario = self.scenario
        outcome = self.scenario.outcome()
        settings = ["theory", "alpha_pos", "alpha_neg", "beta", "m1", "m2"]
        results = ["adjusted_accuracy", "worst_group_accuracy", "balanced_accuracy"]
        results += ["adjusted_loss", "worst_group_loss"]
        row = {
            **scenario.values(*settings, *FURTHER_SETTINGS[scenario.theory]),
            **{f"share_{group}": share for group, share in zip(outcome.groups, outcome.shares, strict=True)},
            **{f"acc_{g}": value for g, value in zip(outcome.groups, outcome.group_accuracy, strict=True)},
            **{name: getattr(outcome, name) for name in results},
        }
        return pd.DataFrame([row])

    def follow(self, *_: Any) -> None:
        """Everything that is live during a drag."""
        scenario = self.scenario
        preset = presets()[self.scenario.preset]
        at_preset = scenario.at_preset
        with pn.io.hold():
            for theory, controls in self._extras.items():
                controls.visible = scenario.theory == theory
            self._presets.chosen = scenario.preset if at_preset else ""
            self._assumption.object = f'<p class="remark">{_ASSUMPTIONS[scenario.theory]}</p>'
            self._published.object = readouts.published(preset, at_preset)
            try:
                outcome = scenario.outcome()
            except SolverError:
                outcome = None
            for part in (self._tables, self._picture, self._download):
                part.visible = outcome is not None
            if outcome is None:
                self._summary.object = alerts(_UNSOLVED)
                return
            self._summary.object = readouts.summary(outcome)
            self._tables.object = readouts.groups(outcome, preset) + readouts.shifts(scenario.mix)
            move_boundary(
                self._boundary, scenario.mix.shares, m1=scenario.m1, m2=scenario.m2, rule=outcome.rule
            )

    async def _as_csv(self) -> File:
        return "shiftlens.csv", export_csv(self.numbers())

    async def _settle(self, *_: Any) -> None:
        """Waiting for a pause serves drags, typing, presets and code alike, as `value_throttled` does not."""
        self._changes += 1
        change = self._changes
        self.behind = True
        await asyncio.sleep(PAUSE)
        if change == self._changes:
            self.settled = True
            if self.scenario.colour != "theory":
                await asyncio.to_thread(recorded_grid)  # seconds the first time, which others need not wait
        for step in (self.surroundings.recolour, self.surroundings.redraw_curves):
            if change != self._changes:
                return
            step()
            await asyncio.sleep(0.01)  # send it, and let a newer change in
        if change == self._changes:
            self.behind = False

    def _controls(self, *settings: str) -> list[Slider]:
        return [Slider(self.scenario, name, logarithmic=name in _LOGARITHMIC) for name in settings]
