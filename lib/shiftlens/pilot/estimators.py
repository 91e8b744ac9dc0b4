"""A scikit-learn estimator or pipeline as a learner."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from shiftlens.datasets import Dataset, Features, Texts
from shiftlens.datasets.cell_types import holds_text
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.pilot.identity import identity_of
from shiftlens.pilot.learners import Learner, resampled
from shiftlens.pilot.probe import FixedFeatures
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.workers import Job

_MOST_CATEGORIES = 255  # that histogram boosting takes


class Estimator(Learner):
    """It gets the user's columns, or with `encoded` a frozen encoder's features of images or texts."""

    def __init__(self, estimator: Any, data: Dataset, encoded: FixedFeatures | None) -> None:
        try:
            self.estimator = clone(estimator)
        except (TypeError, RuntimeError) as error:
            raise InputError(f"scikit-learn cannot clone the learner. {error!s:.200}") from None
        last = _last_step(self.estimator)[1]
        if type(last).__name__.endswith(("Regressor", "Regression")) and not hasattr(last, "predict_proba"):
            raise InputError(f"The learner must be a classifier, and {type(last).__name__} predicts numbers.")
        self.keyword = _weight_keyword(self.estimator)
        self.weighting = "sample_weight" if self.keyword else "resampling"
        self.encoded = encoded
        self.inputs: Any = None if encoded else _inputs(self.estimator, data)
        self.labels = data.table[data.columns.label]
        self.columns = {"learner": type(last).__name__, "learner_id": f"l{identity_of(self.estimator)}"}
        self.columns |= encoded.recipe.encoder_identity(data) if encoded else {}

    def job(self, rows: Rows, train: Ints, weights: Floats, seed: int) -> Job:
        options = {}
        if self.keyword and (weights != 1).any():
            options[self.keyword] = weights
        elif not self.keyword:
            train = resampled(train, weights, seed)
        inputs, evaluated = (self._take(rows, part) for part in (train, rows.evaluated))
        return partial(_fit, self.estimator, inputs, self.labels.iloc[train], options, evaluated, seed)

    def _take(self, rows: Rows, positions: Ints) -> Any:
        inputs = self.inputs
        if self.encoded:
            inputs, positions = self.encoded.data(rows).inputs, np.searchsorted(rows.used, positions)
        return inputs.values[positions] if isinstance(inputs, Features) else inputs.iloc[positions]


def _fit(
    estimator: Any, inputs: Any, y: pd.Series, options: dict[str, Any], evaluated: Any, seed: int
) -> Any:
    model = clone(estimator)
    model.set_params(**{name: seed for name in model.get_params() if name.split("__")[-1] == "random_state"})
    model.fit(inputs, y, **options)
    return model.predict(evaluated)


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The classifier at the end of any pipelines, with the prefix that reaches its arguments."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = _last_step(step)
    return f"{name}__{prefix}", last


def _weight_keyword(estimator: Any) -> str | None:
    prefix, last = _last_step(estimator)
    if hasattr(last, "refit") and hasattr(last, "estimator"):  # a search passes the weights on
        inner = _weight_keyword(last.estimator)
        return inner and prefix + inner
    return f"{prefix}sample_weight" if has_fit_parameter(last, "sample_weight") else None


def _inputs(estimator: Any, data: Dataset) -> Any:
    """The feature columns as they are, unless the estimator is one that could only refuse them."""
    parameters = estimator.get_params()
    named = {
        column
        for part in (estimator, *parameters.values())
        if isinstance(part, ColumnTransformer)
        for *_, chosen in part.transformers
        for column in ([chosen] if isinstance(chosen, str) else chosen if np.iterable(chosen) else ())
    }
    wanted = {*data.columns.features, *named} - {data.columns.label}
    table = data.table[[column for column in data.table if column in wanted]]
    if isinstance(data.inputs, Texts):  # a vectorizer takes one column, not a table
        return table if named else table.squeeze(axis="columns")
    others = [column for column, cells in table.items() if not is_numeric_dtype(cells)]
    few_words = all(holds_text(table[c]) and table[c].nunique() <= _MOST_CATEGORIES for c in others)
    if "categorical_features" in parameters and few_words:
        return table.astype(dict.fromkeys(others, "category"))
    transforms = any(hasattr(value, "transform") for value in parameters.values())
    if transforms or not type(estimator).__module__.startswith(("sklearn.", "lightgbm.", "xgboost.")):
        return table
    return data.inputs if others or (table.isna().any(axis=None) and not _takes_blanks(estimator)) else table


def _takes_blanks(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().input_tags.allow_nan
