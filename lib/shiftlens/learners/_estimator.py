"""An estimator or pipeline with scikit-learn's interface as a learner."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import RegressorMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from shiftlens.datasets import Dataset, Features
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners import _parts
from shiftlens.learners._answers import codes_of, read_answer
from shiftlens.learners._base import Learner, Model, Task, resampled
from shiftlens.learners._inputs import Reader, encoding_reader
from shiftlens.learners._probe import FixedFeatures
from shiftlens.learners._workers import CORES

_STOPS_EARLY_ABOVE = 10_000  # rows, by scikit-learn's rule
_WITH_A_FIXED_SEED = ("lightgbm", "xgboost", "catboost")
_TREE_ENSEMBLES = ("sklearn.ensemble._forest", "sklearn.ensemble._hist_gradient", "lightgbm.", "xgboost.")
_CATBOOST_LOGGING = {"verbose", "silent", "logging_level", "verbose_eval"}


def require_classifier(estimator: Any) -> None:
    last = _parts.last_step(estimator)
    last = _parts.last_step(last.estimator) if _parts.is_search(last) else last
    name = type(last).__name__
    if isinstance(last, RegressorMixin) or name.endswith("Regressor"):
        raise InputError(
            f"The learner must be a classifier, and {name} predicts numbers. "
            "Numeric targets are not supported."
        )
    if not _parts.predicts(last):
        raise InputError(f"The learner must be a classifier, and {name} has no predict.")
    _parts.require_untrained(estimator)


class Estimator(Learner):
    """`source` is how it reads the table, or a frozen encoder's features of images or texts."""

    def __init__(self, estimator: Any, data: Dataset, source: Reader | FixedFeatures) -> None:
        self.data, self.source = data, source
        self.estimator = deepcopy(_parts.unfitted(estimator))  # a clone may share parts with the user's own
        self.columns = {"learner": type(_parts.last_step(estimator)).__name__}
        self.config = get_config()  # another process would start with the defaults
        self.routed = _parts.routes_weights(self.estimator)
        self.keyword = _parts.WEIGHT if self.routed else _parts.weight_keyword(self.estimator)
        self.weighting = "sample_weight" if self.keyword else "resampling"
        self.labels = data.table[data.columns.label]
        self.prepared: Any = None
        if isinstance(source, FixedFeatures):
            self.columns |= source.recipe.encoder_identity(data)
            given = f"the features of {source.recipe.encoder}"
        else:
            self.prepared = _prepared(source, data)
            listed = ", ".join(f"{name} ({kind})" for name, kind in source.like.dtypes.items())
            form = {"table": "a DataFrame", "column": "a Series"}.get(source.form, "an array of numbers")
            given = f"{form} from {listed:.300}"
        self.advice = (
            f"It was given {given}, with weights by {self.weighting}. Check that it fits those directly. "
            "feature_columns chooses the columns, and a function can prepare anything else."
        )

    @classmethod
    def on(cls, given: Any, estimator: Any, data: Dataset) -> Self:
        """For an array or a sparse matrix of the rows of `data`, which reaches the estimator as it is."""
        learner = cls(estimator, data, Reader(pd.DataFrame(), (), "given"))
        learner.prepared, learner.advice = given, "It was given X as it is. Check that it fits that directly."
        return learner

    def inputs(self, rows: Ints) -> Any:
        if isinstance(self.source, FixedFeatures):
            return self.source.values(rows)
        return getattr(self.prepared, "iloc", self.prepared)[rows]

    def reader(self) -> Callable[[Any], Any]:
        if isinstance(self.source, FixedFeatures):
            return self.source.reader()
        is_encoded = self.source.form == "encoded"
        return encoding_reader(self.data, self.source.missing) if is_encoded else self.source

    def expect(self, trainable: Ints, asked: Ints) -> None:
        if isinstance(self.source, FixedFeatures):
            self.source.expect(trainable, asked)

    def stop_early_as_on(self, rows: int) -> None:
        """Histogram boosting stops early only on many rows. Folds that differed would give wrong offsets."""
        for part in _parts.parts_of(self.estimator):
            if isinstance(part, HistGradientBoostingClassifier) and part.early_stopping == "auto":
                part.set_params(early_stopping=rows > _STOPS_EARLY_ABOVE)

    def forget_seeds(self) -> None:
        """Leave every seed to the tasks."""
        self.estimator = _parts.unfitted(self.estimator)
        for part in _parts.parts_of(self.estimator):
            if "random_state" in _parts.parameters_of(part):
                part.set_params(random_state=None)

    def training(self, task: Task) -> Callable[[], Model]:
        model = _parts.unfitted(self.estimator)
        train = task.train
        options = {}
        config = self.config
        if self.keyword is None:
            train = resampled(train, task.weights, task.seed)
            _parts.keep_repeats_together(model, train, self.data.y[train])
        elif (task.weights != 1).any():
            options[self.keyword] = task.weights
            if not self.routed:
                model = _parts.with_weighted_searches(model)
                config = config | {"enable_metadata_routing": False}
        for part in _parts.parts_of(model):
            self._seed(part, task)
        target, coded = self._target(train)
        untrained = _Fitted(model, self.data.class_names, coded, config)
        return partial(untrained.fit, self.inputs(train), target, options, task.seed)

    def _seed(self, part: Any, task: Task) -> None:
        parameters = _parts.parameters_of(part)
        library = _parts.library_of(part)
        if task.as_is and library in _WITH_A_FIXED_SEED:
            return
        seeds = [parameters.get(name) for name in ("random_state", "random_seed", "seed")]
        if library == "catboost":  # it lists only the parameters that were set
            if seeds == [None] * 3:
                part.set_params(random_seed=task.seed)
        elif "random_state" in parameters and seeds == [None] * 3:
            part.set_params(random_state=task.seed)

    def _target(self, train: Ints) -> tuple[Any, Ints | None]:
        """The user's own labels; or codes from 0, with the class of each, if the model takes no others."""
        y = self.data.y[train]
        last = _parts.last_step(self.estimator)
        libraries = set(map(_parts.library_of, _parts.parts_of(self.estimator)))
        if "skorch" in libraries:  # a network has an output for every class, seen or not
            kind = np.float32 if "Binary" in type(last).__name__ else np.int64
            return y.astype(kind), np.arange(len(self.data.class_names))
        labels = self.labels.iloc[train]
        if "xgboost" in libraries or (labels.dtype.kind == "f" and (labels % 1).any()):
            present, codes = np.unique(y, return_inverse=True)
            return codes, present
        return labels.infer_objects(), None


def _prepared(reader: Reader, data: Dataset) -> Any:
    """Every row's inputs, to be indexed by position."""
    if reader.form == "encoded" and isinstance(data.inputs, Features):
        return data.inputs.values
    return reader(data.table)


@dataclass(frozen=True, eq=False)
class _Fitted:
    model: Any
    classes: tuple[str, ...]
    coded: Ints | None  # the class of each of the model's own codes, if it was not given the user's labels
    config: dict[str, Any]

    def fit(self, inputs: Any, target: Any, options: dict[str, Any], seed: int) -> Model:
        parts = _parts.parts_of(self.model)
        for part in parts:
            _share_the_machine(part)
        uses_torch = any(_parts.library_of(part) == "skorch" for part in parts)
        with config_context(**self.config), _own_torch_seed(uses_torch):
            if uses_torch:
                sys.modules["torch"].manual_seed(seed)
            self.model.fit(inputs, target, **options)
        return self

    def scores(self, inputs: Any) -> Scores:
        columns = self.coded
        if columns is None:
            columns = codes_of(getattr(self.model, "classes_", []), self.classes)
        with config_context(**self.config):
            values = self._values(inputs)
            scores = None
            if (
                values is not None
                and values.shape == (inputs.shape[0], len(columns))
                and (columns >= 0).all()
            ):
                if np.isnan(values).any():
                    raise InputError("The model's scores hold NaN; it may have diverged.")
                scores = Scores.of_some_classes(values, columns, len(self.classes))
                if _predicts_the_likeliest(self.model):
                    return scores
            answer = np.asarray(self.model.predict(inputs))
        if self.coded is None:
            predicted = read_answer(answer, inputs.shape[0], self.classes, columns).predicted
        else:
            predicted = self.coded[answer.ravel().astype(np.int64)]
        return Scores(predicted, scores.values if scores else None)

    def bare_values(self, inputs: Any) -> NDArray | None:
        """In the model's own order of classes, and without the second pass that `predict` would take."""
        with config_context(**self.config):
            return self._values(inputs)

    def _values(self, inputs: Any) -> NDArray | None:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(inputs))
        if not hasattr(self.model, "decision_function"):
            return None
        if (margins := _least_pairwise_margins(self.model, inputs)) is not None:
            return margins
        values = np.asarray(self.model.decision_function(inputs))
        return np.column_stack([-values / 2, values / 2]) if values.ndim == 1 else values


def _predicts_the_likeliest(model: Any) -> bool:
    """Known of the ensembles of trees, for which predicting a second time would add a quarter to a pilot."""
    if type(model) is Pipeline:
        return _predicts_the_likeliest(model.steps[-1][1])
    return getattr(model.predict, "__module__", "").startswith(_TREE_ENSEMBLES)


def _least_pairwise_margins(model: Any, inputs: Any) -> NDArray | None:
    """The usual decision values of a support vector machine with many classes are mostly counts of votes."""
    machine, before = model, []
    while isinstance(machine, Pipeline) or hasattr(machine, "best_estimator_"):
        if isinstance(machine, Pipeline):
            *steps, machine = (step for _, step in machine.steps)
            before += [step for step in steps if hasattr(step, "transform")]
        else:
            machine = machine.best_estimator_
    if not isinstance(machine, SVC | NuSVC) or (size := len(machine.classes_)) < 3:
        return None
    for step in before:
        inputs = step.transform(inputs)
    pairwise = copy(machine).set_params(decision_function_shape="ovo").decision_function(inputs)
    margins = np.full((len(pairwise), size), np.inf)
    for column, (first, second) in enumerate(zip(*np.triu_indices(size, 1), strict=True)):
        margins[:, first] = np.minimum(margins[:, first], pairwise[:, column])
        margins[:, second] = np.minimum(margins[:, second], -pairwise[:, column])
    return margins


def _own_torch_seed(uses_torch: bool) -> AbstractContextManager[Any]:
    return sys.modules["torch"].random.fork_rng(devices=[]) if uses_torch else nullcontext()


def _share_the_machine(part: Any) -> None:
    """Beside other workers, a model gets one share of the cores. CatBoost also keeps its logs to itself."""
    parameters = _parts.parameters_of(part)
    cores = int(os.environ.get(CORES, 0))
    is_catboost = _parts.library_of(part) == "catboost"
    if is_catboost and not parameters.keys() & {"allow_writing_files", "train_dir"}:
        part.set_params(allow_writing_files=False)
    if is_catboost and not parameters.keys() & _CATBOOST_LOGGING:
        part.set_params(verbose=False)
    name = "thread_count" if is_catboost else "n_jobs"
    takes_all = _parts.library_of(part) in _WITH_A_FIXED_SEED  # by default
    asked = parameters.get(name) or (-1 if takes_all else 1)
    if cores and not 0 < asked <= cores:
        part.set_params(**{name: cores})
