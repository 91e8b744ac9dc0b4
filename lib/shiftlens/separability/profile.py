"""The global search over m₁ and m₂: the least misfit at each m₂, its dips, and the region that fits.

Adjusted accuracy is not monotone in m₂, so a local fit can miss a second answer that is just as good.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.signal on first use, which spares every other command its slow import
from scipy.optimize.elementwise import find_minimum, find_root

from shiftlens.groups import Floats

Misfit = Callable[[Floats, Floats], Floats]

M1_SCAN = (0.002, 100.0)
M2_SCAN_LIMIT = 1000.0
_M2_OFFSET = 0.05  # m₂ is scanned as log(m₂ + offset), which reaches 0
_LOG_M1 = np.log(np.geomspace(M1_SCAN[0], M1_SCAN[1], 24))
_LOG_M2 = np.linspace(np.log(_M2_OFFSET), np.log(M2_SCAN_LIMIT + _M2_OFFSET), 100)
_TOLERANCE = {"xatol": 1e-6, "xrtol": 0.0}


@dataclass(frozen=True)
class Region:
    """Where the misfit is under a ceiling. An end that runs off the scan is 0 or infinity."""

    solutions: list[tuple[float, float]]  # (m₁, m₂) at each dip, the best first
    m1: tuple[float, float]
    m2: tuple[float, float]
    typical_m1: float
    connected: bool


class Profile:
    """The least `misfit(m1, m2)` over m₁ at each m₂ of a scan, with its dips refined."""

    def __init__(self, misfit: Misfit) -> None:
        self._misfit = lambda log_m1, log_m2: misfit(np.exp(log_m1), _m2(log_m2))
        values = self._least(_LOG_M2)
        dips = scipy.signal.find_peaks(-values, prominence=1e-6)[0]
        refined = _minimum(self._least, _LOG_M2, dips) if len(dips) else np.empty(0)
        self._log_m2 = np.union1d(_LOG_M2, refined)
        self._log_m1, self._values = self._best_m1(self._log_m2)

    @property
    def least_misfit(self) -> float:
        return float(self._values.min())

    def region(self, allowance: float) -> Region:
        """Where the misfit is at most `allowance` above its least value."""
        ceiling = self.least_misfit + allowance
        inside = self._values <= ceiling
        crossings = np.flatnonzero(inside[:-1] != inside[1:])
        edges = _crossing(self._least, self._log_m2[crossings], self._log_m2[crossings + 1], ceiling)
        ends = np.sort(np.concatenate([edges, self._log_m2[[0, -1]][inside[[0, -1]]]]))
        within = np.linspace(ends[::2], ends[1::2], 17).ravel()

        walled = np.pad(-self._values, 1, constant_values=-np.inf)
        dips = [
            dip for dip in scipy.signal.find_peaks(walled, prominence=allowance / 10)[0] - 1 if inside[dip]
        ]
        # Dips that the data cannot tell apart are listed from the smallest m₂.
        dips.sort(key=lambda dip: round(float(self._values[dip] - self.least_misfit) / allowance, 2))
        return Region(
            solutions=[(float(np.exp(self._log_m1[dip])), float(_m2(self._log_m2[dip]))) for dip in dips],
            m1=self._m1_range(np.union1d(within, self._log_m2[inside]), ceiling),
            m2=(0.0 if inside[0] else float(_m2(ends[0])), np.inf if inside[-1] else float(_m2(ends[-1]))),
            typical_m1=float(np.exp(np.median(self._log_m1[inside]))),
            connected=len(ends) == 2,
        )

    def _least(self, log_m2: Floats) -> Floats:
        return self._best_m1(log_m2)[1]

    def _best_m1(self, log_m2: Floats) -> tuple[Floats, Floats]:
        lowest = self._misfit(_LOG_M1, log_m2[..., None]).argmin(axis=-1)
        log_m1 = _minimum(self._misfit, _LOG_M1, lowest, log_m2)
        return log_m1, self._misfit(log_m1, log_m2)

    def _m1_range(self, log_m2: Floats, ceiling: float) -> tuple[float, float]:
        log_m1, values = self._best_m1(log_m2)
        log_m1, log_m2 = log_m1[values <= ceiling], log_m2[values <= ceiling]
        low, high = (
            _crossing(self._misfit, log_m1, np.full_like(log_m1, end), ceiling, log_m2)
            for end in _LOG_M1[[0, -1]]
        )
        return (
            0.0 if np.isnan(low).any() else float(np.exp(low.min())),
            np.inf if np.isnan(high).any() else float(np.exp(high.max())),
        )


def _m2(log_m2: Floats) -> Floats:
    return np.maximum(np.exp(log_m2) - _M2_OFFSET, 0.0).round(10)


def _minimum(function: Callable[..., Floats], grid: Floats, lowest: np.ndarray, *args: Floats) -> Floats:
    """Refine the grid points `lowest` between their neighbours. One at the grid's end stays there."""
    middle = lowest.clip(1, len(grid) - 2)
    bracket = (grid[middle - 1], grid[middle], grid[middle + 1])
    found = find_minimum(function, bracket, args=args, tolerances=_TOLERANCE, maxiter=40)
    return np.where((lowest == middle) & np.isfinite(found.x), found.x, grid[lowest])


def _crossing(
    function: Callable[..., Floats], start: Floats, end: Floats, level: float, *args: Floats
) -> Floats:
    """Where `function` passes `level` between each start and end; NaN if it does not."""
    if not len(start):
        return start
    bracket = (np.minimum(start, end), np.maximum(start, end))
    return find_root(lambda x, *rest: function(x, *rest) - level, bracket, args=args, tolerances=_TOLERANCE).x
