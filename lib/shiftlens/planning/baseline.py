"""What the fix measured on a pilot's data. Plans start from it, and it is one cell of the runs table."""

import json
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from shiftlens.errors import InputError
from shiftlens.fixing.assessment import Assessment
from shiftlens.fixing.figures import interval
from shiftlens.fixing.remedies import Candidate, Goal
from shiftlens.groups import Floats, GroupAccuracy, Groups
from shiftlens.storage import require_version

VERSION = 1
COLUMN = "assessment"
AA, WGA, OVERALL = "adjusted_accuracy", "worst_group_accuracy", "overall_accuracy"
RECALL, SPECIFICITY = "least_recall", "specificity"  # only for a fix that aims at recall
METRICS = {"wga": WGA, "aa": AA, "overall": OVERALL, "recall": RECALL}  # by the fix's names


class Figures(BaseModel):
    """One remedy's figures. The lists are by group."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    rows: list[int]
    right: list[float]  # not whole, if it rests on spread tags
    alpha: list[float]  # with `beta`, the beta distribution of the accuracy on new rows
    beta: list[float]
    summary: dict[str, float]  # by metric; NaN where the rows cannot support it
    thin: list[int] = []  # the groups that are why

    @classmethod
    def of(cls, remedy: Candidate) -> Self:
        measured, figures = remedy.measured, remedy.figures
        summary = {name: figures[short] for short, name in METRICS.items() if short in figures}
        if RECALL in summary:
            summary[SPECIFICITY] = 1 - remedy.false_positive_rate
        right = (np.nan_to_num(measured.accuracy) * measured.count).round(6).tolist()
        alpha, beta = ([float(f"{value:.4g}") for value in part] for part in remedy.posterior)
        thin = np.flatnonzero(remedy.thin).tolist()
        return cls(
            rows=measured.count.tolist(), right=right, alpha=alpha, beta=beta, summary=summary, thin=thin
        )

    @property
    def measured(self) -> GroupAccuracy:
        rows = np.array(self.rows)
        return GroupAccuracy(np.divide(self.right, np.where(rows > 0, rows, np.nan)), rows)

    @property
    def expected(self) -> Floats:
        """Each group's accuracy on new rows, allowing for the luck of a small one."""
        return np.divide(self.alpha, np.add(self.alpha, self.beta))

    def row(self, groups: Groups, refitted: bool) -> pd.Series:
        """As `fix` shows them, under the names of a forecast's columns."""
        by_group = np.concatenate([self.measured.accuracy, *interval(self.measured, refitted)])
        names = [column + end for end in ("", "_low", "_high") for column in groups.columns("acc")]
        return pd.Series(dict(zip(names, by_group, strict=True)) | self.summary)


class Baseline(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    version: int = VERSION
    goal: Goal
    have: list[int]  # each group's rows in the pilot's data
    counts: list[int]  # those that the figures are for: the same, unless `largest` kept the pilot from that
    refitted: bool
    remedy: str
    before: Figures
    after: Figures
    unbounded: Figures | None  # the same model with its best offsets, if a bound kept the fix from them
    balanced: bool  # the learner gives no scores, so its fix is weights
    # What the pilot's folder says with every plan, for a table that has left it.
    notes: list[str] = []
    failed_check: str = ""

    @classmethod
    def of(cls, assessment: Assessment, goal: Goal, have: list[int], counts: list[int]) -> Self:
        chosen, kinds = assessment.choose(goal)
        is_bounded = goal.fix and floors_of(goal) and chosen.path.searches and chosen.position != 0
        return cls(
            goal=goal,
            have=have,
            counts=counts,
            refitted=assessment.refitted,
            remedy=chosen.name,
            before=Figures.of(kinds[0]),
            after=Figures.of(chosen),
            unbounded=Figures.of(Candidate(chosen.path, 0)) if is_bounded else None,
            balanced=chosen.name == "weights" and chosen.path.logits is None,
        )

    @classmethod
    def in_runs(cls, runs: pd.DataFrame, groups: Groups) -> Self | None:
        """None for a table that no pilot wrote, and for a user's own column of that name."""
        cells = runs.get(COLUMN, pd.Series()).dropna().astype(str)
        if (cells := cells[cells.str.startswith('{"version"')]).empty:
            return None
        try:
            stored = json.loads(cells.iloc[-1])
            require_version(f"The column {COLUMN}", stored["version"], VERSION)
            baseline = cls.model_validate(stored)
        except (json.JSONDecodeError, ValidationError):
            baseline = None
        if baseline is None or len(baseline.after.rows) != len(groups):
            raise InputError(f"The column {COLUMN} is damaged. Run the pilot again, which writes it anew.")
        return baseline


def floors_of(goal: Goal) -> dict[str, float]:
    """The least value of each metric that the goal bounds."""
    floors = {}
    if goal.min_overall is not None:
        floors[OVERALL] = goal.min_overall
    if goal.max_false_positive_rate is not None:
        floors[SPECIFICITY] = 1 - goal.max_false_positive_rate
    return floors
