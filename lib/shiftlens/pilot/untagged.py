"""Training rows that have no attribute: they train in no group, or in a guessed one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from shiftlens import table
from shiftlens.datasets import Features
from shiftlens.errors import InputError
from shiftlens.fixing.guess import guess_attribute
from shiftlens.groups import Ints, accuracy_by_group
from shiftlens.learners import Options, make_features
from shiftlens.pilot.rows import Rows
from shiftlens.storage import write_text

GUESSES = "inferred_attributes.csv"
_WORTH_A_GUESS = 0.02  # of the training rows


def place_untagged(rows: Rows, options: Options, out: Path, infer: bool) -> tuple[Rows, str]:
    """The rows, with guessed attributes if `infer` asks for them, and a note that says what was done.

    Otherwise the note offers the guess, with its accuracy if measuring that encodes no image or text.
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
    is_worth_measuring = isinstance(data.inputs, Features) and len(rows.untagged) > _WORTH_A_GUESS * len(
        rows.trainable
    )
    if not (infer or is_worth_measuring):
        return rows, f"{note} {offer}."

    guessed = _guess(rows, options, out)
    right = guessed[rows.evaluated] == data.a[rows.evaluated]
    worst = accuracy_by_group(right, data.group[rows.evaluated], len(data.groups)).worst
    accuracy = f"right for {right.mean():.0%} of the evaluation rows ({worst:.0%} in the hardest group)"
    if not infer:
        return rows, f"{note} {offer}, and would be {accuracy}."

    a, untagged = data.a.copy(), np.sort(rows.untagged)
    a[untagged] = guessed[untagged]
    listing = rows.listing(untagged).assign(attribute=np.array(data.attribute_names)[a[untagged]])
    write_text(out / GUESSES, table.export_csv(listing))
    note = f"{lacking}, so it was guessed, into {GUESSES}. The guess is {accuracy}."
    return Rows.of(
        replace(data, a=a), rows.evaluated, rows.evaluated_on
    ), f"{note} Only true attributes are evaluated on."


def _guess(rows: Rows, options: Options, out: Path) -> Ints:
    """The fix's guess, learnt from the tagged training rows, with what a row's known class adds to it."""
    data, tagged, used = rows.data, np.concatenate(rows.pools), np.union1d(rows.trainable, rows.evaluated)
    encoders = ["pixels" if name == "small_cnn" else name for name in options.encoders[:1]]
    features = make_features(data, replace(options, encoders=encoders), out / "rows")
    features.expect(rows.trainable, rows.evaluated)
    folds = np.isin(used, tagged).astype(np.int64)
    shares = guess_attribute(
        features.values(used), data.y[used], data.a[used], folds, len(data.attribute_names)
    )[0]
    counts = rows.available.reshape(data.groups.shape) + 1
    guessed = data.a.copy()
    guessed[used] = (shares * (counts / counts.sum(axis=0))[data.y[used]]).argmax(axis=1)
    return guessed
