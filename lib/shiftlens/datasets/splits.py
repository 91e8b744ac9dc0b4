"""Dividing rows into splits. These draws have a fixed seed, so every run is evaluated on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shiftlens.datasets.base import TEST, TRAIN, UNKNOWN, UNUSED, VALIDATION, Dataset
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.groups import Ints


def default_split(y: Ints, a: Ints, unit: Ints | None = None) -> Ints:
    """60% of every group for training, 20% for validation and 20% for testing."""
    return deal(y * (a.max() + 2) + a, (0.6, 0.2, 0.2), unit)


def given_split(dataset: Dataset) -> Ints:
    """Without the splits that we made up: where the user gave none, every used row trains."""
    return dataset.split if dataset.split_given else np.where(dataset.split == UNUSED, UNUSED, TRAIN)


def deal(stratum: Ints, shares: Sequence[float], unit: Ints | None = None) -> Ints:
    """Each row's part, from 0, dividing every stratum in these shares and keeping a unit's rows together."""
    _, stratum, sizes = np.unique(stratum, return_inverse=True, return_counts=True)
    unit = np.arange(len(stratum)) if unit is None else np.unique(unit, return_inverse=True)[1]
    # A unit counts towards the rarest stratum among its rows, which is the hardest to spread evenly.
    rarest_first = np.argsort(sizes[stratum], kind="stable")
    unit_stratum = stratum[rarest_first[np.unique(unit[rarest_first], return_index=True)[1]]]
    random = np.random.default_rng(0)
    part = np.empty(len(unit_stratum), dtype=np.int64)
    for value in np.unique(unit_stratum):
        members = random.permutation(np.flatnonzero(unit_stratum == value))
        part[members] = np.searchsorted(
            np.cumsum(shares)[:-1], (np.arange(len(members)) + 0.5) / len(members)
        )
    return part[unit]


def without_train_only(split: Ints, train_only: np.ndarray, unit: Ints | None) -> Ints:
    """Those rows leave the held-out splits. They train, unless that could leak a unit's other rows."""
    is_misplaced = train_only & np.isin(split, (VALIDATION, TEST))
    return np.where(is_misplaced, TRAIN if unit is None else UNUSED, split)


def arrange_splits(dataset: Dataset, settings: DataSettings) -> Dataset:
    if dataset.draw_order is not None and (settings.test_per_group or settings.evaluate_on == "fold"):
        raise InputError(
            f"Samples of {dataset.name} share parts, so new splits would leak. "
            "Leave test_per_group out, and set evaluate_on to test or validation."
        )
    dataset = replace(dataset, split=without_train_only(dataset.split, dataset.train_only, dataset.unit))
    if settings.evaluate_on != "test":
        dataset = _spare_test_split(dataset, settings)
    if not dataset.rows(TEST).size:
        raise InputError(
            f"{dataset.name} has no {settings.evaluate_on} samples to evaluate on; "
            "change evaluate_on (test, validation or fold) or set test_per_group."
        )
    return dataset


def _spare_test_split(dataset: Dataset, settings: DataSettings) -> Dataset:
    if settings.evaluate_on == "validation":
        evaluated = dataset.rows(VALIDATION)
    else:
        rows = dataset.rows(TRAIN)
        unit = None if dataset.unit is None else dataset.unit[rows]
        fold = deal(dataset.group[rows], [1 / settings.folds] * settings.folds, unit)
        evaluated = rows[fold == settings.fold]
    split = np.where(dataset.split == TEST, UNUSED, dataset.split)
    split[evaluated] = TEST
    return replace(dataset, split=without_train_only(split, dataset.train_only, dataset.unit))


def hold_out(dataset: Dataset, test: int, validation: int = 0) -> Dataset:
    """Pool all splits and keep back this many samples of every group that has any."""
    split = np.where(dataset.split == UNUSED, UNUSED, TRAIN)
    unit = np.arange(len(split)) if dataset.unit is None else dataset.unit
    order = np.random.default_rng(0).permutation(len(split))
    group = np.where(dataset.train_only, UNKNOWN, dataset.scored_group)
    sizes = np.bincount(group[(split == TRAIN) & (group != UNKNOWN)])
    for held_split, wanted in ((TEST, test), (VALIDATION, validation)):
        for g in np.flatnonzero(sizes):
            left = order[(group[order] == g) & (split[order] == TRAIN)]
            if len(left) <= wanted:
                raise InputError(
                    f"In {dataset.name}, {dataset.groups.names[g]} has {len(left)} samples left, too few "
                    f"to hold out {wanted} and train; lower test_per_group or validation_per_group."
                )
            split[left[:wanted]] = held_split
        split[(split == TRAIN) & np.isin(unit, unit[split == held_split])] = UNUSED
    return replace(dataset, split=split, split_given=True)
