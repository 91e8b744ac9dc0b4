"""The planning page: from a few measured runs to what to collect next."""

import asyncio
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import panel as pn
import param

from shiftlens import table
from shiftlens.app.answer import Answer, advice_of
from shiftlens.app.experiments import Experiment
from shiftlens.app.parts import alerts, box, html
from shiftlens.app.question import AMOUNTS, COLUMNS, FOR_GROUPS, Question, command, in_the_forms_words
from shiftlens.app.sources import Sources
from shiftlens.app.widgets import Download, File
from shiftlens.errors import InputError, SolverError
from shiftlens.forecaster import ForecastWarning
from shiftlens.pilot.plans import plan_from
from shiftlens.planning.plan import Plan

# The page shows these itself.
warnings.filterwarnings("ignore", category=ForecastWarning, module=r"shiftlens\.(app\.|pilot\.plans)")

# The names that this page puts in a link.
LINKED = ("runs", "experiment", "raising", "goal", *AMOUNTS, *COLUMNS, FOR_GROUPS)

_INTRODUCTION = """<p class="lede">Give a few small training runs. shiftlens forecasts what more data would
add to a fix that needs none, and says which groups to collect.</p>"""
_WAITING = '<p class="note">The recommendation appears here once there are runs to fit.</p>'
_FAILED = "shiftlens could not make this plan. The server's log says why."


class Planner(pn.viewable.Viewer):
    edited = param.Event(doc="The runs or the question have changed.")

    def __init__(self, given: Experiment | None, query: Mapping[str, str]) -> None:
        """`given` holds the runs that the app was started with, and `query` a link's values."""
        super().__init__()
        self.sources = Sources(given)
        self.question = Question()
        self.shown = Answer()
        self.link_problems = self.sources.read_link(query) + self.question.read_link(query)
        self._problem = html(classes="problem")  # on a narrow page, where the answer is out of sight
        self._plan: Plan | None = None
        self._answered: tuple[Experiment | None, dict[str, str]] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._downloads = box(
            "wrap",
            Download("Download the report", self._as_report),
            Download("Download this plan", self._as_csv),
            visible=False,
        )
        self._lay_out()
        self.sources.param.watch(self._lay_out, "chosen")
        self.sources.param.watch(self._edited, ["chosen", "kind"], precedence=1)
        self.question.param.watch(self._edited, "edited")

    def __panel__(self) -> pn.Column:
        # The buttons come first, so that a new answer does not move them away from under a click.
        heading = box("wrap header", html('<h2 class="large">Recommendation</h2>'), self._downloads)
        form = box("card stack tight", self.sources, self.question, self._problem)
        results = box("stack results", heading, self.shown)
        return box("stack", html(_INTRODUCTION), box("sidebar", form, results))

    def link(self) -> dict[str, str]:
        return self.sources.link() | self.question.link()

    async def answer(self, *_: Any) -> Plan | None:
        """Bring the page up to date with the form, however often that changes meanwhile."""
        async with self._one_at_a_time:
            while self._asked() != self._answered:
                await self._work_on(self._asked())
        return self._plan

    def _asked(self) -> tuple[Experiment | None, dict[str, str]]:
        return self.sources.chosen, self.question.link()

    async def _work_on(self, asked: tuple[Experiment | None, dict[str, str]]) -> None:
        """Fit and plan in a thread, so that this page and other visitors' keep responding."""
        chosen = asked[0]
        self._answered = None
        plan, fitted, advice, problem = None, None, _WAITING, _FAILED
        try:
            if chosen is not None:
                await asyncio.to_thread(lambda: (chosen.have, chosen.model))
                fitted = chosen
                if asked == self._asked():
                    plan, advice = await asyncio.to_thread(_planned, chosen, self.question.arguments())
            problem = ""
        except InputError as error:
            problem = in_the_forms_words(error.cause)
        except SolverError as error:
            problem = str(error)
        finally:
            if asked == self._asked():
                self._answered = asked
                self._plan = plan
                self._downloads.visible = plan is not None
                self._problem.object = problem and alerts(problem)
                self.shown.show(f'<div class="wide">{alerts(problem)}</div>' if problem else advice, fitted)

    def _lay_out(self, *_: Any) -> None:
        if chosen := self.sources.chosen:
            with suppress(InputError):  # which `answer` then meets and reports
                self.question.lay_out(chosen.groups, chosen.have, chosen.name)

    def _edited(self, *_: Any) -> None:
        self.edited = True

    async def _as_report(self) -> File | None:
        if (plan := await self.answer()) is None:
            return None
        return "plan.html", await asyncio.to_thread(plan.to_html)

    async def _as_csv(self) -> File | None:
        """The plan, its rivals, the model before its fix, and the spend curve, a row each."""
        if (plan := await self.answer()) is None:
            return None
        now = plan.before.to_frame().T.assign(strategy="now", spend=0)
        rows = pd.concat([plan.rivals, now, plan.curve.assign(strategy="curve")], ignore_index=True)
        rows.loc[rows.strategy == "plan", "recommendation"] = " ".join([str(plan), *plan.warnings])
        about = {"runs": self.sources.chosen.title, **table.name_columns(plan.groups)}
        return "plan.csv", table.export_csv(rows.assign(**about))


def _planned(chosen: Experiment, arguments: dict[str, Any]) -> tuple[Plan, str]:
    """The plan, and its HTML."""
    plan = (
        plan_from(chosen.pilot, chosen.model, **arguments) if chosen.pilot else chosen.model.plan(**arguments)
    )
    plan = replace(plan, warnings=[*plan.warnings, *chosen.notes])
    source = chosen.file
    if chosen.pilot and not chosen.part:  # its runs alone cannot make the fix for another floor
        source = chosen.pilot.absolute().name
    return plan, advice_of(plan, command(source, arguments), is_download=source == chosen.file)
