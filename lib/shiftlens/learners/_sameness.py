"""Whether a learner is the one that made a stored run. Its code cannot tell, but training it can."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
from shiftlens.learners._function import Function
from shiftlens.learners._workers import Failure, Workers

Verdict = Literal["exactly", "within noise", "differs"]

_SAMPLE = 200  # rows that show in what form a learner gets its inputs
_ROUNDING = 1e-4  # of a probability
_TO_PROVE_EXACT = 3  # repeats
# How odd a stored run may be among so many repeats. At 1, about one unchanged learner in twenty is too odd.
_ODDEST = {3: 0.55, 4: 0.6, 5: 0.75, 6: 1.0}
_MOST_NUMBERS = 200_000  # of a run's scores that are compared
_LEFT_OUT = 0.05  # of the training rows, to see what a slight change of the inputs does
_NOT_RESULTS = ("seconds", "training_id")


def conditions(learner: Learner, asked: Ints, workers: Workers) -> str:
    """Equal if an unchanged learner would get the very same inputs, and as many threads."""
    inputs = pd.DataFrame(learner.inputs(asked[:_SAMPLE])).rename(columns=str)
    if isinstance(learner, Function):  # it gets every column, and most likely reads only the features
        inputs = inputs.loc[:, inputs.columns.isin(learner.data.columns.features)]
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
        for number in range(1, max(_ODDEST) + 1):
            if len(self.traces) < number and not self._train():
                return "differs"
            first, *others = traces = self.traces[:number]
            if not others:
                if _equal(stored, first):
                    return "exactly" if self.shaken or _same_results(stored, first) else "differs"
            elif not self.shaken and all(_equal(first, other) for other in others):
                if number == _TO_PROVE_EXACT:
                    return "differs"
            elif number in _ODDEST and _oddness([stored, *traces]) <= _ODDEST[number]:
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


def _equal(one: Trace, other: Trace) -> bool:
    """In all that both have kept."""
    if not np.allclose(one.accuracy, other.accuracy, rtol=0, atol=1e-9, equal_nan=True):
        return False
    if one.scores is None or other.scores is None:
        return True
    if one.scores.values is not None and other.scores.values is not None:
        gaps = _probabilities(one.scores) - _probabilities(other.scores)
        if np.sqrt(np.mean(gaps**2)) > _ROUNDING:
            return False
    return np.array_equal(one.scores.predicted, other.scores.predicted)


def _probabilities(scores: Scores) -> NDArray:
    values = np.asarray(scores.values, np.float64)
    return values if scores.are_probabilities else softmax(values, axis=1)


def _same_results(stored: Trace, new: Trace) -> bool:
    """An edited notebook may train alike, and measure something else."""
    numbers = {n: x for n, x in new.results.items() if isinstance(x, int | float) and n not in _NOT_RESULTS}
    before = np.array([stored.results.get(name) for name in numbers], float)
    return np.allclose(before, list(numbers.values()), rtol=1e-3, equal_nan=True)


def _oddness(traces: list[Trace]) -> float:
    """How far the first stands out from the others. The divisors come from trials on unchanged learners."""
    scored = traces[0].rows > 0
    accuracy, one_row = np.array([trace.accuracy[scored] for trace in traces]), 1 / traces[0].rows[scored]
    oddness = [_in_deviations(accuracy, one_row) / 2.1]
    scores = [trace.scores for trace in traces if trace.scores is not None]
    if len(scores) == len(traces):
        classes = np.unique([own.predicted for own in scores])
        part = slice(_MOST_NUMBERS // len(classes))
        if all(own.values is not None for own in scores):
            chances = np.array([_probabilities(own[part]) for own in scores])
            confidence = chances.max(axis=2).mean(axis=1, keepdims=True)
            oddness += [_unexplained(chances, _ROUNDING**2 * chances[0].size) / 1.9]
            oddness += [_in_deviations(confidence, _ROUNDING) / 4.5]
        oddness += [
            _unexplained(np.array([own.predicted[part, None] == classes for own in scores], float), 4) / 1.6
        ]
    return max(oddness)


def _in_deviations(values: Floats, least: Floats | float) -> float:
    """The gap between the first row and the mean of the others, in their standard deviations."""
    variance = (values[1:].var(axis=0, ddof=1) + least**2) * len(values) / (len(values) - 1)
    return float(np.sqrt(((values[0] - values[1:].mean(axis=0)) ** 2).sum() / variance.sum()))


def _unexplained(runs: Floats, least: float) -> float:
    """What no blend of the other runs explains of the first, over the most for any other run.

    A blend takes up noise that moves all rows together, such as a shifted boundary, which would hide an edit.
    """
    flat, left = runs.reshape(len(runs), -1), []
    for position, run in enumerate(flat):
        others = np.delete(flat, position, axis=0)
        directions, gap = (others[1:] - others[0]).T, run - others[0]
        left.append(np.sum((gap - directions @ np.linalg.lstsq(directions, gap)[0]) ** 2))
    return float(left[0] / (max(left[1:]) + least))
