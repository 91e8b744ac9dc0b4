"""Many L2 logistic regressions at once, each on its own rows of one pool of features. Needs no torch.

Each fit minimises  (weighted mean log loss) + ½·l2·‖w‖²  with a free intercept. Fits that share many rows
advance together by L-BFGS, so that a step of all of them is two matrix products, and the Hessian of their
average problem preconditions them all. The others, and any that stall, get Newton's method in float64.
Both run to the one optimum, so a fit does not depend on its company.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from scipy.special import expit

from shiftlens.errors import InputError, SolverError
from shiftlens.groups import Floats, Ints

_TOLERANCE = 1e-3  # L-BFGS has converged when w is surely within this share of its length of the optimum
_NEWTON_GAP = 1e-16  # and Newton's method when the loss is about this near its minimum
_TOGETHER = 256  # fits that advance together
_BLOCK = 512  # rows in one matrix product, so that its result stays in the processor's cache


@dataclass(frozen=True, eq=False)
class LinearModels:
    """`weights` is (fits, scores, d) and `bias` (fits, scores). Two classes share one score."""

    weights: Floats
    bias: Floats

    def logits(self, features: NDArray) -> NDArray:
        """Shape (fits, samples, classes)."""
        fits, scores, d = self.weights.shape
        logits = np.zeros((fits, len(features), max(scores, 2)), dtype=features.dtype)
        products = self.weights.reshape(-1, d).astype(features.dtype) @ features.T
        logits[..., -scores:] = products.reshape(fits, scores, len(features)).swapaxes(1, 2)
        logits[..., -scores:] += self.bias[:, None].astype(features.dtype)
        return logits

    def predict(self, features: NDArray) -> Ints:
        """Every model's class for every sample, of shape (fits, samples)."""
        return self.logits(features).argmax(axis=-1)


def principal_axes(training_features: NDArray, count: int) -> NDArray[np.float32]:
    """The `count` directions of most variance, as the columns of a (d, count) matrix."""
    d = training_features.shape[1]
    if not 0 < count <= d:
        raise InputError(f"components must be from 1 to the number of features, {d}; got {count}.")
    centred = training_features - training_features.mean(axis=0)
    _, axes = linalg.eigh((centred.T @ centred).astype(np.float64), subset_by_index=(d - count, d - 1))
    return np.ascontiguousarray(axes[:, ::-1], dtype=np.float32)


def fit_logistic(
    features: NDArray,
    y: Ints,
    rows: Sequence[Ints],
    *,
    l2: ArrayLike,
    row_weights: Sequence[Floats] | None = None,
) -> LinearModels:
    """One model for each entry of `rows`, which index `features` and `y` and may repeat.

    `l2` is one number or one a fit; scikit-learn's C corresponds to 1 / (C · len(rows)). `row_weights` has a
    weight for each of a fit's rows, such as `group_weights[group[rows]]`; only their ratios matter.
    It is fastest when neighbouring fits are alike.
    """
    penalties = np.broadcast_to(np.asarray(l2, dtype=np.float64), len(rows))
    if not (penalties > 0).all():
        raise InputError("l2 must be above 0: without a penalty, separable data has no best classifier.")
    n_classes = max(int(y.max()) + 1, 2)
    weights = np.zeros((len(rows), 1 if n_classes == 2 else n_classes, features.shape[1]))
    bias = np.zeros(weights.shape[:2])
    for fits in np.array_split(np.arange(len(rows)), -(-len(rows) // _TOGETHER)):
        shares = np.empty((len(fits), len(y)), dtype=np.float32)
        for share, fit in zip(shares, fits.tolist(), strict=True):
            total = np.bincount(rows[fit], None if row_weights is None else row_weights[fit], len(y))
            share[:] = total / max(float(total.sum()), 1e-300)
        used = np.flatnonzero(shares.any(axis=0))
        # Rows that the same fits use come together, so that the other fits can skip whole blocks of them.
        used = used[np.lexsort(np.packbits(shares > 0, axis=0)[:, used])]
        pool = features[used]
        labels = y[used]
        shares = shares.take(used, axis=1)
        if not (shares @ np.eye(n_classes, dtype=np.float32)[labels] > 0).all():
            raise InputError("A class has no training samples; a classifier needs some of every class.")
        if not np.isfinite(pool).all():
            raise InputError("The features contain NaN or infinity; remove or fill those samples.")
        # A constant feature, such as a corner pixel, has weight 0.
        varying = np.flatnonzero((pool != pool[0]).any(axis=0))
        if not len(varying):
            raise InputError("All training samples have the same features, so there is nothing to learn.")
        solve = _fit_binary if n_classes == 2 else _fit_multinomial
        found, bias[fits] = solve(pool.take(varying, axis=1), labels, shares, penalties[fits])
        weights[np.ix_(fits, np.arange(found.shape[1]), varying)] = found
    return LinearModels(weights, bias)


def _fit_binary(features: NDArray, y: Ints, shares: NDArray, l2: Floats) -> tuple[Floats, Floats]:
    d = features.shape[1]
    centre = features.mean(axis=0, dtype=np.float64)
    sign = np.where(y == 1, 1.0, -1.0)
    theta, converged = np.zeros((len(shares), d + 1)), np.zeros(len(shares), dtype=bool)

    # Rough operation counts: a Newton fit of its own for each, against one shared and then matrix products.
    sizes = np.count_nonzero(shares, axis=1).astype(np.float64)
    if (sizes * np.minimum(sizes, d)).sum() > len(y) * (d + 10 * len(shares)):
        signed = _signed(features - centre.astype(np.float32), sign, np.float32)
        theta, converged = _descend_together(signed, shares, l2)

    for fit in np.flatnonzero(~converged):
        trained = np.flatnonzero(shares[fit])
        theta[fit] = _fit_alone(features[trained] - centre, sign[trained], shares[fit, trained], l2[fit])
    return theta[:, None, :d], (theta[:, d] - theta[:, :d] @ centre)[:, None]


def _signed(features: NDArray, sign: Floats, dtype: type) -> NDArray:
    """Rows y·(x, 1), whose product with (w, b) is the margin."""
    signed = np.empty((len(features), features.shape[1] + 1), dtype=dtype)
    signed[:, -1] = sign
    np.multiply(features, sign.astype(dtype)[:, None], out=signed[:, :-1])
    return signed


def _fit_alone(features: Floats, sign: Floats, share: NDArray, l2: float) -> Floats:
    n, d = features.shape
    if n >= d:
        return _newton(_signed(features, sign, np.float64), share, l2)[0]
    # The best w lies in the span of the samples, so n coordinates do.
    basis, coordinates = linalg.qr(features.T, mode="economic", check_finite=False)
    theta, _ = _newton(_signed(coordinates.T, sign, np.float64), share, l2)
    return np.append(basis @ theta[:-1], theta[-1])


def _newton(signed: NDArray, share: NDArray, l2: float, rough: bool = False) -> tuple[Floats, Floats]:
    """Damped Newton steps. Returns (w, b) and the last Hessian. `rough` is enough for a starting point."""
    ridge = np.append(np.full(signed.shape[1] - 1, l2), 0.0)
    theta, margin = np.zeros(len(ridge)), np.zeros(len(signed))

    def loss(theta: Floats, margin: Floats) -> float:
        return float(share @ np.logaddexp(0, -margin) + ridge @ theta**2 / 2)

    for _ in range(200):
        wrong = expit(-margin)
        gradient = ridge * theta - (share * wrong).astype(signed.dtype) @ signed
        curvature = share * wrong * (1 - wrong)
        if rough:
            curvature = _thinned(curvature, max(3 * len(ridge), 4000))
        kept = np.flatnonzero(curvature)
        scaled = signed[kept] * np.sqrt(curvature[kept]).astype(signed.dtype)[:, None]
        hessian = (scaled.T @ scaled).astype(np.float64)
        rounding = 10 * np.finfo(signed.dtype).eps * hessian.diagonal()
        hessian[np.diag_indices_from(hessian)] += ridge + rounding
        step = -linalg.cho_solve(linalg.cho_factor(hessian, check_finite=False), gradient)
        if -gradient @ step / 2 < (1e-3 if rough else _NEWTON_GAP):
            return theta + step, hessian
        change = signed @ step.astype(signed.dtype)
        size = 1.0
        before = loss(theta, margin)
        while loss(theta + size * step, margin + size * change) > before * (1 + 1e-12):
            size /= 2
        while rough and loss(theta + 2 * size * step, margin + 2 * size * change) < loss(
            theta + size * step, margin + size * change
        ):
            size *= 2
        theta, margin = theta + size * step, margin + size * change
    raise SolverError(f"A logistic regression on {len(signed)} samples with l2={l2:g} did not converge.")


def _thinned(weights: Floats, size: int) -> Floats:
    """The same total on about `size` rows: large weights stay, and each run of small ones goes to one."""
    unit = weights.sum() / size
    small = np.where(weights < unit, weights, 0)
    return weights - small + unit * np.diff(np.floor(small.cumsum() / unit), prepend=0)


def _descend_together(signed: NDArray, shares: NDArray, l2: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """L-BFGS on all fits at once, from the optimum of their average. Returns (w, b) and which converged."""
    converged = np.zeros(len(shares), dtype=bool)
    try:
        start, hessian = _newton(signed, shares.mean(axis=0), float(np.median(l2)), rough=True)
    except (SolverError, linalg.LinAlgError):  # too ill-conditioned for float32
        return np.zeros((len(shares), signed.shape[1])), converged
    inverse = linalg.inv(hessian, check_finite=False).astype(np.float32)
    result = np.tile(start, (len(shares), 1))
    active = np.arange(len(shares))
    theta = result.copy()
    gradient = _gradient(signed, shares, l2, theta)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=8)

    for _ in range(300):
        # The penalty makes the loss l2-strongly convex, which bounds w's error by ‖gradient‖ / l2.
        done = np.linalg.norm(gradient, axis=1) < _TOLERANCE * l2 * np.linalg.norm(theta[:, :-1], axis=1)
        if done.any():
            result[active[done]] = theta[done]
            converged[active[done]] = True
            active = active[~done]
            theta, gradient, shares, l2 = (x[~done] for x in (theta, gradient, shares, l2))
            history = deque(((s[~done], dg[~done]) for s, dg in history), history.maxlen)
        if not len(active):
            break
        step = -_inverse_hessian_times(gradient, history, inverse)
        reached = _gradient(signed, shares, l2, theta + step)
        history.append((step, reached - gradient))
        # A step that overshoots is not taken. The curvature it revealed shortens the next one.
        taken = _dot(reached, step) < -0.8 * _dot(gradient, step)
        theta, gradient = np.where(taken, theta + step, theta), np.where(taken, reached, gradient)
    return result, converged


def _gradient(signed: NDArray, shares: NDArray, l2: Floats, theta: Floats) -> Floats:
    gradient = l2[:, None] * theta
    gradient[:, -1] = 0
    single = theta.astype(np.float32)
    for first in range(0, len(signed), _BLOCK):
        block, share = signed[first : first + _BLOCK], shares[:, first : first + _BLOCK]
        users = np.flatnonzero(share.max(axis=1))
        residual = single[users] @ block.T
        np.minimum(residual, 40, out=residual)  # beyond it lie subnormal numbers, which are slow
        np.exp(residual, out=residual)
        residual += 1
        np.divide(share[users], residual, out=residual)
        gradient[users] -= residual @ block
    return gradient


def _inverse_hessian_times(
    gradient: Floats, history: Sequence[tuple[Floats, Floats]], inverse: Floats
) -> Floats:
    """The two-loop recursion of L-BFGS, a row for each fit."""
    vector = gradient.copy()
    terms = []
    for step, change in reversed(history):
        curvature = _dot(step, change)
        rho = 1 / np.where(curvature > 0, curvature, np.inf)
        alpha = rho * _dot(step, vector)
        vector -= alpha * change
        terms.append((step, change, rho, alpha))
    vector = (vector.astype(np.float32) @ inverse).astype(np.float64)
    for step, change, rho, alpha in reversed(terms):
        vector += (alpha - rho * _dot(change, vector)) * step
    return vector


def _dot(left: Floats, right: Floats) -> Floats:
    return np.vecdot(left, right)[:, None]


def _fit_multinomial(features: NDArray, y: Ints, shares: NDArray, l2: Floats) -> tuple[Floats, Floats]:
    from sklearn.linear_model import LogisticRegression

    models = []
    for share, penalty in zip(shares, l2, strict=True):
        trained = np.flatnonzero(share)
        model = LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-7, max_iter=500)
        model.fit(features[trained].astype(np.float64), y[trained], sample_weight=share[trained])
        models.append(model)
        if model.n_iter_[0] >= model.max_iter:
            raise SolverError(f"A logistic regression with l2={penalty:g} did not converge.")
    return np.array([model.coef_ for model in models]), np.array([model.intercept_ for model in models])
