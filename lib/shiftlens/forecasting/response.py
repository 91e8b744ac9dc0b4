"""The seam between a model of how a learner responds to its data, and all that forecasts and plans do.

A model speaks in probits: a group's accuracy is Φ(probit). Weights are per sample, with a mean of 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import chdtri

from shiftlens.groups import Floats

TAIL_DEGREES = 5  # of a run's Student-t error, so that one collapsed run does not steer a fit


@dataclass(frozen=True, eq=False)
class Draws:
    """Probits of shape (sets, groups, draws), in three parts that add up to what a run measures."""

    centre: Floats
    noise: Floats  # of the seed and the test set
    doubt: Floats  # about the model


class ResponseModel(Protocol):
    """Fitted to runs. Its draws are fixed, so that forecasts repeat and are smooth in the counts."""

    def draw(
        self, counts: Floats, weights: Floats, test_counts: Floats | None = None, *, doubt: bool = True
    ) -> Draws:
        """For arrays (sets, groups). With `test_counts`, with that test set's noise, not the runs'."""

    @property
    def kinds(self) -> Sequence[str]:
        """The kinds of learner that explain the runs, the most probable first."""


def standard_draws(random: np.random.Generator, rows: int, draws: int) -> Floats:
    """Half of the draws, with exactly unit covariance if there are enough of them. See `mirrored`."""
    half = random.standard_normal((rows, draws // 2))
    if 2 * rows > half.shape[1]:
        return half / np.sqrt((half**2).mean(axis=1, keepdims=True))
    return np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half).astype(float, copy=False)


def heavy_tails(random: np.random.Generator, size: int) -> Floats:
    """Factors that make normal draws Student-t ones."""
    return np.sqrt(TAIL_DEGREES / chdtri(TAIL_DEGREES, (random.permutation(size) + 0.5) / size))


def mirrored(half: Floats) -> Floats:
    """Each draw followed by its opposite, so that any even stretch has mean zero."""
    return np.stack([half, -half], axis=-1).reshape(*half.shape[:-1], -1)


def log_counts(counts: Floats) -> Floats:
    return np.log(counts + 2)


def shares_of(values: Floats) -> Floats:
    return values / values.sum(axis=-1, keepdims=True)


def bend(x: Floats) -> Floats:
    """Like |x|, but smooth."""
    return np.sqrt(1 + x * x) - 1
