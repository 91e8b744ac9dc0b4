"""One learner's finished runs: storing them, and finding those that still hold for today's data."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import table
from shiftlens.datasets import Dataset
from shiftlens.fixing.search import logits_of
from shiftlens.groups import Groups, Ints, Mix
from shiftlens.groups.scores import Scores
from shiftlens.pilot import files, migration
from shiftlens.pilot.design import Run
from shiftlens.pilot.files import Columns
from shiftlens.pilot.offsets import Guess, offsets_by
from shiftlens.pilot.scores import ScoresByKey, Truth, read_scores, write_scores
from shiftlens.pilot.state import Study
from shiftlens.runs import records
from shiftlens.runs.records import Record, id_of
from shiftlens.storage import digest

_TRAINED = "trained.npz"
_environment = cache(records.environment)


def write_trained(out: Path, run_id: str, rows: Ints, data: Dataset) -> None:
    """The groups are kept too, since a guessed attribute may change from round to round."""
    groups = data.group[rows].astype(np.int16)
    files.write_arrays(out / "runs" / run_id / _TRAINED, keys=data.row_keys[rows], groups=groups)


def read_trained(out: Path, run_id: str) -> dict[str, Ints] | None:
    """A run's training rows, in the order that it got them. A folder of version 1 has none."""
    path = out / "runs" / run_id / _TRAINED
    return files.read_arrays(path) if path.exists() else None


def store(out: Path, columns: Columns, scores: Scores, truth: Truth, groups: Groups, **more: Any) -> Record:
    """`scores` are for the rows of `truth`. The record is written last, and marks the run as finished."""
    results = _results(out, columns, ScoresByKey(truth.keys, scores), truth, groups)
    run: Record = more | {
        "settings": columns,
        "results": results,
        "truth": truth.name,
        "curves": [],
        "warnings": [],
    }
    write_scores(out, id_of(run), truth.keys, scores)
    context = _environment(None) | {"finished": datetime.now(UTC).isoformat(timespec="seconds")}
    records.write_record(out / "runs" / id_of(run), [run], context)
    (out / "runs" / id_of(run) / records.ERROR).unlink(missing_ok=True)
    return context | run


def _results(
    out: Path, columns: Columns, stored: ScoresByKey, truth: Truth, groups: Groups
) -> Columns | None:
    """After any offsets, with the groups' accuracies before them under unfixed_*. None without the guess."""
    scores = stored.scores
    plain = truth.judge(stored.keys, scores.predicted, groups)
    if offsets_by(columns) is None or scores.values is None:
        return plain
    if (guess := Guess.stored(out, truth.name, columns)) is None:
        return None
    predicted = guess.after_fix(stored, logits_of(scores.values, scores.are_probabilities), groups)
    unfixed = zip(groups.columns("unfixed"), groups.columns("acc"), strict=True)
    return truth.judge(stored.keys, predicted, groups) | {
        name: plain[acc_column] for name, acc_column in unfixed
    }


def read_records(out: Path, study: Study) -> list[Record]:
    """Every finished run in the folder. One of another study is in round 0."""
    found = list(records.read_records(out))
    for record in found:
        settings = migration.run_columns(record, study.groups, study.released)
        record["settings"] = settings | {"round": study.rounds.get(settings["pool"], 0)}
    return found


def _order(record: Record) -> tuple[int, int]:
    return record["settings"]["round"], record["settings"]["seed"]


def runs_table(runs: Sequence[Record], groups: Groups) -> pd.DataFrame:
    names = table.name_columns(groups)
    merged: list[Record] = [
        r | {"settings": r["settings"] | r["results"] | names, "results": {}} for r in runs
    ]
    return records.table_of(merged) if runs else pd.DataFrame()


@dataclass(eq=False)
class Ledger:
    """One learner's runs in one study. `records` are those of the whole folder."""

    out: Path
    study: Study
    columns: Columns
    records: list[Record]

    @property
    def id(self) -> str:
        return self.columns["settings_id"]

    @property
    def stored(self) -> list[Record]:
        return [record for record in self.records if record["settings"]["settings_id"] == self.id]

    @property
    def intact(self) -> list[Record]:
        """The runs whose training rows are all still there, as they were stored."""
        so_far = (record for record in self.stored if 0 < record["settings"]["round"] <= self.study.round)
        return sorted(filter(self._is_intact, so_far), key=_order)

    @cached_property
    def current(self) -> list[Record]:
        """The intact runs, as judged on today's evaluation rows."""
        judged = filter(None, map(self.judged, self.intact))
        return [r | {"settings": r["settings"] | self.columns | r["settings"]} for r in judged]

    def judged(self, record: Record) -> Record | None:
        """None if the evaluation rows have changed, and the run kept too little to judge it again."""
        if record.get("truth", self.study.evaluation) == self.study.truth:
            return record
        if (stored := self.scores(record)) is None:
            return None
        truth = Truth.stored(self.out, self.study.truth)
        results = _results(self.out, self.columns, stored, truth, self.study.groups)
        return record | {"results": record["results"] | results} if results else None

    def scores(self, record: Record) -> ScoresByKey | None:
        return read_scores(self.out, id_of(record), len(self.study.classes))

    def latest(self, purpose: str) -> Record | None:
        """Of this round."""
        wanted = purpose, self.study.round
        found = [r for r in self.current if (r["settings"]["purpose"], r["settings"]["round"]) == wanted]
        return max(found, key=lambda record: record["settings"]["n"], default=None)

    def columns_of(self, run: Run, untagged: int) -> Columns:
        """A run's row of the runs table, before any result."""
        groups, pool = self.study.groups, self.study.pool
        name = digest(self.id, pool, run.purpose, run.counts, run.weights, untagged, run.seed)
        columns = {"run_id": f"r{name:.15}"} | self.columns
        columns |= {"pool": pool, "purpose": run.purpose, "seed": run.seed, "untagged": untagged}
        if groups.is_binary and run.counts.reshape(2, 2).any(axis=1).all():
            columns |= {name: float(share) for name, share in vars(Mix.from_counts(run.counts)).items()}
        columns["n"] = int(run.counts.sum())
        for prefix, values in (("n", run.counts), ("weight", run.weights)):
            columns |= zip(groups.columns(prefix), values.tolist(), strict=True)
        return columns | {"round": self.study.round}

    def add(self, record: Record) -> None:
        self.current.append(record)
        self.current.sort(key=_order)
        self.records.append(record)

    def table(self) -> pd.DataFrame:
        return runs_table(self.current, self.study.groups)

    @cached_property
    def _pool(self) -> Ints:
        return files.read_keys(self.out, self.study.pool)

    def _is_intact(self, record: Record) -> bool:
        if (pool := record["settings"]["pool"]) == self.study.pool:
            return True
        trained = read_trained(self.out, id_of(record))
        keys = files.read_keys(self.out, pool) if trained is None else trained["keys"]
        return bool((self._pool[np.searchsorted(self._pool, keys) % len(self._pool)] == keys).all())
