"""A calibration's check on itself: fitted to its smaller runs, how far off is it on the larger ones?"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from shiftlens.forecasting.calibration import LEVEL, Calibration
from shiftlens.forecasting.measurements import Measurements

_LEAST_RATIO = 1.4  # of the typical sizes on the two sides
_TRUST_IN_INTERVALS = 8  # outcomes' worth


@dataclass(frozen=True)
class Backtest:
    """Errors are mean absolute errors of accuracy from 0 to 1, and NaN where the runs lack that measure."""

    fitted_runs: int
    fitted_up_to: int
    tested_runs: int
    tested_up_to: int
    adjusted_error: float
    worst_group_error: float
    coverage: float  # share of the measured AA and WGA inside their intervals
    widening: float  # the factor that this puts on the forecasts' doubt about the model

    @classmethod
    def of(cls, runs: Measurements, kinds: list[str]) -> Self | None:
        """None when the runs are all of about one size."""
        larger = _larger_runs(runs)
        if larger is None:
            return None
        fitted, tested = runs[~larger], runs[larger]
        forecast, low, high = Calibration.fit(fitted, kinds).summarise(tested.counts, tested.weights)[
            ..., :-1
        ]
        error = forecast - tested.accuracy
        reach = np.where(error > 0, forecast - low, high - forecast).clip(1e-3)
        # With a group missing from the test set there is no AA or WGA, and the groups stand in.
        scored = slice(-2) if np.isnan(error[:, -2:]).all() else slice(-2, None)
        misses = np.abs(error / reach)[:, scored]
        misses = misses[~np.isnan(misses)]
        squares = (misses.clip(max=2.5) * ndtri((1 + LEVEL) / 2)) ** 2
        return cls(
            fitted_runs=len(fitted),
            fitted_up_to=round(fitted.sizes.max()),
            tested_runs=len(tested),
            tested_up_to=round(tested.sizes.max()),
            adjusted_error=_mean_of_known(np.abs(error[:, -2])),
            worst_group_error=_mean_of_known(np.abs(error[:, -1])),
            coverage=float(np.mean(misses <= 1)),
            widening=max(
                1.0,
                float(np.sqrt((squares.sum() + _TRUST_IN_INTERVALS) / (len(squares) + _TRUST_IN_INTERVALS))),
            ),
        )

    def __str__(self) -> str:
        errors = {"AA": self.adjusted_error, "WGA": self.worst_group_error}
        known = [
            f"{100 * error:.1f} points of {name}" for name, error in errors.items() if not np.isnan(error)
        ]
        off = f"it was off by {' and '.join(known)} on average, and " if known else ""
        return (
            f"Back-test: fitted on the {_runs(self.fitted_runs)} of up to {self.fitted_up_to:,} samples and "
            f"asked about the {_runs(self.tested_runs)} of up to {self.tested_up_to:,}, {off}"
            f"{self.coverage:.0%} of the outcomes fell inside the {LEVEL:.0%} intervals."
        )


def _larger_runs(runs: Measurements) -> np.ndarray | None:
    """About the largest third, cut at a gap in size if there is one."""
    sizes = np.sort(np.log(runs.sizes))
    best, cut = -np.inf, None
    for first in range(1, len(sizes)):
        gap = sizes[first] - sizes[first - 1]
        merit = min(gap, 0.3) - abs(first / len(sizes) - 2 / 3)
        if gap > 1e-9 and merit > best and sizes[first:].mean() - sizes[:first].mean() > np.log(_LEAST_RATIO):
            best = merit
            cut = sizes[first] - gap / 2
    return None if cut is None else np.log(runs.sizes) > cut


def _mean_of_known(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count} runs"
