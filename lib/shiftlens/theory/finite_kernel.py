"""Compiled solver of the finite-sample equations. `finite.py` states them and checks the inputs.

The unknowns are x = (θ₁, θ₂, b, log r, log D), with r² = q − ‖θ‖² the part of q that fits noise.
"""

import math

import numpy as np

from shiftlens.groups import Floats
from shiftlens.theory.compiling import compiled

Problem = tuple[Floats, Floats, Floats]  # counts, weights, and rows (m₁, m₂, dimensions, variance) by band


@compiled
def _proximal(u: float, pull: float) -> float:
    """The e that solves e = u + pull·σ(−e)."""
    if u + pull / 2 < 0:
        side = -1.0
        u = -u - pull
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


@compiled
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


@compiled
def _learned(spectrum: Floats, ridge: float) -> Floats:
    """Rows Σ·s and Σ·s², then their derivatives in −log `ridge`, of the bands' m₁, m₂ and dimensions.

    s is the share of a band that the penalty lets through. The sums start above zero so that they can divide.
    """
    totals = np.full((4, 3), 1e-100)
    for band in range(len(spectrum)):
        s = spectrum[band, 3] / (spectrum[band, 3] + ridge)
        for row, factor in enumerate((s, s * s, s * (1 - s), 2 * s * s * (1 - s))):
            for column in range(3):
                totals[row, column] += spectrum[band, column] * factor
    return totals


@compiled
def _equations(x: Floats, problem: Problem, l2: float, system: Floats, moments: Floats) -> float:
    """Fill `system` with the Jacobian and, last column, the residuals. Returns the residuals' length."""
    counts, weights, spectrum = problem
    r, curvature = math.exp(x[3]), math.exp(x[4])
    spread = math.sqrt(x[0] ** 2 + x[1] ** 2 + r * r)
    once, twice, once_slope, twice_slope = _learned(spectrum, l2 / curvature)
    for i in range(3):
        once_slope[i] /= once[i]
        twice_slope[i] /= 2 * twice[i]
    root1 = once[0] / math.sqrt(twice[0])
    root2 = once[1] / math.sqrt(twice[1])
    v = once[2] / curvature
    # Sums over groups of: g, g·y·a, g in class 0, g in class 1, g², h. Each as a gradient, then its value.
    sums = np.zeros((6, 6))
    for k, (y, agrees) in enumerate(((-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0), (1.0, 1.0))):
        if counts[k] * weights[k] == 0:
            moments[k] = 0.0
            continue
        label = root1 * x[0]
        attribute = agrees * root2 * x[1]
        drift = label * (once_slope[0] - twice_slope[0]) + attribute * (once_slope[1] - twice_slope[1])
        _moments(label + attribute + y * x[2], spread, v, weights[k], moments[k])
        for total, row, sign in (
            (0, 0, 1.0), (1, 0, agrees), (2 + k // 2, 0, 1.0), (4, 1, 1.0), (5, 2, 1.0)
        ):  # fmt: skip
            value, by_mean, by_spread, by_v = moments[k, row]
            scale = counts[k] * sign
            sums[total, 0] += scale * (by_mean * root1 + by_spread * x[0] / spread)
            sums[total, 1] += scale * (by_mean * root2 * agrees + by_spread * x[1] / spread)
            sums[total, 2] += scale * by_mean * y
            sums[total, 3] += scale * by_spread * r * r / spread
            sums[total, 4] += scale * (by_mean * drift + by_v * v * (once_slope[2] - 1))
            sums[total, 5] += scale * value
    for j in range(6):
        system[0, j] = -sums[0, j] * math.sqrt(twice[0]) / curvature / spread
        system[1, j] = -sums[1, j] * math.sqrt(twice[1]) / curvature / spread
        system[2, j] = sums[2, j] / sums[2, 5] - sums[3, j] / sums[3, 5]
        system[3, j] = -sums[4, j] / sums[4, 5] / 2
        system[4, j] = -sums[5, j] / sums[5, 5]
    for i in range(2):
        system[i, 4] += system[i, 5] * (twice_slope[i] - 1)
        system[i, i] += 1 / spread
        system[i, 5] += x[i] / spread
        system[i, 0] -= system[i, 5] * x[0] / spread**2
        system[i, 1] -= system[i, 5] * x[1] / spread**2
        system[i, 3] -= system[i, 5] * r * r / spread**2
    system[3, 3] += 1
    system[3, 4] += 1 - twice_slope[2]
    system[4, 4] += 1
    system[2, 5] = math.log(sums[2, 5] / sums[3, 5])
    system[3, 5] = x[3] + x[4] - math.log(sums[4, 5] * twice[2]) / 2
    system[4, 5] = x[4] - math.log(sums[5, 5])
    length = 0.0
    for i, steepness in enumerate((root1**2, root2**2, 0.0, 0.0, 0.0)):
        # A strong signal makes its equation steep, and unscaled it would veto every useful step.
        length += (system[i, 5] / (1 + steepness)) ** 2
    return math.sqrt(length)


@compiled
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


@compiled
def _newton(x: Floats, problem: Problem, l2: float, moments: Floats) -> bool:
    system, step, trial = np.empty((5, 6)), np.empty(5), np.empty(5)
    length = _equations(x, problem, l2, system, moments)
    for _ in range(30):
        _eliminate(system)
        spread = math.sqrt(x[0] ** 2 + x[1] ** 2 + math.exp(2 * x[3]))
        reach = max(math.hypot(system[0, 5], system[1, 5]) / spread, abs(system[3, 5]), abs(system[4, 5]) / 2)
        for i in range(5):
            step[i] = system[i, 5] / max(1.0, reach)
        if length < 1e-4 and reach < 1e-4:
            for i in range(5):
                x[i] -= step[i]
            return True
        for halvings in range(7):
            for i in range(5):
                trial[i] = x[i] - step[i] / 2**halvings
            new_length = _equations(trial, problem, l2, system, moments)
            if new_length < length:
                break
        else:
            return False
        length = new_length
        for i in range(5):
            x[i] = trial[i]
    return False


@compiled
def _start(problem: Problem, l2: float) -> Floats:
    """A rough solution from the loss's quadratic approximation. It is exact as l2 grows."""
    counts, weights, spectrum = problem
    n00, n01, n10, n11 = counts * weights
    negative, positive = n00 + n01, n10 + n11
    curvature = negative * positive / (negative + positive)
    once, twice, _, _ = _learned(spectrum, l2 / curvature)
    damping = 1 + once[0] + once[2] / curvature / 4
    dependence = n11 / positive - n01 / negative
    x = np.empty(5)
    x[0] = 2 * math.sqrt(twice[0]) / damping
    x[1] = 2 * math.sqrt(twice[1]) * dependence / (damping + once[1])
    x[2] = math.log(positive / negative)
    x[3] = math.log(math.sqrt(twice[2] / curvature) / damping)
    x[4] = math.log(curvature / damping)
    return x


@compiled
def _follow(problem: Problem, l2: float, moments: Floats) -> Floats:
    """Where Newton's method fails from a cold start, follow the solution down from a strong penalty."""
    counts, weights, spectrum = problem
    penalty = l2
    for m1, m2, dimensions, variance in spectrum:
        for k in range(4):
            penalty += variance * weights[k] * (counts[k] * (1 + m1 + m2) + dimensions)
    x = _start(problem, penalty)
    ratio = 8.0
    while penalty > l2:
        trial = x.copy()
        lower = max(penalty / ratio, l2)
        if _newton(trial, problem, lower, moments):
            x = trial
            penalty = lower
            ratio = min(8.0, ratio**2)
        elif ratio > 1.001:
            ratio = math.sqrt(ratio)
        else:
            return np.full(5, np.nan)
    return x


@compiled
def solve(
    counts: Floats, weights: Floats, spectra: Floats, l2: Floats, guesses: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each setting's unknowns (NaN where it failed), its groups' moments and its `_learned` sums.

    A guess of NaN asks for a cold start.
    """
    size = len(l2)
    unknowns, moments, learned = np.empty((size, 5)), np.empty((size, 4, 3, 4)), np.empty((size, 4, 3))
    for i in range(size):
        problem = counts[i], weights[i], spectra[i]
        x = _start(problem, l2[i]) if math.isnan(guesses[i, 0]) else guesses[i].copy()
        if not _newton(x, problem, l2[i], moments[i]):
            x = _follow(problem, l2[i], moments[i])
        for j in range(5):
            unknowns[i, j] = x[j]
        for (row, column), total in np.ndenumerate(_learned(spectra[i], l2[i] / math.exp(x[4]))):
            learned[i, row, column] = total
    return unknowns, moments, learned
