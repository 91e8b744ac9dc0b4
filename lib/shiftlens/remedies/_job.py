"""The arguments that the fix, the search for slices and the choice of rows share."""

import sys
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from shiftlens.datasets import DataSettings
from shiftlens.errors import InputError
from shiftlens.learners._request import Request, read_request
from shiftlens.remedies._columns import Named

WIDTH = 110  # of printed text


class Job:
    """Whose scores to work with, and where to train. `settings` are any of a run's."""

    def __init__(
        self,
        learner: Any = None,
        scores: Named | None = None,
        encoders: Sequence[str] = (),
        device: str | None = None,
        plugins: Sequence[str] = (),
        progress: bool = True,
        workers: int | None = None,
        scheduler: str | None = None,
        **settings: Any,
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers must be at least 1; got {workers}.")
        if scores is not None and learner is not None:
            raise InputError("Give a learner, or the columns of a trained model's scores, but not both.")
        self.learner, self.scores, self.encoders = learner, scores, encoders
        self.device, self.plugins, self.progress = device, plugins, progress
        self.workers, self.scheduler = workers, scheduler
        self.settings = {name: value for name, value in settings.items() if value is not None}
        self.reading = {name: own for name, own in self.settings.items() if name in DataSettings.model_fields}
        self.training = {name: own for name, own in self.settings.items() if name not in self.reading}

    @property
    def seed(self) -> int:
        return int(self.settings.get("seed") or 0)

    def request(self, source: Any, reading: dict[str, Any]) -> Request:
        options = {"device": self.device, "plugins": self.plugins, "progress": self.progress}
        return read_request(source, self.learner, reading | self.training, self.encoders, options)

    def bar(self, title: str, total: int, unit: str, shown: bool = True) -> tqdm:
        pause, hidden = 0.5 if sys.stderr.isatty() else 10, not (shown and self.progress)
        return tqdm(desc=title, total=total, unit=unit, delay=pause, mininterval=pause, disable=hidden)
