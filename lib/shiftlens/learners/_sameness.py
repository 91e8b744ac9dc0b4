"""Whether a learner is the one that made a stored run. Its code cannot tell, but training it can."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from shiftlens.datasets._keys import keys_of_cells
from shiftlens.datasets.base import digest
from shiftlens.groups import Floats, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Answer, Learner, Task
from shiftlens.learners._workers import Failure, Workers

Verdict = Literal["exactly", "within noise", "differs"]

_SAMPLE = 200  # rows that show in what form a learner gets its inputs
_ROUNDING = 1e-4  # of a probability
_TO_PROVE_EXACT, _MOST_REPEATS = 3, 5
_LEFT_OUT = 0.05  # of the training rows, to see what a slight change of the inputs does
_NOT_RESULTS = ("seconds", "training_id")


def conditions(learner: Learner, asked: Ints, workers: Workers) -> str:
    """Equal if an unchanged learner would get the very same inputs, and as many threads."""
    inputs = pd.DataFrame(learner.inputs(asked[:_SAMPLE])).rename(columns=str)
    kinds = [str(getattr(kind, "categories", pd.Index([])).tolist()) for kind in inputs.dtypes]
    cells = keys_of_cells(inputs.loc[:, ~inputs.columns.duplicated()].iloc[:, :_SAMPLE])
    return digest(list(inputs), kinds, cells, len(asked), learner.basis(), workers.arrangement)


@dataclass(frozen=True, eq=False)
class Trace:
    """What one training left behind."""

    accuracy: Floats  # by group
    rows: Floats  # that each group was scored on
    scores: Scores | None
    results: dict[str, Any]


class Repeats:
    """One task, trained again as often as it takes to compare it with stored runs.

    `shaken` is for inputs that have changed slightly since, as by rounding. Each repeat after the first then
    leaves out a few rows, so that the noise shows how far so slight a change moves this learner.
    """

    def __init__(
        self, learner: Learner, task: Task, workers: Workers, trace: Callable[[Answer], Trace], shaken: bool
    ) -> None:
        self.learner, self.task, self.workers, self.trace, self.shaken = learner, task, workers, trace, shaken
        self.traces: list[Trace] = []
        self.failure: Failure | None = None

    def compare(self, stored: Trace) -> Verdict:
        for number in range(1, _MOST_REPEATS + 1):
            if len(self.traces) < number and not self._train():
                return "differs"
            first, *others = traces = self.traces[:number]
            if not others:
                if _equal(stored, first):
                    return "exactly" if self.shaken or _same_results(stored, first) else "differs"
            elif not self.shaken and all(_equal(first, other) for other in others):
                if number == _TO_PROVE_EXACT:
                    return "differs"
            elif _within_noise(stored, traces):
                return "within noise"
        return "differs"

    def _train(self) -> bool:
        task = self.task
        if self.shaken and self.traces:
            kept = np.random.default_rng(len(self.traces)).random(len(task.train)) > _LEFT_OUT
            task = replace(task, train=task.train[kept], weights=task.weights[kept])
        if self.failure is None:
            [(_, outcome)] = self.learner.run([task], 1, self.workers)
            if isinstance(outcome, Failure):
                self.failure = outcome
            else:
                self.traces.append(self.trace(outcome))
        return self.failure is None


def _distances(one: Trace, other: Trace) -> Floats:
    """Mean squared gaps in the groups' accuracies, the classes and the scores; 0 where either lacks them."""
    distances = np.array([np.nanmean((one.accuracy - other.accuracy) ** 2), 0, 0])
    if one.scores is not None and other.scores is not None:
        distances[1] = np.mean(one.scores.predicted != other.scores.predicted)
        if one.scores.values is not None and other.scores.values is not None:
            gaps = _probabilities(one.scores) - _probabilities(other.scores)
            distances[2] = np.mean(np.sum(gaps**2, axis=1))
    return distances


def _probabilities(scores: Scores) -> NDArray:
    values = np.asarray(scores.values, np.float64)
    return values if scores.are_probabilities else softmax(values, axis=1)


def _equal(one: Trace, other: Trace) -> bool:
    return bool((_distances(one, other) <= [1e-18, 0, _ROUNDING**2]).all())


def _same_results(stored: Trace, new: Trace) -> bool:
    """An edited notebook may train alike, and measure something else."""
    numbers = {n: x for n, x in new.results.items() if isinstance(x, int | float) and n not in _NOT_RESULTS}
    before = np.array([stored.results.get(name) for name in numbers], float)
    return np.allclose(before, list(numbers.values()), rtol=1e-3, equal_nan=True)


def _within_noise(stored: Trace, repeats: list[Trace]) -> bool:
    """Whether the stored run lies no further from the repeats than they lie from each other."""
    between = np.array([_distances(one, other) for one, other in combinations(repeats, 2)])
    from_stored = np.mean([_distances(stored, repeat) for repeat in repeats], axis=0)
    # The less the distances between repeats agree, the less they say about the next one.
    allowed = 1.25 * between.max(axis=0) + np.ptp(between, axis=0)
    rows = stored.rows[stored.rows > 0]
    one_row = [np.mean(1 / rows**2), 1 / rows.sum(), _ROUNDING**2]
    return bool((from_stored <= allowed + one_row).all())
