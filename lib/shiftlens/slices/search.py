"""Nominating weak slices on some rows, and testing them on others. Arrays go in and arrays come out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import betaincinv, rel_entr
from scipy.stats import hypergeom

from shiftlens.groups import Floats, Ints

Mask = NDArray[np.bool_]
Parts = tuple[tuple[int, int], ...]  # a slice: the column and the number of each of its conditions

FEWEST_ROWS = 30  # in a slice
SEARCHED = 2 / 3  # of the rows; standing out among a million slices takes more than passing one test
LEAST_GAP = 0.05  # below the class's accuracy; on a large table, any gap at all is significant
FALSE_ALARMS = 0.04  # at most the chance of confirming any slice that is no worse than its class
_AMPLE = 40.0  # a score far beyond doubt
_FAVOUR = 8  # how much easier the test of a promising nominee may be than that of a doubtful one
_MISSES = 0.1  # of the intervals
_LEAST_NEW = 0.5  # of a slice's rows; with fewer, it is a version of the slices before it
_THRIFT = 0.7  # times the log of the choices that a slice takes, which is about what luck adds to its score


@dataclass(frozen=True, eq=False)
class Binned:
    """A column, and the conditions on it, each of which is a set of its bins."""

    bins: NDArray[np.uint8]  # of each row
    members: Mask  # (conditions, bins)
    choices: Floats  # for each condition, how many of its kind there are


@dataclass(frozen=True)
class Nominee:
    score: float
    label: int
    parts: Parts


@dataclass(frozen=True)
class Confirmed:
    label: int
    parts: Parts
    rows: int
    measured: int
    accuracy: float
    low: float
    high: float


def inside(columns: list[Binned], parts: Parts, rows: Ints) -> Mask:
    holding = [columns[column].members[index][columns[column].bins[rows]] for column, index in parts]
    return np.all(holding, axis=0)


def weakest(columns: list[Binned], rows: Ints, wrong: Mask, usual: Floats) -> Iterator[tuple[float, Parts]]:
    """The slice whose errors are least likely at its rows' `usual` rates, then the same without its rows.

    Every pair of conditions is scored, from one table of how often two bins meet.
    """
    always = Binned(np.zeros(len(wrong), np.uint8), np.ones((1, 1), bool), np.array([1 / len(columns)]))
    every = [*columns, always]  # a lone condition is paired with one that always holds, and costs nothing
    starts = np.cumsum([0, *(column.members.shape[1] for column in every)])
    places = np.column_stack([column.bins[rows] for column in every]) + starts[:-1].astype(np.int32)
    hot = sparse.csr_array(
        (np.ones(places.size, np.float32), places.ravel(), np.arange(0, places.size + 1, len(every))),
        (len(rows), starts[-1]),
    )
    weights = np.array([np.ones(len(rows)), wrong[rows], usual[rows]], np.float32)

    def meetings(chosen: Mask) -> NDArray:
        """How many rows, errors and expected errors each pair of bins has."""
        some, failed, rates = hot[chosen], hot[chosen & weights[1].astype(bool)], weights[2, chosen]
        size, errors = (some.T @ some).toarray(), (failed.T @ failed).toarray()
        if (rates == rates[0]).all():  # as within a class
            return np.array([size, errors, rates[0] * size])
        return np.array([size, errors, (some.T @ (sparse.diags_array(rates) @ some)).toarray()])

    left = np.full(len(rows), True)
    counts = meetings(left)
    while (best := _best_pair(every, starts, counts))[1]:
        score, parts = best
        if left.all() and len(parts) == 2 and score > _AMPLE:
            # The score favours large slices. With evidence to spare, begin with a clearly weaker one.
            size, errors, expected = weights[:, left & inside(columns, parts, rows)].sum(axis=1)
            stricter = counts.copy()
            stricter[2] += (errors - expected) / size * counts[0]
            margin, weaker = _best_pair(every, starts, stricter)
            parts = weaker if margin > 0 else parts
        yield score, parts
        if score <= 0:  # luck explains it, though it deserves its test; the next would be weaker evidence yet
            return
        taken = left & inside(columns, parts, rows)
        counts -= meetings(taken)
        left &= ~taken


def _best_pair(columns: list[Binned], starts: Ints, counts: NDArray) -> tuple[float, Parts]:
    members = sparse.csr_array(block_diag(*(column.members for column in columns)), dtype=np.float32)
    firsts = np.cumsum([0, *(len(column.members) for column in columns)])
    cost = _THRIFT * np.log((len(columns) - 1) * np.concatenate([column.choices for column in columns]))
    best: tuple[float, Parts] = (-np.inf, ())
    for column, binned in enumerate(columns[:-1]):
        later = members[firsts[column + 1] :]
        block = counts[:, :, starts[column] : starts[column + 1]] @ binned.members.T.astype(np.float32)
        rows, errors, expected = (later @ table for table in block)
        other, first = np.nonzero((errors > expected + LEAST_GAP * rows) & (rows >= FEWEST_ROWS * SEARCHED))
        rows, errors, expected = (table[other, first] for table in (rows, errors, expected))
        other = other + firsts[column + 1]
        score = _surprise(rows, errors, expected) - cost[other] - cost[firsts[column] + first]
        if len(score) and score[top := score.argmax()] > best[0]:
            second = int(np.searchsorted(firsts, other[top], side="right")) - 1
            parts = (column, int(first[top])), (second, int(other[top] - firsts[second]))
            best = float(score[top]), parts[:1] if second == len(columns) - 1 else parts
    return best


def _surprise(rows: NDArray | float, errors: NDArray, expected: NDArray) -> NDArray:
    """The binomial log-likelihood ratio."""
    return rel_entr(errors, expected) + rel_entr(rows - errors, rows - expected)


def rows_to_find(columns: list[Binned], usual: Floats, gap: float) -> Floats:
    """How many searched rows let a pair of conditions with this gap stand out from luck, half of the time."""
    luck = _THRIFT * 2 * np.log(sum(len(column.members) for column in columns))
    return luck / _surprise(1.0, usual + gap, usual)


def confirmed(
    columns: list[Binned], nominees: list[Nominee], y: Ints, wrong: Mask, held: Mask, unit: Ints | None
) -> list[Confirmed]:
    """The nominees that do worse than the rest of their class on the `held` rows, by Fisher's exact test.

    A slice is tested without the rows of those confirmed before it, so it cannot live off their errors.
    """
    passed: list[tuple[Nominee, Mask, float]] = []
    nominees = sorted(nominees, key=lambda nominee: -nominee.score)
    # Bonferroni's shares need not be equal, as long as the held rows have no say in them.
    shares = np.clip([nominee.score for nominee in nominees], 1, _FAVOUR)
    for nominee, level in zip(nominees, FALSE_ALARMS * shares / shares.sum(), strict=True):
        rows = np.flatnonzero(y == nominee.label)
        whole = inside(columns, nominee.parts, rows)
        is_held = held[rows]
        new = whole & ~np.any([mask for other, mask, _ in passed if other.label == nominee.label], axis=0)
        if whole.sum() < FEWEST_ROWS or new.sum() < _LEAST_NEW * whole.sum():
            continue
        errors = wrong[rows][is_held]
        fresh = new[is_held]
        if not fresh.any() or errors[whole[is_held]].mean() < errors.mean() + LEAST_GAP:
            continue
        held_unit = None if unit is None else unit[rows][is_held]
        if _chance_of(fresh, errors, held_unit) <= level:
            passed.append((nominee, whole, _rows_per_sample(whole[is_held], errors, held_unit)))

    found = []
    for nominee, whole, per_sample in passed:
        rows = np.flatnonzero(y == nominee.label)[whole]
        errors = wrong[rows[held[rows]]]
        # Passing the test favours unlucky rows, so the intervals widen as Benjamini and Yekutieli's do.
        tail = _MISSES / 2 * len(passed) / len(nominees)
        hits, misses = (~errors).sum() / per_sample, errors.sum() / per_sample
        low, high = betaincinv(hits + 0.5, misses + 0.5, [tail, 1 - tail])
        accuracy = 1 - errors.mean()
        figures = accuracy, min(low, accuracy), high
        found.append(Confirmed(nominee.label, nominee.parts, len(rows), len(errors), *figures))
    return sorted(found, key=lambda slice_: slice_.accuracy)


def _chance_of(chosen: Mask, errors: Mask, unit: Ints | None) -> float:
    """Of so many errors among the `chosen` rows, if they were like the others."""
    cells = np.bincount(2 * chosen + errors, minlength=4) / _rows_per_sample(chosen, errors, unit)
    table = np.round(cells).reshape(2, 2)
    return float(hypergeom.sf(table[1, 1] - 1, table.sum(), table[:, 1].sum(), table[1].sum()))


def _rows_per_sample(chosen: Mask, errors: Mask, unit: Ints | None) -> float:
    """The design effect: how many rows are worth an independent one, where those of a unit err together."""
    terms = (chosen - chosen.mean()) * (errors - errors.mean())
    if unit is None or not terms.any():
        return 1.0
    sums = np.bincount(np.unique(unit, return_inverse=True)[1], terms)
    return max(1.0, float(sums @ sums / (terms @ terms)))
