"""Guessing the attribute of the rows that have none, from those that have one."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shiftlens import table
from shiftlens.datasets import Features
from shiftlens.errors import InputError
from shiftlens.groups import Ints, accuracy_by_group
from shiftlens.learners._probe import FixedFeatures
from shiftlens.learners._request import Request
from shiftlens.pilot._rows import Rows

GUESSES = "inferred_attributes.csv"
_MOST_TO_FIT = 10_000
_WORTH_A_GUESS = 0.02  # of the training rows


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
    (out / GUESSES).write_text(table.export_csv(guessed.sort_values("row")), "utf-8", newline="")
    return Rows.of(replace(data, a=a), rows.evaluated, rows.evaluated_on)
