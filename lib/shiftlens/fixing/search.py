"""Offsets on a model's scores. A row's score for class y gains Σₐ shares[a] · offsets[a, y].

`shares` are a guess of the row's attribute, its true value as 0s and a 1, or a single 1 for offsets by class.
Inside, arrays have the rows on their last axis, which makes sums over a few classes several times quicker.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from shiftlens.groups import Floats, Ints

FLOOR = 1e-6  # added before the log, since a forest's probabilities can be exactly 0
_MOST_ROWS, _MOST_SCORES = 40_000, 2_000_000  # in one fit; large groups are sampled down, and small ones kept
HANDFUL = 5  # rows. Fewer say too little of a group to vouch for it, and of a class to steer by it
_STEPS = 50  # of each search. More changed no accuracy
# These were chosen on the development settings of the trial, where halving or doubling any costs little.
_USUAL_SIZE = 40  # rows in a group. The next two are for that size, and shrink as groups grow
_BLUR = 0.2  # of a row's hit, in log odds
_SOFTNESS = 0.06  # of the minimum over groups, about one standard error of an accuracy
_BORROWED = 100  # a group of this many rows rests half on its own rows, and half on its neighbours'


def logits_of(values: NDArray, are_probabilities: bool) -> NDArray:
    return np.log(values.clip(0) + FLOOR) if are_probabilities else values


def in_tiny_class(counts: Ints) -> NDArray[np.bool_]:
    """For counts of shape (classes, attribute values)."""
    return np.broadcast_to(counts.sum(axis=1, keepdims=True) < HANDFUL, counts.shape)


def sample_of(group: Ints, most: int) -> tuple[Ints, Floats]:
    """About `most` rows, taken evenly from the largest groups, and how many rows each stands for."""
    sizes = np.bincount(group)
    ordered = np.sort(sizes)
    # The cap on a group's rows that leaves `most`, if every smaller group is kept whole.
    cap = np.max((most - np.cumsum(ordered) + ordered) // np.arange(len(sizes), 0, -1))
    shuffled = np.random.default_rng(0).permutation(len(group))
    order = shuffled[np.argsort(group[shuffled], kind="stable")]
    place = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(order[place < cap])
    return rows, np.maximum(sizes[group[rows]] / cap, 1)


class OffsetSearch:
    """Offsets for these rows, which have the classes `y` and the attribute values `a`, both from 0.

    `logits` is (rows, classes), from a model that did not train on the rows. `shares` is (rows, any number).
    """

    def __init__(self, logits: NDArray, shares: NDArray, y: Ints, a: Ints, n_attributes: int) -> None:
        classes = logits.shape[1]
        group = y * n_attributes + a
        rows, stands_for = sample_of(group, min(_MOST_ROWS, _MOST_SCORES // classes))
        self.counts = np.bincount(group[rows], minlength=classes * n_attributes).reshape(classes, -1)
        order = np.argsort(a[rows], kind="stable")
        self.rows = rows[order]
        self.stands_for = stands_for[order].astype(np.float32)
        self.y, self.a = y[self.rows], a[self.rows]
        self.values, self.starts, self.sizes = np.unique(self.a, return_index=True, return_counts=True)
        self.shares = np.ascontiguousarray(shares[self.rows].T, np.float32)
        self.is_judged = (self.counts > 0) & ~in_tiny_class(self.counts)
        # Nothing says what an offset does to the others, so those leave them as well off as any class.
        is_by_value = len(self.shares) == n_attributes
        is_idle = ~self.is_judged if is_by_value else ~self.is_judged.any(axis=1, keepdims=True)
        self.is_idle = np.broadcast_to(is_idle, (classes, len(self.shares)))
        self.truth = (np.arange(classes)[:, None] == self.y) * self.stands_for  # one-hot

        scores = logits[self.rows].T
        scores = np.maximum(scores, scores[np.isfinite(scores)].min())  # a class that a fold never saw
        scores = scores - scores.mean(axis=0)
        spread = float(scores.std()) or 1.0
        slope, chances = self._calibrated(np.ascontiguousarray(scores / spread, np.float32))
        self.scale = slope / spread
        self.scores = np.ascontiguousarray(scores * self.scale, np.float32)

        # Any row with a group's attribute value says something of it, by its chance of having the class.
        self.alike = self._averaging(chances * self.stands_for)
        borrowed = self._by_row(_BORROWED / (_BORROWED + self.counts))
        self.mass = borrowed * self.alike + (1 - borrowed) * self._averaging(self.truth)

    def offsets(self, aim: NDArray, least: bool, guard: Floats, price: float) -> Floats:
        """Offsets of shape (shares, classes), in the units of the logits.

        They raise the `least` or else the mean accuracy of the groups in the mask `aim`, plus `price` times
        the accuracy that `guard` weights. Both have the shape (classes, attribute values).
        """
        aim = aim & self.is_judged
        care = 1 / (1 + price)
        if not aim.any():
            return np.zeros((len(self.shares), len(aim)))
        size = 1 / np.mean(1 / self.counts[aim]) / _USUAL_SIZE
        blur = float(_BLUR * size**-0.2)
        softness = _SOFTNESS * size**-0.5

        def loss(offsets: NDArray) -> tuple[float, NDArray]:
            hits = _softmax((self.scores + offsets @ self.shares) / blur)
            counted = hits * self.mass
            accuracy = self._summed(counted)
            pull = np.zeros(aim.shape)
            value, pull[aim] = _soft_minimum(accuracy[aim], softness) if least else _mean(accuracy[aim])
            value = care * value + (1 - care) * np.sum(guard * accuracy)
            counted *= self._by_row(care * pull + (1 - care) * guard)
            gradient = (counted - hits * counted.sum(axis=0)) @ self.shares.T / blur
            # Only the part that depends on the attribute is held back.
            apart = _centred(offsets - self._balanced)
            rows = self.counts.sum()
            return np.sum(apart**2) / (2 * rows) - value, apart / rows - gradient

        return _centred(self._best(loss, self._balanced).T.astype(np.float64) / self.scale)

    def expected_accuracy(self, predicted: Ints) -> Floats:
        """Each group's accuracy as all rows with its attribute value suggest it, in the order of groups."""
        return self._summed(
            self.alike * (np.arange(len(self.counts))[:, None] == predicted[self.rows])
        ).ravel()

    def _calibrated(self, scores: NDArray) -> tuple[float, NDArray]:
        """A logistic regression of the class on the scores, the shares and the true attribute.

        Its slope turns any model's scores into log odds. Each row's chance of each class comes with it.
        """
        width = self.counts.shape[1]
        total = self.stands_for.sum()
        penalty = np.r_[np.full(width, 0.05), np.ones(len(self.shares))]  # the groups' sizes are well known
        # Steps of one size suit every parameter once each is scaled by the rows that inform it.
        informing = np.c_[self._summed(self.truth), self.truth @ self.shares.T]
        units = np.sqrt(total / np.r_[total, (informing + 5).ravel()]).astype(np.float32)

        def chances(slope: float, terms: NDArray) -> NDArray:
            return _softmax(slope * scores + self._by_row(terms) + terms[:, width:] @ self.shares)

        def loss(scaled: NDArray) -> tuple[float, NDArray]:
            slope = scaled[0]
            terms = (scaled * units)[1:].reshape(informing.shape)
            fitted = chances(slope, terms)
            errors = fitted * self.stands_for - self.truth
            surprise = -self.stands_for @ np.log(fitted[self.y, np.arange(len(self.y))], dtype=np.float64)
            pulls = np.c_[self._summed(errors), errors @ self.shares.T] + penalty * terms
            gradient = np.r_[np.vdot(errors, scores), pulls.ravel()]
            return (surprise + np.sum(penalty * terms**2) / 2) / total, gradient * units / total

        best = _minimum(loss, np.r_[1, np.zeros(informing.size)]) * units
        # Scores that say nothing would otherwise get offsets without bound.
        return max(float(best[0]), 0.05), chances(best[0], best[1:].reshape(informing.shape))

    @cached_property
    def _balanced(self) -> NDArray:
        """The offsets with the least log loss when groups count equally: a sure start, since it is convex."""
        mass = self.mass * self._by_row(self.is_judged) / np.count_nonzero(self.is_judged)
        penalty = 1e-4
        of_row = mass.sum(axis=0)

        def loss(offsets: NDArray) -> tuple[float, NDArray]:
            fitted = _softmax(self.scores + offsets @ self.shares)
            apart = _centred(offsets)
            value = penalty * np.sum(apart**2) / 2 - np.sum(mass * np.log(fitted), dtype=np.float64)
            return value, (fitted * of_row - mass) @ self.shares.T + penalty * apart

        return self._best(loss, np.zeros((len(mass), len(self.shares))))

    def _best(self, loss: Callable[[NDArray], tuple[float, NDArray]], start: NDArray) -> NDArray:
        """The offsets with the least loss, among those whose idle ones equal the largest of their share."""
        if not self.is_idle.any():
            return _minimum(loss, start)
        shares = np.arange(len(self.shares))

        def leaders(offsets: NDArray) -> Ints:
            return np.where(self.is_idle, -np.inf, offsets).argmax(axis=0)

        def tied(offsets: NDArray) -> NDArray:
            return np.where(self.is_idle, offsets[leaders(offsets), shares], offsets)

        def tied_loss(offsets: NDArray) -> tuple[float, NDArray]:
            value, gradient = loss(tied(offsets))
            free = np.where(self.is_idle, 0, gradient)
            free[leaders(offsets), shares] += (gradient - free).sum(axis=0)
            return value, free

        return tied(_minimum(tied_loss, start))

    def _summed(self, values: NDArray) -> Floats:
        """From (classes, rows) to (classes, attribute values)."""
        sums = np.zeros(self.counts.shape)
        sums[:, self.values] = np.add.reduceat(values, self.starts, axis=1)
        return sums

    def _by_row(self, values: NDArray) -> NDArray:
        """From (classes, attribute values) to (classes, rows). Indexing would give a slow memory layout."""
        return values[:, self.values].astype(np.float32).repeat(self.sizes, axis=1)

    def _averaging(self, weights: NDArray) -> NDArray:
        """Scaled to add up to 1 in every group that has rows, and to 0 in the others."""
        factors = (self.counts > 0) / np.maximum(self._summed(weights), 1e-30)
        return weights * self._by_row(factors)


def _softmax(scores: NDArray) -> NDArray:
    """In place. Nothing falls to 0, so logs are finite, nor near it, where arithmetic is slow."""
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)
    scores /= scores.sum(axis=0)
    return scores


def _soft_minimum(values: Floats, softness: float) -> tuple[float, Floats]:
    weights = np.exp((values.min() - values) / softness)
    return values.min() - softness * np.log(weights.sum()), weights / weights.sum()


def _mean(values: Floats) -> tuple[float, Floats]:
    return float(values.mean()), np.full(len(values), 1 / len(values))


def _centred(offsets: NDArray) -> NDArray:
    return offsets - offsets.mean(axis=1, keepdims=True)


def _minimum(loss: Callable[[NDArray], tuple[float, NDArray]], start: NDArray) -> NDArray:
    """A search that stops early is no error, because what it finds is measured before it is advised."""

    def flat(point: Floats) -> tuple[float, Floats]:
        value, gradient = loss(point.astype(np.float32).reshape(start.shape))
        return float(value), gradient.ravel().astype(np.float64)

    options = {"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 1e-6}
    found = minimize(flat, start.ravel().astype(np.float64), jac=True, method="L-BFGS-B", options=options)
    return found.x.astype(np.float32).reshape(start.shape)
