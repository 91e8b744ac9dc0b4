"""A fix as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from shiftlens.datasets._encoding import as_pandas
from shiftlens.errors import InputError
from shiftlens.groups._scores import Scores
from shiftlens.remedies._choice import Goal
from shiftlens.remedies._columns import column_names
from shiftlens.remedies._job import Job
from shiftlens.remedies._offsets import logits_of
from shiftlens.remedies._training import Outcome, find_fix

_LABEL, _ATTRIBUTE = "the label", "the attribute"
_NEGATIVE_AND_POSITIVE = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")}


def _has_scores(model: "FixedClassifier") -> bool:
    if hasattr(model, "has_scores_"):
        return model.has_scores_
    scoring = ("predict_proba", "decision_function")
    return not hasattr(model.learner, "fit") or any(hasattr(model.learner, name) for name in scoring)


class FixedClassifier(ClassifierMixin, BaseEstimator):
    """A learner with the best of its free remedies. `shiftlens.fix` returns one that is fitted, as `model`.

    The parameters are those of `fix`. Only `fit` takes the attribute, unless offsets go by it.
    """

    def __init__(
        self,
        learner: Any = None,
        *,
        metric: str = "wga",
        min_overall: float | None = None,
        max_false_positive_rate: float | None = None,
        offsets_by: str = "guess",
        positive_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.learner, self.metric, self.offsets_by = learner, metric, offsets_by
        self.min_overall, self.max_false_positive_rate = min_overall, max_false_positive_rate
        self.positive_label, self.random_state = positive_label, random_state

    def fit(self, X: Any, y: Any, attribute: Any = None) -> Self:
        """Choose a remedy and train it. `attribute` names columns of X, or has a value for each row."""
        if isinstance(X := as_pandas(X), pd.DataFrame):
            table, y = X.rename(columns=str), check_X_y(np.empty((len(X), 1)), y, ensure_all_finite=False)[1]
            validate_data(self, X, skip_check_array=True)
        else:
            X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
            table = pd.DataFrame(X).add_prefix("x")
        check_classification_targets(y)
        if len(np.unique(y)) < 2:
            raise InputError("y has only one class; a classifier needs two or more.")
        named = [attribute] if isinstance(attribute, str) else [] if attribute is None else attribute
        features = list(table)
        if not isinstance(named, list | tuple) or len(named) == len(table):
            if self.offsets_by == "attribute":
                raise InputError("Offsets by attribute need it in new rows too, so name its columns in X.")
            given = pd.DataFrame(attribute).set_axis(table.index).add_prefix(_ATTRIBUTE)
            table, named = pd.concat([table, given], axis=1), list(given)
        features = [name for name in features if name not in named]
        columns: dict[str, Any] = {
            "label_column": _LABEL,
            "attribute_column": list(named),
            "feature_columns": features,
        }
        job = Job(self.learner, progress=False, missing_values=[], seed=self.random_state, **columns)
        self._fit(table.assign(**{_LABEL: y}), job)
        return self

    def _fit(self, source: Any, job: Job) -> Outcome:
        by, reading = self.offsets_by, job.reading
        goal = Goal(str(self.metric).lower(), self.min_overall, self.max_false_positive_rate)
        if by not in ("guess", "class", "attribute"):
            raise InputError(f"offsets_by must be guess, class or attribute; got {by!r}.")
        has_features = job.encoders or reading.get("feature_columns") or reading.get("text_column")
        if job.scores is not None and not has_features:
            # Beside scores there often are losses and group numbers, which new rows will not have.
            reading, by = (
                reading | {"feature_columns": column_names(job.scores)},
                by.replace("guess", "class"),
            )
        positive = None if self.positive_label is None else str(self.positive_label)
        request = job.request(source, reading | {"positive_label": positive})
        request.offer_bands()
        classes = request.data.class_names
        if (
            goal.metric == "recall"
            and not positive
            and tuple(map(str.casefold, classes)) not in _NEGATIVE_AND_POSITIVE
        ):
            raise InputError(f"Whose recall? Set positive_label to one of {', '.join(classes):.200}.")
        outcome = find_fix(job, request, goal, by)
        self.classes_, self.offsets_, self._predictor = (
            outcome.predictor.classes,
            outcome.offsets,
            outcome.predictor,
        )
        self.remedy_, self.has_scores_ = outcome.chosen.name, outcome.chosen.path.logits is not None
        self._probabilities = outcome.chosen.position is None and outcome.chosen.path.scores.are_probabilities
        return outcome

    def predict(self, X: Any) -> NDArray:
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
        if hasattr(self, "n_features_in_") and not hasattr(self, "feature_names_in_"):
            X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        if not len(X := as_pandas(X)):
            return Scores(np.empty(0, np.int64), np.empty((0, len(self.classes_)), np.float32))
        return self._predictor.scores(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
