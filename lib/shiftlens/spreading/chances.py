"""From a few tags to every row's chance of each attribute value, calibrated on tags that were held out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from shiftlens.datasets.splits import deal
from shiftlens.groups import Floats, GroupAccuracy, Ints
from shiftlens.spreading.gaussian import MOST_ROWS, AdditiveModel, separability, suspect

_FOLDS = 5
_SHUFFLES = 1000
_BY_CHANCE = 0.02  # that tags which the features do not show would be predicted so well
# These were set on the development settings of the trial.
_IN_THE_TEST = (1, 2)  # the weights of the evidence and of the look, as below
_START_C = 0.3
_EM_STEPS = 3  # more drift to other structure
# Priors, as mean and SD. The first two are factors: on the model's evidence, and on how like each class a row
# looks, of which that evidence may hold too much or too little. The others shift unusual values' log odds.
_TRUST, _LEAN, _SHARED_SHIFT, _OWN_SHIFT = (0.9, 0.3), (0.3, 1.0), (-1.0, 1.2), (0.0, 0.7)
_RARE, _MOST_SHIFT = 0.25, 0.5  # a value's share of a class, and how far tags may raise its log odds
_SHARPNESS, _BALANCING_STEPS = 8, 30
_TILT_SPREAD = 0.7  # of a value's log odds among a class's right, or wrong, predictions


@dataclass(frozen=True, eq=False)
class Spread:
    """Each row's tag or −1, and its `chances` of each value. A tagged row's did not see its own tag.

    If the tags could not be predicted better than from the class alone, `is_read` is False, and the chances
    go by the class.
    """

    y: Ints
    tags: Ints
    chances: Floats
    is_read: bool
    separability: tuple[float, float] | None = None  # m₁ and m₂, for two classes and two values

    def __getitem__(self, rows: Ints) -> "Spread":
        return replace(self, y=self.y[rows], tags=self.tags[rows], chances=self.chances[rows])

    @property
    def known(self) -> Floats:
        """The chances, with the tags in their place."""
        return np.where(self.tags[:, None] >= 0, np.eye(self.chances.shape[1])[self.tags], self.chances)

    def values(self) -> Ints:
        """One for each row. Each group gets about its expected number of rows, and the likeliest of them.

        Each row's likeliest value would leave a rare group empty, and a random one would blur the groups.
        """
        values = self.tags.copy()
        classes = np.unique(self.y[self.tags < 0])
        for rows in (np.flatnonzero((self.y == y) & (self.tags < 0)) for y in classes):
            expected = self.chances[rows].sum(axis=0)
            sharp = self.chances[rows] ** _SHARPNESS + 1e-300
            for _ in range(_BALANCING_STEPS):  # Sinkhorn's
                sharp *= expected / sharp.sum(axis=0).clip(1e-300)
                sharp /= sharp.sum(axis=1, keepdims=True)
            values[rows] = sharp.argmax(axis=1)
        return values

    def accuracy(self, is_right: np.ndarray, n_classes: int) -> GroupAccuracy:
        """By true group. Each count is that of the tagged rows which would tell as much.

        The chances may be off among a class's right predictions, or its wrong ones. The tags there say by
        how much, and what they leave open is the doubt.
        """
        cell = is_right * n_classes + self.y
        is_tagged = self.tags >= 0

        def summed(values: Floats, rows: np.ndarray) -> Floats:
            sums = [np.bincount(cell, column * rows, 2 * n_classes) for column in values.T]
            return np.array(sums, float).T.reshape(2, -1)

        variance = self.chances * (1 - self.chances)
        seen = summed(self.known, is_tagged)
        tilt_variance = 1 / (summed(variance, is_tagged) + _TILT_SPREAD**-2)
        tilt = tilt_variance * (seen - summed(self.chances, is_tagged))
        expected, unsure = summed(self.chances, ~is_tagged), summed(variance, ~is_tagged)
        counts = seen + expected * np.exp(tilt * unsure / expected.clip(1e-9))
        doubt = np.sum((unsure**2 * tilt_variance + unsure) / counts.clip(1) ** 2, axis=0)
        rows = counts.sum(axis=0)
        accuracy = counts[1] / rows.clip(1e-9)
        worth = np.rint(rows / (1 + rows * accuracy * (1 - accuracy) * doubt)).astype(np.int64)
        return GroupAccuracy(np.where(worth > 0, accuracy, np.nan), worth)


def spread(x: Floats, y: Ints, tags: Ints, shape: tuple[int, int]) -> Spread:
    """`x` are principal components, `tags` are −1 where unknown, and `shape` counts classes and values."""
    tagged = np.flatnonzero(tags >= 0)
    looks = suspect(x, y, shape[0])[1]
    inputs = np.c_[x, 2 * looks]
    looks = looks - pd.DataFrame(looks).groupby(y).transform("mean").to_numpy()
    folds = deal(y[tagged] * shape[1] + tags[tagged], [1 / _FOLDS] * _FOLDS)
    evidence, shares = np.zeros((len(y), shape[1])), np.zeros(shape)
    held_out = np.zeros((len(tagged), shape[1]))
    for fold in range(_FOLDS):
        model = _model(x, inputs, y, tags, tagged[folds != fold][:MOST_ROWS], shape)
        fold_evidence = model.evidence(x, y)
        held_out[folds == fold] = fold_evidence[tagged[folds == fold]]
        evidence += fold_evidence / _FOLDS
        shares += model.shares / _FOLDS
    evidence[tagged] = held_out

    signs = np.stack([evidence, looks @ (shares - shares.mean(axis=0))], axis=-1)
    if not _beats_the_class(signs[tagged] @ _IN_THE_TEST, y[tagged], tags[tagged]):
        counts = np.full(shape, 0.5)
        np.add.at(counts, (y[tagged], tags[tagged]), 1)
        return Spread(y, tags, (counts / counts.sum(axis=1, keepdims=True))[y], is_read=False)
    factors, shifts = _calibration(signs[tagged], y[tagged], tags[tagged], shares)
    # Tags that were collected by group would make the rare values seem common in the other rows too.
    shifts = np.where((tags[:, None] < 0) & (shares < _RARE)[y], shifts[y].clip(max=_MOST_SHIFT), shifts[y])
    chances = softmax(signs @ factors + np.log(shares)[y] + shifts, axis=1)
    found = Spread(y, tags, chances, is_read=True)
    return replace(found, separability=separability(x, y, found.known)) if shape == (2, 2) else found


def _model(
    x: Floats, inputs: Floats, y: Ints, tags: Ints, used: Ints, shape: tuple[int, int]
) -> AdditiveModel:
    """A logistic regression on the tags of the rows `used` starts it, and a few steps of EM refine it."""
    rows = np.union1d(np.arange(min(len(y), MOST_ROWS)), used)
    chances = np.full((len(rows), shape[1]), 1 / shape[1])
    if len(np.unique(tags[used])) > 1:
        # The class is no input: it would explain nearly all the tags, and leave nothing to learn.
        group = y[used] * shape[1] + tags[used]
        weights = 1 / np.bincount(group)[group]
        start = LogisticRegression(C=_START_C, max_iter=300).fit(
            inputs[used], tags[used], weights / weights.mean()
        )
        chances[:] = 0
        chances[:, start.classes_] = start.predict_proba(inputs[rows])
    x, y = x[rows], y[rows]
    for _ in range(_EM_STEPS):
        chances[np.searchsorted(rows, used)] = np.eye(shape[1])[tags[used]]
        model = AdditiveModel.fit(x, y, chances, shape[0])
        chances = model.chances(x, y)
    return model


def _beats_the_class(scores: Floats, y: Ints, tags: Ints) -> bool:
    """Whether the tags get higher `scores` than they do when shuffled within each class."""
    order = np.argsort(y[:MOST_ROWS], kind="stable")
    scores, y, tags = scores[order], y[order], tags[order]
    rows = np.arange(len(y))
    random = np.random.default_rng(0)
    shuffled = [scores[rows, tags[np.argsort(y + random.random(len(y)))]].sum() for _ in range(_SHUFFLES)]
    return bool(np.mean(np.array(shuffled) >= scores[rows, tags].sum() - 1e-9) < _BY_CHANCE)


def _calibration(signs: Floats, y: Ints, tags: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """The factors on two `signs` of each value, and the shifts of the log `shares`, that fit the tags."""
    truth, classes = np.eye(shares.shape[1])[tags], np.eye(len(shares))[y]
    is_unusual = shares < shares.max(axis=1, keepdims=True)
    centre, width = np.transpose([_TRUST, _LEAN, _SHARED_SHIFT, *[_OWN_SHIFT] * shares.size])

    def shifts(terms: Floats) -> Floats:
        return is_unusual * (terms[2] + terms[3:].reshape(shares.shape))

    def loss(terms: Floats) -> tuple[float, Floats]:
        logs = log_softmax(signs @ terms[:2] + (np.log(shares) + shifts(terms))[y], axis=1)
        errors = np.exp(logs) - truth
        off = (terms - centre) / width
        pulls = is_unusual * (classes.T @ errors)
        gradient = np.r_[np.tensordot(errors, signs), pulls.sum(), pulls.ravel()] + off / width
        return off @ off / 2 - np.vdot(truth, logs), gradient

    best = minimize(loss, centre, jac=True, method="L-BFGS-B").x
    return best[:2], shifts(best)
