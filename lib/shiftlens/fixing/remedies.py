"""The choice among weights, offsets, both and neither, each measured on rows that did not fit it."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shiftlens.errors import InputError
from shiftlens.fixing.figures import beta_parameters, classes_differ
from shiftlens.fixing.search import HANDFUL, OffsetSearch, in_tiny_class, logits_of
from shiftlens.groups import Floats, GroupAccuracy, Groups, Ints, accuracy_by_group, checked
from shiftlens.groups.scores import Scores
from shiftlens.spreading.chances import Spread

# What a point of overall accuracy, or of false positives, is worth in points of the goal. Offsets are fitted
# for each price, and a position on the path between them is a number from 0 to the last one's index.
_PRICES = (0, 0.3, 1, 3, 10, 40, np.inf)
LAST_POSITION = len(_PRICES) - 1
_POSITIONS = np.linspace(0, LAST_POSITION, 3 * len(_PRICES) - 2)
_DRAWS = 2000
_HALVINGS = 6  # of the step in which a bound is crossed
_NEGATIVE_AND_POSITIVE = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")}
_HOPELESS = 0.1  # if the others' worst is this low, a thin group cannot be much worse
_MOST_THIN = 0.15  # of the groups, for their mean to be given
_LEAST_GAIN = 0.005  # that is worth changing a model for
# A compromise is named if the fix loses this much, and it keeps this share of the gain at a clear advantage.
_LEAST_LOSS, _MOST_OF_THE_GAIN, _LEAST_LEAD = 0.02, 0.6, 0.15


@dataclass(frozen=True)
class Goal:
    """What a fix is for. With two classes, recall and false positives are those of the second."""

    metric: str = "wga"  # or "aa"; or "recall", the least over the attribute's values
    min_overall: float | None = None
    max_false_positive_rate: float | None = None
    offsets_by: str = "guess"
    fix: bool = True  # False allows no remedy
    mix: tuple[float, ...] | None = None  # the groups' shares in use, if they are not those of the data

    def __post_init__(self) -> None:
        if self.offsets_by not in ("guess", "class", "attribute"):
            raise InputError(f"offsets_by must be guess, class or attribute; got {self.offsets_by!r}.")
        if self.metric not in ("wga", "aa", "recall"):
            raise InputError(f"metric must be wga, aa or recall; got {self.metric!r}.")
        if (self.metric == "recall") != (self.max_false_positive_rate is not None):
            raise InputError(
                "The metric recall and max_false_positive_rate go together; give both or neither."
            )
        for name in ("min_overall", "max_false_positive_rate"):
            if getattr(self, name) is not None:
                checked(f"{name} (a share, as in 0.1)", getattr(self, name), 0, 1)

    def under(self, mix: Any, groups: Groups) -> Self:
        """`mix` has the groups' counts or shares, in order or by name, or is None."""
        if mix is None:
            return self
        if (shares := groups.numbers("mix", mix)).ndim > 1 or not shares.any():
            raise InputError("mix needs one number for each group, and one of them above 0.")
        return replace(self, mix=tuple(shares.tolist()))

    def require_positive_class(self, classes: tuple[str, ...], named: object) -> None:
        """Recall needs a `named` positive_label, unless the classes' names say which is positive."""
        is_plain = tuple(map(str.casefold, classes)) in _NEGATIVE_AND_POSITIVE
        if self.metric == "recall" and named is None and not is_plain:
            raise InputError(f"Whose recall? Set positive_label to one of {', '.join(classes):.200}.")


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that no scoring model trained on: each one's class, attribute value (or −1) and fold."""

    groups: Groups
    y: Ints
    a: Ints
    folds: Ints
    spread: Spread | None = None  # if most had no tag; `a` is then no more than a guess

    @cached_property
    def group(self) -> Ints:
        return self.groups.index(self.y, self.a)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.group[self.a >= 0], minlength=len(self.groups))

    @property
    def hides_groups(self) -> bool:
        """Tags that could not be spread leave only the classes, though there are groups within them."""
        return self.spread is not None and self.groups.shape[1] == 1

    def accuracy(self, predicted: Ints) -> GroupAccuracy:
        if self.spread is None or self.hides_groups:
            return accuracy_by_group(predicted == self.y, self.group, len(self.groups))
        return self.spread.accuracy(predicted == self.y, self.groups.shape[0])


class Path:
    """One model's scores, with offsets that run from the best for the goal to the best for the bound.

    `shares` is what the offsets go by, of shape (rows, any number).
    """

    def __init__(self, scores: Scores, weighted: bool, held: HeldOut, shares: NDArray, goal: Goal) -> None:
        self.scores, self.weighted, self.held, self.shares, self.goal = scores, weighted, held, shares, goal
        self.logits = None if scores.values is None else logits_of(scores.values, scores.are_probabilities)
        self.aim = np.ones(held.groups.shape, bool)  # the groups to raise
        counts = held.counts.reshape(self.aim.shape)
        guard = counts.copy()
        self.stands_for = np.ones(len(held.y))  # of each row, in the overall figures
        if goal.mix is not None:
            guard = np.reshape(goal.mix, counts.shape) * (counts > 0)
            self.stands_for = np.append(guard / counts.clip(1), 0)[held.group]
        if goal.metric == "recall":
            self.aim[0], guard[1] = False, 0
        self.guard = guard / (guard.sum() or 1)  # each group's share in the bounded figure
        self._fitted: dict[tuple[OffsetSearch, int], Floats] = {}

    @cached_property
    def searches(self) -> list[OffsetSearch]:
        """One without each fold, and the last with all rows. There are none if nothing can be offset."""
        held = self.held
        parts = [*((held.a >= 0) & (held.folds != fold) for fold in np.unique(held.folds)), held.a >= 0]
        if self.logits is None or not all(part.any() for part in parts):
            return []
        values = held.groups.shape[1]
        return [OffsetSearch(self.logits[p], self.shares[p], held.y[p], held.a[p], values) for p in parts]

    def offsets(self, position: float, search: OffsetSearch) -> Floats:
        """The offsets (shares, classes) at this `position`, by one of the `searches`."""
        below, above = int(np.floor(position)), int(np.ceil(position))
        for index in (below, above):
            if (search, index) not in self._fitted:
                least = self.goal.metric != "aa"
                self._fitted[search, index] = search.offsets(self.aim, least, self.guard, _PRICES[index])
        start, end = self._fitted[search, below], self._fitted[search, above]
        return start + (position - below) * (end - start)

    def shifted(self, position: float | None) -> NDArray | None:
        """Each row's logits, with offsets that were fitted on the other folds."""
        if position is None or self.logits is None:
            return self.logits
        logits = self.logits.astype(np.float64)
        for fold, search in zip(np.unique(self.held.folds), self.searches, strict=False):
            rows = self.held.folds == fold
            logits[rows] += self.shares[rows] @ self.offsets(position, search)
        return logits

    def candidates(self) -> list["Candidate"]:
        positions = _POSITIONS if self.goal.fix and self.searches else ()
        return [Candidate(self, position) for position in (None, *positions)]


class Candidate:
    """A model with the offsets at a `position` on its path, or with none. They are fitted when first used."""

    def __init__(self, path: Path, position: float | None) -> None:
        self.path, self.position, self.held, self.goal = path, position, path.held, path.goal
        names = ("weights", "weights and offsets") if path.weighted else ("as is", "offsets")
        self.name = names[position is not None]

    @cached_property
    def predicted(self) -> Ints:
        logits = None if self.position is None else self.path.shifted(self.position)
        return self.path.scores.predicted if logits is None else logits.argmax(axis=1)

    @cached_property
    def measured(self) -> GroupAccuracy:
        return self.held.accuracy(self.predicted)

    @cached_property
    def posterior(self) -> tuple[Floats, Floats]:
        """The two parameters of each group's beta distribution of accuracy on new rows."""
        searches = self.path.searches
        tagged = self.held.a >= 0
        suggested = searches[-1].expected_accuracy(self.predicted[tagged]) if searches else None
        return beta_parameters(self.measured, suggested)

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """Draws of each metric on new rows, from the groups' `posterior`."""
        groups = np.random.default_rng(0).beta(*self.posterior, (_DRAWS, self.path.aim.size))
        count = self.measured.count
        is_left_out = (count == 0) | in_tiny_class(count.reshape(self.held.groups.shape)).ravel()
        groups[:, count == 0 if is_left_out.all() else is_left_out] = np.nan
        draws = {"wga": np.nanmin(groups, axis=1), "aa": np.nanmean(groups, axis=1)}
        if self.goal.metric == "recall":
            draws["recall"] = np.nanmin(groups[:, self.path.aim.ravel()], axis=1)
        return draws

    @property
    def value(self) -> float:
        """The goal's metric, as expected on new rows."""
        return float(self.draws[self.goal.metric].mean())

    @cached_property
    def overall(self) -> float:
        return float(np.average(self.predicted == self.held.y, weights=self.path.stands_for))

    @cached_property
    def false_positive_rate(self) -> float:
        return float(np.average(self.predicted == 1, weights=self.path.stands_for * (self.held.y == 0)))

    @cached_property
    def thin(self) -> NDArray[np.bool_]:
        """The groups that could well be the worst, and have too few rows to say."""
        count = np.minimum(self.held.counts, self.measured.count)
        shape = self.held.groups.shape
        is_rare = (count.reshape(shape).sum(axis=1) < 2 * HANDFUL).repeat(shape[1])
        return ((count < HANDFUL) | is_rare) & (self.draws["wga"].mean() > _HOPELESS)

    @property
    def figures(self) -> dict[str, float]:
        """Each metric on new rows, or NaN if the rows cannot support it. AA is as measured."""
        figures = {"wga": self.draws["wga"].mean(), "aa": self.measured.adjusted, "overall": self.overall}
        if self.goal.metric == "recall":
            figures |= {"recall": self.value, "false_positive_rate": self.false_positive_rate}
            if (self.thin & self.path.aim.ravel()).any():
                figures["recall"] = np.nan
        if self.thin.any():
            figures["wga"] = np.nan
        if self.thin.mean() > _MOST_THIN:
            figures["aa"] = np.nan
        if self.held.hides_groups:
            figures |= dict.fromkeys(figures.keys() & {"wga", "aa", "recall"}, np.nan)
        return figures

    @cached_property
    def slack(self) -> float:
        """By how many standard errors it keeps the goal's bounds; below 0 if it breaks one."""
        slacks = [np.inf]
        weights = self.path.stands_for
        if (floor := self.goal.min_overall) is not None:
            slacks.append((self.overall - floor) / _standard_error(floor, weights))
        if (cap := self.goal.max_false_positive_rate) is not None:
            negatives = weights[self.held.y == 0]
            slacks.append((cap - self.false_positive_rate) / _standard_error(cap, negatives))
        return min(slacks)


def _standard_error(share: float, weights: Floats) -> float:
    rows = weights.sum() ** 2 / np.sum(weights**2)
    return float(np.sqrt(share * (1 - share) / rows) or 1 / rows)


def choose(paths: Sequence[Path]) -> tuple[Candidate, list[Candidate]]:
    """The best candidate, and the best of each kind. The first path must be of the model as it is.

    Bounds are kept with a standard error to spare where that can be done, so that they hold on new rows more
    often than not. If none keeps them, the best is the one that comes closest. The model stays as it is
    unless a remedy beats it by more than noise.
    """
    every = [path.candidates() for path in paths]
    spare = 1.0
    if not any(candidate.slack >= spare for candidate in chain(*every)):  # it stops early, and spares fits
        spare = max(candidate.slack for candidate in chain(*every))
    kinds = [without_offsets for without_offsets, *_ in every]
    kinds += [_first_that(along, lambda candidate: candidate.slack >= spare) for _, *along in every if along]
    as_is = kinds[0]
    eligible = kinds
    # Offsets that only undo these rows' luck look better even out of fold, and do harm on new rows.
    if (
        as_is.goal.metric == "wga"
        and as_is.slack >= 0
        and not classes_differ(as_is.measured, as_is.held.groups.shape)
    ):
        eligible = [candidate for candidate in kinds if candidate.position is None]
    best = max(eligible, key=lambda candidate: (candidate.slack >= spare, candidate.value))
    noise = as_is.draws[as_is.goal.metric].std()
    if best.slack < 0:
        is_no_better = best.slack - as_is.slack < 1
    else:
        is_no_better = as_is.slack >= 0 and best.value - as_is.value < max(noise, _LEAST_GAIN)
    return as_is if is_no_better else best, kinds


def unbeaten(chosen: Candidate, kinds: list[Candidate]) -> list[Candidate]:
    """The remedies that no other beats in both the metric and its cost, the cheapest first."""
    metric = chosen.goal.metric

    def cost(remedy: Candidate) -> float:
        return remedy.false_positive_rate if metric == "recall" else -remedy.overall

    def value(remedy: Candidate) -> float:
        return remedy.measured.adjusted if metric == "aa" else remedy.value

    others = [candidate for kind in kinds if kind.position is None for candidate in kind.path.candidates()]
    found: list[Candidate] = []
    for remedy in sorted([chosen, *others], key=lambda candidate: (cost(candidate), -value(candidate))):
        if not found or value(remedy) > value(found[-1]):
            found.append(remedy)
    return found


def compromise(chosen: Candidate, kinds: list[Candidate]) -> Candidate | None:
    """The choice under the floor whose share of the gain most exceeds its share of the loss."""
    as_is = kinds[0]
    goal = chosen.goal
    gain = chosen.figures[goal.metric] - as_is.figures[goal.metric]
    loss = as_is.overall - chosen.overall
    if chosen.slack < np.inf or not gain > 0 or loss < _LEAST_LOSS:
        return None

    def kept(remedy: Candidate) -> float:
        return (remedy.figures[goal.metric] - as_is.figures[goal.metric]) / gain

    def lead(remedy: Candidate) -> float:
        return kept(remedy) - (as_is.overall - remedy.overall) / loss

    def keeps_most(remedy: Candidate) -> bool:
        return kept(remedy) >= _MOST_OF_THE_GAIN

    # The gain falls along a path, so its further offsets need not be fitted.
    bare = [kind for kind in kinds if kind.position is None]
    along = [candidate for kind in bare for candidate in takewhile(keeps_most, kind.path.candidates()[1:])]
    knee = max([chosen, *filter(keeps_most, bare), *along], key=lead)
    floor = knee.overall - _standard_error(knee.overall, knee.path.stands_for)
    paths = [copy(kind.path) for kind in bare]  # they share the fitted offsets
    for path in paths:
        path.goal = replace(goal, min_overall=float(np.floor(1000 * floor - 0.2) / 1000))
    found = choose(paths)[0]
    return found if keeps_most(found) and lead(found) > _LEAST_LEAD else None


def _first_that(along: list[Candidate], keeps: Callable[[Candidate], bool]) -> Candidate:
    """The first point on a path that keeps the bounds, or else the closest to that."""
    index = next((index for index, candidate in enumerate(along) if keeps(candidate)), None)
    if index is None:
        return max(along, key=lambda candidate: candidate.slack)
    found, low, high = along[index], _POSITIONS[max(index - 1, 0)], _POSITIONS[index]
    for _ in range(_HALVINGS if index else 0):
        position = (low + high) / 2
        if keeps(middle := Candidate(found.path, position)):
            found, high = middle, position
        else:
            low = position
    return found
