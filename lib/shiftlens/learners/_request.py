"""What a user asked for, checked and read: the data, and the learners to train on it."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens import datasets
from shiftlens.datasets import MIX_FIELDS, Dataset, DataSettings, Features, ImageFiles, Texts
from shiftlens.datasets._encoding import as_pandas
from shiftlens.datasets.base import notice
from shiftlens.datasets.cell_types import holds_text
from shiftlens.datasets.labels import _cut_points, _offer, missing_spellings
from shiftlens.errors import InputError
from shiftlens.forecasting.measurements import MAX_GROUPS
from shiftlens.learners import _inputs
from shiftlens.learners._base import Learner
from shiftlens.learners._estimator import Estimator, require_classifier
from shiftlens.learners._function import Function, load_learner
from shiftlens.learners._notebook import Notebook
from shiftlens.learners._probe import FixedFeatures, Probe, width_of, with_defaults
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.settings import parse_settings

MAX_ROWS = 5_000_000
_MANY_VALUES = 20  # of a numeric attribute
_TINY_GROUP = 30  # rows
_USUAL_OPTIONS = {"device": None, "plugins": (), "notebook": None, "progress": True}


@dataclass(frozen=True, eq=False)
class Request:
    source: str | Path | pd.DataFrame
    given: Any  # the user's estimator or function, if any
    data: Dataset
    reading: dict[str, Any]  # the settings that read the data
    training: dict[str, Any]  # and the others
    encoders: list[str]
    options: dict[str, Any]  # a sweep's: device, plugins, notebook and progress
    folder: Path | None = None  # where an encoder's features are kept by row

    @property
    def missing(self) -> tuple[str, ...]:
        return missing_spellings(DataSettings(**self.reading))

    def recipes(self, width: int | None = None) -> list[dict[str, Any]]:
        """The settings of our own learner, for each encoder. `width` stands for the number of features."""
        each = [self.training | {"encoder": encoder} for encoder in self.encoders] or [self.training]
        width = width_of(self.data) if width is None else width
        return [with_defaults(recipe, self.data, width) for recipe in each]

    def learners(self, width: int | None = None) -> list[Learner]:
        """One for each encoder, where the learner uses one."""
        data, given = self.data, self.given
        if given is None:
            self._refuse_prose()
            return [self._built_in(recipe) for recipe in self.recipes(width)]
        # A DataFrame reaches the user's code with its cells as they are.
        missing = () if isinstance(self.source, pd.DataFrame) else self.missing
        if not hasattr(given, "fit"):
            return [Function(given, data, missing)]
        if not (isinstance(data.inputs, Features) or (isinstance(data.inputs, Texts) and not self.encoders)):
            return [Estimator(given, data, self.features(recipe)) for recipe in self.recipes(width)]
        reader = _inputs.reader_for(given, data, missing, from_arrays=data.name == "embeddings")
        if reader.form == "encoded":
            self._refuse_prose()
            reader = replace(reader, missing=self.missing)
        is_chosen = "feature_columns" in self.reading
        if not is_chosen and (doubt := _inputs.shifted_positions(given, data, list(reader.like))):
            notice(doubt)
        return [Estimator(given, data, reader)]

    def features(self, recipe: dict[str, Any]) -> FixedFeatures:
        return FixedFeatures(recipe, self.data, self.folder, self.options["device"], self.missing)

    def data_settings(self) -> dict[str, Any]:
        """How another process loads the same data, if it did not come as a DataFrame."""
        return datasets.data_settings(str(self.source), **self.reading)

    def offer_bands(self) -> None:
        """A measurement such as age makes a group of each value, and the worst of those is always near 0."""
        data = self.data
        settled = _cut_points(DataSettings(**self.reading).bands, data.columns.attributes)
        sizes = data.group_counts(np.arange(len(data.y)))
        if np.mean(sizes < _TINY_GROUP) < 0.1:
            return
        for name in data.columns.attributes:
            if (
                name in settled
                or name not in data.table
                or (values := data.table[name].nunique()) <= _MANY_VALUES
            ):
                continue
            if example := _offer(data.table[name]):
                column, _, cuts = example.rpartition("=")
                problem = InputError(
                    f"The attribute {name} has {values:,} values, which makes {len(sizes):,} groups, "
                    f"{(sizes < _TINY_GROUP).sum():,} of them under {_TINY_GROUP} rows.",
                    python=f"Cut it with bands={{{column!r}: [{cuts}]}}, or keep every value with [].",
                    command=f"Cut it with --bands '{example}', or keep every value with --bands '{column}='.",
                )
                if pd.to_numeric(data.table[name], errors="coerce").min() not in (0, 1):
                    raise problem
                notice(str(problem))  # numbers from 0 or 1 may well be codes

    def _built_in(self, recipe: dict[str, Any]) -> Learner:
        if parse_settings(recipe).is_probe and not self.options["notebook"]:
            return Probe(self.features(recipe))
        composed = not isinstance(self.data.inputs, Features | Texts | ImageFiles)
        return Notebook(recipe, self.data, self.data_settings() if composed else None, self.options)

    def _refuse_prose(self) -> None:
        """As categories, texts that hardly ever repeat teach nothing."""
        data, names = self.data, self.data.columns.features
        columns = (data.table[name] for name in names)
        if isinstance(data.inputs, Features) and all(
            holds_text(cells) and cells.nunique() > max(len(cells) / 2, _MANY_VALUES) for cells in columns
        ):
            instead = ", in place of feature_columns" if "feature_columns" in self.reading else ""
            raise InputError(
                f"Most rows have a text of their own in {', '.join(names):.200}, and there is no other "
                f"feature. To train on it as prose, set text_column to {names[0]}{instead}."
            )


def read_request(
    source: Any,
    learner: Any,
    settings: dict[str, Any],
    encoders: Sequence[str] = (),
    options: dict[str, Any] | None = None,
    earlier_features: Collection[frozenset[str]] = (),
    compares_encoders: bool = False,
    design_only: bool = False,
) -> Request:
    """`settings` are any of a run's. `earlier_features` are what the last release chose for a folder."""
    named = [encoders] if isinstance(encoders, str) else list(dict.fromkeys(encoders))
    if len(named) > 1 and not compares_encoders:
        raise InputError("Only a pilot compares encoders. This is for one model, so name one encoder.")
    options = _USUAL_OPTIONS | (options or {})
    import_plugins(options["plugins"])
    training = {name: value for name, value in settings.items() if value is not None}
    if chosen := {*MIX_FIELDS, "fold", "encoder"} & set(training):
        fix = "name it among the encoders" if chosen == {"encoder"} else "leave it out of the settings"
        raise InputError(f"shiftlens sets {min(chosen)} for each run; {fix}.")
    if training.get("evaluate_on") == "test":
        raise InputError("shiftlens leaves the test split alone; evaluate_on may be validation or fold.")
    reading = {name: training.pop(name) for name in DataSettings.model_fields if name in training}
    parse_settings(training)
    learner = checked_learner(learner, training, options, design_only)

    source = as_pandas(source)
    if isinstance(source, pd.DataFrame):
        _require_few_rows(len(source))
    data, reading = _read(source, reading, None if encoders else learner, earlier_features)
    _require_few_rows(len(data.y))
    if len(data.groups) > MAX_GROUPS:
        raise InputError(
            f"shiftlens takes up to {MAX_GROUPS:,} groups, and this data has {len(data.groups):,}. "
            "Merge rare values, cut numbers with bands, or name fewer attributes."
        )
    if not data.groups.classes:
        raise InputError(f"Groups must be pairs of class and attribute here, and {data.name}'s are not.")
    return Request(source, learner, data, reading, training, named, options)


def checked_learner(
    learner: Any, training: dict[str, Any], options: dict[str, Any], design_only: bool
) -> Any:
    """The user's estimator or function, if they gave one, perhaps by its name or its class."""
    if design_only and learner is not None:
        raise InputError("A design is for training elsewhere; ask for that, or give a learner.")
    if (design_only or learner is not None) and (options["notebook"] or "method" in training):
        raise InputError("Give a learner of your own, or a method or notebook for ours, but not both.")
    learner = load_learner(learner) if isinstance(learner, str) else learner
    if hasattr(learner, "fit"):
        learner = learner() if isinstance(learner, type) else learner
        require_classifier(learner)
    return learner


def _read(
    source: Any, reading: dict[str, Any], learner: Any, earlier: Collection[frozenset[str]]
) -> tuple[Dataset, dict[str, Any]]:
    """The data, and the settings that read it. Only the warnings of the reading that is kept are given."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = datasets.read_data(source, **reading)
    features, doubtful = frozenset(data.columns.features), list(data.columns.doubtful)
    if features not in earlier and features - set(doubtful) in earlier:
        notice(f"This folder was begun without {', '.join(doubtful)}, and stays so. A new one would use it.")
        ignored = [*(DataSettings(**reading).ignore_columns or ()), *doubtful]
        return _read(source, reading | {"ignore_columns": ignored}, learner, earlier)
    # Keys come from the features, so those must include whatever else an estimator names.
    if features and features not in earlier and hasattr(learner, "fit"):
        named = set(_inputs.chosen_columns(learner, str))
        if others := named.intersection(data.table) - {
            *features,
            *data.columns.attributes,
            data.columns.label,
        }:
            wanted = (
                named - set(data.columns.attributes) if isinstance(data.inputs, Texts) else features | others
            )
            chosen = [name for name in _inputs.columns_for(learner, data) if name in wanted]
            changes = {"feature_columns": chosen, "ignore_columns": None, "dataset": "feature_table"}
            return _read(source, reading | changes, None, earlier)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=4)
    return data, reading


def _require_few_rows(number: int) -> None:
    if number > MAX_ROWS:
        raise InputError(f"shiftlens takes up to {MAX_ROWS:,} rows, not {number:,}; give it a random sample.")
