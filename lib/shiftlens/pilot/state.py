"""What a pilot's folder remembers between calls: its studies, and its saved plan."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from shiftlens.datasets import Dataset
from shiftlens.errors import InputError
from shiftlens.fixing.remedies import Goal
from shiftlens.groups import Groups, Ints
from shiftlens.learners import width_of
from shiftlens.pilot import files, migration
from shiftlens.pilot.files import PLAN, STATE, Columns
from shiftlens.planning.plan import Plan
from shiftlens.storage import digest


class Study(BaseModel):
    """All that was piloted on one set of evaluation rows. A pool is the rows that a call could train on.

    `evaluation`, `truth` and the pools are the names of files in `rows/`.
    """

    classes: tuple[str, ...]
    attributes: tuple[str, ...]
    features: tuple[str, ...]
    width: int  # of the first call's features, so that a new category leaves the probe's penalty alone
    evaluation: str  # the rows that were chosen
    evaluated_on: str
    truth: str  # those rows as they are now; it equals `evaluation` until one changes
    pool: str = ""
    rounds: dict[str, int] = {}  # of each pool
    size: int = 0  # the pool's rows and the evaluation rows
    have: list[int] = []
    learners: list[Columns] = []  # of the latest call
    rivals: list[Columns] = []  # earlier ones with other encoders, which stay in the table to be compared
    released: dict[str, str] = {}  # the first release's settings_id for each of ours, and its "pool"
    numeric: tuple[str, ...] | None = None  # the features that held numbers at first
    has_other_digits: bool = False  # in the latest data
    begun_in: int = files.VERSION
    goal: Goal = Goal()  # of the latest call
    inferred: bool = False  # whether that call spread its tags
    assessments: dict[str, str] = {}  # the file of each settings_id that was assessed on all the data

    @classmethod
    def of(cls, data: Dataset, evaluated: Ints, evaluated_on: str) -> Self:
        name = digest(np.sort(data.row_keys[evaluated]))
        return cls(
            classes=data.groups.classes,
            attributes=data.groups.attributes,
            features=data.columns.features,
            width=width_of(data),
            evaluation=name,
            evaluated_on=evaluated_on,
            truth=name,
            numeric=numeric_features(data),
        )

    @property
    def groups(self) -> Groups:
        return Groups(self.classes, self.attributes)

    @property
    def name(self) -> str:
        """The same evaluation rows may serve two studies, whose other rows have other groups."""
        return digest([self.evaluation, sorted(self.features), self.classes, self.attributes])

    @property
    def round(self) -> int:
        return self.rounds.get(self.pool, 0)

    def enter(self, pool_keys: Ints, evaluated: int) -> None:
        """Make these rows the pool. A new round begins when the data has grown, not when it is mended."""
        pool = f"p{digest(pool_keys):.15}"
        size = len(pool_keys) + evaluated
        self.rounds.setdefault(pool, self.round + (size > self.size))
        self.pool, self.size = pool, size

    def settings_id(self, learner: Columns, inferred: bool) -> str:
        """Stored runs are found by it, so its parts and their order must never change."""
        groups = {"classes": self.classes, "attributes": self.attributes}
        task = sorted(self.features), groups, self.evaluation, inferred
        name = f"s{digest(sorted(learner.items()), task):.15}"
        return self.released.get(name, name)


def numeric_features(data: Dataset) -> tuple[str, ...]:
    return tuple(data.table[list(data.columns.features)].select_dtypes(["number", "bool"]))


class State(BaseModel):
    studies: list[Study]  # runs.csv shows the last
    notes: list[str] = []  # what the reader of a plan should know

    @classmethod
    def of(cls, out: Path) -> Self:
        stored = files.read(out / STATE) or {"studies": []}
        return files.parsed(cls, migration.state(stored, out), out / STATE)

    def save(self, out: Path) -> None:
        files.write(out / STATE, self.model_dump())


class SavedPlan(BaseModel):
    summary: str
    groups: list[str]
    have: list[float]
    add: list[int]
    weights: list[float]
    metric: str
    forecast: dict[str, Any]
    in_hand: int | None = None  # the pilot's samples when it was saved, whatever `have` the plan was given
    mix: list[float] | None = None  # that overall accuracy is under; by default, `have`
    runs: list[str] = []  # that it was made from
    pools: list[str] = []  # what version 1 stored in place of the runs

    @classmethod
    def of(cls, out: Path) -> Self | None:
        return files.parsed(cls, stored, out / PLAN) if (stored := files.read(out / PLAN)) else None

    def is_due(self, have: Ints) -> bool:
        """Whether anything has been collected since."""
        return bool(have.sum() > (sum(self.have) if self.in_hand is None else self.in_hand))


def save_plan(plan: Plan, folder: str | Path, runs: Sequence[str] | None = None) -> Path:
    """Keep `plan` with its pilot, which checks it when it next runs on grown data. Returns the file.

    `runs` are the ids of the runs that it was made from, if not all of the pilot's.
    """
    folder = files.folder_of(folder)
    if not (studies := State.of(folder).studies):
        raise InputError(
            f"A plan is saved with its pilot, and {folder} has no {STATE}. Run a pilot into it first."
        )
    if plan.groups != (study := studies[-1]).groups:
        raise InputError(f"This plan is for other groups than the pilot in {folder}; save it with its own.")
    saved = SavedPlan(
        **{name: getattr(plan, name).tolist() for name in ("have", "add", "weights", "mix")},
        metric=plan.metric,
        summary=str(plan),
        groups=plan.groups.names,
        forecast=plan.forecast.to_dict(),
        in_hand=sum(study.have),
        runs=list(runs or ()),
        pools=[] if runs else [pool for pool, number in study.rounds.items() if number <= study.round],
    )
    files.write(folder / PLAN, saved.model_dump())
    return folder / PLAN
