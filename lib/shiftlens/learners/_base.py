"""The interface between shiftlens and whatever it trains."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from shiftlens.datasets import Dataset
from shiftlens.datasets.copies import units
from shiftlens.datasets.splits import deal
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners._workers import Failure, Workers, attempt


@dataclass(frozen=True, eq=False)
class Task:
    """Train on the rows `train`, and score the rows `asked`. Rows are positions in the data."""

    train: Ints
    weights: Floats  # of each training row, with a mean of about 1
    seed: int
    asked: Ints
    as_is: bool = False  # it stands for the user's own fit, so a library's fixed default seed stays


class Model(Protocol):
    """A trained learner. It can be pickled if the user's own part of it can."""

    def scores(self, inputs: Any) -> Scores:
        """`inputs` come from the learner's `inputs`, or from its `reader`."""


class Learner:
    data: Dataset
    columns: dict[str, Any]  # how the runs table describes it
    weighting: str  # how weights reach it: "sample_weight", "resampling" or "weight column"
    largest = 100_000  # rows in a pilot's run, unless the user says otherwise
    workers: int | None = None  # runs at a time; None leaves it to `Workers`
    has_user_code = True  # so `columns` cannot say whether it has changed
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

    def start_workers(self, count: int | None, scheduler: str | None) -> Workers:
        """Where it runs. Its own number of workers gives way to the user's `count`, and to a cluster."""
        return Workers(count or (None if scheduler else self.workers), scheduler)

    def run(
        self, tasks: Iterable[Task], number: int, workers: Workers
    ) -> Iterator[tuple[int, Scores | Failure]]:
        """Each of the `number` tasks' position and outcome, as it ends."""
        jobs = (partial(_scored, self.training(task), self.inputs(task.asked)) for task in tasks)
        return workers.run(jobs, number)

    def outcome(self, task: Task, workers: Workers) -> Scores | Failure:
        [(_, outcome)] = self.run([task], 1, workers)
        return outcome

    def scores(
        self, tasks: list[Task], workers: Workers, after_each: Callable[[], Any] = int
    ) -> list[Scores]:
        """In the order of the tasks, all of which must succeed."""
        scores = {}
        for position, outcome in self.run(tasks, len(tasks), workers):
            if isinstance(outcome, Failure):
                raise self.error(outcome)
            scores[position] = outcome
            after_each()
        return [scores[position] for position in range(len(tasks))]

    def call(self, job: Callable[[], Any], on: str) -> Any:
        """The result of a `job` that runs the user's code here, `on` rows that an error names so."""
        if isinstance(outcome := attempt(job), Failure):
            raise self.error(outcome, f" on {on}")
        return outcome

    def error(self, failure: Failure, where: str = "") -> InputError:
        """The traceback of the user's code is printed, since the error's own ends in ours."""
        print(failure.details, end="", file=sys.stderr)
        return InputError(f"The learner failed{where}: {failure.reason} {self.advice}".rstrip())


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
