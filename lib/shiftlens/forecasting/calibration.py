"""A response model fitted to runs, and the accuracies and intervals that follow from its draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from shiftlens.errors import SolverError
from shiftlens.forecasting.competition.model import CompetitionModel
from shiftlens.forecasting.flat import FlatModel, trend
from shiftlens.forecasting.luck import evaluation_luck
from shiftlens.forecasting.measurements import Measurements, least_error
from shiftlens.forecasting.response import Draws, ResponseModel
from shiftlens.groups import Floats, Groups, balanced_weights

LEVEL = 0.9
METRICS = ["adjusted_accuracy", "worst_group_accuracy", "overall_accuracy"]  # they follow the groups
_GROUPS_AT_ONCE = 2000
_BORROWED = 10  # samples that a fix's offsets for a group gain from its neighbours


def interval(draws: Floats) -> Floats:
    return np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=-1)


def quantities(groups: Groups) -> list[str]:
    return [*groups.columns("acc"), *METRICS]


def evened(probit: Floats, counts: Floats, measured_on: Floats, groups: Groups, scored: np.ndarray) -> Floats:
    """A fix evens out the classes of each attribute value, the better the more samples it is fitted on.

    `probit` is (sets, groups, draws), as a fix on `measured_on` samples would leave it, and not on `counts`.
    """
    error, then = (
        (1 / (sizes + _BORROWED)).reshape(-1, *groups.shape, 1).sum(axis=1, keepdims=True)
        for sizes in (counts, measured_on)
    )
    by_class = probit.reshape(len(counts), *groups.shape, -1)
    scored = scored.reshape(*groups.shape, 1)
    mean = (by_class * scored).sum(axis=1, keepdims=True) / np.maximum(scored.sum(axis=0), 1)
    return (mean + (by_class - mean) * np.sqrt(np.minimum(error / then, 1))).reshape(probit.shape)


@dataclass(frozen=True, eq=False)
class Calibration:
    runs: Measurements
    model: ResponseModel
    widening: float = 1.0  # of the doubt
    mix: Floats | None = None  # that overall accuracy is under; by default, each training set's own

    @classmethod
    def fit(cls, runs: Measurements, kinds: list[str]) -> Self:
        """`kinds` are the learners that the theory may assume."""
        if trend(runs) == "flat" and not runs.summarised.any():
            return cls(runs, FlatModel(runs))
        theory = None
        if runs.groups.is_binary and not runs.fixed:
            from shiftlens.forecasting.binary.ensemble import Ensemble  # it loads Numba, which is slow

            theory = Ensemble.fit(runs, kinds)
        if theory is None and runs.summarised.any():
            raise SolverError(f"The fit to these {len(runs)} runs did not settle; add accuracies by group.")
        return cls(runs, theory or CompetitionModel(runs))

    @property
    def is_flat(self) -> bool:
        return isinstance(self.model, FlatModel)

    @cached_property
    def unfixed(self) -> Self:
        """Of the same runs as they were before their fix, if they had one."""
        if (before := self.runs.unfixed) is None:
            return self
        scored = before[:, self.runs.scored]
        summaries = np.column_stack([scored.mean(axis=1), scored.min(axis=1)])
        runs = replace(self.runs, group_accuracy=before, summaries=summaries, unfixed=None)
        # It is asked about today's data, so the largest runs count, however uneven their groups are.
        worth = 2 * (runs.sizes / runs.sizes.max()) ** 2
        return replace(self, runs=runs, model=CompetitionModel(runs, worth))

    @cached_property
    def _luck(self) -> Floats:
        counts = self.runs.counts[self.runs.larger_half].mean(axis=0, keepdims=True)
        weights = np.ones_like(counts) if self.runs.fixed else balanced_weights(counts)
        draws = self.model.draw(counts, weights, doubt=False)
        return evaluation_luck(self.runs, counts[0], draws.centre[0].mean(axis=-1), draws.noise.shape[-1])

    def draw(
        self, counts: Floats, weights: Floats | None, test_counts: Floats | None = None, *, doubt: bool = True
    ) -> Draws:
        weights = np.ones_like(counts) if weights is None else np.broadcast_to(weights, counts.shape)
        draws = self.model.draw(counts, weights, test_counts, doubt=doubt)
        # The fit absorbed the luck of the runs' test set, which a fresh one does not share.
        centre = draws.centre if test_counts is None else draws.centre - self._luck
        if test_counts is not None and self.runs.fixed:
            centre = evened(centre, counts, self.runs.counts.max(axis=0), self.runs.groups, self.runs.scored)
        return Draws(centre, draws.noise, self.widening * draws.doubt)

    def accuracies(self, probit: Floats, counts: Floats) -> Floats:
        """From probits (sets, groups, draws), the groups' accuracies followed by `METRICS`."""
        accuracy = ndtr(probit)
        scored = self.runs.scored
        shares = self.shares(counts)[..., None, :]
        known = accuracy[:, scored]
        summaries = known.mean(axis=1, keepdims=True), known.min(axis=1, keepdims=True), shares @ accuracy
        return np.concatenate([np.where(scored[:, None], accuracy, np.nan), *summaries], axis=1)

    def shares(self, counts: Floats) -> Floats:
        """The scored groups' parts in overall accuracy."""
        mix = ((counts if self.mix is None else self.mix) + 1e-12) * self.runs.scored
        return mix / mix.sum(axis=-1, keepdims=True)

    def summarise(
        self, counts: Floats, weights: Floats | None = None, test_counts: Floats | None = None
    ) -> Floats:
        """The forecast and the low and high ends of its interval, (3, sets, quantities)."""
        summary = np.empty((3, len(counts), counts.shape[1] + len(METRICS)))
        weights = np.broadcast_to(1.0 if weights is None else weights, counts.shape)
        size = _GROUPS_AT_ONCE // counts.shape[1]
        for rows in (slice(start, start + size) for start in range(0, len(counts), size)):
            draws = self.draw(counts[rows], weights[rows], test_counts)
            expected = self.accuracies(draws.centre + draws.noise, counts[rows]).mean(axis=-1)
            low, high = interval(self.accuracies(draws.centre + draws.noise + draws.doubt, counts[rows]))
            summary[:, rows] = expected, np.minimum(low, expected), np.maximum(high, expected)
        # The fit read no error, or no success, as half of one, so an interval that gets so far includes none.
        sizes = self.runs.usual_test_counts if test_counts is None else test_counts
        half = least_error(np.r_[sizes, sizes.sum(), sizes.min(), sizes.sum()])
        summary[1, summary[1] <= half] = 0
        summary[2, summary[2] >= 1 - half] = 1
        return summary

    def table(
        self, counts: Floats, weights: Floats | None = None, test_counts: Floats | None = None
    ) -> pd.DataFrame:
        """A row for each set of counts: those, and every quantity with its `_low` and `_high`."""
        groups = self.runs.groups
        summary = self.summarise(counts, weights, test_counts)
        whole = counts.astype(np.int64) if (counts % 1 == 0).all() else counts
        columns = [name + end for end in ("", "_low", "_high") for name in quantities(groups)]
        return pd.DataFrame(whole, columns=groups.columns("n")).join(
            pd.DataFrame(np.hstack([*summary]), columns=columns)
        )
