"""One of our networks, or a plug-in's method, as a learner. Only its training and its scores load torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.datasets import TRAIN, Dataset
from shiftlens.groups import Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners._base import Learner, Model, Task, resampled
from shiftlens.learners._probe import dataset_reader
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.settings import RunSettings
from shiftlens.training import METHODS, requirements


class Network(Learner):
    """Its inputs are a dataset, and the positions in it of the rows to score."""

    weighting = "resampling"
    largest = 4000
    workers = 1  # it takes the GPU, or every core

    def __init__(
        self,
        recipe: RunSettings,
        data: Dataset,
        device: str | None,
        plugins: Sequence[str],
        missing: tuple[str, ...],
    ) -> None:
        requirements.check_encoder(recipe, data)
        self.recipe, self.data, self.device = recipe, data, device
        self.plugins, self.missing = plugins, missing
        self.columns = recipe.identity(data)
        self.needs_attribute = recipe.needs_attribute
        method = METHODS[recipe.method]
        self.has_user_code = callable(method.loss) or callable(method.before_epoch)

    def expect(self, trainable: Ints, asked: Ints) -> None:
        used = np.union1d(trainable, asked)
        self._used = pd.Index(used[np.argsort(self.data.row_keys[used])])  # the table's order changes nothing
        # One dataset serves all tasks, so that its images are decoded once.
        self._shared = replace(self.data.subset(self._used), split=np.full(len(used), TRAIN))

    def inputs(self, rows: Ints) -> tuple[Dataset, Ints]:
        return self._shared, self._used.get_indexer(rows)

    def reader(self) -> Callable[[Any], Any]:
        return partial(_every_row, dataset_reader(self.data, self.missing))

    def training(self, task: Task) -> Callable[[], Model]:
        has_attribute = (self.data.a[task.train] >= 0) | (not self.needs_attribute)
        rows = resampled(task.train[has_attribute], task.weights[has_attribute], task.seed)
        return partial(_train, self.recipe, *self.inputs(rows), task.seed, self.device, self.plugins)


def _every_row(read: Callable[[Any], Dataset], rows: Any) -> tuple[Dataset, Ints]:
    data = read(rows)
    return data, np.arange(len(data.y))


@dataclass(frozen=True, eq=False)
class _Trained:
    recipe: RunSettings
    weights: dict[str, Any]  # on the CPU
    seed: int
    device: str | None
    plugins: Sequence[str]

    def scores(self, inputs: tuple[Dataset, Ints]) -> Scores:
        from shiftlens.training.models import build_model

        import_plugins(self.plugins)
        data, rows = inputs
        model = build_model(data, self.recipe, self.seed, self.device)
        model.load_state_dict(self.weights)
        logits = model.logits(model.encode(rows))
        return Scores(logits.argmax(axis=1), logits)


def _train(
    recipe: RunSettings, data: Dataset, rows: Ints, seed: int, device: str | None, plugins: Sequence[str]
) -> _Trained:
    from shiftlens.training import loop, models

    import_plugins(plugins)  # this may be another process
    model = models.build_model(data, recipe, seed, device)
    loop.train(model, data, rows, recipe, seed)
    return _Trained(recipe, model.cpu().state_dict(), seed, device, plugins)
