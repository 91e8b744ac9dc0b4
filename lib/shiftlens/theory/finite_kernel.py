"""Compiled solver of the finite-sample equations. `finite.py` states them and checks the inputs.

The unknowns are x = (θ₁, θ₂, b, log r, log V), with r² = q − ‖θ‖² the part of ‖w‖² that fits noise.
"""

import math

import numpy as np
from numba import njit

from shiftlens.groups import Floats

_kernel = njit(cache=True, nogil=True, error_model="numpy")


@_kernel
def _proximal(u: float, pull: float) -> float:
    """The e that solves e = u + pull·σ(−e)."""
    if u + pull / 2 < 0:
        side, u = -1.0, -u - pull
    else:
        side = 1.0
    # The equation is concave for e ≥ 0, so Newton's steps rise to the root without overshooting.
    e = max(u, 0.0)
    for _ in range(200):
        p = 1 / (1 + math.exp(e))
        step = (u + pull * p - e) / (1 + pull * p * (1 - p))
        e += step
        if step <= 1e-7 * (e - u):
            break
    return side * e


@_kernel
def _moments(mean: float, spread: float, v: float, weight: float, out: Floats) -> None:
    """Rows E[g], E[g²], E[h]; columns the value and its derivatives in `mean`, `spread` and `v`.

    g is the loss's slope at e, and h its curvature damped by v. Integrating over e, not u, needs no root per
    node, and an even grid in e stays exact for nearly separable data, where Gauss-Hermite misses the bend.
    """
    pull = v * weight
    centre = mean - spread * min(spread, max(mean, 0.0) / spread)  # where the loss has its mass
    e = _proximal(centre - 6.5 * spread, pull)
    steepest = min(max(_proximal(centre - 3 * spread, pull), 0.0), _proximal(centre + 3 * spread, pull))
    step = min(0.6, 0.8 * spread / (1 + pull / (2 + 2 * math.cosh(steepest))))
    out[:] = 0.0
    for _ in range(100_000):
        p = 1 / (1 + math.exp(e))
        g = weight * p
        stretch = 1 + v * g * (1 - p)
        xi = (e - v * g - mean) / spread
        mass = math.exp(-xi * xi / 2) * stretch * step / (spread * math.sqrt(2 * math.pi))
        h = g * (1 - p) / stretch
        bend = -h * (1 - 2 * p) / stretch**2
        for row, (value, slope) in enumerate(((g, -h), (g * g, -2 * g * h), (h, bend))):
            out[row, 0] += mass * value
            out[row, 1] += mass * slope
            out[row, 2] += mass * slope * xi
            out[row, 3] += mass * slope * g
        out[2, 3] -= mass * h * h
        if not mass * g > 1e-11 * out[0, 0]:
            return
        e += step
    out[:] = np.nan


@_kernel
def _equations(x: Floats, groups: Floats, d: float, l2: float, system: Floats, moments: Floats) -> float:
    """Fill `system` with the Jacobian and, last column, the residuals. Returns the residuals' length.

    A row of `groups` is y·(μ_g, 1), the count and the weight.
    """
    r, v = math.exp(x[3]), math.exp(x[4])
    spread = math.sqrt(x[0] ** 2 + x[1] ** 2 + r * r)
    # Sums over groups of: g·μ (two), g in class 0, g in class 1, g², h. Each as a gradient, then its value.
    sums = np.zeros((6, 6))
    for k in range(4):
        first, second, y, count, weight = groups[k]
        if count * weight == 0:
            moments[k] = 0.0
            continue
        _moments(first * x[0] + second * x[1] + y * x[2], spread, v, weight, moments[k])
        for total, row, factor in (
            (0, 0, first), (1, 0, second), (2 + k // 2, 0, 1.0), (4, 1, 1.0), (5, 2, 1.0)
        ):  # fmt: skip
            value, by_mean, by_spread, by_v = moments[k, row]
            scale = count * factor
            sums[total, 0] += scale * (by_mean * first + by_spread * x[0] / spread)
            sums[total, 1] += scale * (by_mean * second + by_spread * x[1] / spread)
            sums[total, 2] += scale * by_mean * y
            sums[total, 3] += scale * by_spread * r * r / spread
            sums[total, 4] += scale * by_v * v
            sums[total, 5] += scale * value
    damping = l2 + sums[5, 5]
    for j in range(6):
        system[0, j] = -sums[0, j] * v / d / spread
        system[1, j] = -sums[1, j] * v / d / spread
        system[2, j] = sums[2, j] / sums[2, 5] - sums[3, j] / sums[3, 5]
        system[3, j] = -sums[4, j] / sums[4, 5] / 2
        system[4, j] = sums[5, j] / damping
    for i in range(2):
        system[i, 4] += system[i, 5]
        system[i, i] += 1 / spread
        system[i, 5] += x[i] / spread
        system[i, 0] -= system[i, 5] * x[0] / spread**2
        system[i, 1] -= system[i, 5] * x[1] / spread**2
        system[i, 3] -= system[i, 5] * r * r / spread**2
    system[3, 3] += 1
    system[3, 4] -= 1
    system[4, 4] += 1
    system[2, 5] = math.log(sums[2, 5] / sums[3, 5])
    system[3, 5] = x[3] - x[4] - math.log(sums[4, 5] / d) / 2
    system[4, 5] = x[4] + math.log(damping / d)
    length = 0.0
    for i in range(5):
        # A strong signal makes its equation steep, and unscaled it would veto every useful step.
        length += (system[i, 5] / (1 + groups[0, i] ** 2 if i < 2 else 1.0)) ** 2
    return math.sqrt(length)


@_kernel
def _eliminate(system: Floats) -> None:
    """Gauss-Jordan in place; the last column becomes the solution. LAPACK's call costs more than this."""
    for i in range(5):
        pivot = i
        for k in range(i + 1, 5):
            if abs(system[k, i]) > abs(system[pivot, i]):
                pivot = k
        scale = system[pivot, i]
        for j in range(6):
            system[pivot, j], system[i, j] = system[i, j], system[pivot, j] / scale
        for k in range(5):
            factor = system[k, i] * (k != i)
            for j in range(6):
                system[k, j] -= factor * system[i, j]


@_kernel
def _newton(x: Floats, groups: Floats, d: float, l2: float, moments: Floats) -> bool:
    system, step, trial = np.empty((5, 6)), np.empty(5), np.empty(5)
    length = _equations(x, groups, d, l2, system, moments)
    for _ in range(30):
        _eliminate(system)
        spread = math.sqrt(x[0] ** 2 + x[1] ** 2 + math.exp(2 * x[3]))
        reach = max(math.hypot(system[0, 5], system[1, 5]) / spread, abs(system[3, 5]), abs(system[4, 5]) / 2)
        for i in range(5):
            step[i] = system[i, 5] / max(1.0, reach)
        if length < 1e-5 and reach < 1e-4:
            for i in range(5):
                x[i] -= step[i]
            return True
        for halvings in range(7):
            for i in range(5):
                trial[i] = x[i] - step[i] / 2**halvings
            new_length = _equations(trial, groups, d, l2, system, moments)
            if new_length < length:
                break
        else:
            return False
        length = new_length
        for i in range(5):
            x[i] = trial[i]
    return False


@_kernel
def _start(x: Floats, groups: Floats, d: float, l2: float) -> None:
    """A rough solution from the loss's quadratic approximation. It is exact as l2 grows."""
    n00, n01, n10, n11 = groups[:, 3] * groups[:, 4]
    negative, positive = n00 + n01, n10 + n11
    curvature = negative * positive / (negative + positive)
    root1, root2 = groups[0, 0], groups[0, 1]
    stiffness = l2 + curvature * (1 + root1**2)
    x[0] = 2 * curvature * root1 / stiffness
    x[1] = 2 * curvature * root2 * (n11 / positive - n01 / negative) / (stiffness + curvature * root2**2)
    x[2] = math.log(positive / negative)
    x[3] = math.log(math.sqrt(d * curvature) / (stiffness + d / 4))
    x[4] = math.log(d / (l2 + curvature / 2))


@_kernel
def solve(groups: Floats, d: Floats, l2: Floats) -> tuple[Floats, Floats]:
    """The unknowns of each setting, NaN where it failed, and its groups' moments.

    Where Newton's method fails from a cold start, it follows the solution down from a strong penalty.
    """
    unknowns, moments = np.empty((len(d), 5)), np.empty((len(d), 4, 3, 4))
    for i in range(len(d)):
        x = unknowns[i]
        _start(x, groups[i], d[i], l2[i])
        if _newton(x, groups[i], d[i], l2[i], moments[i]):
            continue
        penalty = l2[i]
        for first, second, _, count, weight in groups[i]:
            penalty += count * weight * (1 + first**2 + second**2) + d[i] * weight
        _start(x, groups[i], d[i], penalty)
        ratio = 8.0
        while penalty > l2[i] and ratio > 1.001:
            trial, lower = x.copy(), max(penalty / ratio, l2[i])
            if _newton(trial, groups[i], d[i], lower, moments[i]):
                penalty, ratio = lower, min(8.0, ratio**2)
                for j in range(5):
                    x[j] = trial[j]
            else:
                ratio = math.sqrt(ratio)
        if penalty > l2[i]:
            x[:] = np.nan
    return unknowns, moments
