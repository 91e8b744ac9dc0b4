"""Training rows that have no attribute: the tags are spread over them, or they train in no group."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shiftlens import table
from shiftlens.datasets import Dataset
from shiftlens.errors import InputError
from shiftlens.fixing.assessment import train_and_validation
from shiftlens.learners import Options
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.state import Study
from shiftlens.spreading.inferring import Tagged, spread_tags
from shiftlens.storage import write_text

GUESSES = "inferred_attributes.csv"


def report_tags(tagged: Tagged, rows: Rows, out: Path) -> list[str]:
    """Write any guessed values into the folder `out`, and return the notes that say what was done."""
    data, spread = tagged.data, tagged.spread
    notes = [str(tagged.verdict)] if tagged.verdict else []
    if spread and spread.is_read:
        guessed = np.flatnonzero((spread.tags < 0) & (data.a >= 0))
        values = np.array(data.attribute_names)[data.a[guessed]]
        write_text(out / GUESSES, table.export_csv(rows.listing(guessed).assign(attribute=values)))
        notes.append(f"The groups' counts and the runs go by a guess for each row, in {GUESSES}.")
    elif len(rows.untagged):
        offer = "" if spread else " --infer-attributes (infer_attributes=True) spreads the tags."
        notes.append(
            f"{len(rows.untagged):,} training rows have no attribute. They are trained on at weight 1, "
            f"in no group.{offer}"
        )
    return notes


def place_tags(data: Dataset, options: Options, studies: Sequence[Study], infer: bool | None) -> Tagged:
    """As `fix` does. Without a wish to `infer` or not, a folder goes on as it began, so its runs hold."""
    if (data.a >= 0).all():
        return Tagged(data, options)
    used = np.union1d(*train_and_validation(data, options, is_trained=False))
    if infer is None and studies and (studies[-1].inferred or studies[-1].size > 2 * sum(studies[-1].have)):
        infer = studies[-1].inferred
    tagged = spread_tags(data, options, used, infer)
    if tagged.hides_groups:
        raise InputError(
            f"{tagged.verdict} So there are no groups to plan for. For classes, set attribute_column to none."
        )
    return tagged
