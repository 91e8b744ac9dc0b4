"""A user's function as a learner, and loading a learner from their file."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd

from shiftlens.datasets import Dataset
from shiftlens.datasets.picks import our_columns
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners._answers import read_answer
from shiftlens.learners._base import Learner, Model, Task
from shiftlens.learners._inputs import Reader
from shiftlens.learners._workers import Failure
from shiftlens.runs.plugins import make_importable


class Function(Learner):
    weighting = "weight column"
    workers = 1  # it may well use the GPU or every core itself
    advice = (
        "It is called with DataFrames of your rows and a seed, and must give a class, or a table of scores, "
        "for each row that it is asked about."
    )

    def __init__(self, function: Callable[..., Any], data: Dataset, missing: tuple[str, ...]) -> None:
        name = checked_name(function, data.table)
        self.function = function
        self.data = data
        self.missing = missing
        self.columns = {"learner": name}
        # An array of scores has its columns as scikit-learn orders them: by the sorted labels.
        labels = data.table[data.columns.label].to_numpy()[np.unique(data.y, return_index=True)[1]]
        is_mixed = pd.api.types.infer_dtype(labels).startswith("mixed")
        self.usual_order: Ints | None = np.argsort(labels.astype(str) if is_mixed else labels, kind="stable")
        kind = data.table[data.columns.label].dtype
        if isinstance(kind, pd.CategoricalDtype):  # pandas sorts these as they were listed
            listed = kind.categories.get_indexer(labels)
            self.usual_order = self.usual_order if (np.diff(listed[self.usual_order]) > 0).all() else None

    def inputs(self, rows: Ints) -> pd.DataFrame:
        return self.data.table.iloc[rows].drop(columns=our_columns(self.data.table))

    def reader(self) -> Reader:
        data = self.data
        table = data.table.drop(columns=our_columns(data.table))
        table = table.loc[:, ~table.columns.duplicated()]
        needed = data.columns.features or ("path",)
        # Any other column goes on as it comes, and the reader keeps none of its values.
        others = tuple(name for name in table if name not in needed)
        like = table.assign(**dict.fromkeys(others, None)).astype(dict.fromkeys(others, object))
        names = [name for name in like.select_dtypes("category") if like[name].nunique() > len(like) / 2]
        like = like.astype(dict.fromkeys(names, str))  # such a type would list them
        return Reader.of(like, data, self.missing, optional=others)

    def training(self, task: Task) -> Callable[[], Model]:
        train = self.inputs(task.train).assign(weight=task.weights)
        kind = _Returned.of if returns_a_model(self.function) else _Deferred
        return partial(kind, self.function, train, task.seed, self.data.class_names, self.usual_order)


def returns_a_model(function: Any) -> bool:
    """One that may take a third argument, such as an option, is told by the name of its second."""
    if not _takes(function, "train", "seed"):
        return False
    return not _takes(function, "train", "evaluation", "seed") or list(
        inspect.signature(function).parameters
    )[1:2] == ["seed"]


def _takes(function: Any, *arguments: str) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def checked_name(function: Any, table: pd.DataFrame) -> str:
    """Its name, if it can be called as a learner on this table."""
    name = getattr(function, "__name__", type(function).__name__)
    if not (returns_a_model(function) or _takes(function, "train", "evaluation", "seed")):
        raise InputError(
            "The learner must be a scikit-learn estimator, a function of (train, evaluation, seed) that "
            "returns predictions, or one of (train, seed) that returns a function of new rows; "
            f"got {function!r:.60}."
        )
    if "weight" in table:
        raise InputError(
            f"The data has a column called weight, which is where {name} is given each row's training "
            "weight. Rename that column."
        )
    return name


@dataclass(frozen=True, eq=False)
class _Deferred:
    """A function trains and predicts in one call, so it trains each time that it is asked."""

    function: Callable[..., Any]
    train: pd.DataFrame
    seed: int
    classes: tuple[str, ...]
    usual_order: Ints | None

    def scores(self, inputs: pd.DataFrame) -> Scores:
        return _read(
            self.function(self.train.copy(), inputs, self.seed), inputs.index, self.classes, self.usual_order
        )

    def __getstate__(self) -> None:
        raise InputError(
            "A function of (train, evaluation, seed) trains for each prediction, so a pickle would carry "
            "your training rows. Write it as one of (train, seed) that returns a function of new rows."
        )


@dataclass(frozen=True, eq=False)
class _Returned:
    predict: Callable[[pd.DataFrame], Any]
    classes: tuple[str, ...]
    usual_order: Ints | None

    @classmethod
    def of(cls, function: Callable[..., Any], train: pd.DataFrame, seed: int, *classes: Any) -> Self:
        if not callable(predict := function(train, seed)):
            raise InputError(
                "A learner of (train, seed) must return a function of new rows, and one of "
                f"(train, evaluation, seed) its answers; got a {type(predict).__name__}."
            )
        return cls(predict, *classes)

    def scores(self, inputs: pd.DataFrame) -> Scores:
        return _read(self.predict(inputs), inputs.index, self.classes, self.usual_order)


def _read(answer: Any, index: pd.Index, classes: tuple[str, ...], usual_order: Ints | None) -> Scores:
    is_indexed = isinstance(answer, pd.Series | pd.DataFrame) and len(answer) == len(index)
    # A fresh index says nothing of which row is which, even if the table's own has the same numbers.
    if is_indexed and not _is_fresh(answer.index) and set(answer.index) == set(index):
        if not (index.is_unique or answer.index.equals(index)):
            raise InputError(
                "The predictions are in another order than the rows, and the table's index repeats, so "
                "they cannot be matched. Keep the order, or give the table reset_index(drop=True)."
            )
        answer = answer.reindex(index)
    return read_answer(answer, len(index), classes, usual_order)


def _is_fresh(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


def load_learner(source: str) -> Any:
    """The object that "mine.py:model" or "package.module:model" names."""
    location, _, name = source.rpartition(":")
    if not location or not name.isidentifier():
        raise InputError(
            f"Name the learner as FILE.py:NAME or MODULE:NAME, as in mine.py:model; got {source}."
        )
    if not location.endswith(".py"):
        try:
            return pkgutil.resolve_name(source)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import the learner {source} ({error}).") from None
    file = make_importable(Path(location).expanduser().absolute(), "learner's file")
    defined = _run_as_module(file)
    if name not in defined:
        candidates = [key for key, value in defined.items() if callable(value) or hasattr(value, "fit")]
        raise InputError(
            f"{file.name} defines no {name}; it has {', '.join(candidates) or 'no learner':.200}."
        )
    return defined[name]


def _run_as_module(file: Path) -> dict[str, Any]:
    """Afresh, and under the file's own name if that is free, so that the user can pickle its classes."""
    name = file.stem if _is_free(file) else "shiftlens_learner"
    spec: Any = spec_from_file_location(name, file)
    sys.modules[name] = module = module_from_spec(spec)
    cloudpickle.register_pickle_by_value(module)  # a cluster's workers may lack the file
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))  # cached bytecode can miss a quick edit
    except Exception as error:
        print(Failure.of(error).details, file=sys.stderr)
        raise InputError(f"{file.name} failed as it was loaded: {Failure.of(error).reason}") from None
    return vars(module)


def _is_free(file: Path) -> bool:
    name = file.stem
    if name in cloudpickle.list_registry_pickle_by_value():
        return True
    return (
        name.isidentifier()
        and name not in sys.modules
        and getattr(find_spec(name), "origin", None) in (None, str(file))
    )
