"""Planning from a pilot's folder, for Python, the command line and the app alike."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from shiftlens.fixing.remedies import Goal
from shiftlens.forecaster import Forecaster
from shiftlens.pilot import files
from shiftlens.pilot.assessing import baseline_of
from shiftlens.pilot.check import failed_check
from shiftlens.pilot.ledger import Ledger, read_records
from shiftlens.pilot.state import State
from shiftlens.planning.baseline import METRICS
from shiftlens.planning.plan import Plan


def counts_in_hand(source: str | Path) -> list[int] | None:
    """Each group's samples at the latest pilot; None if `source` is no pilot's folder or runs.csv."""
    studies = State.of(files.folder_of(source)).studies
    return studies[-1].have if studies else None


def ledger_of(source: str | Path, settings_id: str | None) -> Ledger | None:
    """None unless `source` is a pilot that shows this learner."""
    out = files.folder_of(source)
    for study in State.of(out).studies[-1:]:
        for columns in study.learners + study.rivals:
            if columns["settings_id"] == settings_id:
                return Ledger(out, study, columns, read_records(out, study))
    return None


def plan_from(
    source: str | Path, model: Forecaster, have: Any, budget: float | None = None, **question: Any
) -> Plan:
    """`model.plan`, with the notes and checks of the pilot at `source`, and its fix for any other goal."""
    out = files.folder_of(source)
    goal = model.baseline.goal if model.baseline else Goal()
    asked = goal
    metric = str(question.get("metric")).lower()
    if question.get("min_overall") is not None:
        asked = replace(asked, min_overall=question["min_overall"])
    for name in ("wga", "aa"):
        if metric in (name, METRICS[name]) and model.baseline and goal.metric != "recall":
            asked = replace(asked, metric=name)
    if asked != goal and (ledger := ledger_of(out, model.about["settings_id"])):
        model = replace(model, baseline=baseline_of(ledger, asked) or model.baseline)
    plan = model.plan(have, budget, **question)
    state = State.of(out)
    if not state.studies:
        return plan
    warnings = list(dict.fromkeys(plan.warnings + state.notes))  # earlier releases' tables lack the notes
    return replace(plan, warnings=warnings, failed_check=failed_check(out, state.studies[-1].round))
