"""What `run_pilot` returns."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import Any

import pandas as pd

from shiftlens.errors import InputError
from shiftlens.forecaster import Forecaster, ForecastWarning, calibrate
from shiftlens.pilot.check import Check, kept_checks
from shiftlens.pilot.plans import plan_from
from shiftlens.pilot.scores import read_scores
from shiftlens.pilot.state import save_plan
from shiftlens.planning.baseline import METRICS
from shiftlens.planning.plan import Plan
from shiftlens.runs.sweep import SweepResult


@dataclass(frozen=True, eq=False)
class Pilot:
    """A finished pilot. `print(pilot)` gives its groups, its notes and its check.

    `groups` has a row for each group: its label and attribute, the rows that the user's real model trains on
    (`have`), and the pilot's `training`, `evaluation` and untouched `test` rows. `check` is None unless a
    saved plan was checked on grown data. `sweep` counts the runs, and says why any failed.
    """

    sweep: SweepResult = field(repr=False)
    groups: pd.DataFrame = field(repr=False)
    evaluated_on: str  # "validation", or "fold" for rows held out of the training data
    folder: Path = Path()
    features: tuple[str, ...] = field(default=(), repr=False)  # the columns that were taken for features
    notes: list[str] = field(default_factory=list)
    check: Check | None = None
    waiting: int = 0  # runs that are to be trained elsewhere
    _evaluated: pd.Series = field(default_factory=pd.Series, repr=False)  # keys, by the table's index

    @property
    def runs(self) -> pd.DataFrame:
        """The runs table: this learner's runs of every round, and any that were imported beside them."""
        return self.sweep.runs

    @property
    def checks(self) -> list[dict[str, Any]]:
        """Every check so far, as `check.record()` gives it, with its `round` and its `plan` in words."""
        return kept_checks(self.folder)

    def scores(self, run: str = "as is") -> pd.DataFrame:
        """What a run said about each evaluation row, under the index that the row has in your table.

        `run` is a run_id, or a purpose for the latest run that has it. The columns are `prediction`, and a
        score under each class's name if the learner gave any.
        """
        listed = self.runs.reindex(columns=["run_id", "purpose"])
        if (ids := listed["run_id"][(listed == run).any(axis=1)]).empty:
            raise InputError(f"The pilot has no run {run!r}; give a run_id or a purpose of its runs table.")
        classes = pd.Index(self.groups["label"].unique())
        if (stored := read_scores(self.folder, ids.iloc[-1], len(classes))) is None:
            raise InputError(f"Run {ids.iloc[-1]} kept no scores, as an earlier release made it.")
        places = pd.Index(stored.keys).get_indexer(self._evaluated)
        scores, index = stored.scores[places[places >= 0]], self._evaluated.index[places >= 0]
        values = pd.DataFrame(scores.values, index, None if scores.values is None else classes)
        values.insert(0, "prediction", classes[scores.predicted], allow_duplicates=True)
        return values

    @cached_property
    def _runs_by_learner(self) -> dict[str, pd.DataFrame]:
        if self.runs.empty:
            reason = next(iter(self.sweep.failed.values()), "Train the design, and import its predictions.")
            raise InputError(f"The pilot has no finished run to plan from. {reason}")
        names = self.runs.reindex(columns=["encoder", "learner"]).astype(object)
        names = names["encoder"].fillna(names["learner"]).groupby(self.runs["settings_id"]).transform("first")
        return {str(name): runs for name, runs in self.runs.groupby(names, sort=False)}

    @cached_property
    def models(self) -> dict[str, Forecaster]:
        """A forecaster for each encoder or learner, by its name."""
        with warnings.catch_warnings(action="ignore", category=ForecastWarning):  # `plan` gives them
            return {name: calibrate(runs) for name, runs in self._runs_by_learner.items()}

    @property
    def ranking(self) -> pd.DataFrame:
        """What each encoder or learner is expected to reach with its fix, the best first."""
        baselines = {name: model.baseline for name, model in self.models.items() if model.baseline}
        table = pd.DataFrame({name: baseline.after.summary for name, baseline in baselines.items()}).T
        metrics = [METRICS[baseline.goal.metric] for baseline in baselines.values()]
        return table.reindex(list(self.models)).sort_values(metrics[:1], ascending=False)

    @property
    def model(self) -> Forecaster:
        """The forecaster of these runs. Of several encoders, it is the first of the `ranking`."""
        return self.models[self._best]

    @property
    def _best(self) -> str:
        return self.ranking.index[0]

    def plan(self, budget: float | None = None, *, save: bool = False, **question: Any) -> Plan:
        """What to collect: the best within `budget`, or the cheapest for a `target`.

        `question` takes the other arguments of `Forecaster.plan`: target, metric, cost, available, pools and
        so on. `have` defaults to the pilot's data. With `save`, the plan is kept in the pilot's folder, and
        checked when the pilot next runs on grown data.
        """
        have = question.pop("have", self.groups["have"].to_numpy())
        with warnings.catch_warnings(record=True) as caught:
            plan = plan_from(self.folder, self.model, have, budget, **question)
        for message in (*map(ForecastWarning, self.model.warnings), *(warning.message for warning in caught)):
            warnings.warn(message, stacklevel=2)  # from here, so that they point at the user's line
        if save:
            save_plan(plan, self.folder, self._runs_by_learner[self._best]["run_id"].dropna().tolist())
        return plan

    def record(self) -> dict[str, Any]:
        """What `shiftlens pilot --json` prints, as plain values."""
        return {
            "check": self.check and self.check.record(),
            "checks": self.checks,
            "groups": self.groups.reset_index().to_dict("records"),
            **{name: getattr(self, name) for name in ("evaluated_on", "features", "notes", "waiting")},
            **{name: getattr(self.sweep, name) for name in ("finished", "skipped", "failed")},
        }

    def __str__(self) -> str:
        where = "the validation split" if self.evaluated_on == "validation" else "rows held out of training"
        untouched = "; the test split was not touched" if self.groups["test"].any() else ""
        shown = self.groups if untouched else self.groups.drop(columns="test")
        lines = [shown.reset_index().to_string(index=False), f"Evaluated on {where}{untouched}."]
        if self.features:
            lines.append(shorten(f"Features ({len(self.features):,}): {', '.join(self.features)}.", 400))
        return "\n".join(lines + self.notes)
