"""The best linear rule for one attribute: every root of Theorem 1's equations, and the best of them.

With L = logit α₊ + logit α₋ made positive by flipping the attribute, every root has 0 < τ ≤ tanh(L/4) and
exactly one b for its τ. Up to a known τ there is at most one root. Beyond it the search walks along log τ,
polishes each local optimum that it brackets, and keeps the one with the lowest training error.

All compiled code is in this file because Numba's cache does not notice edits elsewhere. The kernels are
serial and release the GIL: Numba's own thread pool aborts when two threads enter it at once.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from shiftlens.groups import Floats
from shiftlens.theory.compiling import compiled

_EMPTY_GROUP_LOGIT = 1e9  # stands for infinity without making NaNs; its exponential is exactly 0
_FINEST_STEP = 1e-5  # in log τ
_LAST_STEP = 1e-5  # a Newton step this short leaves an error near its square
_CHUNK = 2048

TAU, BIAS, TRAIN_ERROR, GROUP_ACCURACY = 0, 1, 2, slice(3, 7)


class _Problem(NamedTuple):
    logit_pos: float
    logit_neg: float
    log_majority_ratio: float  # log(r₁₁ / r₀₀)
    m1: float
    m2: float


class _Point(NamedTuple):
    """One τ with its best bias. `pull` is positive where a larger τ lowers the training error."""

    log_tau: float
    pull: float
    pull_slope: float
    bias: float  # 2b / (m₁ + τ²m₂)
    bias_slope: float


@compiled
def _logit(p: float) -> float:
    return math.log(p / (1 - p)) if 0 < p < 1 else math.copysign(_EMPTY_GROUP_LOGIT, p - 0.5)


@compiled
def _softplus(x: float) -> tuple[float, float]:
    """log(1 + eˣ) and its slope."""
    small = math.exp(-abs(x))
    return max(x, 0.0) + math.log(1 + small), (1.0 if x > 0 else small) / (1 + small)


@compiled
def _point(problem: _Problem, log_tau: float, near: _Point) -> _Point:
    logit_pos, logit_neg, log_majority_ratio, m1, m2 = problem
    tau = math.exp(log_tau)
    lean = tau * m2
    variance = m1 + tau * lean
    overlap = 2 * m1 * lean / variance
    overlap_slope = overlap * (m1 - tau * lean) / variance
    # Past L/2 there is no root and b is not unique. Capping keeps b unique and the pull negative there.
    half_l = (logit_pos + logit_neg) / 2
    capped, capped_slope = (overlap, overlap_slope) if overlap < half_l else (half_l, 0.0)

    # The equation for b has one inflection. Newton's method cannot cycle if it stays on the root's side.
    inflection = (logit_pos - logit_neg) / (2 * lean)
    above = log_majority_ratio > (m1 + lean) * inflection
    bias = near.bias + near.bias_slope * (log_tau - near.log_tau)
    for _ in range(200):
        bias = max(bias, inflection) if above else min(bias, inflection)
        # Each class's minority group: its log weight, and its share of the class, at the boundary.
        log_pos, minority_pos = _softplus(capped + lean * bias - logit_pos)
        log_neg, minority_neg = _softplus(capped - lean * bias - logit_neg)
        agreement = max(1 - minority_pos - minority_neg, 0.0)
        stiffness = m1 + lean * agreement
        residual = log_majority_ratio - (m1 + lean) * bias + log_pos - log_neg
        step = residual / stiffness
        bias += step
        if abs(lean * step) < _LAST_STEP or abs(residual) < 1e-14 * abs(lean * bias):  # or mere rounding
            break
    else:
        bias = math.nan
    log_weights = log_pos + log_neg + (minority_pos - minority_neg) * lean * step

    imbalance = minority_pos - minority_neg
    bias_slope = (capped_slope * imbalance - lean * bias * agreement) / stiffness
    weights_slope = capped_slope * (minority_pos + minority_neg) + imbalance * lean * (bias + bias_slope)
    # The equation for τ, rearranged so that nothing underflows: exp(first) + exp(second) = 1.
    first = 2 * (overlap - half_l)
    second = log_tau + log_weights
    lesser = math.exp(-abs(first - second))
    excess = math.log1p(lesser)
    lesser_share = lesser / (1 + lesser)
    first_share = lesser_share if first < second else 1 - lesser_share
    slope = first_share * 2 * overlap_slope + (1 - first_share) * (1 + weights_slope)
    return _Point(log_tau, -max(first, second) - excess, -slope, bias, bias_slope)


@compiled
def _may_hide_roots(left: _Point, right: _Point) -> bool:
    """Whether the two tangents, met halfway, cross zero more often than the two ends admit."""
    half = (right.log_tau - left.log_tau) / 2
    start, end = left.pull > 0, right.pull > 0
    from_left, from_right = left.pull + half * left.pull_slope > 0, right.pull - half * right.pull_slope > 0
    return int(start != from_left) + int(from_left != from_right) + int(from_right != end) > 1


@compiled
def _polish(problem: _Problem, point: _Point, low: float, high: float) -> _Point:
    """The root between two values of log τ, by Newton's method from `point`, safeguarded by bisection."""
    last_step = math.inf
    for _ in range(200):
        low, high = (point.log_tau, high) if point.pull > 0 else (low, point.log_tau)
        step = -point.pull / point.pull_slope if high - low > 1e-12 else 0.0
        if abs(step) < _LAST_STEP:
            return _Point(point.log_tau + step, 0.0, 0.0, point.bias + point.bias_slope * step, 0.0)
        if not (low < point.log_tau + step < high and abs(step) < 0.7 * last_step):
            step = (max(low, high - 4) + high) / 2 - point.log_tau
        last_step = abs(step)
        point = _point(problem, point.log_tau + step, point)
    return _Point(math.nan, math.nan, math.nan, math.nan, math.nan)


@compiled
def _single_root_below(ratio: float, bias_bound: float) -> float:
    """A τ below which the pull falls through every root, so that there is at most one. `ratio` is m₂/m₁.

    That holds while τ²·ratio < 1 and τ(1 − τ)·ratio·bias_bound < 1 + τ²·ratio, given m₁·|bias| ≤ bias_bound.
    """
    discriminant = (ratio * bias_bound) ** 2 - 4 * ratio * (1 + bias_bound)
    limit = 2 / (ratio * bias_bound + math.sqrt(discriminant)) if discriminant > 0 else math.inf
    return min(limit, 1 / math.sqrt(ratio))


@compiled
def _keep_if_best(row: Floats, setting: Floats, tau: float, bias: float) -> None:
    """Write this rule into `row` unless the row holds a better one, or the NaN of a failure."""
    pos, neg, beta, m1, m2 = setting[0], setting[1], setting[2], setting[3], setting[4]
    variance = m1 + tau * tau * m2
    b = bias * variance / 2
    scale = 1 / math.sqrt(2 * variance)
    e00 = math.erfc((m1 + tau * m2 - b) * scale) / 2
    e01 = math.erfc((m1 - tau * m2 - b) * scale) / 2
    e10 = math.erfc((m1 - tau * m2 + b) * scale) / 2
    e11 = math.erfc((m1 + tau * m2 + b) * scale) / 2
    error = (1 - beta) * (neg * e00 + (1 - neg) * e01) + beta * ((1 - pos) * e10 + pos * e11)
    if error < row[TRAIN_ERROR] or math.isnan(error):
        row[TAU], row[BIAS], row[TRAIN_ERROR] = tau, b, error
        row[3], row[4], row[5], row[6] = 1 - e00, 1 - e01, 1 - e10, 1 - e11


@compiled
def _solve_one(row: Floats, setting: Floats) -> None:
    pos, neg, beta, m1, m2 = setting[0], setting[1], setting[2], setting[3], setting[4]
    row[TRAIN_ERROR] = math.inf
    logit_beta = _logit(beta)
    dependence = abs(pos - (1 - neg))
    if m2 < 1e-200 or dependence < 1e-14:  # independent, up to the rounding of α
        _keep_if_best(row, setting, 0.0, logit_beta / m1)
        return
    sign = 1.0 if pos > 1 - neg else -1.0
    majority_ratio = pos / neg if sign > 0 else (1 - pos) / (1 - neg)
    problem = _Problem(sign * _logit(pos), sign * _logit(neg), logit_beta + math.log(majority_ratio), m1, m2)
    total = problem.logit_pos + problem.logit_neg
    most_overlap = min(total / 2, math.sqrt(m1 * m2))

    highest = min(total / 4, 1.0)  # at least tanh(L/4)
    safe = min(_single_root_below(m2 / m1, abs(logit_beta) + most_overlap), highest)
    start, end = math.log(safe) + 1e-3, math.log(highest) + 1e-3
    origin = _Point(0.0, 0.0, 0.0, logit_beta / m1, 0.0)
    left = _point(problem, start, origin) if safe < highest else _Point(end, -1.0, 0.0, 0.0, 0.0)
    if not left.pull > 0:
        guess = math.log(min(dependence / (1 + 4 * m2 * dependence / total), safe))
        root = _polish(problem, _point(problem, guess, origin), -math.inf, start)
        _keep_if_best(row, setting, sign * math.exp(root.log_tau), root.bias)

    # The overlap is a hump in log τ. The taller it is, the narrower the dips that it can make in the pull.
    width = widest = min(1.0, 1.5 / math.sqrt(most_overlap))
    while left.log_tau < end:
        right = _point(problem, min(left.log_tau + width, end), left)
        if math.isnan(right.bias):
            row[TRAIN_ERROR] = math.nan
            return
        if width > _FINEST_STEP and _may_hide_roots(left, right):
            width = (right.log_tau - left.log_tau) / 2
            continue
        if left.pull > 0 >= right.pull:
            root = _polish(problem, left if left.pull < -right.pull else right, left.log_tau, right.log_tau)
            _keep_if_best(row, setting, sign * math.exp(root.log_tau), root.bias)
        left = right
        width = min(2 * width, widest)


@compiled
def _solve_rows(settings: Floats, rows: Floats) -> None:
    for i in range(len(rows)):
        _solve_one(rows[i], settings[i])


def solve(settings: Floats) -> Floats:
    """For each row (α₊, α₋, β, m₁, m₂): τ, b, the training error (not finite on failure), four accuracies."""
    settings = np.ascontiguousarray(settings, dtype=np.float64)
    rows = np.empty((len(settings), 7))
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK)]
    if len(chunks) <= 1:
        _solve_rows(settings, rows)
        return rows
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        list(pool.map(lambda chunk: _solve_rows(settings[chunk], rows[chunk]), chunks))
    return rows
