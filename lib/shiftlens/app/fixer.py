"""The fix page: each group before and after, along the trade-off between the worst group and all rows."""

import asyncio
import json
from collections.abc import Mapping
from html import escape
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn
import param

from shiftlens.app.experiments import Experiment
from shiftlens.app.parts import alerts, box, choice, html, styled, tile
from shiftlens.app.scenario import Settings
from shiftlens.app.tradeoff import Assessed, TradeOff, assessed_in, example
from shiftlens.app.widgets import Download, File, Slider
from shiftlens.errors import InputError
from shiftlens.fixing.figures import interval
from shiftlens.fixing.remedies import Candidate
from shiftlens.forecasting.caveats import some_groups
from shiftlens.groups import FEW_ROWS
from shiftlens.views.tradeoff import move_fix, trade_off_curve

_LISTED = 40  # groups
_BASES = {"Guessed attribute": "guess", "Class alone": "class", "True attribute": "attribute"}
_TILES = {"wga": "Worst group", "overall": "Overall accuracy", "aa": "Mean of groups"}
_INTRODUCTION = """<p class="lede">Offsets on a model's scores raise its weak groups with no new data and no
training, at some cost in overall accuracy. Drag the slider to choose the balance.</p>"""
_NO_SCORES = (
    "These runs have no scores to fix, so this is an example. For your own model, run a pilot with a "
    "learner that gives a score for each class, and give the app its folder."
)
_NEEDS = {
    "class": "Every row gets the same offsets, so new rows need no attribute.",
    "guess": "The attribute is guessed from the features, so new rows need none, as with the plan's fix.",
    "attribute": "New rows must have the attribute, and are treated differently by it.",
}


class Wish(Settings):
    scores = param.Selector(check_on_set=True, allow_None=True)
    offsets_by = param.Selector(objects=_BASES)
    balance = param.Integer(0, bounds=(0, 100), label="Balance  0 for the fix, 100 for all rows")


class Fixer(pn.viewable.Viewer):
    def __init__(self, given: Experiment | None, query: Mapping[str, str]) -> None:
        """`given` holds the runs that the app was started with, and `query` a link's values."""
        super().__init__()
        self._notice = html()
        assessed = []
        try:
            assessed = assessed_in(given.pilot) if given and given.pilot else []
            self._notice.object = alerts(_NO_SCORES) if given and not assessed else ""
        except InputError as error:
            self._notice.object = alerts(f"{error.cause} This is an example.")
        self._models = {str(number): model for number, model in enumerate(assessed, 1)}
        self._models["example"] = example()
        self.wish = Wish()
        self.wish.param.scores.objects = {model.name: key for key, model in self._models.items()}
        self.wish.scores = next(iter(self._models))
        self.wish.offsets_by = self._models[self.wish.scores].goal.offsets_by
        self.link_problems = self.wish.read_query(query)

        self._shown: TradeOff | None = None
        self._one_at_a_time = asyncio.Lock()
        self._summary = html('<p class="remark">Fitting the offsets…</p>', "summary results")
        self._groups, self._about, self._needs, self._code = html(), html(), html(), html()
        self._chart = pn.pane.Bokeh(sizing_mode="stretch_width", margin=0)
        self._slider = Slider(self.wish, "balance")
        self._download = Download("Download the offsets", self._as_json)
        self._offer_bases()
        self.wish.param.watch(self._offer_bases, "scores")
        self.wish.param.watch(self._follow, "balance")

    def __panel__(self) -> pn.Column:
        controls = box(
            "card stack tight controls",
            html("<h2>The model</h2>"),
            pn.widgets.Select.from_param(self.wish.param.scores, label="Model", **styled("example")),
            self._about,
            html("<h2>The offsets go by</h2>", "step"),
            choice(self.wish.param.offsets_by),
            self._needs,
            html("<h2>The trade-off</h2>", "step"),
            self._slider,
            box("results", self._chart),
            self._download,
        )
        results = box("stack results", box("card", self._groups), box("card", self._code))
        return box(
            "stack", html(_INTRODUCTION), self._notice, box("workbench", self._summary, controls, results)
        )

    async def answer(self) -> TradeOff:
        """Fit in a thread, so that other visitors' pages keep responding."""
        async with self._one_at_a_time:
            while self._shown is None or (self._shown.model, self._shown.by) != self._asked():
                self._show(await asyncio.to_thread(TradeOff, *self._asked()))
            return self._shown

    def _show(self, trade_off: TradeOff) -> None:
        self._shown = trade_off
        curve = trade_off_curve(trade_off.curve, trade_off.as_is.figures, height=220, responsive=True)
        with pn.io.hold():
            self._chart.object = hv.render(curve)
            self._chart.visible = not trade_off.chosen.thin.any()
            self._slider.visible = len(trade_off.offered) > 1
            self._about.object = f'<p class="note">{trade_off.model.about}</p>'
            self._needs.object = f'<p class="note">{_NEEDS[trade_off.by]}</p>'
            self._follow()

    def _asked(self) -> tuple[Assessed, str]:
        return self._models[self.wish.scores], self.wish.offsets_by

    def _offer_bases(self, *_: Any) -> None:
        model, by = self._asked()
        bases = model.assessment.bases
        self.wish.offsets_by = by if by in bases else "class"
        self.wish.param.offsets_by.objects = {label: by for label, by in _BASES.items() if by in bases}

    def _follow(self, *_: Any) -> None:
        """Everything that is live during a drag."""
        if (trade_off := self._shown) is None:
            return
        fix = trade_off.at(self.wish.balance / 100)
        after = fix.figures
        with pn.io.hold():
            self._summary.object = _summary(trade_off.as_is.figures, after)
            self._groups.object = _groups(trade_off, fix)
            self._code.object = _code(trade_off, fix)
            move_fix(self._chart.object, after)

    async def _as_json(self) -> File | None:
        offsets = (await self.answer()).offsets(self.wish.balance / 100)
        return ("offsets.json", json.dumps(offsets.record())) if offsets else None


def _summary(before: dict[str, float], after: dict[str, float]) -> str:
    tiles = "".join(
        tile(f"fixed_{name}", title, f"{after[name]:.1%}", f"From <b>{before[name]:.1%}</b> as it is")
        if not np.isnan(after[name] + before[name])
        else tile(f"fixed_{name}", title, "Cannot tell", "Some groups have too few rows")
        for name, title in _TILES.items()
    )
    return f'<div class="tiles">{tiles}</div>'


def _groups(trade_off: TradeOff, fix: Candidate) -> str:
    """The order is by accuracy before the fix, so that rows stay in place during a drag."""
    names, count = fix.held.groups.names, fix.measured.count
    before, after = trade_off.as_is.measured.accuracy, fix.measured.accuracy
    low, high = interval(fix.measured, trade_off.model.assessment.refitted)
    listed = np.argsort(np.minimum(before, after))[: np.count_nonzero(count)][:_LISTED]
    rows = "".join(
        f"""<tr><th scope="row">{escape(names[g])}</th><td class="number note">{count[g]:,}</td>
        <td class="number">{before[g]:.1%}</td>
        <td class="number" id="after_{g}"><b>{after[g]:.1%}</b></td>
        <td class="number note">{low[g]:.0%} to {high[g]:.0%}</td><td class="bar"><span>
        <i style="width:{after[g]:.1%}"></i><u style="left:{before[g]:.1%}"></u></span></td>
        </tr>"""
        for g in sorted(listed, key=lambda g: (before[g], g))
    )
    notes = [
        f"The model did not train on these {count.sum():,} rows, and each was judged with offsets fitted on "
        "the others. Ranges are 90% intervals for new rows. The worst group's figure allows for small "
        "groups' luck, so it need not be the lowest one here."
    ]
    if len(listed) < np.count_nonzero(count):
        notes.append(f"These are the lowest {_LISTED} of {np.count_nonzero(count):,} groups.")
    doubts = []
    if fix.thin.any():
        lacking = some_groups(fix.held.groups, fix.thin, FEW_ROWS - count)
        doubts.append(f"To tell how the worst group does, add random rows: about {lacking}.")
    elif trade_off.chosen.name == "as is":
        doubts.append("Keep the model as it is. These offsets gain no more than noise.")
    if fix.path.weighted:
        doubts.append("These figures are for the model trained again, with every group weighted equally.")
    if few := some_groups(fix.held.groups, count < FEW_ROWS):
        doubts.append(f"With under {FEW_ROWS} rows, figures are rough or missing for {few}.")
    return f"""<h2>Each group, before and after</h2>{alerts(*doubts)}<table class="fixed"><tr class="head">
        <th>Group</th><th class="number">Rows</th><th class="number">Before</th><th class="number">After</th>
        <th class="number">Range</th><th class="bar">After, with a mark for before</th></tr>{rows}</table>
        <p class="note">{" ".join(notes)}</p>"""


def _code(trade_off: TradeOff, fix: Candidate) -> str:
    method = "predict_proba" if fix.path.scores.are_probabilities else "decision_function"
    basis = trade_off.model.assessment.basis(trade_off.by).offsets
    rows = "features" if basis.by == "guess" and basis.reads is None else "rows"  # those of an encoder
    weights = "with balanced weights" if fix.path.weighted else "without weights"
    flags = f"--offsets-by {trade_off.by}"
    if fix is not trade_off.chosen:  # `fix` keeps a floor with a standard error to spare
        floor = fix.overall - np.sqrt(fix.overall * (1 - fix.overall) / len(fix.held.y))
        flags += f" --min-overall {floor:.3f}"
    elif fix.goal.min_overall is not None:
        flags += f" --min-overall {fix.goal.min_overall:g}"
    if fix.goal.mix:
        flags += " --mix " + ",".join(f"{share:g}" for share in fix.goal.mix)
    if fix.goal.metric != "wga":
        flags += f" --metric {fix.goal.metric}"
    if fix.goal.max_false_positive_rate is not None:
        flags += f" --max-false-positive-rate {fix.goal.max_false_positive_rate:g}"
    return f"""<h2>Use it</h2><p>The offsets suit this learner when it is trained {weights}.</p>
        <pre>sl.Offsets.load("offsets.json").apply(model.{method}(features), {rows})</pre>
        <p>For a finished model at about this point, run <code>shiftlens fix</code> on the same data and
        learner, with these options.</p><pre>{flags}</pre>"""
