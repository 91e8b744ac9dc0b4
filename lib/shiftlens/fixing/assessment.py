"""The one assessment of a learner: its scores for rows that it did not train on.

`fix`, a pilot's plans and the app all take their figures from it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens.datasets import TRAIN, VALIDATION, Dataset, Features, Texts
from shiftlens.datasets.base import BuiltOnDemand
from shiftlens.datasets.columns import SPLIT_WORDS, named_like_splits
from shiftlens.datasets.copies import copies
from shiftlens.datasets.features import FEW_VALUES
from shiftlens.datasets.labels import cut_points
from shiftlens.datasets.splits import given_split
from shiftlens.errors import InputError
from shiftlens.fixing.guess import guess_attribute
from shiftlens.fixing.offsets import HASHED_WORDS, Attribute, Offsets, Table, Words
from shiftlens.fixing.remedies import Candidate, Goal, HeldOut, Path, choose
from shiftlens.fixing.score_columns import ScoreColumns
from shiftlens.fixing.search import in_tiny_class
from shiftlens.groups import FEW_ROWS, Floats, Groups, Ints, balanced_weights
from shiftlens.groups.scores import Scores
from shiftlens.learners import (
    Estimator,
    FixedFeatures,
    Learner,
    Options,
    Task,
    Workers,
    encoding_reader,
    folds_of,
    make_features,
)
from shiftlens.spreading.chances import Spread
from shiftlens.table.numbers import as_text, natural_type

_ROWS_A_VALUE = 10  # a column with fewer, on average, may well name people
FOLDS = 5  # with and without weights, and the final fit, that makes 11


@dataclass(frozen=True, eq=False)
class Basis:
    """What offsets go by. `shares` is (rows, values), and `offsets` are zeros that can read new rows."""

    shares: NDArray
    offsets: Offsets
    encode: Callable[[Any], NDArray] | None = None  # for a guess from an encoder's features


@dataclass(frozen=True, eq=False)
class Assessment:
    """What `assess` measured. A remedy for any goal is chosen from it, with no further training."""

    held_out: HeldOut
    scores: list[Scores]  # of the learner as it is, and then with balanced weights if those were tried
    bases: dict[str, Basis]  # by "class", and by "guess" and "attribute" where they were worked out
    order: Ints  # the data's number for each of the offsets' classes
    counts: Ints  # each group's rows in the model that it speaks for
    refitted: bool  # that model is none of those that were measured
    copies: int = 0  # rows that repeat others, and were not counted
    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # those measured; a pilot stores none
    _choices: dict[Goal, tuple[Candidate, list[Candidate]]] = field(default_factory=dict)

    def basis(self, by: str) -> Basis:
        """The basis of offsets `by` guess, attribute or class; by class if the data allows no other."""
        return self.bases.get(by, self.bases["class"])

    def choose(self, goal: Goal) -> tuple[Candidate, list[Candidate]]:
        """The best remedy for this goal, and the best of each kind, of which the first is "as is"."""
        if goal not in self._choices:
            shares = self.basis(goal.offsets_by).shares
            paths = [Path(scores, i > 0, self.held_out, shares, goal) for i, scores in enumerate(self.scores)]
            self._choices[goal] = choose(paths)
        return self._choices[goal]

    def weights(self, remedy: Candidate) -> Floats:
        """The weight that one row of each group is trained with."""
        if remedy.path.weighted:
            return group_weights(self.counts, self.held_out.groups)
        return np.ones(len(self.counts))

    def offsets(self, remedy: Candidate) -> Offsets | None:
        """The remedy's offsets, fitted on all rows; zeros if it has none. None if scores decide no class."""
        scores, offsets = remedy.path.scores, self.bases["class"].offsets
        if remedy.position is not None:
            table = remedy.path.offsets(remedy.position, remedy.path.searches[-1])[:, self.order]
            offsets = replace(self.basis(remedy.goal.offsets_by).offsets, table=table.tolist())
        elif scores.values is None or (scores.values.argmax(axis=1) != scores.predicted).any():
            return None
        return replace(offsets, probabilities=scores.are_probabilities)


def assess(
    data: Dataset,
    learner: Learner | ScoreColumns,
    options: Options,
    goal: Goal,
    workers: Workers,
    spread: Spread | None = None,
) -> Assessment:
    """Score the data out of fold, or on its validation split, as it is and with balanced weights.

    `spread` is where the data's attribute came from, if most rows had none.
    """
    is_trained = isinstance(learner, ScoreColumns)
    train, scored = train_and_validation(data, options, is_trained)
    in_folds = train is scored
    used = scored if is_trained else np.union1d(train, scored)
    folds = folds_of(data, used, FOLDS)
    is_copy = np.zeros(len(data.y), bool)
    if not is_trained:  # a copy is no further evidence
        is_copy = copies(data, earlier=np.isin(np.arange(len(data.y)), [] if in_folds else train))
    n_copies = int(is_copy[scored].sum())
    scored = scored[~(is_copy | data.train_only)[scored]]
    is_scored = np.isin(used, scored)
    if len(np.unique(folds[is_scored])) < 2:
        raise InputError("No rows can be held out, as they are too few or belong together; check split_by.")

    counts = data.group_counts(train)
    if isinstance(learner, ScoreColumns):
        scores = [learner.scores(data.table.iloc[scored])]
    else:
        weightings = [np.ones(len(counts))]
        if goal.fix and not np.allclose(group_weights(counts, data.groups), 1):
            weightings.append(group_weights(counts, data.groups))
        scores = out_of_fold(
            learner, options, workers, train, scored, folds if in_folds else None, weightings
        )
    bases = bases_of(data, learner, options, used, folds, guess=scores[0].values is not None)
    bases = {by: replace(basis, shares=basis.shares[is_scored]) for by, basis in bases.items()}
    held_out = HeldOut(
        data.groups, data.y[scored], data.a[scored], folds[is_scored], spread and spread[scored]
    )
    refitted = in_folds and not is_trained
    return Assessment(held_out, scores, bases, sorted_labels(data)[1], counts, refitted, n_copies, scored)


def train_and_validation(data: Dataset, options: Options, is_trained: bool) -> tuple[Ints, Ints]:
    """The rows to train on, and those to score: the very same array, if it is to be divided into folds."""
    train, validation = (np.flatnonzero(given_split(data) == part) for part in (TRAIN, VALIDATION))
    evaluate_on = options.reading.get("evaluate_on")
    if is_trained:
        _require_unseen(data, options, has_validation=len(validation) > 0)
        evaluate_on = "validation" if data.split_given else "fold"
    tagged = [rows if data.tags is None else rows[data.tags[rows] >= 0] for rows in (train, validation)]
    enough = data.group_counts(tagged[1]) >= np.minimum(data.group_counts(tagged[0]), FEW_ROWS)
    if evaluate_on is None and len(validation) and enough.all():
        evaluate_on = "validation"
    scored = validation if evaluate_on == "validation" else train
    if not is_trained and not len(train):
        raise InputError("The data has no training rows; check split_column.")
    if len(np.unique(data.y[scored][data.a[scored] >= 0])) < 2:
        kind = "validation" if scored is validation else "training or validation"
        raise InputError(
            f"The {kind} rows that have an attribute must hold two classes or more. Tag some of each class, "
            "or check split_column."
        )
    return train, scored


def _require_unseen(data: Dataset, options: Options, has_validation: bool) -> None:
    """A trained model's scores say nothing on the rows that it trained on."""
    if data.split_given and (not has_validation or options.reading.get("evaluate_on") == "fold"):
        raise InputError(
            "Scores are judged on validation rows alone, since a model has seen its training rows, and a fix "
            "would use up the test rows. Mark rows that it did not train on as "
            f"validation in {data.columns.split}."
        )
    settings = options.data_settings
    settled = {
        *data.columns.attributes,
        data.columns.label,
        *(settings.ignore_columns or ()),
        *data.columns.features,
    }
    others = data.table.loc[:, ~data.table.columns.isin(settled)]
    alike = named_like_splits(others) + [str(name) for name, cells in others.items() if _says_train(cells)]
    if alike and not data.split_given:
        raise InputError(
            f"Does {alike[0]} mark rows that the model trained on? If so, give only the others. If not, name "
            "it in ignore_columns."
        )


def _says_train(cells: pd.Series) -> bool:
    words = (
        as_text(cells.iloc[:: len(cells) // 1000 + 1]).str.lower().unique() if cells.dtype.kind == "O" else []
    )
    return 1 < len(words) <= 5 and any(SPLIT_WORDS.get(word) == TRAIN for word in words)


def group_weights(counts: Ints, groups: Groups) -> Floats:
    """The weight of one row of each group that makes the groups count equally; 1 where there is no such."""
    counts = counts * ~in_tiny_class(counts.reshape(groups.shape)).ravel()
    return np.where(counts > 0, balanced_weights(counts), 1) if counts.any() else np.ones(len(counts))


def weighted_task(data: Dataset, weights: Floats, train: Ints, asked: Ints, seed: int) -> Task:
    """The task of training on `train` with each group's `weights`. A row of no group gets 1."""
    by_row = np.r_[weights, 1][data.group[train]]
    return Task(train, by_row / by_row.mean(), seed, asked, as_is=True)


def out_of_fold(
    learner: Learner,
    options: Options,
    workers: Workers,
    train: Ints,
    scored: Ints,
    folds: Ints | None,
    weightings: list[Floats],
) -> list[Scores]:
    """The scores of the rows `scored`, for each weighting. If they are among `train`, give its `folds`."""
    splits = [(train, scored)]
    if folds is not None:
        is_scored = np.isin(train, scored)
        splits = [(train[folds != f], train[is_scored & (folds == f)]) for f in np.unique(folds[is_scored])]
    learner.expect(train, scored)
    if isinstance(learner, Estimator):
        learner.stop_early_as_on(len(train))
    tasks = [
        weighted_task(learner.data, weights, *split, options.seed)
        for weights in weightings
        for split in splits
    ]
    with options.progress_bar("Training", len(tasks), "fit") as bar:
        each = learner.scores(tasks, workers, bar.update)
    order = np.argsort(np.concatenate([asked for _, asked in splits]))
    step = len(splits)
    return [Scores.joined(each[start : start + step])[order] for start in range(0, len(each), step)]


def bases_of(
    data: Dataset, learner: object, options: Options, rows: Ints, folds: Ints, guess: bool
) -> dict[str, Basis]:
    """What offsets can go by, for these `rows`. A row's guess is learnt from the other `folds`."""
    labels = [
        label if isinstance(label, int | float) else str(label) for label in sorted_labels(data)[0].tolist()
    ]

    bound = None
    if isinstance(learner, ScoreColumns):
        bound = replace(learner, classes=np.argsort(sorted_labels(data)[1])[learner.classes].tolist())

    def zeros(by: Any, values: list[str], **reading: Any) -> Offsets:
        table = np.zeros((len(values), len(labels))).tolist()
        return Offsets(labels, by, values, table, True, scores=bound, **reading)

    bases = {"class": Basis(np.ones((len(rows), 1)), zeros("class", ["all"]))}
    values = list(data.attribute_names)
    a = data.a[rows]
    if len(values) == 1:
        return bases
    usual = np.bincount(a[a >= 0], minlength=len(values)) / np.count_nonzero(a >= 0)
    tags = data.a if data.tags is None else data.tags
    examples = data.table.iloc[[np.argmax(tags == value) for value in range(len(values))]]
    cells = {name: as_text(examples[name]).tolist() for name in data.columns.attributes}
    reads = Attribute(cells, cut_points(options.data_settings.bands, data.columns.attributes), usual.tolist())
    shares = np.vstack([np.eye(len(values)), usual])[a]
    bases["attribute"] = Basis(shares, zeros("attribute", values, reads=reads))
    if guess and (found := _features_to_guess_from(data, learner, options, rows)):
        features, reader, encode = found
        shares, terms = guess_attribute(features, data.y[rows], a, folds, len(values))
        bases["guess"] = Basis(shares, zeros("guess", values, guess=terms.tolist(), reads=reader), encode)
    return bases


def _features_to_guess_from(
    data: Dataset, learner: object, options: Options, rows: Ints
) -> tuple[Any, Table | Words | None, Callable[[Any], NDArray] | None] | None:
    """The rows' features, and for new rows either their reader or an encoder. None if there are none."""
    if isinstance(learner, ScoreColumns) and set(data.columns.features) == set(learner.names):
        return None
    if isinstance(data.inputs, Features):
        return _table_to_guess_from(data, options, rows)
    encoder = getattr(learner, "features", None) or getattr(learner, "source", None)
    if options.encoders and not isinstance(encoder, FixedFeatures):
        encoder = make_features(data, options)
        encoder.expect(rows, rows)
    if isinstance(encoder, FixedFeatures) and encoder.recipe.encoder not in ("pixels", "small_cnn"):
        return encoder.values(rows), None, encoder.reader()
    if isinstance(data.inputs, Texts):
        words = Words(list(data.columns.features))
        hashed = BuiltOnDemand((len(rows), HASHED_WORDS), lambda some: words(data.table.iloc[rows[some]]))
        return hashed, words, None
    return None


def _table_to_guess_from(data: Dataset, options: Options, rows: Ints) -> tuple[Any, Table, None] | None:
    """Without columns of names or prose, whose cells would be stored with the offsets."""
    reader = encoding_reader(data, options.missing)
    categories = reader.encoding.categories if reader.encoding else {}
    private = [
        name
        for name in categories
        if data.table[name].nunique() > max(len(data.y) / _ROWS_A_VALUE, FEW_VALUES)
    ]
    if isinstance(data.inputs, Features) and not private:
        return data.inputs.subset(rows).values, Table.of(reader), None
    if not (features := tuple(name for name in data.columns.features if name not in private)):
        return None
    reader = encoding_reader(replace(data, columns=replace(data.columns, features=features)), options.missing)
    return reader(data.table.iloc[rows]), Table.of(reader), None


def sorted_labels(data: Dataset) -> tuple[NDArray, Ints]:
    """The classes as the user's table has them, sorted as scikit-learn sorts them, and the number of each."""
    present, first = np.unique(data.y, return_index=True)
    labels = pd.Series(data.table[data.columns.label].iloc[first].tolist()).to_numpy()
    if len(present) < len(data.class_names) or pd.api.types.infer_dtype(labels).startswith("mixed"):
        labels = (
            natural_type(pd.Series(data.class_names)).to_numpy()
            if labels.dtype.kind in "iu"
            else np.array(data.class_names, dtype=object)
        )
    if data.name == "embeddings" and all(name.removeprefix("-").isdecimal() for name in data.class_names):
        labels = labels.astype(np.int64)  # an .npz file's table spells its numbers as text
    order = np.argsort(labels, kind="stable")
    return labels[order], order
