"""The best linear rule for several attributes, by damped Newton descent from many starts.

The rule is θ = (t₂ … t_N, c) with tₙ = τₙ√(mₙ/m₁) and c = b/√m₁. A group with signs (y, a) has the margin
(√m₁ + x·θ) / √(1 + ‖t‖²), where x = y·(a₂√m₂ … a_N√m_N, 1).

Local optima differ in which attributes they take as shortcuts. So the best rule from the given starts is
restarted with one attribute's weight changed at a time, until no such change improves on it.
"""

import math

import numpy as np

from shiftlens.groups import Floats
from shiftlens.theory.compiling import compiled

_THRESHOLDS = (0.0, 0.5, -0.5)  # biases to start from, as shares of all the attributes' votes
_FAR = 30.0  # a margin beyond which the error would soon underflow


@compiled
def _margin(theta: Floats, signs: Floats, root_m1: float) -> float:
    margin = root_m1
    for i in range(len(theta)):
        margin += signs[i] * theta[i]
    return margin


@compiled
def _tail_over_density(margin: float) -> float:
    """Of the normal distribution, to 11 digits beyond `_FAR`."""
    u = 1 / margin**2
    return (1 - u + 3 * u**2 - 15 * u**3 + 105 * u**4) / margin


@compiled
def _log_error(theta: Floats, x: Floats, shares: Floats, root_m1: float, slopes: Floats) -> float:
    """Also fills `slopes`: its Hessian in the square part, and its gradient in the last column."""
    size = len(theta)
    variance = 1.0
    for i in range(size - 1):
        variance += theta[i] ** 2
    scale = 1 / math.sqrt(variance)
    error = 0.0
    pressure = 0.0
    shrink, change = np.zeros(size), np.zeros(size)
    for i in range(size - 1):
        shrink[i] = theta[i] / variance
    slopes.fill(0.0)
    least = math.inf
    for g in range(len(shares)):
        least = min(least, scale * _margin(theta, x[g], root_m1))
        if least <= _FAR:
            break
    lift = least**2 / 2 if least > _FAR else 0.0  # the log of a factor on every error and density
    for g in range(len(shares)):
        margin = scale * _margin(theta, x[g], root_m1)
        density = shares[g] * math.exp(lift - margin * margin / 2) / math.sqrt(2 * math.pi)
        if lift:
            error += density * _tail_over_density(margin)
        else:
            error += shares[g] * math.erfc(margin / math.sqrt(2)) / 2
        pressure += density * margin
        for i in range(size):
            change[i] = x[g, i] * scale - margin * shrink[i]
            slopes[i, size] -= density * change[i]
            for j in range(i + 1):
                slopes[i, j] += density * margin * change[i] * change[j]
    for i in range(size):
        slopes[i, size] /= error
        for j in range(i + 1):
            of_norm = (1 / variance if i == j and i < size - 1 else 0.0) - shrink[i] * shrink[j]
            cross = slopes[i, size] * (shrink[j] + slopes[j, size]) + slopes[j, size] * shrink[i]
            slopes[i, j] = slopes[j, i] = (slopes[i, j] + pressure * of_norm) / error - cross
    return math.log(error) - lift


@compiled
def _newton_step(slopes: Floats, damping: float, step: Floats) -> bool:
    """Gaussian elimination without pivoting, which also tells whether the damped Hessian is positive."""
    size = len(step)
    system = slopes.copy()
    for i in range(size):
        system[i, i] += damping
        if not system[i, i] > 0:
            return False
        for row in range(i + 1, size):
            factor = system[row, i] / system[i, i]
            for column in range(i, size + 1):
                system[row, column] -= factor * system[i, column]
    for i in range(size - 1, -1, -1):
        step[i] = -system[i, size]
        for column in range(i + 1, size):
            step[i] -= system[i, column] * step[column]
        step[i] /= system[i, i]
    return True


@compiled
def _leaps(theta: Floats, step: Floats, reach: Floats) -> bool:
    """Whether a step could clear a narrow optimum and land on a plateau where one attribute decides."""
    for i in range(len(theta) - 1):  # noqa: SIM110  (Numba cannot compile `any` over a generator)
        if (abs(step[i]) - abs(theta[i]) / 2) * abs(reach[i]) > 1:
            return True
    return False


@compiled
def _descend(theta: Floats, x: Floats, shares: Floats, root_m1: float) -> float:
    """Move `theta` to a local optimum and return its log error, or infinity if it reaches none."""
    size = len(theta)
    slopes, trial_slopes = np.zeros((size, size + 1)), np.zeros((size, size + 1))
    step, trial = np.zeros(size), np.zeros(size)
    value = _log_error(theta, x, shares, root_m1, slopes)
    damping = 0.1
    for _ in range(400):
        if not _newton_step(slopes, damping, step) or _leaps(theta, step, x[0]):
            damping *= 4
            continue
        expected = 0.0
        for i in range(size):
            trial[i] = theta[i] + step[i]
            expected -= slopes[i, size] * step[i]
        trial_value = _log_error(trial, x, shares, root_m1, trial_slopes)
        settled = expected < 1e-14 * (1 + abs(value))
        if trial_value < value or settled:
            for i in range(size):
                theta[i] = trial[i]
            value, slopes, trial_slopes, damping = trial_value, trial_slopes, slopes, damping / 8
        else:
            damping = 4 * damping + 1e-9
        if settled:
            return value
    return math.inf


@compiled
def best_rule(
    x: Floats, shares: Floats, root_m1: float, starts: Floats, changes: Floats, prior: float
) -> Floats:
    """θ for the non-empty groups `x`, or NaN on failure.

    Each row of `starts` is a t to descend from. Each row of `changes` is one attribute's position and a new t
    for it. `prior` is the c that the class sizes alone would give.
    """
    count = starts.shape[1]
    best = np.full(count + 1, math.nan)
    least = math.inf
    theta = np.zeros(count + 1)
    # With a faint label the rule is a vote among the attributes, and each threshold has its own optimum.
    attempt = 0
    failures = 0
    biases = len(_THRESHOLDS) + 1 if root_m1 < 1 else 2
    while failures < biases * len(changes):
        turn, kind = divmod(attempt, biases)
        for i in range(count):
            theta[i] = starts[turn, i] if turn < len(starts) else best[i]
        if turn >= len(starts):
            position, value = changes[turn % len(changes)]
            theta[int(position)] = value
            failures += 1
        # A bias that outweighs all the attributes starts on the plateau where one class is always predicted.
        reach = 1.0
        for i in range(count):
            reach += abs(theta[i] * x[0, i])
        theta[count] = _THRESHOLDS[kind - 1] * reach if kind else min(max(prior, -reach), reach)
        value = _descend(theta, x, shares, root_m1)
        if value < least - 1e-12:
            best = theta.copy()
            least = value
            failures = 0
        attempt += 1
    for factor in (0.3, 3.0):  # a rule can also have a twin that leans harder, or less, on everything
        for i in range(count + 1):
            theta[i] = best[i] * factor
        value = _descend(theta, x, shares, root_m1)
        if value < least - 1e-12:
            best = theta.copy()
            least = value
    return best
