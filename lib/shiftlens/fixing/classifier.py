"""From data to the fixed model: read, assess, choose a remedy, and train it on all the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL.Image import Image
from scipy.sparse import csr_array, issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from shiftlens.datasets import Dataset, Features, ImageFiles, as_pandas
from shiftlens.datasets.image_folders import as_paths, images_in
from shiftlens.errors import InputError
from shiftlens.fixing.assessment import (
    Assessment,
    assess,
    sorted_labels,
    train_and_validation,
    weighted_task,
)
from shiftlens.fixing.offsets import Offsets, shifted
from shiftlens.fixing.remedies import Goal
from shiftlens.fixing.score_columns import Named, ScoreColumns, column_names
from shiftlens.fixing.search import logits_of
from shiftlens.groups import Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners import (
    Estimator,
    Learner,
    Options,
    Probe,
    Task,
    Workers,
    make_learner,
    read_rows,
    require_bands,
)
from shiftlens.spreading.inferring import spread_tags

_LABEL, _ATTRIBUTE = "the label", "the attribute"
_FOLDED = 256  # columns that stand for a sparse matrix


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fixed model. It holds none of the data, unless the learner is a function that must train again."""

    classes: NDArray  # the user's own labels, sorted
    order: Ints  # the data's number for each of them
    model: Any  # it has `scores`. An InputError stands for one that takes no new rows
    read: Callable[[Any], Any] | None
    offsets: Offsets | None
    encode: Callable[[Any], NDArray] | None  # for a guess from an encoder's features

    def scores(self, rows: Any) -> Scores:
        """The new rows' classes, and their scores (rows, classes) with any offsets, ordered as `classes`."""
        if isinstance(self.model, InputError):
            raise self.model
        raw = self.model.scores(self.read(rows) if self.read else rows)
        values = None if raw.values is None else raw.values[:, self.order]
        scores = Scores(np.argsort(self.order)[raw.predicted], values)
        if self.offsets is None:
            return scores
        logits = shifted(self.offsets, scores, self.encode(rows) if self.encode else rows)
        return Scores(logits.argmax(axis=1), logits.astype(np.float32))


def _has_scores(model: "FixedClassifier") -> bool:
    if hasattr(model, "has_scores_"):
        return model.has_scores_
    scoring = ("predict_proba", "decision_function")
    return not hasattr(model.learner, "fit") or any(hasattr(model.learner, name) for name in scoring)


class FixedClassifier(ClassifierMixin, BaseEstimator):
    """A learner with the best of its remedies. `shiftlens.fix` returns one that is fitted, as `model`.

    The parameters are those of `fix`. Only `fit` takes the attribute, unless offsets go by it.
    """

    # For models that were pickled without them:
    mix: Any = None
    infer_attributes: bool | None = None
    _takes_images = False

    def __init__(
        self,
        learner: Any = None,
        *,
        metric: str = "wga",
        min_overall: float | None = None,
        max_false_positive_rate: float | None = None,
        offsets_by: str = "guess",
        mix: Any = None,
        positive_label: Any = None,
        infer_attributes: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.learner, self.metric, self.offsets_by = learner, metric, offsets_by
        self.min_overall, self.max_false_positive_rate = min_overall, max_false_positive_rate
        self.mix, self.positive_label, self.random_state = mix, positive_label, random_state
        self.infer_attributes = infer_attributes

    def fit(self, X: Any, y: Any, attribute: Any = None) -> Self:
        """Choose a remedy and train it. `attribute` names columns of X, or has a value for each row."""
        X = as_pandas(X)
        given = None
        columns: dict[str, Any] = {}
        if _are_texts(X):
            table = pd.DataFrame({"text": list(X)})
            y = _checked_labels(X, y)
            columns = {"text_column": "text"}
        elif isinstance(X, pd.DataFrame):
            table = X.rename(columns=str)
            y = _checked_labels(X, y)
            validate_data(self, X, skip_check_array=True)
        else:
            given, y = validate_data(self, X, y, accept_sparse="csr", ensure_all_finite="allow-nan")
            is_ours = not hasattr(self.learner, "fit")  # so it reads the table, which must be whole
            table = pd.DataFrame(_dense(given, given.shape[1] if is_ours else _FOLDED)).add_prefix("x")
        check_classification_targets(y)
        if len(np.unique(y)) < 2:
            raise InputError("y has only one class; a classifier needs two or more.")
        named = [attribute] if isinstance(attribute, str) else [] if attribute is None else attribute
        features = list(table)
        if not isinstance(named, list | tuple) or len(named) == len(table):
            if self.offsets_by == "attribute":
                raise InputError("Offsets by attribute need it in new rows too, so name its columns in X.")
            values = pd.DataFrame(attribute).set_axis(table.index).add_prefix(_ATTRIBUTE)
            table = pd.concat([table, values], axis=1)
            named = list(values)
        columns = columns or {"feature_columns": [name for name in features if name not in named]}
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        options = Options.of(
            self.learner, _LABEL, list(named), progress=False, missing_values=[], seed=seed, **columns
        )
        self.fit_source(table.assign(**{_LABEL: y}), options, given=given)
        return self

    @property
    def goal(self) -> Goal:
        return Goal(str(self.metric).lower(), self.min_overall, self.max_false_positive_rate, self.offsets_by)

    @property
    def estimator_(self) -> Any:
        """Your trained estimator, or what your function returned. Its scores have no offsets."""
        model = self._predictor.model
        return getattr(model, "model", getattr(model, "predict", model))

    def fit_source(
        self,
        source: Any,
        options: Options,
        scores: Named | None = None,
        threshold: float | None = None,
        given: Any = None,
    ) -> tuple[Dataset, Assessment, Learner | ScoreColumns]:
        """`fit` for any data that `fix` takes. Returns the data as read, the assessment and the learner.

        `given` is an array or a sparse matrix, which an estimator gets in place of the table's features.
        """
        goal = self.goal
        if scores is None and threshold is not None:
            raise InputError(
                "threshold is for a column of scores. Give a learner its own, as "
                "FixedThresholdClassifier does."
            )
        options = _reading_options(options, scores, self.positive_label)
        data = read_rows(source, options)
        require_bands(data, options)
        goal.require_positive_class(data.class_names, self.positive_label)
        train, scored = train_and_validation(data, options, is_trained=scores is not None)

        used = np.union1d(train, scored) if scores is None else scored
        tagged = spread_tags(data, options, used, self.infer_attributes)
        data, options = tagged.data, tagged.options
        self.tags_ = tagged.verdict
        if tagged.hides_groups:  # evening out the classes may harm a group that we cannot see
            goal = replace(goal, fix=False)

        learner: Learner | ScoreColumns
        if scores is None:
            learner = _learner_for(data, options, given)
            workers = learner.start_workers(options.workers, options.scheduler)
        else:
            learner, data = ScoreColumns.bound(scores, data, scored[~data.train_only[scored]], threshold)
            workers = Workers(1, None)
        self.goal_ = goal.under(self.mix, data.groups)
        with workers:
            assessment = assess(data, learner, options, self.goal_, workers, tagged.spread)

        self._fit_remedy(data, learner, assessment, train, options.seed, issparse(given))
        return data, assessment, learner

    def _fit_remedy(
        self,
        data: Dataset,
        learner: Learner | ScoreColumns,
        assessment: Assessment,
        train: Ints,
        seed: int,
        is_sparse: bool,
    ) -> None:
        """Choose the best remedy, train with its weights on the rows `train`, and keep its offsets."""
        chosen, _ = assessment.choose(self.goal_)
        model, read = learner, None
        if isinstance(learner, Learner):
            task = weighted_task(data, assessment.weights(chosen), train, train[:0], seed)
            model, read = _trained(learner, task)

        self.classes_, order = sorted_labels(data)
        self.remedy_ = chosen.name
        self.offsets_ = assessment.offsets(chosen)
        self.has_scores_ = chosen.path.logits is not None
        self._takes_images = isinstance(data.inputs, ImageFiles)
        has_plain_features = data.name == "embeddings" or not isinstance(data.inputs, Features)
        if isinstance(learner, Probe) and has_plain_features:
            self.head_ = learner.head(model)[:, order]

        applied = None if chosen.position is None else self.offsets_
        encode = assessment.basis(self.goal_.offsets_by).encode
        if is_sparse:
            encode = partial(_dense, most=len(data.columns.features))
        self._predictor = Predictor(self.classes_, order, model, read, applied, encode)
        self._probabilities = applied is None and chosen.path.scores.are_probabilities

    def predict(self, X: Any) -> Any:
        if self._takes_images and isinstance(X, str | Path) and (folder := Path(X).expanduser()).is_dir():
            files = images_in(folder)
            return pd.Series(self.predict([folder / file for file in files]), pd.Index(files, name="file"))
        predicted = self._scores(X).predicted
        return self.classes_[predicted]

    @available_if(_has_scores)
    def decision_function(self, X: Any) -> NDArray:
        """The learner's scores, as logs if they are probabilities, with the offsets."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    @available_if(_has_scores)
    def predict_proba(self, X: Any) -> NDArray:
        """The softmax of those scores. It ranks rows, but a fix moves it off the classes' real rates."""
        return softmax(self._logits(X), axis=1)

    def _logits(self, X: Any) -> NDArray:
        return logits_of(np.asarray(self._scores(X).values, np.float64), self._probabilities)

    def _scores(self, X: Any) -> Scores:
        check_is_fitted(self)
        if self._takes_images and isinstance(X, str | Path | Image | list | tuple):
            with TemporaryDirectory() as folder:
                return self._scores(pd.DataFrame({"path": as_paths(X, Path(folder))}))
        X = [X] if isinstance(X, str) else X
        if hasattr(self, "n_features_in_") and not hasattr(self, "feature_names_in_"):
            X = validate_data(self, X, reset=False, accept_sparse="csr", ensure_all_finite="allow-nan")
        if not issparse(X) and not len(X := as_pandas(X)):
            return Scores(np.empty(0, np.int64), np.empty((0, len(self.classes_)), np.float32))
        return self._predictor.scores(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _reading_options(options: Options, scores: Named | None, positive_label: Any) -> Options:
    if positive_label is not None:
        options = options.reading_with(positive_label=str(positive_label))
    names = column_names(scores, options.learner)
    has_features = options.encoders or options.reading.keys() & {"feature_columns", "text_column"}
    if names and not has_features:
        # Beside scores there often are losses and group numbers, which new rows will not have.
        options = options.reading_with(feature_columns=names)
    return options


def _learner_for(data: Dataset, options: Options, given: Any) -> Learner:
    """An estimator gets a `given` array as it is, unless that has blanks which it cannot take."""
    learner = make_learner(data, options)
    if given is None or not isinstance(learner, Estimator):
        return learner
    if getattr(learner.source, "form", None) == "encoded" and not issparse(given):
        return learner
    return Estimator.on(given, options.learner, data)


def _are_texts(X: Any) -> bool:
    is_flat = isinstance(X, list | tuple | pd.Series) or (isinstance(X, np.ndarray) and X.ndim == 1)
    return is_flat and isinstance(next(iter(X), None), str)


def _checked_labels(X: Any, y: Any) -> NDArray:
    return check_X_y(np.empty((len(X), 1)), y, ensure_all_finite=False)[1]


def _dense(X: Any, most: int) -> NDArray:
    """A wide sparse matrix is summed into `most` columns, which are enough to know copies and guess from."""
    if not issparse(X) or X.shape[1] <= most:
        return X.toarray() if issparse(X) else X
    columns = np.arange(X.shape[1])
    return (X @ csr_array((np.ones(len(columns)), (columns, columns % most)))).toarray()


def _trained(learner: Learner, task: Task) -> tuple[Any, Callable[[Any], Any] | None]:
    """The model and its reader of new rows, or else the error that says why it can take none."""
    try:
        read = learner.reader()
    except InputError as error:  # the figures and the offsets are still of use
        return error, None
    return learner.call(learner.training(task), on="all the rows"), read
