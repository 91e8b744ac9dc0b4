"""Scoring a run after its fix: offsets on its stored scores, fitted and measured on different rows."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.groups import Groups, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Learner, folds_of
from shiftlens.learners._request import Request
from shiftlens.pilot import _folder
from shiftlens.pilot._folder import Columns
from shiftlens.pilot._rows import Rows
from shiftlens.remedies._offsets import OffsetSearch, logits_of
from shiftlens.remedies._plain import Offsets
from shiftlens.remedies._training import _basis

FIXED = {"scored_after": "fix"}  # among a learner's columns, so that its runs never mix with unfixed ones
_FOLDS = 3  # of the evaluation rows. Each costs a search in every run


def is_fixed(columns: Columns) -> bool:
    return FIXED.items() <= columns.items()


def guess_file(out: Path, truth: str, columns: Columns) -> Path:
    return out / "rows" / f"guess_{digest(truth, columns.get('encoder')):.15}.npz"


def save_guess(path: Path, request: Request, learner: Learner, rows: Rows) -> None:
    """What the offsets of every run go by: the evaluation rows' attribute, guessed as `fix` guesses it."""
    data, evaluated = rows.data, rows.evaluated
    train = rows.for_runs([rows.whole]).trainable
    used = np.union1d(train, evaluated)
    is_evaluated = np.isin(used, evaluated)
    learner.expect(train, evaluated)
    by = "guess" if len(data.attribute_names) > 1 else "class"
    shares, basis, _ = _basis(by, request, learner, used, is_evaluated.astype(np.int64))
    shares, folds = shares[is_evaluated], folds_of(data, evaluated, _FOLDS)
    _folder.write_arrays(
        path, keys=data.row_keys[evaluated], group=data.group[evaluated], shares=shares, folds=folds
    )
    # Offsets of 0 keep the guesser, so that the app can hand out others for new rows.
    zeros = np.zeros((shares.shape[1], len(data.class_names))).tolist()
    Offsets([*data.class_names], table=zeros, probabilities=True, **basis).save(path.with_suffix(".json"))


def require_scores(scores: Scores | None) -> NDArray:
    """Their logits."""
    if scores is None or scores.values is None:
        raise InputError(
            "A fix adds offsets to scores, and this learner gives only classes. Give a score for each class, "
            "or pilot without fix, which tunes weights."
        )
    return logits_of(scores.values, scores.are_probabilities)


def after_fix(path: Path, keys: Ints, scores: Scores, groups: Groups) -> Scores:
    """The classes that these rows get with offsets that were fitted on the other folds."""
    guess, predicted = _folder.read_arrays(path), scores.predicted.copy()
    places = pd.Index(guess["keys"]).get_indexer(keys)
    rows, places = np.flatnonzero(places >= 0), places[places >= 0]
    logits = require_scores(scores)[rows]
    shares, folds = guess["shares"][places], guess["folds"][places]
    y, a = np.divmod(guess["group"][places], groups.shape[1])
    everyone = np.ones(groups.shape, bool)
    for fold in np.unique(folds):
        held = folds == fold
        if not held.all():
            search = OffsetSearch(logits[~held], shares[~held], y[~held], a[~held], groups.shape[1])
            offsets = search.offsets(everyone, least=True, guard=np.zeros(groups.shape), price=0)
            predicted[rows[held]] = (logits[held] + shares[held] @ offsets).argmax(axis=1)
    return Scores(predicted)
