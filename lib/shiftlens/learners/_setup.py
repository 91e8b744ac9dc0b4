"""The first two steps of every question about a user's own model: read the data, and make the learner."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from tqdm import tqdm

from shiftlens.datasets import (
    MIX_FIELDS,
    Dataset,
    DataSettings,
    Features,
    Texts,
    as_pandas,
    read_data,
)
from shiftlens.datasets.base import notice
from shiftlens.datasets.cell_types import holds_text
from shiftlens.datasets.features import DOUBTFUL, LEFT_OUT, OWN_TEXT
from shiftlens.datasets.labels import cut_points, missing_spellings, suggested_bands
from shiftlens.errors import InputError
from shiftlens.groups import FEW_ROWS, MAX_GROUPS
from shiftlens.learners import _inputs, _leaks
from shiftlens.learners._base import Learner
from shiftlens.learners._estimator import Estimator, require_classifier
from shiftlens.learners._function import Function, load_learner
from shiftlens.learners._network import Network
from shiftlens.learners._probe import FixedFeatures, Probe, width_of, with_defaults
from shiftlens.learners._tags import keyed_tags, with_tags
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.settings import parse_settings
from shiftlens.table import find_column

MAX_ROWS = 5_000_000
_MANY_VALUES = 20  # of a numeric attribute


@dataclass(frozen=True, eq=False)
class Options:
    """The arguments that `fix`, `find_slices`, `choose_rows` and `run_pilot` share, checked."""

    learner: Any  # the user's estimator or function; None for one of ours
    reading: dict[str, Any]  # the settings that read the data
    training: dict[str, Any]  # and those of our own learners
    encoders: list[str]
    workers: int | None = None
    scheduler: str | None = None
    device: str | None = None
    plugins: Sequence[str] = ()
    progress: bool = True
    keep_columns: Sequence[str] = ()  # features that would be left out as identifiers, or stop the call

    @classmethod
    def of(cls, learner: Any = None, label: Any = None, attribute: Any = None, **given: Any) -> Self:
        """`given` has any of the other fields, and any setting of a run. None stands for a default."""
        given = {"label_column": label, "attribute_column": attribute} | given
        given = {name: value for name, value in given.items() if value is not None}
        if chosen := {*MIX_FIELDS, "fold", "encoder"} & set(given):
            remedy = "name it among the encoders" if chosen == {"encoder"} else "leave it out of the settings"
            raise InputError(f"shiftlens sets {min(chosen)} for each run; {remedy}.")
        if given.get("evaluate_on") == "test":
            raise InputError("shiftlens leaves the test split alone; evaluate_on may be validation or fold.")
        if given.get("workers", 1) < 1:
            raise InputError(f"workers must be at least 1; got {given['workers']}.")
        if learner is not None and "method" in given:
            raise InputError("Give a learner of your own, or a method for ours, but not both.")

        encoders = given.pop("encoders", ())
        encoders = [encoders] if isinstance(encoders, str) else list(dict.fromkeys(encoders))
        names = ("workers", "scheduler", "device", "plugins", "progress", "keep_columns")
        running = {name: given.pop(name) for name in names if name in given}
        if isinstance(running.get("keep_columns"), str):
            running["keep_columns"] = [name.strip() for name in running["keep_columns"].split(",")]
        reading = {name: given.pop(name) for name in DataSettings.model_fields if name in given}
        import_plugins(running.get("plugins", ()))
        parse_settings(given)

        learner = load_learner(learner) if isinstance(learner, str) else learner
        if hasattr(learner, "fit"):
            learner = learner() if isinstance(learner, type) else learner
            require_classifier(learner)
        return cls(learner, reading, given, encoders, **running)

    @property
    def seed(self) -> int:
        return int(self.training.get("seed", 0))

    @property
    def data_settings(self) -> DataSettings:
        return DataSettings(**self.reading)

    @property
    def missing(self) -> tuple[str, ...]:
        """The spellings of a blank cell."""
        return missing_spellings(self.data_settings)

    def reading_with(self, **settings: Any) -> Self:
        """The same options, with these settings of the data changed."""
        return replace(self, reading=self.reading | settings)

    def recipe(self, data: Dataset, width: int | None = None) -> dict[str, Any]:
        """The settings of our own learner or encoder. `width` stands for the number of features."""
        if len(self.encoders) > 1:
            raise InputError("Only a pilot compares encoders. This is for one model, so name one encoder.")
        encoder = {"encoder": self.encoders[0]} if self.encoders else {}
        return with_defaults(self.training | encoder, data, width_of(data) if width is None else width)

    def progress_bar(self, title: str, total: int, unit: str) -> tqdm:
        pause = 0.5 if sys.stderr.isatty() else 10
        hidden = not (self.progress and total)
        return tqdm(desc=title, total=total, unit=unit, delay=pause, mininterval=pause, disable=hidden)


def read_rows(source: Any, options: Options) -> Dataset:
    """A user's data, with any sheet's tags, the features that their learner is to get, and no leak."""
    if (tags := keyed_tags(options.reading)) is None:
        data = _read_rows(source, options)
        if "tag_sheet" in options.reading and data.name != "image_folder":
            raise InputError(
                "A tag_sheet that names files is for a folder of images. For a table, put the tags in a "
                "column, or use a sheet that find_shortcut made from that table."
            )
        return data
    options = options.reading_with(tag_sheet=None)
    with warnings.catch_warnings(record=True) as caught:
        data = _read_rows(source, options.reading_with(attribute_column="none"))
    # A column of earlier tags must be no feature.
    if tags.name in (*data.columns.features, *data.columns.left_out):
        data = _read_rows(source, options.reading_with(attribute_column=tags.name))
    else:
        for warning in caught:
            warnings.warn(warning.message, stacklevel=3)
    return with_tags(data, tags, options.missing)


def _read_rows(source: Any, options: Options) -> Dataset:
    source = as_pandas(source)
    if isinstance(source, pd.DataFrame):
        _require_few_rows(len(source))
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = read_data(source, **options.reading)
    settings = options.data_settings
    usual = list(data.columns.features)
    kept = [
        find_column(data.table, name) for name in [*options.keep_columns, *(settings.feature_columns or ())]
    ]
    named = _features_with_named_columns(data, options)
    if hasattr(options.learner, "fit"):
        kept += [name for name in _inputs.chosen_columns(options.learner, str) if name not in usual]
    ids = _leaks.identifiers(data, kept)
    features = named or list(usual)
    if isinstance(data.inputs, Features) and settings.feature_columns is None:
        features += [
            name for name in dict.fromkeys(kept) if name in data.columns.left_out and name not in features
        ]
        features = _without_private(data, options, features, ids, kept)
    if features != usual:
        changed = options.reading_with(feature_columns=features, ignore_columns=None, dataset="feature_table")
        doubts = {name: getattr(data.columns, name) for name in ("left_out", "doubtful")}
        with warnings.catch_warnings(action="ignore"):
            data = read_data(source, **changed.reading)
        data = replace(data, columns=replace(data.columns, **doubts))
    # What follows settles the doubts, and columns that were left out may have come back.
    settled = {DOUBTFUL} if set(features) <= set(usual) else {DOUBTFUL, LEFT_OUT}
    for warning in caught:
        if getattr(warning.message, "about", "") not in settled:
            warnings.warn(warning.message, stacklevel=3)
    if settings.split_by is None and data.draw_order is None:
        data = _leaks.kept_together(data, ids)
    if isinstance(data.inputs, Features) and data.name != "embeddings":
        _leaks.refuse_giveaways(data, kept)
        _leaks.refuse_unread_splits(data, kept)
    _require_few_rows(len(data.y))
    if len(data.groups) > MAX_GROUPS:
        raise InputError(
            f"shiftlens takes up to {MAX_GROUPS:,} groups, and this data has {len(data.groups):,}. "
            "Merge rare values, cut numbers with bands, or name fewer attributes."
        )
    if not data.groups.classes:
        raise InputError(f"Groups must be pairs of class and attribute here, and {data.name}'s are not.")
    return data


def _without_private(
    data: Dataset, options: Options, features: list[str], ids: list[str], kept: list[str]
) -> list[str]:
    """The `features` without the `ids` and texts that hardly repeat, which a model would only store."""
    private = set(ids)
    if not _inputs.prepares_text(options.learner):
        private |= {name for name, why in data.columns.doubtful.items() if why == OWN_TEXT}
    left_out = [name for name in features if name in private and name not in kept]
    if not left_out or len(left_out) == len(features):  # the learner then says what prose needs
        return features
    notice(
        f"Left out of the features, as identifiers or texts that hardly repeat: {', '.join(left_out):.300}. "
        "Set keep_columns to keep one, or text_column to train on prose."
    )
    return [name for name in features if name not in left_out]


def _require_few_rows(number: int) -> None:
    if number > MAX_ROWS:
        raise InputError(f"shiftlens takes up to {MAX_ROWS:,} rows, not {number:,}; give it a random sample.")


def _features_with_named_columns(data: Dataset, options: Options) -> list[str]:
    """The features with any further columns that the estimator names, or else an empty list.

    Rows are known by their features, so those must include all that the estimator reads.
    """
    features, attributes = set(data.columns.features), set(data.columns.attributes)
    if options.encoders or not features or not hasattr(options.learner, "fit"):
        return []
    named = set(_inputs.chosen_columns(options.learner, str))
    others = named.intersection(data.table) - features - attributes - {data.columns.label}
    if not others:
        return []
    wanted = named - attributes if isinstance(data.inputs, Texts) else features | others
    return [name for name in _inputs.columns_for(options.learner, data) if name in wanted]


def require_bands(data: Dataset, options: Options) -> None:
    """Refuse an attribute such as age, whose every value makes a group. The worst of those is near 0."""
    sizes = data.group_counts(np.arange(len(data.y)))
    if np.mean(sizes < FEW_ROWS) < 0.1:
        return
    settled = cut_points(options.data_settings.bands, data.columns.attributes)
    for name, cells in data.table.filter(set(data.columns.attributes) - set(settled)).items():
        if cells.nunique() <= _MANY_VALUES or not (example := suggested_bands(cells)):
            continue
        problem = InputError(
            f"The attribute {name} has {cells.nunique():,} values, which makes {len(sizes):,} groups, "
            f"{(sizes < FEW_ROWS).sum():,} of them under {FEW_ROWS} rows.",
            python=f"Cut it with bands={{{name!r}: [{example.split('=')[-1]}]}}, or keep all values with [].",
            command=f"Cut it with --bands '{example}', or keep every value with --bands '{name}='.",
        )
        if pd.to_numeric(cells, errors="coerce").min() not in (0, 1):
            raise problem
        notice(str(problem))  # numbers from 0 or 1 may well be codes


def make_features(data: Dataset, options: Options, cache: Path | None = None) -> FixedFeatures:
    """The data's own features, or a frozen encoder's, which are kept by row in the folder `cache`."""
    return FixedFeatures(options.recipe(data), data, cache, options.device, options.missing)


def make_learner(
    data: Dataset, options: Options, cache: Path | None = None, width: int | None = None
) -> Learner:
    """The user's estimator or function, or else our probe or network.

    `cache` is as for `make_features`, and `width` as for `Options.recipe`.
    """
    given = options.learner
    recipe = options.recipe(data, width)
    if given is None:
        _refuse_prose(data, options)
        if not parse_settings(recipe).is_probe:
            return Network(parse_settings(recipe), data, options.device, options.plugins, options.missing)
        return Probe(FixedFeatures(recipe, data, cache, options.device, options.missing))
    missing = () if data.from_frame else options.missing  # a DataFrame's cells reach their code as they are
    if not hasattr(given, "fit"):
        return Function(given, data, missing)
    if not (isinstance(data.inputs, Features) or (isinstance(data.inputs, Texts) and not options.encoders)):
        return Estimator(given, data, make_features(data, options, cache))
    reader = _inputs.reader_for(given, data, missing, from_arrays=data.name == "embeddings")
    if reader.form == "encoded":
        _refuse_prose(data, options)
        reader = replace(reader, missing=options.missing)
    doubt = _inputs.shifted_positions(given, data, list(reader.like))
    if doubt and "feature_columns" not in options.reading:
        raise InputError(doubt)
    return Estimator(given, data, reader)


def _refuse_prose(data: Dataset, options: Options) -> None:
    """As categories, texts that hardly ever repeat teach nothing."""
    names = data.columns.features
    many = max(len(data.y) / 2, _MANY_VALUES)
    is_prose = (holds_text(data.table[name]) and data.table[name].nunique() > many for name in names)
    if isinstance(data.inputs, Features) and all(is_prose):
        instead = ", in place of feature_columns" if "feature_columns" in options.reading else ""
        raise InputError(
            f"Most rows have a text of their own in {', '.join(names):.200}, and there is no other "
            f"feature. To train on it as prose, set text_column to {names[0]}{instead}."
        )
