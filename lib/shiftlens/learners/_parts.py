"""Inside a user's estimator: its parts, and the way by which weights reach the model."""

import inspect
import re
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from shiftlens.errors import InputError
from shiftlens.groups import Ints

_LIBRARIES = ("lightgbm", "xgboost", "catboost", "skorch")
WEIGHT = "sample_weight"


def unfitted(estimator: Any) -> Any:
    with suppress(TypeError, RuntimeError):
        return clone(estimator)
    # It does not follow scikit-learn's rules for parameters, as CatBoost with cat_features does not.
    if isinstance(estimator, Pipeline):
        steps = [(name, unfitted(step) if hasattr(step, "fit") else step) for name, step in estimator.steps]
        return type(estimator)(**parameters_of(estimator) | {"steps": steps})
    if library_of(estimator) == "catboost":
        return type(estimator)(**deepcopy(estimator.get_params()))
    return deepcopy(estimator)


def require_untrained(estimator: Any) -> None:
    """A model that cloning does not reset may have seen the rows that are held out."""
    trained = [part for part in parts_of(unfitted(estimator)) if predicts(part) and _stays_trained(part)]
    for part in parts_of(estimator):
        if library_of(part) == "skorch" and part.initialized_ and not isinstance(part.module, type):
            trained.append(part)
    if trained:
        raise InputError(
            f"The learner's {type(trained[0]).__name__} is already trained, and cannot be reset. Give one "
            "that has not been fitted, or name the columns of its scores for rows that it did not train on."
        )


def _stays_trained(part: Any) -> bool:
    if type(part).__name__ == "FrozenEstimator" or str(parameters_of(part).get("cv")) == "prefit":
        return True
    if library_of(part) == "catboost":
        return part.is_fitted()
    learnt = (
        value for name, value in getattr(part, "__dict__", {}).items() if re.fullmatch("[a-z].*[^_]_", name)
    )
    return library_of(part) != "skorch" and any(value is not None for value in learnt)


def parameters_of(part: Any) -> dict[str, Any]:
    return part.get_params(deep=False) if hasattr(part, "get_params") else {}


def parts_of(estimator: Any) -> list[Any]:
    """The estimator and all those inside it, including any that a search may swap in."""

    def among(value: Any) -> list[Any]:
        if isinstance(value, list | tuple | dict):
            inner = value.values() if isinstance(value, dict) else value
            return [part for item in inner for part in among(item)]
        return parts_of(value) if hasattr(value, "fit") and not isinstance(value, type) else []

    return [estimator, *among(parameters_of(estimator))]


def library_of(part: Any) -> str:
    """A subclass of a library's model belongs to that library, and otherwise to whoever wrote its `fit`."""
    packages = [kind.__module__.partition(".")[0] for kind in type(part).__mro__]
    with_fit = [kind.__module__.partition(".")[0] for kind in type(part).__mro__ if "fit" in vars(kind)]
    return next((name for name in packages if name in _LIBRARIES), [*with_fit, packages[0]][0])


def predicts(part: Any) -> bool:
    """Some ensembles show their `predict` only once they are fitted."""
    return isinstance(part, ClassifierMixin) or hasattr(part, "predict")


def last_step(estimator: Any) -> Any:
    return last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def is_search(part: Any) -> bool:
    return hasattr(part, "error_score") and hasattr(part, "refit") and hasattr(part, "estimator")


def routes_weights(estimator: Any) -> bool:
    """Whether the user has turned metadata routing on, and has asked for weights in every model."""
    if not get_config()["enable_metadata_routing"] or _has_sampler(estimator):
        return False
    models = [part for part in parts_of(estimator) if predicts(part) and len(parts_of(part)) == 1]
    with suppress(TypeError, ValueError, AttributeError, NotImplementedError):
        process_routing(estimator, "fit", sample_weight=[1.0])
        return all(get_routing_for_object(model).consumes("fit", [WEIGHT]) for model in models)
    return False


def weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that reaches every model inside, without routing. None if there is none."""
    if _has_sampler(estimator):
        return None
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        keyword = weight_keyword(step)
        return keyword and f"{name}__{keyword}"
    inner = [part for part in parts_of(estimator)[1:] if predicts(part)]
    if is_search(estimator):  # `with_weighted_searches` lets it pass them on to a pipeline
        return WEIGHT if all(map(weight_keyword, inner)) else None
    passes_on = isinstance(estimator, VotingClassifier | StackingClassifier)
    takes = passes_on or WEIGHT in inspect.signature(estimator.fit).parameters
    return WEIGHT if takes and all(weight_keyword(part) == WEIGHT for part in inner) else None


def _has_sampler(estimator: Any) -> bool:
    """A sampler changes the rows, and leaves their weights behind."""
    return any(hasattr(part, "fit_resample") for part in parts_of(estimator))


def keep_repeats_together(estimator: Any, rows: Ints, y: Ints) -> None:
    """Shuffled folds would score a resampled row by its own repeat. `y` has the class of each of `rows`."""
    last = last_step(estimator)
    splitter: Any = parameters_of(last).get("cv")
    is_behind_a_sampler = last is not estimator and _has_sampler(estimator)
    _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    if hasattr(splitter, "split") and len(first) < len(rows) and not is_behind_a_sampler:
        folds = splitter.split(first, y[first])
        last.cv = [tuple(np.flatnonzero(np.isin(inverse, part)) for part in fold) for fold in folds]


class _WeightedPipeline(Pipeline):
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        return super().fit(X, y, **params, **{str(weight_keyword(self)): sample_weight})


def with_weighted_searches(estimator: Any) -> Any:
    """A search weights its scorer only if `fit` is given plain sample_weight, which a pipeline refuses."""
    for search in filter(is_search, parts_of(estimator)):
        if isinstance(inner := search.estimator, Pipeline):
            search.estimator = _WeightedPipeline(**parameters_of(inner))
    return estimator
