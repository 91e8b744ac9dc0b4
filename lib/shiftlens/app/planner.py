"""The planning page: from a few measured runs to what to collect next."""

import asyncio
import io
import warnings
from html import escape
from typing import Any

import pandas as pd
import panel as pn

from shiftlens import table
from shiftlens.app.parts import alerts, box, chart, html, styled
from shiftlens.app.question import Question
from shiftlens.app.sources import Sources
from shiftlens.errors import InputError, SolverError
from shiftlens.forecaster import Forecaster, ForecastWarning, calibrate
from shiftlens.planning.plan import Plan
from shiftlens.views.forecast import measured_against_fitted, plan_beside_rivals, spend_curve

# The page shows these itself.
warnings.filterwarnings("ignore", category=ForecastWarning, module=__name__)

_CHART = {"height": 280, "responsive": True}
_INTRODUCTION = """<p class="lede">Give a few small training runs, each with its number of samples and its
accuracy by group. shiftlens forecasts what more data would do for the worst group (WGA) or for the mean over
groups (AA), and says which groups to collect.</p>"""
_WAITING = '<p class="note">The recommendation appears here once there are runs to fit.</p>'


class Planner(pn.viewable.Viewer):
    def __init__(self, given: dict[str, pd.DataFrame]) -> None:
        super().__init__()
        self.sources, self.question = Sources(given), Question()
        self._fitted: tuple[Any, Forecaster] | None = None  # with the choice of runs that it is for
        self._plan: Plan | None = None
        self._changes = 0
        self._advice, self._calibration = html(classes="advice"), html(classes="calibration")
        self._spend, self._rivals, self._fit = chart(), chart(), chart()
        self._download = pn.widgets.FileDownload(
            callback=self._as_csv, filename="plan.csv", label="Download this plan", **styled("download")
        )
        self._plan_charts = box(
            "columns",
            box("card", html(_titled("What each spend buys", "The band is the 90% interval.")), self._spend),
            box(
                "card",
                html(_titled("Beside the usual rules", "For the same budget; reweighting alone is free.")),
                self._rivals,
            ),
            visible=False,
        )
        self._fit_card = box("card columns", self._calibration, self._fit, visible=False)
        self._results = box(
            "stack",
            box("card stack", self._advice, box("wrap", self._download)),
            self._plan_charts,
            self._fit_card,
        )
        self.sources.param.watch(self.answer, "chosen")
        self.question.param.watch(self.answer, "edited")
        pn.state.onload(self.answer)

    def __panel__(self) -> pn.Column:
        form = box(
            "card stack tight",
            html("<h2>1. Your runs</h2>"),
            self.sources,
            html("<h2>2. Your data, and the price of more</h2>"),
            self.question,
        )
        return box("stack", html(_INTRODUCTION), box("sidebar", form, self._results))

    async def answer(self, *_: Any) -> None:
        """Fit and plan in a thread, so that other visitors' sliders keep moving. The last change wins."""
        self._changes += 1
        change, chosen = self._changes, self.sources.chosen
        self._results.loading = True
        plan, problem = None, _WAITING
        try:
            await asyncio.sleep(0.1)
            if change == self._changes and chosen is not None:
                model = await self._model_for(chosen)
                if change == self._changes:
                    arguments = self.question.arguments()
                    plan = await asyncio.to_thread(lambda: model.plan(**arguments))
        except (InputError, SolverError) as error:
            problem = alerts(str(error))
        finally:
            if change == self._changes:
                self._show(plan, problem)

    async def _model_for(self, chosen: tuple[str, pd.DataFrame]) -> Forecaster:
        if self._fitted is not None and self._fitted[0] is chosen:
            return self._fitted[1]
        name, runs = chosen
        model = await asyncio.to_thread(lambda: calibrate(runs))
        if chosen is self.sources.chosen:
            self._fitted = chosen, model
            self._fit.object = measured_against_fitted(model.fitted, **_CHART)
            self._calibration.object = _titled("How well the forecaster fits", escape(name)) + "".join(
                f"<p>{escape(line)}</p>" for line in str(model).splitlines()
            )
            counts = table.counts_of(runs)
            self.question.suggest(counts[counts.sum(axis=1).argmax()])
        return model

    def _show(self, plan: Plan | None, problem: str) -> None:
        current = self._fitted if self._fitted and self._fitted[0] is self.sources.chosen else None
        doubts = [*(current[1].warnings if current else []), *(plan.warnings if plan else [])]
        sentence = f'<p id="recommendation">{escape(str(plan))}</p>' if plan else problem
        self._plan = plan
        self._advice.object = f"<h2>Recommendation</h2>{sentence}{alerts(*doubts)}"
        if plan is not None:
            self._spend.object = spend_curve(plan, **_CHART)
            self._rivals.object = plan_beside_rivals(plan, **_CHART)
        self._plan_charts.visible = self._download.visible = plan is not None
        self._fit_card.visible = current is not None
        self._results.loading = False

    def _as_csv(self) -> io.StringIO:
        """The plan, its rivals and the spend curve, a row each."""
        assert self._plan is not None and self._fitted is not None  # the button shows only then
        (name, _), model = self._fitted
        rows = pd.concat([self._plan.rivals, self._plan.curve.assign(strategy="curve")], ignore_index=True)
        rows.loc[rows.strategy == "plan", "recommendation"] = " ".join(
            [str(self._plan), *model.warnings, *self._plan.warnings]
        )
        return io.StringIO(table.export_csv(rows.assign(runs=name)))


def _titled(title: str, note: str) -> str:
    return f'<h2>{title}</h2><p class="note">{note}</p>'
