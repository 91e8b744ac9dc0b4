"""The seam between shiftlens and whatever it trains."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from shiftlens.datasets import Dataset
from shiftlens.datasets._copies import units
from shiftlens.datasets.splits import deal
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._workers import Failure, Workers


@dataclass(frozen=True, eq=False)
class Task:
    """Train on some rows of the data, and score others. Rows are positions, in the order to give them."""

    train: Ints
    weights: Floats  # of each training row, with a mean of about 1
    seed: int
    asked: Ints
    as_is: bool = False  # it stands for the user's own fit, so a library's fixed default seed stays
    folder: Path | None = None  # for checkpoints; without one, nothing is kept or reused


@dataclass(frozen=True, eq=False)
class Answer:
    scores: Scores | None  # None if an edited training notebook gave only figures
    results: dict[str, Any] = field(default_factory=dict)  # the seconds, and all that a notebook measured


Outcomes = Iterator[tuple[int, Answer | Failure]]


class Model(Protocol):
    """A trained learner. It can be pickled if the user's own part of it can."""

    def scores(self, inputs: Any) -> Scores:
        """`inputs` come from the learner's `inputs`, or from its `reader`."""


class Learner:
    data: Dataset
    columns: dict[str, Any]  # how the runs table describes it
    weighting: str  # how weights reach it: "sample_weight", "resampling" or "weight column"
    largest = 100_000  # rows in a run, unless the user says otherwise
    workers: int | None = None  # runs at a time; None leaves it to `Workers`
    is_the_users = True  # it has code of theirs, so `columns` cannot say whether it has changed
    keeps_seeds = True  # those that the user has set
    shows_progress = False
    needs_attribute = False  # of every training row
    advice = ""  # what to look at if it fails

    def inputs(self, rows: Ints) -> Any:
        """What it reads of these rows of the data."""
        raise NotImplementedError

    def reader(self) -> Callable[[Any], Any]:
        """A function that gives new rows the form of `inputs`. It holds none of the data."""
        raise NotImplementedError

    def training(self, task: Task) -> Callable[[], Model]:
        """A call that trains it, and that may be sent to another process."""
        raise NotImplementedError

    def expect(self, trainable: Ints, asked: Ints) -> None:
        """Say which rows the coming tasks use, so that just those are encoded, and together."""

    def basis(self) -> Ints | None:
        """The keys of any rows beside a task's own that shape its result, as by standardising."""
        return None

    def pool(self, workers: int | None, scheduler: str | None) -> Workers:
        """Where it runs. Its own number of workers gives way to the user's, and to a cluster."""
        return Workers(workers or (None if scheduler else self.workers), scheduler)

    def run(self, tasks: Iterable[Task], number: int, workers: Workers) -> Outcomes:
        """Each task's position and outcome, as it ends."""
        jobs = (partial(_scored, self.training(task), self.inputs(task.asked)) for task in tasks)
        for position, outcome, seconds in workers.run(jobs, number):
            is_failure = isinstance(outcome, Failure)
            yield position, outcome if is_failure else Answer(outcome, {"seconds": round(seconds, 4)})


def _scored(training: Callable[[], Model], inputs: Any) -> Scores:
    return training().scores(inputs)


def resampled(train: Ints, weights: Floats, seed: int) -> Ints:
    """Each row as often as its weight says, rounded up or down at random."""
    return train.repeat(np.floor(weights + np.random.default_rng(seed).random(len(train))).astype(int))


def folds_of(data: Dataset, rows: Ints, number: int) -> Ints:
    """Each row's fold, with every group spread evenly. Copies, and rows that `split_by` joins, share one."""
    order, unit = np.argsort(data.row_keys[rows]), units(data)  # the table's order changes nothing
    stratum = (data.y * (len(data.attribute_names) + 1) + data.a)[rows[order]]
    folds = np.empty(len(rows), np.int64)
    folds[order] = deal(stratum, [1 / number] * number, None if unit is None else unit[rows[order]])
    return folds


def scores_of(
    learner: Learner, tasks: list[Task], workers: Workers, after_each: Callable[[], object]
) -> list[Scores]:
    """In the order of the tasks, all of which must succeed."""
    scores = {}
    for position, outcome in learner.run(tasks, len(tasks), workers):
        if isinstance(outcome, Failure):
            raise InputError(f"The learner failed: {outcome.reason} {learner.advice}".rstrip())
        if outcome.scores is None:
            raise InputError(
                "The training notebook must save its logits in features.npz, as train.ipynb does."
            )
        scores[position] = outcome.scores
        after_each()
    return [scores[position] for position in range(len(tasks))]
