"""Which of a folder's learners is the one at hand. Its code cannot tell, but training a stored run can."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from shiftlens.datasets import Features
from shiftlens.datasets.keys import keys_of_cells
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners import Function, Learner, Network, Task, Workers
from shiftlens.pilot import files, migration
from shiftlens.pilot.design import Run
from shiftlens.pilot.ledger import Ledger, read_trained
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.scores import Truth
from shiftlens.runs.records import Record, id_of
from shiftlens.storage import digest

_SAMPLE = 200  # rows that show in what form a learner gets its inputs
_ROUNDING = 1e-4  # of a probability


def conditions(learner: Learner, asked: Ints, workers: Workers) -> str:
    """Equal if an unchanged learner would get the very same inputs, and as many threads."""
    if isinstance(learner, Network):  # it reads the rows themselves
        return digest(learner.data.input_keys[asked[:_SAMPLE]], workers.arrangement)
    inputs = pd.DataFrame(learner.inputs(asked[:_SAMPLE])).rename(columns=str)
    if isinstance(learner, Function):  # it gets every column, and most likely reads only the features
        inputs = inputs.loc[:, inputs.columns.isin(learner.data.columns.features)]
    kinds = [str(getattr(kind, "categories", pd.Index([])).tolist()) for kind in inputs.dtypes]
    cells = keys_of_cells(inputs.loc[:, ~inputs.columns.duplicated()].iloc[:, :_SAMPLE])
    return digest(list(inputs), kinds, cells, len(asked), None, workers.arrangement)


def identify(
    learner: Learner, earlier: list[Ledger], rows: Rows, workers: Workers, planner: str | None
) -> tuple[Ledger | None, str]:
    """Which of the `earlier` ledgers is its own, or None if it is new, and what was concluded.

    `planner` is the id of the one that made a saved plan, whose check would be lost by a wrong guess.
    """
    differing = []
    for ledger in earlier:
        repeats = [Repeat(learner, ledger, record, rows, workers) for record in _runs_to_repeat(ledger)]
        if failed := next((repeat for repeat in repeats if not repeat.agrees()), None):
            differing.append(failed)
        elif repeats:
            return (
                ledger,
                "The learner repeated a stored run exactly, so it is the same, and its runs are kept.",
            )
    if differing:
        if doubt := differing[0].other_cause():
            raise _question(f"The learner did not repeat a stored run, but {doubt}.", differing[0].ledger)
        verdict = "The learner did not repeat a stored run, so it has changed, and was trained anew."
    else:
        verdict = "Too many rows have changed to repeat any stored run, so the learner counts as a new one."
    if not earlier:
        return None, ""
    if earlier[0].id == planner and not earlier[0].intact:
        raise _question("Too many rows have changed to repeat a run of the saved plan's learner.", earlier[0])
    name = (differing[0].ledger if differing else earlier[0]).columns["learner_id"]
    return None, f"{verdict} If it is the same, set learner_id to {name}, which keeps the earlier runs."


def _question(doubt: str, ledger: Ledger) -> InputError:
    name = ledger.columns["learner_id"]
    return InputError(
        f"{doubt} Has it changed?",
        python=f"If not, set learner_id={name!r}, which keeps its runs. If so, set a new learner_id.",
        command=f"If not, add --learner-id {name}, which keeps its runs. If so, give a new name.",
    )


def _runs_to_repeat(ledger: Ledger) -> list[Record]:
    """The largest run without weights, and the largest with them. Either may hide an edit from the other."""
    by_size = sorted(ledger.intact, key=lambda record: record["settings"]["n"])
    largest = {np.ptp(Run.of(r["settings"], ledger.study.groups).weights) > 0: r for r in by_size}
    return [largest[weighted] for weighted in sorted(largest)]


class Repeat:
    """A stored run, trained again on the same rows in the same order."""

    def __init__(
        self, learner: Learner, ledger: Ledger, record: Record, rows: Rows, workers: Workers
    ) -> None:
        self.ledger, self.record, self.rows, self.workers = ledger, record, rows, workers
        settings = record["settings"]
        places = pd.Index(rows.data.row_keys)
        run = Run.of(settings, ledger.study.groups)
        asked = rows.evaluated
        pool = files.read_keys(ledger.out, settings["pool"])
        trained = read_trained(ledger.out, id_of(record))
        stored = ledger.scores(record)
        if trained is None or stored is None:  # version 1 kept neither
            self.learner = migration.seeded_by_run(learner)
            self.stored = None
            self.task = Task(*rows.within(pool, settings["untagged"]).draw(run), run.seed, asked)
        else:
            is_kept = np.isin(stored.keys, rows.data.row_keys[asked])
            train, asked = places.get_indexer(trained["keys"]), places.get_indexer(stored.keys[is_kept])
            weights = np.append(run.weights, 1.0)[trained["groups"]]
            self.learner = learner
            self.stored = stored.scores[is_kept]
            self.task = Task(train, weights, run.seed, asked, run.purpose == "as is")
        is_given = isinstance(rows.data.inputs, Features)
        self._trainable = np.flatnonzero(places.isin(pool)) if is_given else self.task.train

    def agrees(self) -> bool:
        self._first = self._train()
        if self._first is None:
            return False
        if self.stored is not None:
            return _equal(self._first, self.stored)
        truth = Truth.of("", self.rows)
        groups = self.ledger.study.groups
        now = truth.judge(truth.keys, self._first.predicted, groups)
        then = self.record["results"]
        accuracies = np.array([[now[name], then[name]] for name in groups.columns("acc")], float)
        return np.allclose(accuracies[:, 0], accuracies[:, 1], rtol=0, atol=1e-9, equal_nan=True)

    def other_cause(self) -> str | None:
        """Why a learner that did not agree may yet be unchanged."""
        if self._first is None:
            return None
        if (second := self._train()) is None or not _equal(self._first, second):
            return "it does not repeat itself either"
        study = self.ledger.study
        if "conditions" in self.record:
            has_moved = self.record["conditions"] != conditions(self.learner, self.task.asked, self.workers)
        else:
            has_moved = (
                study.has_other_digits
                or self.record["settings"]["pool"] != study.pool
                or study.truth != study.evaluation
            )
        return "its inputs or its threads are not quite as they were" if has_moved else None

    def _train(self) -> Scores | None:
        self.learner.expect(self._trainable, self.task.asked)
        outcome = self.learner.outcome(self.task, self.workers)
        return outcome if isinstance(outcome, Scores) else None


def _equal(one: Scores, other: Scores) -> bool:
    if one.values is None or other.values is None:
        return one.values is other.values and np.array_equal(one.predicted, other.predicted)
    gaps = _probabilities(one) - _probabilities(other)
    return np.array_equal(one.predicted, other.predicted) and np.sqrt(np.mean(gaps**2)) <= _ROUNDING


def _probabilities(scores: Scores) -> Floats:
    values = np.asarray(scores.values, np.float64)
    return values if scores.are_probabilities else softmax(values, axis=1)
