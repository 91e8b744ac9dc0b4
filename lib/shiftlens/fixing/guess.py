"""A guess of the attribute from the features: a linear discriminant, which needs no search."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from shiftlens.datasets.base import Gatherable
from shiftlens.fixing.search import sample_of
from shiftlens.groups import Floats, Ints

_MOST_ROWS, _MOST_CELLS = 10_000, 10_000_000  # to learn from
_MOST_FEATURES = 2048  # of more, those that differ most between the attribute's values are kept
_BLOCK = 4096  # rows encoded at a time


def guess_attribute(
    features: Gatherable, y: Ints, a: Ints, folds: Ints, n_attributes: int
) -> tuple[Floats, Floats]:
    """Each row's chance of each value, learnt from the other folds, and the terms that `guessed` takes.

    `a` is −1 where it is unknown.
    """
    tagged = np.flatnonzero(a >= 0)
    most = min(_MOST_ROWS, _MOST_CELLS // features.shape[1])
    rows = tagged[sample_of(a[tagged], max(most, n_attributes))[0]]
    x = features[rows].astype(np.float64)
    centre = x.mean(axis=0)
    spread = x.std(axis=0)
    spread[spread == 0] = np.inf
    x = (x - centre) / spread
    design = np.c_[np.eye(n_attributes)[a[rows]], np.eye(y.max() + 1)[y[rows]]]

    def terms_from(part: NDArray) -> Floats:
        weights, intercept = _discriminant(x[part], design[part], n_attributes)
        return np.vstack([weights / spread[:, None], intercept - (centre / spread) @ weights])

    logits = np.empty((len(y), n_attributes))
    for fold in np.unique(folds):
        held = np.flatnonzero(folds == fold)
        logits[held] = _linear(features, held, terms_from(folds[rows] != fold))

    # With many features a discriminant is far too sure of itself.
    prior = np.log(design[:, :n_attributes].sum(axis=0) + 1)
    sampled = logits[rows]
    trust = minimize_scalar(
        lambda trust: -log_softmax(trust * sampled + prior, axis=1)[np.arange(len(rows)), a[rows]].mean(),
        bounds=(0, 2),
        options={"xatol": 0.01},
    ).x
    terms = trust * terms_from(np.full(len(rows), True))
    terms[-1] += prior
    return softmax(trust * logits + prior, axis=1), terms


def guessed(features: NDArray, terms: Floats) -> Floats:
    """`terms` has a row for each feature and a last one for the intercept, and a column for each value."""
    return softmax(_linear(features, np.arange(len(features)), terms), axis=1)


def _linear(features: Gatherable, rows: Ints, terms: Floats) -> Floats:
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    return np.concatenate([features[block] @ terms[:-1] + terms[-1] for block in blocks])


def _discriminant(x: Floats, design: Floats, n_attributes: int) -> tuple[Floats, Floats]:
    """The class is a covariate. Where it goes with the attribute, the guess would otherwise lean on it."""
    is_attribute = np.arange(design.shape[1]) < n_attributes
    effects = solve(
        design.T @ design + np.diag(np.where(is_attribute, 1, 0.01)), design.T @ x, assume_a="pos"
    )
    means = effects[:n_attributes].T
    kept = np.argsort(-np.sum(means**2 * design[:, :n_attributes].sum(axis=0), axis=1))[:_MOST_FEATURES]
    rest = x[:, kept] - design @ effects[:, kept]
    ridge = 0.02 + 2 * len(kept) / max(len(x), 1)  # fewer rows for each feature need more
    covariance = rest.T @ rest / max(len(x), 1) + ridge * np.eye(len(kept))
    weights = np.zeros(means.shape)
    weights[kept] = solve(covariance, means[kept], assume_a="pos")
    return weights, -np.sum(weights * means, axis=0) / 2
