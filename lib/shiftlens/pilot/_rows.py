"""A pilot's design: its evaluation rows, each training row's group, and each run's size, mix and weights."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shiftlens import table
from shiftlens.datasets import TEST, TRAIN, UNKNOWN, VALIDATION, Dataset, Features, ImageFiles, Texts
from shiftlens.datasets._copies import units
from shiftlens.datasets._picks import are_chosen
from shiftlens.datasets.splits import _given_split, deal
from shiftlens.errors import InputError
from shiftlens.groups import Floats, Ints, accuracy_by_group
from shiftlens.learners._probe import FixedFeatures
from shiftlens.learners._request import Request
from shiftlens.planning._worth import ENOUGH_TO_EVALUATE, MOST_HELD_OUT
from shiftlens.storage import _write_text

SIZE_RANGE = 40  # the largest run over the smallest
SMALLEST = 24
_LEAST_IN_GROUP = 3
_LARGEST_VARIED = 0.7  # of the data in hand; a larger set has no room for another mix
_JITTER = 0.7  # the SD of a share's logarithm, from each of the class, the attribute value and the group
_LEAST_HELD_OUT = 0.2
_AMPLE, _MOST_TO_EVALUATE = 100, 20_000
GUESSES = "inferred_attributes.csv"
_MOST_TO_FIT = 10_000
_WORTH_A_GUESS = 0.02  # of the training rows


@dataclass(frozen=True, eq=False)
class Run:
    purpose: str  # "varied", or on the data in hand: "as is", "balanced", "tuned" or "check"
    counts: Ints
    weights: Floats  # of one sample of each group
    seed: int
    columns: dict[str, Any] = field(default_factory=dict)  # its row of the runs table, before any result

    @property
    def id(self) -> str:
        return self.columns["run_id"]


def in_hand(available: Ints, share: float) -> Ints:
    """This `share` of every group, leaving none empty."""
    return np.maximum(np.rint(available * share), available > 0).astype(np.int64)


def normalised(weights: Floats, counts: Ints) -> Floats:
    """With a mean of 1 over the samples. They are rounded, so that a run's id is the same on any machine."""
    weights = np.where(counts > 0, weights / np.average(weights, weights=counts), 1)
    return np.array([float(f"{weight:.4g}") for weight in weights])


def first_runs(
    available: Ints,
    whole: Ints,
    shape: tuple[int, int],
    number: int,
    first_seed: int,
    span: float = SIZE_RANGE,
    weighted: bool = True,
) -> list[Run]:
    """`number` runs. The last two train on `whole`, as it is and balanced, and the others on varied mixes.

    Sizes are spread evenly in their logarithm over a factor of `span`, and every other run has weights.
    Unless they are to be `weighted`, none has, and there is no balanced run.
    """
    random = np.random.default_rng(first_seed)
    largest = min(whole.sum(), _LARGEST_VARIED * available.sum())
    smallest = max(whole.sum() / span, min(max(SMALLEST, 4 * len(whole)), largest / 4))
    designs, equal = [], np.ones(len(whole))
    last = [("as is", whole, equal)]
    if weighted:
        last.append(("balanced", whole, 1 / np.maximum(whole, 1)))
    for index, size in enumerate(np.geomspace(smallest, largest, max(number - len(last), 0))):
        counts = _varied_counts(available, size, shape, random)
        weights = _varied_weights(counts, shape, index % 4 == 1, random) if weighted and index % 2 else equal
        designs.append(("varied", counts, weights))
    designs += last
    return [
        Run(purpose, counts, normalised(weights, counts), (first_seed + index) % 2**32)
        for index, (purpose, counts, weights) in enumerate(designs[len(designs) - number :])
    ]


def _varied_counts(available: Ints, size: float, shape: tuple[int, int], random: np.random.Generator) -> Ints:
    """A mix somewhere between the data's own and the balanced one, pushed off that line at random."""
    shares = (available + 1.0) ** random.random() * np.exp(_JITTER * _noise(shape, random))
    # Rare groups would otherwise be used whole in most runs, and their counts are the ones in question.
    most = np.ceil(available * np.minimum(random.uniform(0.2, 1.4, len(available)), 1))
    return fill(np.maximum(most, np.minimum(available, 3)).astype(np.int64), size, shares.astype(np.float64))


def _varied_weights(
    counts: Ints, shape: tuple[int, int], by_class: bool, random: np.random.Generator
) -> Floats:
    """From mild to fully balanced, between the classes or between all groups."""
    sizes, noise = counts, _noise(shape, random) / 2
    if by_class:
        sizes = np.repeat(counts.reshape(shape).sum(axis=1), shape[1])
        noise = np.repeat(random.normal(size=shape[0]), shape[1])
    return np.maximum(sizes, 1) ** -random.uniform(0.25, 1.0) * np.exp(_JITTER * noise)


def _noise(shape: tuple[int, int], random: np.random.Generator) -> Floats:
    parts = [random.normal(size=size) for size in ((shape[0], 1), (1, shape[1]), shape)]
    return (parts[0] + parts[1] + parts[2]).ravel()


def fill(available: Ints, size: float, weights: Floats) -> Ints:
    """About `size` samples in these proportions. What a group cannot supply goes to the others."""
    scales = np.geomspace(1, 1e4, 2000)[:, None] * size / weights.sum()
    counts = np.minimum(np.maximum(np.rint(scales * weights), _LEAST_IN_GROUP), available)
    return counts[np.abs(counts.sum(axis=1) - size).argmin()].astype(np.int64)


@dataclass(frozen=True, eq=False)
class Rows:
    """Positions in `data`. Draws follow the rows' keys, so the order of a table's rows changes nothing."""

    data: Dataset
    evaluated: Ints
    evaluated_on: str  # "validation", or "fold" for rows held out of the training data
    pools: list[Ints]  # what each group can train on, in the order of their keys
    untagged: Ints  # rows with no attribute, which every run trains on
    whole: Ints  # the counts of a run on the data in hand

    @classmethod
    def of(cls, data: Dataset, evaluated: Ints, evaluated_on: str) -> Self:
        rows = np.setdiff1d(training_split(data), evaluated)
        if data.unit is not None:
            rows = rows[~np.isin(data.unit[rows], data.unit[evaluated])]
        rows = rows[np.lexsort((data.row_keys[rows], data.group[rows]))]
        untagged, *pools = np.split(rows, np.searchsorted(data.group[rows], range(len(data.groups))))
        counts = data.group_counts(rows)
        if counts.sum() < SMALLEST or not len(evaluated):
            raise InputError(
                f"A pilot needs {SMALLEST} rows with an attribute to train on, and more to evaluate on; "
                f"this data leaves {counts.sum()} and {len(evaluated)}. Label more rows."
            )
        if len(absent := np.setdiff1d(range(len(data.class_names)), data.y[rows])):
            raise InputError(
                f"No training row has the class {data.class_names[absent[0]]}. Add some, or remove its rows."
            )
        return cls(data, np.sort(evaluated), evaluated_on, pools, untagged, counts)

    @property
    def available(self) -> Ints:
        return np.array([len(pool) for pool in self.pools])

    @property
    def have(self) -> Ints:
        """What the user's real model trains on, which includes the rows that the pilot holds out."""
        return self.data.group_counts(training_split(self.data))

    @property
    def trainable(self) -> Ints:
        return np.sort(np.concatenate([*self.pools, self.untagged]))

    @cached_property
    def pool_keys(self) -> Ints:
        return np.sort(self.data.row_keys[self.trainable])

    @property
    def source(self) -> dict[str, str]:
        """The runs table's columns about the data."""
        columns = self.data.columns
        roles = {"label_column": columns.label, "attribute_column": ",".join(columns.attributes)}
        return {"dataset": self.data.name, "evaluate_on": self.evaluated_on} | roles

    def up_to(self, largest: int) -> Self:
        """With runs on the data in hand cut to about `largest` rows, in the same mix."""
        if largest < 2 * len(self.pools):
            raise InputError(
                f"With {len(self.pools)} groups, largest must be at least {2 * len(self.pools)}."
            )
        if len(self.trainable) <= largest:
            return self
        share = largest / (self.have.sum() + len(self.untagged))
        untagged = self.untagged[: round(share * len(self.untagged))]
        return replace(self, untagged=untagged, whole=np.minimum(in_hand(self.have, share), self.available))

    def for_whole(self, weights: Floats) -> Floats:
        """Weights that give each group of `whole` the share that these give it of all the user has."""
        return normalised(weights * self.have / np.maximum(self.whole, 1), self.whole)

    def for_runs(self, counts: Sequence[Ints]) -> Self:
        """Each image or text costs an encoding, so runs of these sizes share as few as they can."""
        if not isinstance(self.data.inputs, ImageFiles | Texts):
            return self
        return replace(
            self, pools=[pool[:n] for pool, n in zip(self.pools, np.max(counts, axis=0), strict=True)]
        )

    def within(self, keys: Ints, untagged: int) -> Self:
        """As it was when the pool had these keys."""
        *pools, rest = (
            rows[np.isin(self.data.row_keys[rows], keys)] for rows in (*self.pools, self.untagged)
        )
        return replace(self, pools=pools, untagged=rest[:untagged])

    def draw(self, run: Run) -> tuple[Ints, Floats]:
        """A run's training rows in the table's order, and their weights."""
        random, pools = np.random.default_rng(run.seed), self.pools
        if self.data.draw_order is not None:
            pools = self.data.draw_order(random)
        elif run.purpose == "varied":
            pools = [random.permutation(pool) for pool in pools]
        drawn = [pool[:count] for pool, count in zip(pools, run.counts, strict=True)]
        rows = np.sort(np.concatenate([*drawn, self.untagged]))
        return rows, np.append(run.weights, 1.0)[self.data.group[rows]]  # an unknown group is −1

    def listing(self, rows: Ints) -> pd.DataFrame:
        """How a file names these rows: by position from 0, and images also by path."""
        listed = pd.DataFrame({"row": rows})
        if isinstance(self.data.inputs, ImageFiles):
            listed["file"] = np.array(self.data.inputs.names)[rows]
        return listed

    def by_group(self) -> pd.DataFrame:
        data = self.data
        counts = {
            "have": self.have,
            "training": self.available,
            "evaluation": data.group_counts(self.evaluated),
            "test": data.group_counts(data.rows(TEST)) * data.split_given,
        }
        index = pd.Index(data.groups.codes, name="group")
        return pd.DataFrame(data.groups.pairs, index, columns=["label", "attribute"]).assign(**counts)


def training_split(data: Dataset) -> Ints:
    """Every row, unless the user has split them."""
    return np.flatnonzero(_given_split(data) == TRAIN)


def validation_split(data: Dataset) -> Ints:
    """The rows that the user has set aside for validation, and that have an attribute."""
    return np.flatnonzero((data.split == VALIDATION) & (data.group != UNKNOWN) & data.split_given)


def choose_evaluation(data: Dataset, evaluate_on: str | None, largest: int | None) -> tuple[Ints, str]:
    """The user's validation split, unless holding out training rows measures the smallest group better."""
    validation = validation_split(data)
    if data.draw_order is not None:  # its samples share parts, so held-out ones would leak
        return validation, "validation"
    held_out = _held_out(data, largest)
    present = data.group_counts(np.union1d(validation, held_out)) > 0
    least, otherwise = (
        data.group_counts(rows)[present].min(initial=2**31) for rows in (validation, held_out)
    )
    suffices = least >= min(ENOUGH_TO_EVALUATE, int(otherwise))
    if len(validation) and (evaluate_on == "validation" or (suffices and evaluate_on is None)):
        return validation, "validation"
    return held_out, "fold"


def _held_out(data: Dataset, largest: int | None) -> Ints:
    """The same share of every group, so that what is left has the data's own mix."""
    rows = training_split(data)
    rows = rows[(data.group[rows] != UNKNOWN) & ~are_chosen(data.table, len(data.y))[rows]]
    if not len(rows):
        raise InputError(
            "No training row has an attribute, so there are no groups to vary. Tag some of each."
        )
    rows = rows[np.argsort(data.row_keys[rows])]
    counts = data.group_counts(rows)
    share = np.clip(_AMPLE / counts[counts > 0].min(), _LEAST_HELD_OUT, MOST_HELD_OUT)
    unit = units(data)
    rows = rows[deal(data.group[rows], (1 - share, share), None if unit is None else unit[rows]) == 1]
    most = np.clip(largest // len(counts), _AMPLE, _MOST_TO_EVALUATE) if largest else _MOST_TO_EVALUATE
    return rows[pd.Series(rows).groupby(data.group[rows]).cumcount() < most]


@dataclass(frozen=True, eq=False)
class Guess:
    attributes: Ints  # of the untagged rows
    accuracy: float  # on the evaluation rows, whose attributes are true ones
    worst: float  # on the group that it knows least

    def __str__(self) -> str:
        return f"right for {self.accuracy:.0%} of the evaluation rows ({self.worst:.0%} in the hardest group)"


def place_untagged(
    rows: Rows, request: Request, out: Path, infer: bool, encodes_all: bool
) -> tuple[Rows, str]:
    """The rows, with guessed attributes if `infer` asks for them, and a note that says what was done.

    Otherwise the note offers the guess, with its accuracy if measuring that encodes no further image.
    """
    data = rows.data
    lacking = f"{len(rows.untagged):,} training rows have no attribute"
    note = f"{lacking}. They are trained on at weight 1, in no group."
    values = np.count_nonzero(rows.available.reshape(data.groups.shape).sum(axis=0))
    if set(data.columns.attributes) & set(data.columns.features) or values < 2:
        if infer:
            raise InputError("An attribute can be inferred only if it has several values and is no feature.")
        return rows, note
    offer = "--infer-attributes (infer_attributes=True) guesses their groups"
    at_hand = isinstance(data.inputs, Features) or encodes_all
    if not (infer or (at_hand and len(rows.untagged) > _WORTH_A_GUESS * len(rows.trainable))):
        return rows, f"{note} {offer}."
    recipe = request.recipes(0)[0]
    encoder = {"encoder": "pixels"} if recipe["encoder"] == "small_cnn" else {}
    guess = _guess(rows, request.features(recipe | encoder))
    if not infer:
        return rows, f"{note} {offer}, and would be {guess}."
    note = f"{lacking}, so it was guessed, into {GUESSES}. The guess is {guess}."
    return _with_guess(rows, guess, out), f"{note} Only true attributes are evaluated on."


def _guess(rows: Rows, features: FixedFeatures) -> Guess:
    """Logistic regression on the features and the class, fitted to the tagged training rows."""
    data = rows.data
    features.expect(rows.trainable, rows.evaluated)
    tagged = np.concatenate(rows.pools)
    tagged = tagged[np.argsort(data.row_keys[tagged])[:_MOST_TO_FIT]]

    def inputs(part: Ints) -> np.ndarray:
        classes = np.eye(len(data.class_names), dtype=np.float32)[data.y[part]]
        return np.hstack([features.scaled(part), 4 * classes])

    width = features.scaled(tagged[:1]).shape[1]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=min(1.0, 10 / width)).fit(inputs(tagged), data.a[tagged])
    right = model.predict(inputs(rows.evaluated)) == data.a[rows.evaluated]
    by_group = accuracy_by_group(right, data.group[rows.evaluated], len(data.groups))
    return Guess(model.predict(inputs(rows.untagged)), float(right.mean()), by_group.worst)


def _with_guess(rows: Rows, guess: Guess, out: Path) -> Rows:
    """The untagged training rows join their guessed groups. A file lists them, for the real model."""
    data, a = rows.data, rows.data.a.copy()
    a[rows.untagged] = guess.attributes
    guessed = rows.listing(rows.untagged).assign(attribute=np.array(data.attribute_names)[guess.attributes])
    _write_text(out / GUESSES, table.export_csv(guessed.sort_values("row")))
    return rows.of(replace(data, a=a), rows.evaluated, rows.evaluated_on)
