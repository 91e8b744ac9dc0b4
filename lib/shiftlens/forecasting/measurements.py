"""A runs table as the forecaster reads it: counts, and up to four measured probits a run. And back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, softmax

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.forecasting.priors import LEAST_ERROR
from shiftlens.groups import BINARY, Floats, Mix, checked
from shiftlens.table.query import trained_counts

OUTCOMES = [*table.ACCURACIES, "adjusted_accuracy", "worst_group_accuracy"]
MAX_COUNT = 1e9
ASSUMED_TEST_COUNT = 500
_SOFT_MINIMUM = 0.05  # in probits; seed noise blurs which group is worst by about this much


@dataclass(frozen=True, eq=False)
class Measurements:
    """Arrays with a row a run. `accuracy` is the four groups, then AA and WGA, with NaN where not given."""

    counts: Floats
    accuracy: Floats
    test_counts: Floats
    repeats: Floats  # how often a group's distinct samples were drawn, on average

    @classmethod
    def of(cls, runs: pd.DataFrame) -> Self:
        table.mix_of(runs)
        accuracy = np.column_stack([table.accuracies_of(runs), *table.summaries_of(runs)])
        given = table.test_counts_of(runs)
        counts = checked_counts("counts", table.counts_of(runs))
        repeats = np.fmax(trained_counts(runs) / np.maximum(counts, 1), 1)
        return cls(counts, accuracy, np.where(given > 0, given, ASSUMED_TEST_COUNT), repeats)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: ArrayLike) -> Self:
        rows = np.asarray(rows)
        return type(self)(self.counts[rows], self.accuracy[rows], self.test_counts[rows], self.repeats[rows])

    @property
    def sizes(self) -> Floats:
        return self.counts.sum(axis=1)

    @cached_property
    def usual_test_counts(self) -> Floats:
        return np.median(self.test_counts, axis=0)

    @cached_property
    def summarised(self) -> np.ndarray:
        """The runs that give AA, and perhaps WGA, in place of the groups."""
        return np.asarray(np.isnan(self.accuracy[:, :4]).all(axis=1))

    @cached_property
    def probit(self) -> Floats:
        """Shape (runs, 4): the groups, or for a summarised run AA and WGA. NaN fills what is missing."""
        measured = self.accuracy[:, :4].copy()
        measured[self.summarised, :2] = self.accuracy[self.summarised, 4:]
        least = least_error(self.test_counts)
        return ndtri(measured.clip(least, 1 - least))

    def residuals(self, probit: Floats) -> tuple[Floats, Floats]:
        """Measured less modelled, zero where missing, and the model's derivative in the four `probit`s."""
        modelled, derivative = probit.copy(), np.tile(np.eye(4), (len(self), 1, 1))
        groups = probit[self.summarised].clip(-5, 5)
        adjusted = ndtri(ndtr(groups).mean(axis=1))
        worst = softmax(-groups / _SOFT_MINIMUM, axis=1)
        modelled[self.summarised, 0] = adjusted
        modelled[self.summarised, 1] = (worst * groups).sum(axis=1)
        derivative[self.summarised, 0] = np.exp((adjusted[:, None] ** 2 - groups**2) / 2) / 4
        derivative[self.summarised, 1] = worst
        missing = np.isnan(self.probit)
        derivative[missing] = 0
        return np.where(missing, 0, self.probit - modelled), derivative


def least_error(test_counts: Floats) -> Floats:
    """What an error rate of 0 is read as, so that its probit is finite: half a test sample."""
    return np.clip(0.5 / test_counts, LEAST_ERROR, 0.25)


def binomial_variance(probit: Floats, test_counts: Floats) -> Floats:
    """The binomial variance of a measured probit, kept finite where under one error is expected."""
    least = np.clip(1 / test_counts, LEAST_ERROR, 0.25)
    error = np.maximum(ndtr(-np.abs(probit)), least)
    return error * (1 - error) / test_counts * 2 * np.pi * np.exp(ndtri(error) ** 2)


def checked_counts(name: str, counts: ArrayLike | Mapping[str, Any]) -> Floats:
    counts = checked(name, BINARY.numbers(name, counts), 0, MAX_COUNT)
    Mix.from_counts(counts)  # refuses an empty class
    if (counts.reshape(-1, 2, 2).sum(axis=-1) < 1).any():
        raise InputError(f"{name} must be numbers of samples, not shares; a class has less than one sample.")
    return counts


def forecast_table(counts: Floats, summary: Floats) -> pd.DataFrame:
    """From the forecast and its interval's two ends, (3, sets, 6)."""
    whole = counts.astype(np.int64) if (counts % 1 == 0).all() else counts
    columns = dict(zip(table.COUNTS, whole.T, strict=True))
    for suffix, values in zip(("", "_low", "_high"), summary, strict=True):
        columns |= {name + suffix: column for name, column in zip(OUTCOMES, values.T, strict=True)}
    return pd.DataFrame(columns)
