"""Scoring a run after its fix: offsets on its stored scores, fitted and measured on different rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.fixing.assessment import Basis, bases_of
from shiftlens.fixing.offsets import Offsets
from shiftlens.fixing.remedies import Goal
from shiftlens.fixing.search import OffsetSearch
from shiftlens.groups import Groups, Ints
from shiftlens.learners import Learner, Options, folds_of
from shiftlens.pilot import files
from shiftlens.pilot.files import Columns
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.scores import ScoresByKey
from shiftlens.storage import digest

_FOLDS = 3  # of the evaluation rows. Each costs a search in every run


def fix_columns(goal: Goal) -> Columns:
    """Among a learner's columns, so that runs which were scored in different ways never mix."""
    if not goal.fix:
        return {}
    return {"scored_after": "fix"} | ({} if goal.offsets_by == "guess" else {"offsets_by": goal.offsets_by})


def offsets_by(columns: Columns) -> str | None:
    """What the offsets of a learner's runs go by; None if they get no fix."""
    return columns.get("offsets_by", "guess") if columns.get("scored_after") == "fix" else None


@dataclass(frozen=True, eq=False)
class Guess:
    """For each evaluation row, what the offsets of every run go by: usually a guess of the attribute."""

    keys: Ints
    group: Ints
    folds: Ints
    basis: Basis

    @classmethod
    def of(cls, learner: Learner, options: Options, rows: Rows) -> Self:
        data = rows.data
        evaluated = rows.evaluated
        by = offsets_by(learner.columns) or "class"
        train = rows.for_runs([rows.whole]).trainable
        used = np.union1d(train, evaluated)
        is_evaluated = np.isin(used, evaluated)
        learner.expect(train, evaluated)
        bases = bases_of(data, learner, options, used, is_evaluated.astype(np.int64), guess=by == "guess")
        basis = bases.get(by, bases["class"])
        basis = Basis(basis.shares[is_evaluated], basis.offsets)
        return cls(data.row_keys[evaluated], data.group[evaluated], folds_of(data, evaluated, _FOLDS), basis)

    @classmethod
    def stored(cls, out: Path, truth: str, columns: Columns) -> Self | None:
        if not (path := _file(out, truth, columns)).exists():
            return None
        arrays = files.read_arrays(path)
        basis = Basis(arrays.pop("shares"), Offsets.load(path.with_suffix(".json")))
        return cls(arrays["keys"], arrays["group"], arrays["folds"], basis)

    def save(self, out: Path, truth: str, columns: Columns) -> None:
        path = _file(out, truth, columns)
        self.basis.offsets.save(path.with_suffix(".json"))
        files.write_arrays(path, keys=self.keys, group=self.group, folds=self.folds, shares=self.basis.shares)

    def after_fix(self, stored: ScoresByKey, logits: NDArray, groups: Groups) -> Ints:
        """The classes that these rows get with offsets for the worst group, fitted on the other folds."""
        places = pd.Index(self.keys).get_indexer(stored.keys)
        predicted = stored.scores.predicted.copy()
        rows = np.flatnonzero(places >= 0)
        places = places[places >= 0]
        logits, shares, folds = logits[rows], self.basis.shares[places], self.folds[places]
        y, a = np.divmod(self.group[places], groups.shape[1])
        everyone = np.ones(groups.shape, bool)
        for fold in np.unique(folds):
            held = folds == fold
            if not held.all():
                search = OffsetSearch(logits[~held], shares[~held], y[~held], a[~held], groups.shape[1])
                offsets = search.offsets(everyone, least=True, guard=np.zeros(groups.shape), price=0)
                predicted[rows[held]] = (logits[held] + shares[held] @ offsets).argmax(axis=1)
        return predicted


def _file(out: Path, truth: str, columns: Columns) -> Path:
    by = offsets_by(columns)
    name = digest(truth, columns.get("encoder")) if by == "guess" else digest(truth, by)
    return out / "rows" / f"guess_{name:.15}.npz"
