"""Datasets by name."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shiftlens.datasets.base import Dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.datasets.splits import arrange_splits, hold_out
from shiftlens.errors import InputError

Loader = Callable[[DataSettings], Dataset]
LOADERS: dict[str, Loader] = {}
_WITH_FIXED_COLUMNS: set[str] = set()


def register_dataset(name: str, *, fixed_columns: bool = False) -> Callable[[Loader], Loader]:
    """Decorate a function from `DataSettings` to a `Dataset`, to make it loadable as `name`.

    With `fixed_columns`, settings that name a column are refused, because the function would ignore them.
    """
    if fixed_columns:
        _WITH_FIXED_COLUMNS.add(name)

    def register(loader: Loader) -> Loader:
        LOADERS[name] = loader
        return loader

    return register


def loader_of(name: str) -> Loader:
    if name in LOADERS:
        return LOADERS[name]
    if ":" not in name:
        raise InputError(
            f"Unknown dataset {name!r}; choose from {', '.join(sorted(LOADERS))}, or give module:function."
        )
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"Cannot import the dataset {name!r} ({error}). Its file must be on PYTHONPATH or under plugins."
        ) from None


def load(settings: DataSettings) -> Dataset:
    """The dataset, arranged so that its `TEST` rows are the ones that `settings` asks to evaluate."""
    return arrange_splits(relabelled_and_held_out(loaded(settings), settings), settings)


def loaded(settings: DataSettings) -> Dataset:
    """What the dataset's own function returns."""
    named = [
        name
        for name, value in settings
        if value and name.endswith(("_column", "_columns", "split_by", "bands"))
    ]
    if named and settings.dataset in _WITH_FIXED_COLUMNS:
        raise InputError(
            f"{settings.dataset} has fixed columns. Leave {named[0]} out, or set dataset to image_table, "
            "feature_table or text_table for a table of your own."
        )
    dataset = loader_of(settings.dataset)(settings)
    if not isinstance(dataset, Dataset):
        raise InputError(f"The function of {settings.dataset} must return a Dataset; got {dataset!r:.60}.")
    return dataset


def relabelled_and_held_out(dataset: Dataset, settings: DataSettings) -> Dataset:
    """The dataset after `positive_label` and `test_per_group`."""
    if settings.positive_label is not None:
        dataset = _one_against_rest(dataset, settings.positive_label)
    if settings.test_per_group is not None and dataset.draw_order is None:
        dataset = hold_out(dataset, settings.test_per_group, settings.validation_per_group)
    return dataset


def _one_against_rest(dataset: Dataset, label: str) -> Dataset:
    if dataset.draw_order is not None:
        raise InputError(f"The classes of {dataset.name} are fixed; leave positive_label out.")
    if label not in dataset.class_names:
        raise InputError(f"positive_label {label!r} is not a class; choose from {list(dataset.class_names)}.")
    others = [name for name in dataset.class_names if name != label]
    y = (dataset.y == dataset.class_names.index(label)).astype(int)
    names = (others[0] if len(others) == 1 else f"not {label}", label)
    table = dataset.table
    if len(table) and len(others) > 1:
        table = table.assign(**{dataset.columns.label: np.array(names)[y]})
    return replace(dataset, y=y, class_names=names, table=table)
