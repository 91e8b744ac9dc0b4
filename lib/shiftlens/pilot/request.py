"""What the user asked a pilot for, checked and read: the data, and the learners to train on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from shiftlens import datasets
from shiftlens.datasets import MIX_FIELDS, Dataset, DataSettings, Features, ImageFiles, Texts
from shiftlens.errors import InputError
from shiftlens.forecasting.measurements import MAX_GROUPS
from shiftlens.pilot.elsewhere import Elsewhere
from shiftlens.pilot.estimators import Estimator
from shiftlens.pilot.learners import Function, Learner, load_learner
from shiftlens.pilot.notebook import Notebook
from shiftlens.pilot.probe import FixedFeatures, Probe, with_defaults
from shiftlens.runs.settings import parse_settings

MAX_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class Request:
    source: str | Path | pd.DataFrame
    out: Path
    data: Dataset
    reading: dict[str, Any]  # the settings that read the data
    training: dict[str, Any]  # and the others
    encoders: list[str]
    options: dict[str, Any]  # a sweep's: device, plugins, notebook and progress

    def recipes(self, width: int) -> list[dict[str, Any]]:
        """The settings of our own learner, for each encoder."""
        each = [self.training | {"encoder": encoder} for encoder in self.encoders] or [self.training]
        return [with_defaults(recipe, self.data, width) for recipe in each]

    def learners(self, given: Any, design_only: bool, width: int) -> list[Learner]:
        """One for each encoder, where the learner uses one."""
        data, recipes = self.data, self.recipes(width)
        if given is None and not design_only:
            return [self._built_in(recipe) for recipe in recipes]
        if given is not None and design_only:
            raise InputError("A design is for training elsewhere; ask for that, or give a learner.")
        if self.options["notebook"] or "method" in self.training:
            raise InputError("Give a learner of your own, or a method or notebook for ours, but not both.")
        if design_only:
            return [Elsewhere(self.out)]
        given = load_learner(given) if isinstance(given, str) else given
        if not hasattr(given, "fit"):
            return [Function(given, data.table)]
        given = given() if isinstance(given, type) else given
        if isinstance(data.inputs, Features) or (isinstance(data.inputs, Texts) and not self.encoders):
            return [Estimator(given, data, None)]
        return [Estimator(given, data, self.features(recipe)) for recipe in recipes]

    def features(self, recipe: dict[str, Any]) -> FixedFeatures:
        return FixedFeatures(recipe, self.data, self.out, self.options["device"])

    def data_settings(self) -> dict[str, Any]:
        """How another process loads the same data, if it did not come as a DataFrame."""
        return datasets.data_settings(str(self.source), **self.reading)

    def _built_in(self, recipe: dict[str, Any]) -> Learner:
        if parse_settings(recipe).is_probe and not self.options["notebook"]:
            return Probe(self.features(recipe), self.data)
        composed = not isinstance(self.data.inputs, Features | Texts | ImageFiles)
        source = self.data_settings() if composed else None
        return Notebook(recipe, self.data, source, self.out, self.options)


def read_request(
    source: str | Path | pd.DataFrame,
    out: Path,
    settings: dict[str, Any],
    encoders: Sequence[str],
    options: dict[str, Any],
) -> Request:
    training = {name: value for name, value in settings.items() if value is not None}
    if chosen := {*MIX_FIELDS, "fold", "encoder"} & set(training):
        fix = "name it among the encoders" if chosen == {"encoder"} else "leave it out of the settings"
        raise InputError(f"A pilot sets {min(chosen)} for each run; {fix}.")
    if training.get("evaluate_on") == "test":
        raise InputError("A pilot leaves the test split alone; evaluate_on may be validation or fold.")
    reading = {name: training.pop(name) for name in DataSettings.model_fields if name in training}
    parse_settings(training)

    if isinstance(source, pd.DataFrame):
        _require_few_rows(len(source))
    data = datasets.read_data(source, **reading)
    _require_few_rows(len(data.y))
    if len(data.groups) > MAX_GROUPS:
        raise InputError(
            f"A pilot takes up to {MAX_GROUPS:,} groups, and this data has {len(data.groups):,}. "
            "Merge rare values, or name fewer attributes."
        )
    if not data.groups.classes:
        raise InputError(f"A pilot's groups are pairs of class and attribute, and {data.name}'s are not.")
    named = [encoders] if isinstance(encoders, str) else list(dict.fromkeys(encoders))
    return Request(source, out, data, reading, training, named, options)


def _require_few_rows(number: int) -> None:
    if number > MAX_ROWS:
        raise InputError(f"A pilot takes up to {MAX_ROWS:,} rows, not {number:,}; give it a random sample.")
