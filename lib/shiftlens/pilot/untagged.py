"""Training rows that have no attribute: the tags are spread over them, or they train in no group."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shiftlens import table
from shiftlens.datasets import Dataset
from shiftlens.errors import InputError
from shiftlens.fixing.assessment import train_and_validation
from shiftlens.learners import Options
from shiftlens.pilot.rows import Rows
from shiftlens.pilot.state import Study
from shiftlens.spreading.chances import Spread
from shiftlens.spreading.inferring import is_to_spread, with_photo_encoder, with_spread_tags
from shiftlens.spreading.verdict import Verdict
from shiftlens.storage import write_text

GUESSES = "inferred_attributes.csv"


@dataclass(frozen=True, eq=False)
class Tags:
    """The data and the options as `fix` would take them, with the `spread` of any tags."""

    data: Dataset
    options: Options
    spread: Spread | None = None
    verdict: Verdict | None = None

    def report(self, rows: Rows, out: Path) -> list[str]:
        """Write any guessed values, and return the notes that say what was done."""
        notes = [str(self.verdict)] if self.verdict else []
        if self.spread and self.spread.is_read:
            guessed = np.flatnonzero((self.spread.tags < 0) & (self.data.a >= 0))
            values = np.array(self.data.attribute_names)[self.data.a[guessed]]
            write_text(out / GUESSES, table.export_csv(rows.listing(guessed).assign(attribute=values)))
            notes.append(f"The groups' counts and the runs go by a guess for each row, in {GUESSES}.")
        elif len(rows.untagged):
            offer = "" if self.spread else " --infer-attributes (infer_attributes=True) spreads the tags."
            notes.append(
                f"{len(rows.untagged):,} training rows have no attribute. They are trained on at weight 1, "
                f"in no group.{offer}"
            )
        return notes


def place_tags(data: Dataset, options: Options, studies: Sequence[Study], infer: bool | None) -> Tags:
    """Without a wish to `infer` or not, a folder goes on as it began, so that its runs still hold."""
    if (data.a >= 0).all():
        return Tags(data, options)
    used = np.union1d(*train_and_validation(data, options, is_trained=False))
    if infer is None and studies and (studies[-1].inferred or studies[-1].size > 2 * sum(studies[-1].have)):
        infer = studies[-1].inferred
    if not is_to_spread(data, used, infer):
        return Tags(data, options)
    options = with_photo_encoder(data, options)
    inferred, spread, verdict = with_spread_tags(data, options, used)
    if len(inferred.attribute_names) == 1:
        raise InputError(
            f"{verdict} So there are no groups to plan for. For classes, set attribute_column to none."
        )
    return Tags(inferred, options, spread, verdict)
