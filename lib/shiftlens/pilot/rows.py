"""A pilot's rows: those that it evaluates on, and those that its runs draw from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from shiftlens.datasets import TEST, TRAIN, UNKNOWN, VALIDATION, Dataset, ImageFiles, Texts
from shiftlens.datasets.copies import units
from shiftlens.datasets.splits import deal, given_split
from shiftlens.errors import InputError
from shiftlens.groups import FEW_ROWS, Floats, Ints
from shiftlens.pilot.design import SMALLEST, Run, normalised

_LEAST_HELD_OUT, _MOST_HELD_OUT = 0.2, 1 / 3  # of a group, if there is no validation split
_AMPLE, _MOST_TO_EVALUATE = 100, 20_000  # rows of a group
_NAMED = 12  # groups in a note


@dataclass(frozen=True, eq=False)
class Rows:
    """Positions in `data`. Draws follow the rows' keys, so the order of a table's rows changes nothing."""

    data: Dataset
    evaluated: Ints
    evaluated_on: str  # "validation", or "fold" for rows held out of the training data
    candidates: list[Ints]  # what each group can train on, in the order of their keys
    untagged: Ints  # rows with no attribute, which every run trains on
    whole: Ints  # the counts of a run on the data in hand

    @classmethod
    def of(cls, data: Dataset, evaluated: Ints, evaluated_on: str) -> Self:
        rows = np.setdiff1d(training_split(data), evaluated)
        if data.unit is not None:
            rows = rows[~np.isin(data.unit[rows], data.unit[evaluated])]
        rows = rows[np.lexsort((data.row_keys[rows], data.group[rows]))]
        untagged, *candidates = np.split(rows, np.searchsorted(data.group[rows], range(len(data.groups))))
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
        return cls(data, np.sort(evaluated), evaluated_on, candidates, untagged, counts)

    @property
    def available(self) -> Ints:
        return np.array([len(members) for members in self.candidates])

    @property
    def have(self) -> Ints:
        """What the user's real model trains on, which includes the rows that the pilot holds out."""
        return self.data.group_counts(training_split(self.data))

    @property
    def trainable(self) -> Ints:
        return np.sort(np.concatenate([*self.candidates, self.untagged]))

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
        if largest < 2 * len(self.candidates):
            raise InputError(
                f"With {len(self.candidates)} groups, largest must be at least {2 * len(self.candidates)}."
            )
        if len(self.trainable) <= largest:
            return self
        share = largest / (self.have.sum() + len(self.untagged))
        untagged = self.untagged[: round(share * len(self.untagged))]
        whole = np.maximum(np.rint(share * self.have).astype(np.int64), 1)
        return replace(self, untagged=untagged, whole=np.minimum(whole, self.available))

    def for_whole(self, weights: Floats) -> Floats:
        """Weights that give each group of `whole` the share that these give it of all the user has."""
        return normalised(weights * self.have / np.maximum(self.whole, 1), self.whole)

    def for_runs(self, counts: Sequence[Ints]) -> Self:
        """Each image or text costs an encoding, so runs of these sizes share as few as they can."""
        if not isinstance(self.data.inputs, ImageFiles | Texts):
            return self
        most = np.max(counts, axis=0)
        return replace(self, candidates=[rows[:n] for rows, n in zip(self.candidates, most, strict=True)])

    def within(self, keys: Ints, untagged: int) -> Self:
        """As it was when the pool had these keys."""
        *candidates, rest = (
            rows[np.isin(self.data.row_keys[rows], keys)] for rows in (*self.candidates, self.untagged)
        )
        return replace(self, candidates=candidates, untagged=rest[:untagged])

    def draw(self, run: Run) -> tuple[Ints, Floats]:
        """A run's training rows in the table's order, and their weights."""
        random = np.random.default_rng(run.seed)
        candidates = self.candidates
        if self.data.draw_order is not None:
            candidates = self.data.draw_order(random)
        elif run.purpose == "varied":
            candidates = [random.permutation(members) for members in candidates]
        drawn = [members[:count] for members, count in zip(candidates, run.counts, strict=True)]
        rows = np.sort(np.concatenate([*drawn, self.untagged]))
        return rows, np.append(run.weights, 1.0)[self.data.group[rows]]  # an unknown group is −1

    def listing(self, rows: Ints) -> pd.DataFrame:
        """How a file names these rows: by position from 0, and images also by path."""
        listed = pd.DataFrame({"row": self.data.in_source(rows)})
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

    def caveats(self) -> list[str]:
        """What limits the evaluation."""
        notes = []
        groups = self.data.groups
        counts = self.data.group_counts(self.evaluated)
        is_held_out = self.evaluated_on == "fold"
        if len(small := np.setdiff1d(np.flatnonzero(counts < FEW_ROWS), self.data.unscored_groups)):
            rows = training_split(self.data)
            random = self.data.group_counts(rows[~self.data.train_only[rows]])
            lacking = np.maximum(FEW_ROWS / _MOST_HELD_OUT - random if is_held_out else FEW_ROWS - counts, 0)
            amounts = [f"{lacking[group]:,.0f} more of {groups.names[group]}" for group in small]
            if len(small) > _NAMED:
                amounts[_NAMED:] = [f"and more of {len(small) - _NAMED:,} other groups"]
            notes.append(
                f"Some groups have under {FEW_ROWS} evaluation rows in the runs, so what data adds to them "
                "is rough. For a surer plan, pilot into a new folder with "
                f"{', '.join(amounts)}{'' if is_held_out else ' in the validation split'}. "
                "Draw them at random, as rows that a model chose are never evaluated on."
            )
        unused = len(np.setdiff1d(validation_split(self.data), self.evaluated))
        if unused and is_held_out:
            notes.append("The validation split is not used; evaluate_on=validation would use it.")
        elif unused:
            notes.append(
                f"{unused:,} new validation rows are not used, so that rounds compare. "
                "A new folder would use them."
            )
        return notes


def training_split(data: Dataset) -> Ints:
    """Every row, unless the user has split them."""
    return np.flatnonzero(given_split(data) == TRAIN)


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
    suffices = least >= min(FEW_ROWS, int(otherwise))
    if len(validation) and (evaluate_on == "validation" or (suffices and evaluate_on is None)):
        return validation, "validation"
    return held_out, "fold"


def _held_out(data: Dataset, largest: int | None) -> Ints:
    """The same share of every group, so that what is left has the data's own mix."""
    rows = training_split(data)
    rows = rows[(data.group[rows] != UNKNOWN) & ~data.train_only[rows]]
    if not len(rows):
        raise InputError(
            "No training row has an attribute, so there are no groups to vary. Tag some of each."
        )
    rows = rows[np.argsort(data.row_keys[rows])]
    counts = data.group_counts(rows)
    share = np.clip(_AMPLE / counts[counts > 0].min(), _LEAST_HELD_OUT, _MOST_HELD_OUT)
    unit = units(data)
    rows = rows[deal(data.group[rows], (1 - share, share), None if unit is None else unit[rows]) == 1]
    most = np.clip(largest // len(counts), _AMPLE, _MOST_TO_EVALUATE) if largest else _MOST_TO_EVALUATE
    return rows[pd.Series(rows).groupby(data.group[rows]).cumcount() < most]
