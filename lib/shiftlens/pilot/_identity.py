"""Which of a folder's learners is the one at hand. Its code cannot tell, but training a stored run can."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from shiftlens.datasets import Features
from shiftlens.datasets._keys import keys_of_cells
from shiftlens.datasets.base import digest
from shiftlens.groups import Floats, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Answer, Learner, Task
from shiftlens.learners._function import Function
from shiftlens.learners._notebook import Notebook
from shiftlens.learners._workers import Failure, Workers
from shiftlens.pilot._fixing import is_fixed
from shiftlens.pilot._folder import Columns, Study, read_keys
from shiftlens.pilot._ledger import Ledger, Truth, read_scores, read_trained, settings_id
from shiftlens.pilot._rows import Rows, Run
from shiftlens.runs.records import Record, id_of

Verdict = Literal["exactly", "within noise", "differs"]

_SAMPLE = 200  # rows that show in what form a learner gets its inputs
_ROUNDING = 1e-4  # of a probability
_TO_PROVE_EXACT = 3  # repeats
# How odd a stored run may be among so many repeats. At 1, about one unchanged learner in twenty is too odd.
_ODDEST = {3: 0.55, 4: 0.6, 5: 0.75, 6: 1.0}
_MOST_NUMBERS = 200_000  # of a run's scores that are compared
_LEFT_OUT = 0.05  # of the training rows, to see what a slight change of the inputs does
_NOT_RESULTS = ("seconds", "training_id")
_NEARLY_ALL = 0.9  # of a run's training rows, for it to stand in when no run has them all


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


@dataclass(frozen=True, eq=False)
class Books:
    """What it takes to open a ledger for any learner of one call."""

    out: Path
    study: Study
    rows: Rows
    truth: Truth
    records: list[Record]
    inferred: bool
    about: Columns  # where the data came from and how it was read, for a plan's page

    def ledger(self, learner: Learner, names: Columns) -> Ledger:
        """`names` has its learner_id, if it has one, and the name that it went by."""
        own = learner.columns | names
        columns = {"settings_id": settings_id(self.study, own, self.inferred)} | self.rows.source
        columns |= own | {"weighting": learner.weighting} | self.about
        return Ledger(self.out, self.study, columns, self.records, self.truth)

    def earlier(self, learner: Learner) -> list[Ledger]:
        """The study's learners of the same kind, the latest first."""
        names = ["learner_id", *learner.columns.keys() & {"learner"}]
        latest = sorted(self.records, key=lambda record: record.get("finished", ""), reverse=True)
        alike = [r["settings"] for r in latest if r["settings"].get("weighting") == learner.weighting]
        found = {s["settings_id"]: {n: s[n] for n in names} for s in alike if set(names) <= set(s)}
        ledgers = {own: self.ledger(learner, named) for own, named in found.items()}
        return [ledger for own, ledger in ledgers.items() if ledger.columns["settings_id"] == own]


def identify(
    learner: Learner, books: Books, learner_id: str | None, workers: Workers, planner: str | None
) -> tuple[Ledger | None, str]:
    """Its ledger, or None if it is new, and what was concluded. `planner` made the saved plan."""
    earlier = sorted(books.earlier(learner), key=lambda ledger: ledger.columns["settings_id"] != planner)
    if learner_id is not None:
        if same := [ledger for ledger in earlier if ledger.columns["learner_id"] == learner_id]:
            note = f"The learner was taken for {learner_id} without a comparison, as learner_id says."
            return same[0], note
        return books.ledger(learner, {"learner_id": learner_id}), ""
    if not learner.is_the_users:
        return books.ledger(learner, {}), ""
    trials: dict[str, Repeats] = {}
    verdicts: dict[Verdict, Ledger] = {}
    for ledger in earlier:
        if verdict := _compare(learner, ledger, books, workers, trials):
            verdicts[verdict] = verdicts.get(verdict, ledger)
        if verdict == "exactly":
            break
    if found := verdicts.get("exactly"):
        return found, "The learner repeated a stored run exactly, so it is the same, and its runs are kept."
    if found := verdicts.get("within noise"):
        return found, (
            "The learner repeated a stored run to within its own noise, so it counts as the same, and its "
            "runs are kept. If you have changed it, set learner_id to a new name."
        )
    if found := verdicts.get("differs"):
        return None, (
            "The learner did not repeat a stored run, so it has changed, and was trained anew. If it has "
            f"not, set learner_id to {found.columns['learner_id']} to keep the earlier runs."
        )
    if earlier:
        return None, (
            "Too many rows have changed to repeat any stored run, so the learner counts as a new one. If it "
            f"is the same, set learner_id to {earlier[0].columns['learner_id']}."
        )
    return None, ""


@dataclass(frozen=True, eq=False)
class _Witness:
    """A stored run, with those of its training rows that are left."""

    record: Record
    train: Ints
    weights: Floats
    is_whole: bool


def _compare(
    learner: Learner, ledger: Ledger, books: Books, workers: Workers, trials: dict[str, Repeats]
) -> Verdict | None:
    """None if the rows of all its runs have gone. Learners that made the same run share its `trials`."""

    def telling(record: Record) -> tuple[bool, int]:
        """Balanced weights would hide a learner that has begun to balance by itself."""
        is_uneven = np.ptp(_by_group(record, ledger, "weight")) > 0
        return is_uneven and record["settings"]["purpose"] != "balanced", record["settings"]["n"]

    intact = sorted(ledger.current, key=telling, reverse=True)
    others = sorted((r for r in ledger.own if r["settings"]["round"]), key=telling, reverse=True)
    witnesses = (_witness(record, ledger, books.rows) for record in (*intact, *others))
    if (first := next(filter(None, witnesses), None)) is None:
        return None
    verdict = _repeated(first, learner, ledger, books, workers, trials)
    # Every score of a run of full size is proof enough. Anything less gets a second opinion.
    as_is = [record for record in intact if record["settings"]["purpose"] == "as is"][:1]
    is_proof = verdict == "exactly" and "conditions" in first.record
    if verdict == "differs" or not as_is or (is_proof and len(first.train) >= as_is[0]["settings"]["n"]):
        return verdict
    second = _witness(as_is[0], ledger, books.rows)
    again = verdict if second is None else _repeated(second, learner, ledger, books, workers, trials)
    return verdict if again == "exactly" else again


def _repeated(
    witness: _Witness,
    learner: Learner,
    ledger: Ledger,
    books: Books,
    workers: Workers,
    trials: dict[str, Repeats],
) -> Verdict:
    record, data, groups = witness.record, books.rows.data, ledger.study.groups
    settings, asked, scores = record["settings"], books.rows.evaluated, None
    if stored := read_scores(books.out, id_of(record), len(data.class_names)):
        is_kept = np.isin(stored.keys, books.truth.keys)
        asked, scores = pd.Index(data.row_keys).get_indexer(stored.keys[is_kept]), stored.scores[is_kept]
    pool = np.flatnonzero(np.isin(data.row_keys, ledger.pool(settings["pool"])))
    learner.expect(pool if isinstance(data.inputs, Features) else witness.train, asked)
    as_is = settings["purpose"] == "as is"
    if "conditions" in record:
        shaken = record["conditions"] != conditions(learner, asked, workers)
    else:  # the last release set every seed
        shaken, learner, as_is = _has_moved(record, learner, books), copy(learner), False
        learner.keeps_seeds = False
    task, shaken = (
        Task(witness.train, witness.weights, settings["seed"], asked, as_is),
        shaken or not witness.is_whole,
    )

    def trace(answer: Answer) -> Trace:
        judged = answer.results
        if answer.scores is not None:
            judged = books.truth.judge(data.row_keys[asked], answer.scores, groups)["results"]
        accuracy, rows = (np.array([judged[c] for c in groups.columns(p)], float) for p in ("acc", "n_test"))
        is_comparable = record.get("truth") == books.truth.name and not is_fixed(ledger.columns)
        return Trace(accuracy, rows, answer.scores, answer.results if is_comparable else {})

    name = digest(task.train, task.weights, task.seed, asked, as_is, shaken, learner.keeps_seeds)
    repeats = trials.setdefault(name, Repeats(learner, task, workers, trace, shaken))
    return repeats.compare(trace(Answer(scores, record["results"])))


def _has_moved(record: Record, learner: Learner, books: Books) -> bool:
    """Whether the learner's inputs may differ from those of a run that the last release stored."""
    study, has_grown = books.study, record["settings"]["pool"] != books.study.pool
    # That release stored the evaluation rows' keys in the table's order.
    is_in_order = np.array_equal(read_keys(books.out, study.evaluation), books.truth.keys)
    if not is_in_order or study.truth != study.evaluation or study.has_other_digits:
        return True
    if isinstance(learner, Notebook):  # it was seeded in another way
        return True
    reader = getattr(learner, "source", None)
    return has_grown and (books.inferred or getattr(reader, "form", None) == "encoded")


def _witness(record: Record, ledger: Ledger, rows: Rows) -> _Witness | None:
    """None if too many of its training rows have gone."""
    stored = read_trained(ledger.out, id_of(record))
    keys = _drawn_again(record, ledger, rows) if stored is None else stored["keys"]
    places = pd.Index(rows.data.row_keys[rows.trainable]).get_indexer(keys)
    train, needed = (
        rows.trainable[places[places >= 0]],
        record["settings"]["n"] + record["settings"]["untagged"],
    )
    if len(train) < _NEARLY_ALL * needed:
        return None
    group = rows.data.group[train] if stored is None else stored["groups"][places >= 0]
    return _Witness(
        record, train, np.append(_by_group(record, ledger, "weight"), 1.0)[group], len(train) == needed
    )


def _drawn_again(record: Record, ledger: Ledger, rows: Rows) -> Ints:
    """The keys of the rows that the last release drew for a run, of which it kept only the pool."""
    settings, groups = record["settings"], ledger.study.groups
    then = rows.within(ledger.pool(settings["pool"]), settings["untagged"])
    designed = [_by_group(r, ledger, "n") for r in ledger.own if r["settings"]["pool"] == settings["pool"]]
    run = Run(settings["purpose"], _by_group(record, ledger, "n"), np.ones(len(groups)), settings["seed"])
    return rows.data.row_keys[then.for_runs(designed).draw(run)[0]]


def _by_group(record: Record, ledger: Ledger, prefix: str) -> np.ndarray:
    return np.array([record["settings"][column] for column in ledger.study.groups.columns(prefix)])
