"""The learner that the training notebook trains: a network, a plug-in method, or an edited notebook."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN, Dataset, DataSettings
from shiftlens.datasets.base import digest
from shiftlens.datasets.registry import load_as_given
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Answer, Learner, Outcomes, Task, resampled
from shiftlens.learners._workers import Failure, Workers
from shiftlens.runs.settings import parse_settings
from shiftlens.runs.sweep import read_notebook, run_sweep
from shiftlens.storage import _write_npz
from shiftlens.training import METHODS, requirements


class Notebook(Learner):
    """Its runs are a sweep in the tasks' folder. `source` is the settings that load a dataset by its name."""

    weighting = "resampling"
    largest = 4000
    shows_progress = True

    def __init__(
        self, settings: dict[str, Any], data: Dataset, source: dict[str, Any] | None, options: dict[str, Any]
    ) -> None:
        self.settings, self.data, self.source, self.options = settings, data, source, options
        recipe = parse_settings(settings)
        requirements.check_encoder(recipe, data)
        read_notebook(options["notebook"])  # refuses a faulty one at once
        method = METHODS[recipe.method]
        self.columns, self.needs_attribute = recipe.identity(data), recipe.needs_attribute
        self.is_the_users = (
            bool(options["notebook"]) or callable(method.loss) or callable(method.before_epoch)
        )
        self.expect(np.empty(0, np.int64), np.empty(0, np.int64))

    def inputs(self, rows: Ints) -> Ints:
        return self.data.input_keys[rows]

    def reader(self) -> Callable[[Any], Any]:
        raise InputError("The training notebook scores only rows of the data. For new rows, give a function.")

    def expect(self, trainable: Ints, asked: Ints) -> None:
        self._trainable = trainable

    def basis(self) -> Ints | None:
        return np.sort(self.data.row_keys[self._trainable]) if self.columns["frozen"] else None

    def run(self, tasks: Iterable[Task], number: int, workers: Workers) -> Outcomes:
        sweeps: dict[str, dict[int, Task]] = {}
        for position, task in enumerate(tasks):  # a sweep has one test split
            sweeps.setdefault(digest(task.asked, str(task.folder)), {})[position] = task
        for alike in sweeps.values():
            with TemporaryDirectory() as scratch:
                yield from self._sweep(alike, next(iter(alike.values())).folder or Path(scratch), workers)

    def _sweep(self, tasks: dict[int, Task], out: Path, workers: Workers) -> Outcomes:
        asked, keys = next(iter(tasks.values())).asked, self.data.row_keys
        # A sweep knows a run by its seed, so that carries the rows and weights too.
        seeds = {p: int(digest(keys[t.train], t.weights, t.seed), 16) % 2**32 for p, t in tasks.items()}
        used = np.unique(np.concatenate([self._trainable, asked, *(task.train for task in tasks.values())]))
        used = used[np.argsort(keys[used])]  # the table's order changes nothing
        place = np.empty(len(keys), np.int64)
        place[used] = np.arange(len(used))
        split = np.where(np.isin(used, asked), TEST, TRAIN)
        arrays: dict[str, Any] = {"a": self.data.a[used], "split": split}
        for position, task in tasks.items():
            arrays[str(seeds[position])] = place[resampled(task.train, task.weights, seeds[position])]

        chosen, stored = out / "rows.npz", out / "data.npz"
        try:
            source = self.source or datasets.store(self.data.subset(used), stored)
            kept = used if self.source else place[used]
            _write_npz(chosen, source=json.dumps(source, default=str), kept=kept, **arrays)
            shared = {"dataset": f"{__name__}:{chosen_rows.__name__}", "data_path": chosen} | self.settings
            listed = [shared | {"seed": seed} for seed in dict.fromkeys(seeds.values())]
            where: dict[str, Any] = {"workers": workers.count, "scheduler": workers.scheduler}
            sweep = run_sweep(listed, out, **where | self.options)
        finally:
            chosen.unlink(missing_ok=True)
            stored.unlink(missing_ok=True)

        finished = {results["seed"]: results for results in sweep.runs.to_dict("records")}
        failed = (run["seed"] for run in listed if run["seed"] not in finished)
        reasons = dict(zip(failed, sweep.failed.values(), strict=True))
        order = np.searchsorted(np.flatnonzero(split == TEST), place[asked])
        for position, seed in seeds.items():
            if seed in reasons:
                yield position, Failure(reasons[seed])
            else:
                yield position, self._answer(finished[seed], out, asked, order)

    def _answer(self, row: dict[Any, Any], out: Path, asked: Ints, order: Ints) -> Answer:
        """The results run from the first accuracy to the seconds, and so include any that a notebook adds."""
        names = list(row)
        first = next(index for index, name in enumerate(names) if name.startswith("acc_"))
        results = {name: row[name] for name in names[first : names.index("seconds") + 1]}
        results["training_id"] = row["run_id"]
        if not (file := out / "runs" / row["run_id"] / "features.npz").exists():
            return Answer(None, results)
        with np.load(file) as stored:
            logits = stored["logits"][stored["split"] == TEST][order].astype(np.float32)
        scores = Scores(logits.argmax(axis=1), logits)
        # An edited notebook may predict otherwise than by the largest logit.
        agrees = np.isclose((scores.predicted == self.data.y[asked]).mean(), row["test_accuracy"])
        return Answer(scores if agrees else None, results)


def chosen_rows(settings: DataSettings) -> Dataset:
    """What the notebook loads: the rows of some tasks, with those to score as the test split."""
    with np.load(str(settings.data_path)) as stored:
        data = load_as_given(DataSettings(**json.loads(stored["source"].item()))).subset(stored["kept"])
        sets = {int(name): stored[name] for name in stored if name.isdigit()}
        return replace(data, a=stored["a"], split=stored["split"], training_sets=sets)
