"""The rows, ledgers and checks of the earlier pilot, written on those that took their place."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import TRAIN, UNUSED, VALIDATION, Dataset
from shiftlens.groups import Groups, Ints
from shiftlens.learners._answers import read_answer
from shiftlens.pilot import _check, _folder, _history, _ledger, _rows
from shiftlens.runs.records import Record
from shiftlens.storage import digest


def identity_of(learner: object) -> str:
    """Changes with the learner's settings and with code defined beside it. No pilot relies on it."""
    return digest(np.frombuffer(cloudpickle.dumps(learner), np.uint8))[:15]


@dataclass(frozen=True)
class Scores:
    results: dict[str, Any]
    held_back: dict[str, list[int]] | None = None


@dataclass(frozen=True, eq=False)
class Evaluation:
    groups: Groups
    classes: tuple[str, ...]
    y: Ints
    group: Ints
    held_back: NDArray[np.bool_]

    def score(self, predictions: Any) -> Scores:
        rows = np.arange(len(self.y))
        answer = read_answer(predictions, len(rows), self.classes, np.arange(len(self.classes)))
        judged = _ledger.Truth("", rows, self.y, self.group, self.held_back).judge(rows, answer, self.groups)
        return Scores(judged["results"], judged["held_back"])


class Rows(_rows.Rows):
    @property
    def evaluation_id(self) -> str:
        return digest(np.sort(self.data.row_keys[self.evaluated]))

    @cached_property
    def _truth(self) -> _ledger.Truth:
        return _ledger.Truth.of(self.evaluation_id, self)

    @property
    def evaluation(self) -> Evaluation:
        truth = self._truth
        return Evaluation(self.data.groups, self.data.class_names, truth.y, truth.group, truth.held_back)

    @property
    def used(self) -> Ints:
        return np.union1d(self.trainable, self.evaluated)

    def used_data(self, evaluated_as: int = VALIDATION) -> Dataset:
        split = np.full(len(self.data.y), UNUSED)
        split[self.trainable], split[self.evaluated] = TRAIN, evaluated_as
        return replace(self.data.subset(self.used), split=split[self.used])

    def cut_to(self, counts: Ints) -> Self:
        return replace(self, pools=[pool[:count] for pool, count in zip(self.pools, counts, strict=True)])


@dataclass(frozen=True)
class Ledger:
    """It reads the folder afresh each time. Whatever it lacks is that of today's ledger."""

    out: Path
    groups: Groups
    columns: dict[str, Any]
    pools: list[str]
    released_pool: str | None

    def _today(self) -> _ledger.Ledger:
        empty = _folder.Study.model_construct(**asdict(self.groups), evaluation="", truth="")
        study = [empty, *_folder.State.of(self.out).studies][-1]
        study.rounds = {pool: study.rounds.get(pool, n) for n, pool in enumerate(self.pools, start=1)}
        study.pool, study.released = self.pools[-1], {"pool": self.released_pool or ""}
        return _ledger.Ledger(self.out, study, self.columns, _ledger.read_records(self.out, study))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as when it is being copied
            raise AttributeError(name)
        return getattr(self._today(), name)

    def records(self) -> list[Record]:
        return self._today().current

    def table(self, own: Sequence[Record] | None = None) -> pd.DataFrame:
        return _ledger.runs_table(self.records() if own is None else own, self.groups)


def store(out: Path, columns: dict[str, Any], scores: Scores) -> None:
    _ledger.write_run(out, {"settings": columns} | asdict(scores))


def ledgers_of(out: Path) -> list[Ledger]:
    study = _folder.State.of(out).studies[-1]
    earlier = [pool for pool, number in study.rounds.items() if number <= study.round and pool != study.pool]
    pools, released = [*earlier, study.pool], study.released.get("pool")
    return [Ledger(out, study.groups, columns, pools, released) for columns in study.learners]


def publish(out: Path) -> pd.DataFrame:
    study = _folder.State.of(out).studies[-1]
    return _ledger.publish(out, study, _ledger.read_records(out, study))


def check_plan(plan: dict[str, Any], ledger: Ledger, have: Ints) -> _check.Check | None:
    saved, today = _folder.SavedPlan(**plan), ledger._today()
    behind = _check.runs_behind(saved, today.own, ledger.groups)
    return _check.check_plan(saved, behind, today, have) if behind else None


def write(path: Path, values: dict[str, Any]) -> None:
    """Its callers know only version 1."""
    _folder.write(path, {"version": 1} | values)


def earlier_evaluation(data: Dataset, out: Path, state: dict[str, Any]) -> Ints | None:
    keys = _folder.read_keys(out, state.get("studies", [state])[-1]["evaluation"])
    found = np.flatnonzero(np.isin(data.row_keys, keys))
    return found if len(found) == len(keys) else None


def begin_round(
    rows: Rows,
    learners: Sequence[Any],
    inferred: bool,
    out: Path,
    state: dict[str, Any],
    released: Sequence[str],
) -> dict[str, Any]:
    """Stores the rows' keys, and returns a state in version 1, which is migrated when it is read."""
    study = _history.new_study(rows.data, rows.evaluated, rows.evaluated_on)
    _history.enter(study, rows)
    _folder.write_keys(out, study.pool, rows.pool_keys)
    _folder.write_keys(out, study.evaluation, rows.data.row_keys[rows.evaluated])
    seen = list(dict.fromkeys([*state.get("seen", []), study.pool]))
    ids = [_ledger.settings_id(study, learner.columns, inferred) for learner in learners]
    aliases = (
        dict(zip(ids, released, strict=True), pool=study.pool) if released else state.get("released", {})
    )
    described = [
        {"settings_id": aliases.get(own, own)}
        | rows.source
        | learner.columns
        | {"weighting": learner.weighting}
        for own, learner in zip(ids, learners, strict=True)
    ]
    kept = study.model_dump(include={"features", "width", "evaluation", "evaluated_on"})
    pools = {"seen": seen, "pools": seen[: seen.index(study.pool) + 1], "released": aliases}
    return kept | pools | {"version": 1, "groups": asdict(study.groups), "learners": described}
