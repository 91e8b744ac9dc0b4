"""A model's assessment, from a pilot's folder or the example, and the fixes along its trade-off."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

from shiftlens import bundled
from shiftlens.fixing.assessment import Assessment
from shiftlens.fixing.classifier import FixedClassifier
from shiftlens.fixing.offsets import Offsets
from shiftlens.fixing.remedies import Candidate, Goal, unbeaten
from shiftlens.learners import Options
from shiftlens.pilot.assessing import assessment_of
from shiftlens.pilot.plans import ledger_of
from shiftlens.pilot.state import State


@dataclass(frozen=True, eq=False)
class Assessed:
    name: str
    about: str
    assessment: Assessment
    goal: Goal


class TradeOff:
    """The fix that `fix` chooses, and then those that cost less overall accuracy. It is slow the first time.

    None of those is beaten by another remedy, or leaves the weak groups worse off than they are.
    """

    def __init__(self, model: Assessed, by: str) -> None:
        self.model, self.by = model, by
        self.chosen, kinds = model.assessment.choose(replace(model.goal, offsets_by=by, fix=True))
        self.as_is = kinds[0]
        cheaper = [
            fix
            for fix in reversed(unbeaten(self.chosen, kinds))
            if fix.overall > self.chosen.overall and fix.value >= self.as_is.value
        ]
        self.offered = [self.chosen, *cheaper]
        self.curve = pd.DataFrame(fix.figures for fix in self.offered)

    def at(self, balance: float) -> Candidate:
        """`balance` runs from 0 to 1."""
        return self.offered[round(balance * (len(self.offered) - 1))]

    def offsets(self, balance: float) -> Offsets | None:
        return self.model.assessment.offsets(self.at(balance))


@cache
def example() -> Assessed:
    scores = pd.read_csv(bundled.DATA / "adult" / "scores.csv.xz")
    people = pd.read_csv(bundled.DATA / "adult" / "adult.csv.xz", nrows=len(scores))
    features = list(people.columns.drop(["income", "race", "sex"]))
    options = Options.of(None, "income", ["race", "sex"], feature_columns=features)
    assessment = FixedClassifier().fit_source(people.join(scores), options, "chance")[1]
    about = "The Adult census table, which predicts income. Its groups are by race and sex."
    return Assessed("Example: Adult, gradient boosting", about, replace(assessment, refitted=True), Goal())


def assessed_in(folder: Path) -> list[Assessed]:
    """Each learner of a pilot that gives scores."""
    found = []
    for study in State.of(folder).studies[-1:]:
        for columns in study.learners:
            ledger = ledger_of(folder, columns["settings_id"])
            stored = assessment_of(ledger) if ledger else None
            if stored and stored[0].scores[0].values is not None:
                name = f"Your pilot: {columns.get('encoder') or columns['learner']}"
                found.append(
                    Assessed(name, "At 0, this is the fix that plans start from.", stored[0], study.goal)
                )
    return found
