"""Parts of the earlier pilot that the package no longer uses, written on those that took their place."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import Dataset
from shiftlens.datasets.base import digest
from shiftlens.groups import Groups, Ints
from shiftlens.learners._answers import read_answer
from shiftlens.learners._base import Learner
from shiftlens.pilot import _folder, _history, _ledger
from shiftlens.pilot._rows import Rows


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


@dataclass(frozen=True, eq=False)
class Released:
    evaluated: Ints
    evaluated_on: str
    settings_ids: list[str]


def write(path: Path, values: dict[str, Any]) -> None:
    """Its callers know only version 1."""
    _folder.write(path, {"version": 1} | values)


def ledgers_of(out: Path) -> list[_ledger.Ledger]:
    study = _folder.State.of(out).studies[-1]
    records = _ledger.read_records(out, study)
    return [_ledger.Ledger(out, study, columns, records) for columns in study.learners]


def publish(out: Path) -> pd.DataFrame:
    ledger = ledgers_of(out)[0]
    return _ledger.publish(out, ledger.study, ledger.records)


def earlier_evaluation(data: Dataset, out: Path, state: dict[str, Any]) -> Ints | None:
    keys = _folder.read_keys(out, state.get("studies", [state])[-1]["evaluation"])
    found = np.flatnonzero(np.isin(data.row_keys, keys))
    return found if len(found) == len(keys) else None


def begin_round(
    rows: Rows,
    learners: Sequence[Learner],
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
    ids = released or [_ledger.settings_id(study, learner.columns, inferred) for learner in learners]
    described = [{"settings_id": own} | learner.columns for own, learner in zip(ids, learners, strict=True)]
    kept = study.model_dump(include={"features", "width", "evaluation", "evaluated_on", "released"})
    pools = {"seen": seen, "pools": seen[: seen.index(study.pool) + 1]}
    return kept | pools | {"version": 1, "groups": asdict(study.groups), "learners": described}
