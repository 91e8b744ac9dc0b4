"""Drawing a training set with a given mix from a dataset's training split."""

from functools import lru_cache

import numpy as np

from shiftlens.datasets.base import TRAIN, Dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.groups import Ints


def training_rows(dataset: Dataset, settings: DataSettings, seed: int) -> Ints:
    """The rows to train on. With `repeats`, a group that is too small is used whole as often as it fits.

    Under one seed, a larger draw of a group contains the smaller one.
    """
    counts = training_counts(dataset, settings)
    if counts is None:
        return _own_mix(dataset, settings, seed)
    orders = zip(draw_orders(dataset, seed), counts, strict=True)
    return np.concatenate(
        [rows[:count] if count <= len(rows) else np.resize(rows, count) for rows, count in orders]
    )


@lru_cache(maxsize=8)
def draw_orders(dataset: Dataset, seed: int) -> list[Ints]:
    """Each group's training rows, in the order that this seed draws them."""
    random = np.random.default_rng(seed)
    if dataset.draw_order is not None:
        return dataset.draw_order(random)
    return [random.permutation(rows) for rows in dataset.training_rows_by_group]


def training_counts(dataset: Dataset, settings: DataSettings) -> Ints | None:
    """The group counts that `settings` asks for, checked against the data; None if it sets no mix."""
    available = np.array([len(rows) for rows in dataset.training_rows_by_group])
    names = dataset.groups.names
    mix = settings.mix()
    if mix is not None:
        if not dataset.groups.is_binary:
            raise InputError(
                f"A mix of shares needs two classes and two attribute values, but {dataset.name} has "
                f"{len(names)} groups; give counts."
            )
        wanted = mix.shares > 0
        most = int((available[wanted] / mix.shares[wanted]).min().round(6))
        counts = mix.counts(settings.n or most or int(available.sum()) or 4)
    elif settings.counts is not None:
        counts = np.array(settings.counts)
    elif settings.n is not None and dataset.draw_order is not None:
        counts = np.bincount(np.arange(settings.n) % len(names), minlength=len(names))
    else:
        return None
    _check_counts(dataset, counts, available, settings.repeats)
    return counts


def _check_counts(dataset: Dataset, counts: Ints, available: Ints, repeats: bool) -> None:
    names = dataset.groups.names
    if len(counts) != len(names):
        raise InputError(
            f"counts needs {len(names)} numbers, for {', '.join(names):.300}; got {len(counts)}."
        )
    if not available.any():
        raise InputError(
            f"The training split of {dataset.name} has no attribute labels, so it has no mix to set."
        )
    for name, count, size in zip(names, counts, available, strict=True):
        if count > size and not (repeats and size):
            fix = "Ask for fewer, or set repeats to true." if size else "Ask for none."
            raise InputError(f"In {dataset.name}, {name} has {size} training samples, not {count}. {fix}")
    by_class = (
        counts if dataset.grouping == "attribute" else counts.reshape(len(dataset.class_names), -1).sum(1)
    )
    if np.count_nonzero(by_class) < (1 if dataset.grouping == "attribute" else 2):
        raise InputError(f"The counts {counts.tolist()} leave fewer than two classes to train on.")


def _own_mix(dataset: Dataset, settings: DataSettings, seed: int) -> Ints:
    rows = dataset.rows(TRAIN)
    if settings.n is not None and len(rows):
        if settings.n > len(rows) and not settings.repeats:
            raise InputError(
                f"{dataset.name} has {len(rows)} training samples, not {settings.n}. "
                "Ask for fewer, or set repeats to true."
            )
        # Evenly spaced picks from rows sorted by group and class keep each within one sample of its share.
        rows = np.random.default_rng(seed).permutation(rows)
        rows = rows[np.lexsort((dataset.y[rows], dataset.group[rows]))]
        rows = rows[(2 * np.arange(settings.n) + 1) * len(rows) // (2 * settings.n)]
    if len(np.unique(dataset.y[rows])) < 2:
        raise InputError(
            f"The {len(rows)} training samples of {dataset.name} hold fewer than two classes; "
            "check n and the splits."
        )
    return rows
