"""Which of a folder's learners is the one at hand, by what it does on a stored run."""

from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlens.datasets import Features
from shiftlens.datasets.base import digest
from shiftlens.groups import Groups, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Answer, Learner, Task
from shiftlens.learners._sameness import Repeats, Trace, Verdict, conditions
from shiftlens.learners._workers import Workers
from shiftlens.pilot._folder import Columns, Study
from shiftlens.pilot._ledger import Ledger, Truth, read_scores, read_trained, settings_id
from shiftlens.pilot._rows import Rows
from shiftlens.pilot.design import Run
from shiftlens.runs.records import Record, id_of

_NEARLY_ALL = 0.9  # of a run's training rows, for it to stand in when no run has them all


@dataclass(frozen=True, eq=False)
class Books:
    """What it takes to open a ledger for any learner of one call."""

    out: Path
    study: Study
    rows: Rows
    truth: Truth
    records: list[Record]
    inferred: bool

    def ledger(self, learner: Learner, names: Columns) -> Ledger:
        """`names` has its learner_id, if it has one, and the name that it went by."""
        own, data = learner.columns | names, self.rows.data
        columns = {"settings_id": settings_id(self.study, own, self.inferred), "dataset": data.name}
        columns |= {"evaluate_on": self.rows.evaluated_on, "label_column": data.columns.label}
        columns |= {"attribute_column": ",".join(data.columns.attributes)}
        columns |= own | {"weighting": learner.weighting}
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
            return same[
                0
            ], f"The learner was taken for {learner_id} without a comparison, as learner_id says."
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
    return None, ""


def _compare(
    learner: Learner, ledger: Ledger, books: Books, workers: Workers, trials: dict[str, Repeats]
) -> Verdict | None:
    """None if the rows of all its runs have gone. Learners that made the same run share its `trials`."""
    if (chosen := _witness(ledger, books.rows)) is None:
        return None
    (record, train, is_whole), data, groups = chosen, books.rows.data, ledger.study.groups
    stored = read_scores(books.out, id_of(record), len(data.class_names))
    asked, scores = books.rows.evaluated, None
    if stored is not None:
        is_kept = np.isin(stored.keys, books.truth.keys)
        asked, scores = pd.Index(data.row_keys).get_indexer(stored.keys[is_kept]), stored.scores[is_kept]
    weights = np.append(_by_group(record, groups, "weight"), 1.0)[data.group[train]]
    task = Task(train, weights, record["settings"]["seed"], asked, record["settings"]["purpose"] == "as is")
    if "conditions" not in record:  # the last release set every seed
        learner = copy(learner)
        learner.keeps_seeds = False
    pool = np.flatnonzero(np.isin(data.row_keys, ledger.pool(record["settings"]["pool"])))
    learner.expect(pool if isinstance(data.inputs, Features) else train, asked)
    shaken = not is_whole or record.get("conditions") != conditions(learner, asked, workers)

    def trace(scores: Scores | None, results: Record) -> Trace:
        judged = (
            results if scores is None else books.truth.judge(data.row_keys[asked], scores, groups)["results"]
        )
        accuracy, rows = (
            np.array([judged[c] for c in groups.columns(part)], float) for part in ("acc", "n_test")
        )
        unchanged = record.get("truth") == books.truth.name
        return Trace(accuracy, rows, scores, results if unchanged else {})

    def traced(answer: Answer) -> Trace:
        return trace(answer.scores, answer.results)

    name = digest(train, weights, task.seed, asked, shaken, learner.keeps_seeds)
    repeats = trials.setdefault(name, Repeats(learner, task, workers, traced, shaken))
    return repeats.compare(trace(scores, record["results"]))


def _witness(ledger: Ledger, rows: Rows) -> tuple[Record, Ints, bool] | None:
    """The run that tells most, those of its training rows that are left, and whether that is all of them.

    It is large, and has uneven weights: balanced ones would hide a learner that began to balance by itself.
    """
    groups, known = ledger.study.groups, pd.Index(rows.data.row_keys[rows.trainable])

    def telling(record: Record) -> tuple[bool, int]:
        settings = record["settings"]
        return settings["purpose"] == "varied" and bool(
            np.ptp(_by_group(record, groups, "weight"))
        ), settings["n"]

    intact = sorted(ledger.current, key=telling, reverse=True)[:1]
    largest = sorted(ledger.own, key=lambda record: record["settings"]["n"], reverse=True)
    for record in (*intact, *(record for record in largest if record["settings"]["round"])):
        if (keys := read_trained(ledger.out, id_of(record))) is None:
            keys = _drawn_again(record, ledger, rows)
        places = known.get_indexer(keys)
        needed = record["settings"]["n"] + record["settings"]["untagged"]
        if (left := (places >= 0).sum()) >= _NEARLY_ALL * needed:
            return record, rows.trainable[places[places >= 0]], left == needed
    return None


def _drawn_again(record: Record, ledger: Ledger, rows: Rows) -> Ints:
    """The keys of the rows that the last release drew for a run, of which it kept only the pool."""
    settings, groups = record["settings"], ledger.study.groups
    then = rows.within(ledger.pool(settings["pool"]), settings["untagged"])
    designed = [_by_group(r, groups, "n") for r in ledger.own if r["settings"]["pool"] == settings["pool"]]
    run = Run(settings["purpose"], _by_group(record, groups, "n"), np.ones(len(groups)), settings["seed"])
    return rows.data.row_keys[then.for_runs(designed).draw(run)[0]]


def _by_group(record: Record, groups: Groups, prefix: str) -> np.ndarray:
    return np.array([record["settings"][column] for column in groups.columns(prefix)])
