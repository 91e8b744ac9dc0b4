"""`label_worth`: the choice of rows, replayed on rows whose labels are known."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from shiftlens.datasets import Dataset
from shiftlens.datasets._copies import copies
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints
from shiftlens.groups._scores import Scores
from shiftlens.learners._base import Task, folds_of, scores_of
from shiftlens.learners._request import Request
from shiftlens.remedies._job import WIDTH, Job
from shiftlens.remedies._margins import Picker, margins_by_vote, margins_of, share_of, smallest_first
from shiftlens.remedies._offsets import OffsetSearch, logits_of
from shiftlens.remedies._pool import Vectors, labelled_part
from shiftlens.remedies._stock import measurable, request_for
from shiftlens.remedies._training import FEW_ROWS, FOLDS, _balanced_weights

_REPEATS = 2  # of the folds
_START = 1 / 3  # of the rows outside a fold. The labels of the others are hidden
_BATCHES = 6  # that the hidden rows would fill, and so the most that a label can be shown to be worth
_FEWEST_ROWS, _MOST_ROWS = 100, 10_000
_DRAWS = 1000
# What three times the labels add, as a share of the errors. Doubling today's would add about a third as much.
_LITTLE = 0.15
_MOST_ERRORS = 0.2  # so that over 3 points never count as little
# Random labels also fit the offsets. For the worst group, that made each worth two that only train.
_EVEN = 2
_BLUR = 0.6  # of a hit, in log odds. It nearly halves the intervals, since rows that flip are mostly noise


@dataclass(frozen=True, repr=False)
class LabelWorth:
    """Whether choosing rows pays. `print` it for the decision. Gains are fractions; intervals are 90%.

    verdict: "choose", "draw at random", "labels add little" or "unclear".
    worth, worth_interval: the random labels that one chosen label matched in training, from 0 to 6.
    gain, gain_interval: what three times the labels added to the mean of the groups' accuracies.
    rows, start, batch: the rows replayed, and how many of them each turn began with and added.
    """

    verdict: str
    worth: float
    worth_interval: tuple[float, float]
    gain: float
    gain_interval: tuple[float, float]
    rows: int
    start: int
    batch: int

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        about, low, high = (
            f"{_BATCHES} or more" if own >= _BATCHES else f"{own:.1f}"
            for own in (self.worth, *self.worth_interval)
        )
        points, least, most = (100 * own for own in (self.gain, *self.gain_interval))
        worth = f"In training, a chosen label was worth {about} random ones (90% interval: {low} to {high})."
        if self.worth_interval == (0, _BATCHES):
            worth = f"A chosen label may be worth anything from 0 to {_BATCHES} or more random ones."
        worth += f" It takes about {_EVEN} to pay, since only random labels also improve the fix's offsets."
        gain = (
            f"With the free fix applied, going from {self.start:,} to {round(self.start / _START):,} random "
            f"labels moved the mean of the groups' accuracies by {points:+.1f} points "
            f"({least:+.1f} to {most:+.1f})."
        )
        decision = {
            "choose": f"Choosing pays here. {worth} {gain}",
            "draw at random": f"For the worst group, random rows should do about as well. {worth} {gain}",
            "labels add little": f"More labels will add little here. {gain}",
            "unclear": f"The replay cannot tell whether choosing pays. {worth} {gain}",
        }[self.verdict]
        method = (
            f"This was replayed on {self.rows:,} of your rows, in batches of {self.batch:,}. It holds for "
            "a pool like them. The worst group alone is too noisy to replay, and may gain nothing."
        )
        return f"{fill(decision, WIDTH)}\n{fill(method, WIDTH)}"


def label_worth(
    data: str | Path | pd.DataFrame,
    *,
    label: str | None = None,
    attribute: str | Sequence[str] | None = None,
    learner: Any = None,
    encoders: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    plugins: Sequence[str] = (),
    progress: bool = True,
    **settings: Any,
) -> LabelWorth:
    """Whether `choose_rows` beats random draws on your data, and whether labels add much at all.

    It hides some of your labels, and buys them back both ways. That takes 50 fits, on parts of at most
    10,000 rows. The arguments are those of `fix`. Rows with a blank label, and chosen ones, are left out.
    """
    settings = {"label_column": label, "attribute_column": attribute} | settings
    job = Job(learner, None, encoders, device, plugins, progress, workers, scheduler, **settings)
    return replay(job, request_for(labelled_part(data, job.reading), data, job))


def replay(job: Job, request: Request) -> LabelWorth:
    data, seed = request.data, job.seed
    random, rows = np.random.default_rng(seed), measurable(data)
    rows = rows[~copies(data, np.zeros(len(data.y), bool))[rows]]
    if len(rows) > _MOST_ROWS:
        rows = share_of(rows, data.group, _MOST_ROWS / len(rows), random)
    folds = folds_of(data, rows, FOLDS)
    if len(rows) < _FEWEST_ROWS or len(np.unique(folds)) < FOLDS:
        raise InputError(
            f"A replay needs {_FEWEST_ROWS} rows that have a group and were not chosen, and that can be held "
            f"out in {FOLDS} parts; this data has {len(rows)}. Label more rows at random."
        )
    learner, vectors = request.learners()[0], Vectors(data, request.missing)
    learner.expect(rows, rows)
    turns = [fold for _ in range(_REPEATS) for fold in range(FOLDS)]
    starts = [share_of(rows[folds != fold], data.group, _START, random) for fold in turns]
    hidden = [np.setdiff1d(rows[folds != fold], start) for fold, start in zip(turns, starts, strict=True)]
    batch = max(min(map(len, hidden)) // _BATCHES, 1)

    with (
        learner.pool(job.workers, job.scheduler) as pool,
        job.bar("Replay", 5 * len(turns), "fit") as bar,
    ):

        def as_is(trains: list[Ints], asked: list[Ints]) -> list[Scores]:
            tasks = [
                Task(t, np.ones(len(t)), seed, a, as_is=True) for t, a in zip(trains, asked, strict=True)
            ]
            return scores_of(learner, tasks, pool, bar.update)

        def margins(start: Ints, rest: Ints, scores: Scores) -> Floats:
            if scores.values is not None:
                return margins_of(scores.values)
            return margins_by_vote(lambda some: as_is([some], [rest])[0].predicted, start, data.y, seed)

        tasks = []
        for fold, start, rest, scores in zip(turns, starts, hidden, as_is(starts, hidden), strict=True):
            candidates = (rest[part] for part in smallest_first(margins(start, rest, scores), random))
            chosen = Picker(vectors, start, vectors.labelled).take(candidates, batch, varied=True)
            for added in (rest[:0], chosen, random.permutation(rest)[: len(chosen)], rest):
                train = np.union1d(start, added)
                weights = _balanced_weights(data, train)[data.group[train]]
                tasks.append(Task(train, weights, seed, rows[folds == fold], as_is=True))
        scored = scores_of(learner, tasks, pool, bar.update)

    # (arm, repeat, row), with the rows in the order of their folds
    order = np.argsort(folds, kind="stable")
    rows, folds = rows[order], folds[order]
    joined = [
        [Scores.joined(scored[arm::4][r * FOLDS : (r + 1) * FOLDS]) for r in range(_REPEATS)]
        for arm in range(4)
    ]
    hits = np.array([[_hits_after_offsets(own, data, rows) for own in arm] for arm in joined], float)
    return _summary(_accuracies(hits, data.group[rows], folds, random), len(rows), len(starts[0]), batch)


def _hits_after_offsets(scores: Scores, data: Dataset, rows: Ints) -> NDArray:
    """From 0 to 1. The offsets are few, and flatter every arm alike, so they are not cross-fitted."""
    y, a, shape = data.y[rows], data.a[rows], data.groups.shape
    if scores.values is None:
        return scores.predicted == y
    logits, shares = logits_of(scores.values, scores.are_probabilities), np.eye(shape[1])[a]
    search = OffsetSearch(logits, shares, y, a, shape[1])
    offsets = search.offsets(np.ones(shape, bool), False, np.zeros(shape), 0)
    return softmax((logits + shares @ offsets) * search.scale / _BLUR, axis=1)[np.arange(len(y)), y]


def _accuracies(hits: Floats, group: Ints, folds: Ints, random: np.random.Generator) -> Floats:
    """Each arm's mean over the groups: as measured, in draws of the rows, and in as many of the turns."""
    sizes = np.bincount(group)[group]
    usual = np.minimum(sizes, FEW_ROWS) / sizes  # a tiny group counts for less, since it is mostly noise

    def mean(weights: Floats) -> Floats:
        weights = np.broadcast_to(usual * weights, hits.shape[1:])
        return np.tensordot(hits, weights) / weights.sum()

    by_row = [mean(random.exponential(size=len(group))) for _ in range(_DRAWS)]
    by_turn = [mean(random.exponential(size=(_REPEATS, FOLDS))[:, folds]) for _ in range(_DRAWS)]
    return np.array([mean(np.ones(len(group))), *by_row, *by_turn])


def _interval(values: Floats) -> tuple[float, float]:
    """Either kind of draw holds most of the other's noise too, so the wider counts, and not their sum."""
    low, high = np.quantile(values[1:].reshape(2, _DRAWS), [0.05, 0.95], axis=1)
    return float(low.min()), float(high.max())


def _summary(accuracies: Floats, rows: int, start: int, batch: int) -> LabelWorth:
    """The lead of chosen rows over random ones is read off a curve on which errors fall as 1 / √rows."""
    none, chosen, drawn, every = accuracies.T
    gain, batches = every - none, np.linspace(0, _BATCHES, 61)
    curve = 1 - (1 + batches * (1 / _START - 1) / _BATCHES) ** -0.5
    reached = np.interp(1, batches, curve) + curve[-1] * (chosen - drawn) / np.maximum(gain, 1e-9)
    worth = np.interp(reached, curve, batches)
    (least, most), (low, high) = _interval(worth), _interval(gain)
    if high <= _LITTLE * min(1 - none[0], _MOST_ERRORS):
        verdict = "labels add little"
    elif worth[0] > _EVEN:
        verdict = "choose" if least > _EVEN - 1 else "unclear"
    else:
        verdict = "draw at random" if most < _EVEN + 1 else "unclear"
    return LabelWorth(
        verdict, float(worth[0]), (least, most), float(gain[0]), (low, high), rows, start, batch
    )
