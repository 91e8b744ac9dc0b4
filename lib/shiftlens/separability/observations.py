"""What a runs table says about m₁ and m₂: its accuracies, their noise, and the theory's misfit to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import kl_div

from shiftlens import table
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Mix, checked
from shiftlens.theory.prediction import predict

Use = Literal["auto", "groups", "adjusted"]

QUANTITIES = [*table.ACCURACIES, "adjusted_accuracy", "worst_group_accuracy"]
_LEAST_NOISE = 0.001
_NOISE_OF_WHOLE_PERCENTS = 0.003


@dataclass(frozen=True, eq=False)
class Observations:
    """Arrays of shape (runs, 6), in the order of `QUANTITIES`."""

    mix: Mix
    measured: Floats  # NaN where not used
    test_count: Floats  # NaN where a binomial likelihood does not apply
    noise: Floats  # the standard deviation used in its place
    assumed_noise: float | None  # set if some accuracy came with no test count

    @classmethod
    def of(cls, runs: pd.DataFrame, use: Use, noise: float | None) -> Self:
        """From a checked runs table. `use` and `noise` are as for `estimate_separability`."""
        mix = table.mix_of(runs)
        groups = table.accuracies_of(runs)
        counts = table.test_counts_of(runs)
        measured = np.column_stack([groups, *table.summaries_of(runs)])
        has_groups = np.isfinite(groups).sum(axis=1) > 0
        if use == "auto":
            measured[has_groups, 4:] = np.nan
        elif use == "groups":
            measured[:, 4:] = np.nan
        elif use == "adjusted":
            measured[:, [0, 1, 2, 3, 5]] = np.nan
        else:
            raise InputError(f"use must be auto, groups or adjusted; got {use!r}.")
        if (unusable := np.isnan(measured).all(axis=1)).any():
            needed = "group accuracies" if use == "groups" else "adjusted accuracy over all four groups"
            raise InputError(f"Run {unusable.argmax() + 1} has no {needed}; remove it, or use auto.")

        if noise is None:
            in_whole_percents = not (np.abs(measured - measured.round(2)) > 1e-9).any()
            noise = _NOISE_OF_WHOLE_PERCENTS if in_whole_percents else _LEAST_NOISE
        noise = float(checked("noise", noise, 1e-6, 0.5))
        spread = np.full_like(measured, np.nan)
        spread[:, 4] = (
            np.sqrt(_variance(np.where(has_groups[:, None], groups, measured[:, [4]]), counts).sum(1)) / 4
        )
        spread[:, 5] = np.sqrt(_variance(measured[:, 5], counts.min(axis=1)))
        test_count = np.column_stack([counts, np.full((len(runs), 2), np.nan)])
        assumed = ~np.isnan(measured) & np.isnan(spread) & np.isnan(test_count)
        return cls(
            mix,
            measured,
            test_count,
            np.nan_to_num(spread, nan=noise),
            noise if assumed.any() else None,
        )

    @property
    def size(self) -> int:
        return int(self._used.sum())

    def thinned(self, most: int) -> Self:
        """At most `most` runs, evenly spread over the dependence between label and attribute."""
        order = np.argsort(np.abs(self.mix.dependence), kind="stable")
        keep = order[np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)]
        return type(self)(
            self.mix[keep], self.measured[keep], self.test_count[keep], self.noise[keep], self.assumed_noise
        )

    def predicted(self, m1: ArrayLike, m2: ArrayLike) -> Floats:
        """The theory's counterpart of `measured` for each (m₁, m₂), with shape (..., runs, 6)."""
        p = predict(self.mix, m1=np.asarray(m1)[..., None], m2=np.asarray(m2)[..., None])
        summaries = np.stack([p.adjusted_accuracy, p.worst_group_accuracy], axis=-1)
        return np.concatenate([p.group_accuracy, summaries], axis=-1)

    def misfit(self, m1: ArrayLike, m2: ArrayLike) -> Floats:
        """χ² for each (m₁, m₂): binomial deviance where test counts are known, else squared residuals."""
        predicted = self.predicted(m1, m2)[..., self._used]
        measured = self.measured[self._used]
        count = self.test_count[self._used]
        squares = ((measured - predicted) / self.noise[self._used]) ** 2
        return np.where(np.isnan(count), squares, deviance(measured, predicted, count)).sum(axis=-1)

    @cached_property
    def _used(self) -> np.ndarray:
        return ~np.isnan(self.measured)


def deviance(measured: Floats, predicted: Floats, count: Floats) -> Floats:
    """The binomial counterpart of a squared standardised residual. It allows accuracies of exactly 0 or 1."""
    inside = predicted.clip(1e-12, 1 - 1e-12)
    return 2 * count * (kl_div(measured, inside) + kl_div(1 - measured, 1 - inside))


def _variance(accuracy: Floats, count: Floats) -> Floats:
    smoothed = (accuracy * count + 1) / (count + 2)  # an accuracy of exactly 1 is not free of noise
    return smoothed * (1 - smoothed) / np.where(count > 0, count, np.nan)
