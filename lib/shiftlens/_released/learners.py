"""The learners, requests and rounds of the earlier pilot, written on those that took their place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlens._released.pilots import Ledger, Rows, Scores, identity_of
from shiftlens.datasets import Dataset, Features
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.learners import _base, _estimator, _function, _inputs, _notebook, _probe, _request
from shiftlens.learners._workers import Failure, Job, Workers
from shiftlens.pilot import _folder, _history, _ledger, _rounds, _rows, elsewhere
from shiftlens.pilot._rows import Run
from shiftlens.pilot.run import _save_for_diagnosis
from shiftlens.table.numbers import MISSING

Outcomes = Iterator[tuple[Run, Scores | Failure]]


class Learner(_base.Learner):
    """A subclass gives `job`, a call that predicts the evaluation rows, or else it wraps `_today`."""

    def _today(self, rows: Rows) -> _base.Learner:
        raise NotImplementedError

    def job(self, rows: Rows, train: Ints, weights: Floats, seed: int) -> Job:
        learner, classes = self._today(rows), np.array(rows.data.class_names, object)
        training = learner.training(_base.Task(train, weights, seed, rows.evaluated))
        inputs = learner.inputs(rows.evaluated)
        return lambda: classes[training().scores(inputs).predicted]

    def train(self, runs: Sequence[Run], rows: Rows, workers: Workers) -> Outcomes:
        jobs = (self.job(rows, *rows.draw(run), run.seed) for run in runs)
        for position, outcome, seconds in workers.run(jobs, len(runs)):
            if not isinstance(outcome, Failure):
                try:
                    outcome = rows.evaluation.score(outcome)
                    outcome.results["seconds"] = round(seconds, 4)
                except InputError as error:
                    outcome = Failure.of(error)
            yield runs[position], outcome


class _Wrapped(Learner):
    def __init__(self, learner: _base.Learner, code: object = None) -> None:
        self._learner = learner
        self.columns = learner.columns | ({} if code is None else {"learner_id": f"l{identity_of(code)}"})
        for name in ("weighting", "largest", "workers", "shows_progress", "needs_attribute"):
            setattr(self, name, getattr(learner, name))

    def _today(self, rows: Rows) -> Any:
        self._learner.data = rows.data  # which may have guessed attributes by now
        self._learner.expect(rows.trainable, rows.evaluated)
        return self._learner


class Function(Learner):
    weighting, workers = _function.Function.weighting, _function.Function.workers

    def __init__(self, function: Any, table: pd.DataFrame) -> None:
        self.function, self.table = function, table
        name = _function.checked_name(function, table)
        self.columns = {"learner": name, "learner_id": f"l{identity_of(function)}"}

    def _today(self, rows: Rows) -> _base.Learner:
        return _function.Function(self.function, replace(rows.data, table=self.table), ())


class FixedFeatures:
    def __init__(self, settings: dict[str, Any], data: Dataset, out: Path, device: str | None) -> None:
        self._features = _probe.FixedFeatures(settings, data, out / "rows", device, MISSING)
        self.recipe, self.device = self._features.recipe, device

    def data(self, rows: Rows) -> Dataset:
        self._features.expect(rows.trainable, rows.evaluated)
        return replace(rows.used_data(), inputs=Features(self._features.values(rows.used)))

    def prepared(self, rows: Rows) -> NDArray:
        self._features.expect(rows.trainable, rows.evaluated)
        return self._features.scaled(rows.used)


class Estimator(_Wrapped):
    def __init__(self, estimator: Any, data: Dataset, encoded: FixedFeatures | None) -> None:
        _estimator.require_classifier(estimator)
        source = encoded._features if encoded else _inputs.reader_for(estimator, data, (), from_arrays=False)
        learner = _estimator.Estimator(estimator, data, source)
        learner.keeps_seeds, self.estimator = False, learner.estimator
        super().__init__(learner, learner.estimator)


class Probe(_Wrapped):
    largest = _probe.Probe.largest

    def __init__(self, features: FixedFeatures, data: Dataset) -> None:
        super().__init__(_probe.Probe(features._features))
        self.features, self.recipe = features, features.recipe

    def save_for_diagnosis(self, rows: Rows, out: Path, named: bool, source: object) -> None:
        _save_for_diagnosis(self._today(rows), rows, out, named, source)


class Notebook(_Wrapped):
    def __init__(
        self, settings: dict[str, Any], data: Dataset, source: Any, out: Path, options: dict[str, Any]
    ) -> None:
        learner, method = _notebook.Notebook(settings, data, source, options), settings.get("method")
        code = _notebook.read_notebook(options["notebook"]), _notebook.METHODS.get(str(method))
        super().__init__(learner, code if learner.is_the_users else None)
        self.out = out / "training"

    def train(self, runs: Sequence[Run], rows: Rows, workers: Workers) -> Outcomes:
        tasks = (_base.Task(*rows.draw(run), run.seed, rows.evaluated, folder=self.out) for run in runs)
        for position, outcome in self._today(rows).run(tasks, len(runs), workers):
            yield runs[position], outcome if isinstance(outcome, Failure) else Scores(outcome.results)


class Elsewhere(Learner):
    weighting = elsewhere._Design.weighting

    def __init__(self, out: Path) -> None:
        self.out, self.columns = out, {"learner": elsewhere._ELSEWHERE}

    def train(self, runs: Sequence[Run], rows: Rows, workers: Workers) -> Outcomes:
        elsewhere._Design(self.out, rows.data).write(runs, rows, rows._truth)
        return iter(())


@dataclass(frozen=True, eq=False)
class Request:
    source: str | Path | pd.DataFrame
    out: Path
    data: Dataset
    reading: dict[str, Any]
    training: dict[str, Any]
    encoders: list[str]
    options: dict[str, Any]

    def _today(self, given: Any = None) -> _request.Request:
        same = {name: value for name, value in vars(self).items() if name != "out"}
        return _request.Request(given=given, folder=self.out / "rows", **same)

    def recipes(self, width: int) -> list[dict[str, Any]]:
        return self._today().recipes(width)

    def data_settings(self) -> dict[str, Any]:
        return self._today().data_settings()

    def features(self, recipe: dict[str, Any]) -> FixedFeatures:
        return FixedFeatures(recipe, self.data, self.out, self.options["device"])

    def learners(self, given: Any, design_only: bool, width: int) -> list[Learner]:
        given = _request.checked_learner(given, self.training, self.options, design_only)
        if design_only:
            return [Elsewhere(self.out)]
        pairs = zip(self._today(given).learners(width), self.recipes(width), strict=False)
        return [self._as_released(learner, recipe) for learner, recipe in pairs]

    def _as_released(self, learner: Any, recipe: dict[str, Any]) -> Learner:
        match learner:
            case _function.Function():
                return Function(learner.function, self.data.table)
            case _notebook.Notebook():
                return Notebook(recipe, self.data, learner.source, self.out, self.options)
            case _estimator.Estimator(source=_inputs.Reader()):
                return Estimator(learner.estimator, self.data, None)
            case _estimator.Estimator():
                return Estimator(learner.estimator, self.data, self.features(recipe))
        return Probe(self.features(recipe), self.data)


def read_request(
    source: Any, out: Path, settings: dict[str, Any], encoders: Sequence[str], options: dict[str, Any]
) -> Request:
    read = _request.read_request(source, None, settings, encoders, options, compares_encoders=True)
    return Request(read.source, out, read.data, read.reading, read.training, read.encoders, read.options)


def place_untagged(rows: Rows, request: Request, infer: bool, encodes_all: bool) -> tuple[_rows.Rows, str]:
    return _rows.place_untagged(rows, request._today(), request.out, infer, encodes_all)


@dataclass(frozen=True, eq=False)
class Released:
    evaluated: Ints
    evaluated_on: str
    settings_ids: list[str]


def take_over(
    request: Request, runs: int | None, largest: int | None, workers: int | None
) -> Released | None:
    if (study := _history.take_over(request._today(), request.out, runs, largest, workers)) is None:
        return None
    is_evaluated = np.isin(request.data.row_keys, _folder.read_keys(request.out, study.evaluation))
    ids = [theirs for ours, theirs in study.released.items() if ours != "pool"]
    return Released(np.flatnonzero(is_evaluated), study.evaluated_on, ids)


class Round(_rounds.Round):
    learner: Learner
    rows: Rows

    def __init__(
        self, learner: Learner, ledger: Ledger, rows: Rows, runs: int, seed: int, planned: list[float] | None
    ) -> None:
        super().__init__(learner, ledger._today(), rows, rows._truth, runs, seed, planned)

    def carry_out(self, workers: Workers, tally: _rounds.Tally, progress: bool) -> None:  # type: ignore[override]
        super().carry_out(workers, tally, progress, lambda _: self.ledger)

    def _after_a_trial(self, works: Any) -> list[Run]:
        return self.design

    def _train(self, runs: Sequence[Run]) -> None:
        self.tally.waiting += len(runs)
        named = list(map(self._named, runs))
        for run, outcome in self.learner.train(named, self.rows, self.workers) if runs else ():
            self.tally.waiting -= 1
            if isinstance(outcome, Failure):
                self._keep_failure(run, outcome)
            else:
                self.ledger.add(_ledger.write_run(self.ledger.out, {"settings": run.columns} | vars(outcome)))
                self.tally.finished += 1
            self.bar.update()
