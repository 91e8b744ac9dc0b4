"""From a user's request to the remedy that was measured best, trained on all their rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

from shiftlens.datasets import TRAIN, VALIDATION, Dataset, DataSettings, Features, Texts
from shiftlens.datasets._copies import copies
from shiftlens.datasets._picks import are_chosen
from shiftlens.datasets.base import BuiltOnDemand
from shiftlens.datasets.labels import _cut_points
from shiftlens.datasets.splits import _given_split
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Learner, Task, folds_of, scores_of
from shiftlens.learners._function import Function
from shiftlens.learners._inputs import encoding_reader
from shiftlens.learners._parts import parts_of
from shiftlens.learners._probe import FixedFeatures
from shiftlens.learners._request import Request
from shiftlens.learners._workers import Failure, attempt
from shiftlens.remedies._choice import Candidate, Goal, Held, Path, choose
from shiftlens.remedies._columns import ScoreColumns
from shiftlens.remedies._guess import guess_attribute
from shiftlens.remedies._job import Job
from shiftlens.remedies._plain import HASHED_WORDS, Attribute, Offsets, Table, Words, shifted
from shiftlens.table.numbers import as_text

FOLDS = 5  # with and without weights, and the final fit, that makes 11
FEW_ROWS = 30  # in a group
_STOPS_EARLY_ABOVE = 10_000  # rows, by scikit-learn's rule


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fixed model. It holds none of the data, unless the learner is a function, which must train again."""

    classes: NDArray  # the user's own labels, sorted
    order: Ints  # the data's number for each of them
    model: Any  # it has `scores`. An InputError stands for one that takes no new rows
    read: Callable[[Any], Any] | None
    offsets: Offsets | None
    encode: Callable[[Any], NDArray] | None  # for a guess from an encoder's features

    def scores(self, rows: Any) -> Scores:
        """In the order of `classes`, and with any offsets."""
        if isinstance(self.model, InputError):
            raise self.model
        own = self.model.scores(self.read(rows) if self.read else rows)
        scores = Scores(
            np.argsort(self.order)[own.predicted], None if own.values is None else own.values[:, self.order]
        )
        if self.offsets is None:
            return scores
        logits = shifted(self.offsets, scores, self.encode(rows) if self.encode else rows)
        return Scores(logits.argmax(axis=1), logits.astype(np.float32))


@dataclass(frozen=True, eq=False)
class Outcome:
    data: Dataset
    chosen: Candidate
    kinds: list[Candidate]  # the best of each remedy; the first is the model as it is
    predictor: Predictor
    offsets: Offsets | None  # they are all 0 if none were chosen
    weights: Floats  # of each group
    on_validation: bool
    refitted: bool  # the final model is none of those that were measured
    weighting: str  # how weights reach the learner; empty if there is none
    copies: int


def find_fix(job: Job, request: Request, goal: Goal, by: str) -> Outcome:
    data, learner = request.data, request.learners()[0] if job.scores is None else None
    train, judged = _divided(data, request.reading.get("evaluate_on"), has_learner=learner is not None)
    used = judged if learner is None else np.union1d(train, judged)
    folds, takes_turns = folds_of(data, used, FOLDS), train is judged
    is_copy = np.zeros(len(data.y), bool)
    if learner is not None:  # a copy is no further evidence
        trained_on = np.isin(np.arange(len(data.y)), [] if takes_turns else train)
        is_copy = copies(data, trained_on)
    copied, judged = int(is_copy[judged].sum()), judged[~is_copy[judged]]
    judged = judged[~are_chosen(data.table, len(data.y))[judged]]
    is_judged = np.isin(used, judged)
    if len(np.unique(folds[is_judged])) < 2:
        raise InputError(
            "No rows can be held out, since they are too few or all belong together; check split_by."
        )

    balanced, read = _balanced_weights(data, train), None
    weightings = [np.ones(len(balanced)), balanced][: 1 if np.allclose(balanced, 1) else 2]
    if learner is None:
        model: Any = ScoreColumns.of(job.scores or (), data, judged)
        scores = [model.scores(data.table.iloc[judged])]
    else:
        scores = held_out_scores(job, learner, train, judged, folds if takes_turns else None, weightings)

    by = "class" if len(data.attribute_names) == 1 or scores[0].values is None else by
    shares, basis, encode = _basis(by, request, learner, used, folds)
    held = Held(data.y[judged], data.a[judged], folds[is_judged], shares[is_judged], data.groups.shape)
    chosen, kinds = choose([Path(own, index > 0, held, goal) for index, own in enumerate(scores)])
    weights = weightings[chosen.path.weighted]
    if learner is not None:
        model, read = _trained(learner, task_for(job, data, weights, train, judged[:0]))

    classes, order = _labels(data)
    offsets = _offsets(chosen, classes, order, basis)
    predictor = Predictor(classes, order, model, read, None if chosen.position is None else offsets, encode)
    refitted = learner is not None and (takes_turns or isinstance(learner, Function))
    weighting = "" if learner is None else learner.weighting
    return Outcome(
        data, chosen, kinds, predictor, offsets, weights, not takes_turns, refitted, weighting, copied
    )


def task_for(job: Job, data: Dataset, weights: Floats, train: Ints, asked: Ints) -> Task:
    own = np.r_[weights, 1][data.group[train]]  # a row of no group has −1
    return Task(train, own / own.mean(), job.seed, asked, as_is=True)


def held_out_scores(
    job: Job, learner: Learner, train: Ints, judged: Ints, folds: Ints | None, weightings: list[Floats]
) -> list[Scores]:
    """Of the `judged` rows, for each weighting. If they are among `train`, its `folds` take turns."""
    turns = [(train, judged)]
    if folds is not None:
        is_judged = np.isin(train, judged)
        turns = [(train[folds != f], train[is_judged & (folds == f)]) for f in np.unique(folds[is_judged])]
    learner.expect(train, judged)
    _stop_as_on_all_rows(learner, len(train))
    tasks = [task_for(job, learner.data, weights, *turn) for weights in weightings for turn in turns]
    with (
        learner.pool(job.workers, job.scheduler) as pool,
        job.bar("Training", len(tasks), "fit", not learner.shows_progress) as bar,
    ):
        each = scores_of(learner, tasks, pool, bar.update)
    order = np.argsort(np.concatenate([asked for _, asked in turns]))
    return [
        Scores.joined(each[start : start + len(turns)])[order] for start in range(0, len(each), len(turns))
    ]


def _stop_as_on_all_rows(learner: Learner, rows: int) -> None:
    """Histogram boosting stops early only on many rows. Folds that did otherwise would give wrong offsets."""
    for part in parts_of(getattr(learner, "estimator", None)):
        if isinstance(part, HistGradientBoostingClassifier) and part.early_stopping == "auto":
            part.set_params(early_stopping=rows > _STOPS_EARLY_ABOVE)


def _divided(data: Dataset, evaluate_on: str | None, has_learner: bool) -> tuple[Ints, Ints]:
    """The rows to train on, and those to measure on: the very same array, if they are to take turns."""
    train, validation = (np.flatnonzero(_given_split(data) == part) for part in (TRAIN, VALIDATION))
    enough = data.group_counts(validation) >= np.minimum(data.group_counts(train), FEW_ROWS)
    if evaluate_on is None and len(validation) and (enough.all() or not has_learner):
        evaluate_on = "validation"
    judged = validation if evaluate_on == "validation" else train
    if has_learner and not len(train):
        raise InputError("The data has no training rows; check split_column.")
    if len(np.unique(data.y[judged][data.a[judged] >= 0])) < 2:
        kind = "validation" if judged is validation else "training or validation"
        raise InputError(
            f"The {kind} rows that have an attribute must hold two classes or more; check split_column."
        )
    return train, judged


def _balanced_weights(data: Dataset, train: Ints) -> Floats:
    counts = data.group_counts(train)
    return np.where(counts > 0, counts.sum() / np.maximum(np.count_nonzero(counts) * counts, 1), 1)


def _basis(
    by: str, request: Request, learner: Learner | None, used: Ints, folds: Ints
) -> tuple[NDArray, dict[str, Any], Callable[[Any], NDArray] | None]:
    """What offsets go by: the shares of the `used` rows, the fields of `Offsets`, and any encoder."""
    data, encode = request.data, None
    a = data.a[used]
    basis: dict[str, Any] = {"by": by, "values": list(data.attribute_names)}
    if by == "attribute":
        usual = np.bincount(a[a >= 0], minlength=len(data.attribute_names)) / np.count_nonzero(a >= 0)
        examples = data.table.iloc[[np.argmax(data.a == value) for value in range(len(usual))]]
        parts = {name: as_text(examples[name]).tolist() for name in data.columns.attributes}
        cuts = _cut_points(DataSettings(**request.reading).bands, data.columns.attributes)
        return (
            np.vstack([np.eye(len(usual)), usual])[a],
            basis | {"reads": Attribute(parts, cuts, usual.tolist())},
            None,
        )

    encoder = getattr(learner, "features", None) or getattr(learner, "source", None)
    if request.encoders and not isinstance(encoder, FixedFeatures):
        encoder = request.features(request.recipes()[0])
        encoder.expect(used, used)
    features: Any = None
    if by == "guess" and isinstance(data.inputs, Features):
        features, basis["reads"] = (
            data.inputs.subset(used).values,
            Table.of(encoding_reader(data, request.missing)),
        )
    elif by == "guess" and isinstance(encoder, FixedFeatures) and encoder.recipe.encoder != "pixels":
        features, encode = encoder.values(used), encoder.reader()
    elif by == "guess" and isinstance(data.inputs, Texts):
        words = basis["reads"] = Words(list(data.columns.features))
        features = BuiltOnDemand((len(used), HASHED_WORDS), lambda rows: words(data.table.iloc[used[rows]]))
    if features is None:
        return np.ones((len(used), 1)), {"by": "class", "values": ["all"]}, None
    shares, terms = guess_attribute(features, data.y[used], a, folds, len(data.attribute_names))
    return shares, basis | {"guess": terms.tolist()}, encode


def _trained(learner: Learner, task: Task) -> tuple[Any, Callable[[Any], Any] | None]:
    try:
        read = learner.reader()
    except InputError as error:  # the figures and the offsets are still of use
        return error, None
    if isinstance(model := attempt(learner.training(task))[0], Failure):
        raise InputError(f"The learner failed on all the rows: {model.reason} {learner.advice}".rstrip())
    return model, read


def _labels(data: Dataset) -> tuple[NDArray, Ints]:
    """The classes as the user's table has them, sorted as scikit-learn sorts them, and the number of each."""
    present, first = np.unique(data.y, return_index=True)
    labels = pd.Series(data.table[data.columns.label].iloc[first].tolist()).to_numpy()
    if len(present) < len(data.class_names) or pd.api.types.infer_dtype(labels).startswith("mixed"):
        labels = np.array(data.class_names, dtype=object)
    if data.name == "embeddings" and all(name.removeprefix("-").isdecimal() for name in data.class_names):
        labels = labels.astype(np.int64)  # an .npz file's table spells its numbers as text
    order = np.argsort(labels, kind="stable")
    return labels[order], order


def _offsets(chosen: Candidate, classes: NDArray, order: Ints, basis: dict[str, Any]) -> Offsets | None:
    scores = chosen.path.scores
    if chosen.position is not None:
        table = chosen.path.offsets(chosen.position)[-1][:, order]
    elif scores.values is not None and (scores.values.argmax(axis=1) == scores.predicted).all():
        table, basis = np.zeros((1, len(classes))), {"by": "class", "values": ["all"]}
    else:
        return None
    labels = [own if isinstance(own, int | float) else str(own) for own in classes.tolist()]
    return Offsets(labels, table=table.tolist(), probabilities=scores.are_probabilities, **basis)
