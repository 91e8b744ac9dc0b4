"""The one seam between a pilot and whatever it trains, and the learner that is a user's function."""

import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.pilot.design import Run
from shiftlens.pilot.identity import identity_of
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.scoring import Scores
from shiftlens.pilot.workers import Failure, Job, Workers

Outcomes = Iterator[tuple[Run, Scores | Failure]]


class Learner:
    """Training rows, weights and a seed in; predictions out; and an identity."""

    columns: dict[str, Any]  # how the runs table describes it. A change to any makes its runs new ones
    weighting: str  # how weights reach it: "sample_weight", "resampling" or "weight column"
    largest = 100_000  # rows in a run, unless the user says otherwise
    workers: int | None = None  # runs at a time; None leaves it to `Workers`
    shows_progress = False
    needs_attribute = False  # of every training row

    def job(self, rows: Rows, train: Ints, weights: Floats, seed: int) -> Job:
        """A call, which may be sent to another process, that trains and predicts the evaluation rows."""
        raise NotImplementedError

    def train(self, runs: Sequence[Run], rows: Rows, workers: Workers) -> Outcomes:
        """Each run's outcome, as it ends. A run that is left out is waiting to be trained elsewhere."""
        jobs = (self.job(rows, *rows.draw(run), run.seed) for run in runs)
        for position, outcome, seconds in workers.run(jobs, len(runs)):
            if not isinstance(outcome, Failure):
                try:
                    outcome = rows.evaluation.score(outcome)
                    outcome.results["seconds"] = round(seconds, 4)
                except InputError as error:
                    outcome = Failure(str(error))
            yield runs[position], outcome


def resampled(train: Ints, weights: Floats, seed: int) -> Ints:
    """Each row as often as its weight says, rounded up or down at random."""
    return train.repeat(np.floor(weights + np.random.default_rng(seed).random(len(train))).astype(int))


class Function(Learner):
    weighting = "weight column"
    workers = 1  # it may well use the GPU or every core itself

    def __init__(self, function: Callable[..., Any], table: pd.DataFrame) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        try:
            inspect.signature(function).bind("train", "evaluation", "seed")
        except TypeError:
            raise InputError(
                "The learner must be a scikit-learn estimator, or a function of (train, evaluation, seed) "
                f"that returns predictions; got {function!r:.60}."
            ) from None
        if "weight" in table:
            raise InputError(
                f"The data has a column called weight, which is where {name} is given each row's training "
                "weight. Rename that column."
            )
        self.function, self.table = function, table
        self.columns = {"learner": name, "learner_id": f"l{identity_of(function)}"}

    def job(self, rows: Rows, train: Ints, weights: Floats, seed: int) -> Job:
        frames = self.table.iloc[train].assign(weight=weights), self.table.iloc[rows.evaluated]
        return partial(_call, self.function, *frames, seed)


def _call(function: Callable[..., Any], train: pd.DataFrame, evaluation: pd.DataFrame, seed: int) -> Any:
    index, predictions = evaluation.index, function(train, evaluation, seed)
    if isinstance(predictions, pd.Series) and index.is_unique and set(predictions.index) == set(index):
        predictions = predictions.reindex(index)
    return predictions.detach().cpu().numpy() if hasattr(predictions, "detach") else predictions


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
    file = Path(location).expanduser().absolute()
    if not file.is_file():
        raise InputError(f"The learner's file {file} does not exist.")
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for the modules beside it
    try:
        defined = runpy.run_path(str(file), run_name="shiftlens_learner")
    except Exception as error:
        print(Failure.of(error).details, file=sys.stderr)
        raise InputError(f"{file.name} failed as it was loaded: {Failure.of(error).reason}") from None
    if name not in defined:
        own = [key for key, value in defined.items() if callable(value) or hasattr(value, "fit")]
        raise InputError(f"{file.name} defines no {name}; it has {', '.join(own) or 'no learner':.200}.")
    return defined[name]
