"""A runs table as the forecaster reads it: arrays with a row a run."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.forecasting.response import log_counts
from shiftlens.groups import BINARY, MAX_GROUPS, Floats, Groups, Ints, checked, with_mean_one
from shiftlens.table.query import by_group, trained_counts

MAX_COUNT = 1e9
ASSUMED_TEST_COUNT = 500
LEAST_ERROR = 0.001  # keeps the probit of a collapsed run finite
_FEWEST_WEIGHTED = 2


@dataclass(frozen=True, eq=False)
class Measurements:
    groups: Groups
    rows: Ints  # each run's place in its table
    counts: Floats
    weights: Floats  # of a distinct sample in the loss, repeats included
    weighted: np.ndarray  # whether the run's weight_* columns are unequal
    group_accuracy: Floats  # NaN where not given
    summaries: Floats  # AA and WGA
    test_counts: Floats
    unfixed: Floats | None = None  # the groups' accuracies before the fix, if runs were scored after one

    @classmethod
    def of(cls, runs: pd.DataFrame) -> Self:
        groups = table.groups_of(runs)
        if len(groups) > MAX_GROUPS:
            raise InputError(f"These runs have {len(groups):,} groups, and forecasts take {MAX_GROUPS:,}.")
        if groups.is_binary:
            table.mix_of(runs)  # names a run with an empty class
        counts = checked_counts("counts", table.counts_of(runs), groups)
        accuracy = table.accuracies_of(runs)
        if not groups.is_binary and (lacking := np.isnan(accuracy).all(axis=1)).any():
            first, *_, last = groups.columns("acc")
            raise InputError(f"Run {lacking.argmax() + 1} has no accuracy by group; add {first} … {last}.")
        repeats = np.fmax(trained_counts(runs, groups) / np.maximum(counts, 1), 1)
        weights = np.where(counts > 0, with_mean_one(table.weights_of(runs), counts * repeats), 1)
        tested = table.test_counts_of(runs)
        unfixed = by_group(runs, groups, "unfixed")
        return cls(
            groups,
            np.arange(len(runs)),
            counts,
            repeats * weights,
            np.abs(np.log(weights)).max(axis=1) > 0.01,
            accuracy,
            np.column_stack(table.summaries_of(runs)),
            np.where(tested > 0, tested, ASSUMED_TEST_COUNT),
            None if np.isnan(unfixed).all() else unfixed,
        )

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: ArrayLike) -> Self:
        arrays = (field.name for field in fields(self) if isinstance(getattr(self, field.name), np.ndarray))
        return replace(self, **{name: getattr(self, name)[np.asarray(rows)] for name in arrays})

    @property
    def accuracy(self) -> Floats:
        """The groups, then AA and WGA."""
        return np.column_stack([self.group_accuracy, self.summaries])

    @property
    def sizes(self) -> Floats:
        return self.counts.sum(axis=1)

    @property
    def larger_half(self) -> np.ndarray:
        return self.sizes >= np.median(self.sizes)

    @property
    def vary_weights(self) -> bool:
        return bool(self.weighted.sum() >= _FEWEST_WEIGHTED)

    @property
    def fixed(self) -> bool:
        return self.unfixed is not None

    @cached_property
    def usual_test_counts(self) -> Floats:
        return np.median(self.test_counts, axis=0)

    @cached_property
    def summarised(self) -> np.ndarray:
        """The runs that give AA, and perhaps WGA, in place of the groups."""
        return np.asarray(np.isnan(self.group_accuracy).all(axis=1))

    @cached_property
    def measured(self) -> np.ndarray:
        """The groups that some run measured, alone or within its AA."""
        return np.asarray(~np.isnan(self.group_accuracy).all(axis=0) | self.summarised.any())

    @cached_property
    def scored(self) -> np.ndarray:
        """The groups that AA and WGA are over. The theory fills in any of four that no run measured."""
        return self.measured | (self.groups.is_binary and not self.fixed)

    @property
    def filled_in(self) -> np.ndarray:
        return self.scored & ~self.measured

    def distance(self, counts: Floats, weights: Floats | None = None) -> Floats:
        """To the nearest run, in log counts and weights. One k times as large is log k away."""
        squares = ((log_counts(counts)[:, None] - log_counts(self.counts)) ** 2).mean(axis=-1)
        if weights is not None:
            squares += ((np.log(weights)[:, None] - np.log(self.weights)) ** 2).mean(axis=-1) / 2
        return np.sqrt(squares.min(axis=-1))


def least_error(test_counts: ArrayLike) -> Floats:
    """What an error rate of 0 is read as, so that its probit is finite: half a test sample."""
    return np.clip(np.divide(0.5, test_counts), LEAST_ERROR, 0.25)


def probit_of(accuracy: Floats, test_counts: ArrayLike) -> Floats:
    least = least_error(test_counts)
    return ndtri(accuracy.clip(least, 1 - least))


def binomial_variance(probit: Floats, test_counts: Floats) -> Floats:
    """The binomial variance of a measured probit, kept finite where under one error is expected."""
    least = np.clip(1 / test_counts, LEAST_ERROR, 0.25)
    error = np.maximum(ndtr(-np.abs(probit)), least)
    return error * (1 - error) / test_counts * 2 * np.pi * np.exp(ndtri(error) ** 2)


def checked_counts(name: str, counts: Any, groups: Groups = BINARY) -> Floats:
    """Counts (..., groups), in group order or by name, that a classifier could be trained on."""
    counts = checked(name, groups.numbers(name, counts), 0, MAX_COUNT)
    by_class = counts.reshape(-1, *groups.shape).sum(axis=-1)
    if groups.shape[0] == 2 and (empty := (by_class == 0).any(axis=0)).any():
        raise InputError(f"Class {groups.classes[empty.argmax()]} is empty; both classes need samples.")
    if ((by_class >= 1).sum(axis=-1) < min(2, groups.shape[0])).any():
        raise InputError(f"{name} must be numbers of samples, not shares, and of at least two classes.")
    return counts
