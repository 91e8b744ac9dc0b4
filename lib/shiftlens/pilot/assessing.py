"""A pilot's assessment: that of `fix` on the same data, or else one from its runs on the evaluation rows."""

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftlens.fixing.assessment import Assessment, Basis
from shiftlens.fixing.offsets import Offsets
from shiftlens.fixing.remedies import Goal, HeldOut
from shiftlens.groups import Groups, Ints
from shiftlens.groups.scores import Scores
from shiftlens.learners import codes_of
from shiftlens.pilot import files
from shiftlens.pilot.design import Run
from shiftlens.pilot.ledger import Ledger
from shiftlens.pilot.offsets import Guess, offsets_by
from shiftlens.planning.baseline import Baseline
from shiftlens.spreading.chances import Spread


def save_assessment(path: Path, assessment: Assessment, have: Ints) -> None:
    """`have` is how the pilot counts the rows that were assessed, which leaves copies out."""
    held_out = assessment.held_out
    arrays: dict[str, Any] = {"y": held_out.y, "a": held_out.a, "folds": held_out.folds, "have": have}
    arrays |= {name: getattr(assessment, name) for name in ("order", "counts", "refitted")}
    arrays["predicted"] = np.array([scores.predicted for scores in assessment.scores])
    if assessment.scores[0].values is not None:
        arrays["values"] = np.array([scores.values for scores in assessment.scores])
    arrays["offsets"] = json.dumps({by: basis.offsets.record() for by, basis in assessment.bases.items()})
    arrays |= {f"shares_{by}": basis.shares for by, basis in assessment.bases.items()}
    if spread := held_out.spread:
        arrays |= {"tags": spread.tags, "chances": spread.chances, "is_read": spread.is_read}
    files.write_arrays(path, **arrays)


@lru_cache(4)  # an assessment remembers its choices, which are slow
def _stored(path: Path, written: int, groups: Groups) -> tuple[Assessment, Ints]:
    arrays = files.read_arrays(path)
    values = arrays.get("values", [None] * len(arrays["predicted"]))
    records = json.loads(arrays["offsets"].item())
    spread = None
    if "tags" in arrays:
        spread = Spread(arrays["y"], arrays["tags"], arrays["chances"], arrays["is_read"].item())
    assessment = Assessment(
        HeldOut(groups, arrays["y"], arrays["a"], arrays["folds"], spread),
        list(map(Scores, arrays["predicted"], values)),
        {by: Basis(arrays[f"shares_{by}"], Offsets(**record)) for by, record in records.items()},
        arrays["order"],
        arrays["counts"],
        arrays["refitted"].item(),
    )
    return assessment, arrays["have"]


def assessment_of(ledger: Ledger) -> tuple[Assessment, Ints] | None:
    """With the counts that it speaks for. None if the folder holds too little for one, so far."""
    if (name := ledger.study.assessments.get(ledger.id)) is None:
        return _from_runs(ledger)
    path = ledger.out / "rows" / name
    return _stored(path, path.stat().st_mtime_ns, ledger.study.groups) if path.exists() else None


def _from_runs(ledger: Ledger) -> tuple[Assessment, Ints] | None:
    guess = Guess.stored(ledger.out, ledger.study.truth, ledger.columns)
    as_is = ledger.latest("as is")
    if guess is None or as_is is None:
        return None
    groups, scores = ledger.study.groups, []
    balanced = ledger.latest("balanced") if offsets_by(ledger.columns) else None
    for record in filter(None, [as_is, balanced]):
        stored = ledger.scores(record)
        if stored is None or (places := pd.Index(stored.keys).get_indexer(guess.keys)).min() < 0:
            return None
        scores.append(stored.scores[places])
    offsets, counts = guess.basis.offsets, Run.of(as_is["settings"], groups).counts
    by_class = Offsets(offsets.classes, "class", ["all"], [[0] * len(groups.classes)], True)
    bases: dict[str, Basis] = {
        "class": Basis(np.ones((len(guess.keys), 1)), by_class),
        offsets.by: guess.basis,
    }
    held_out = HeldOut(groups, *np.divmod(guess.group, groups.shape[1]), guess.folds)
    return Assessment(
        held_out, scores, bases, codes_of(offsets.classes, groups.classes), counts, False
    ), counts


def baseline_of(ledger: Ledger, goal: Goal) -> Baseline | None:
    """What plans for this learner start from."""
    if (found := assessment_of(ledger)) is None:
        return None
    by = offsets_by(ledger.columns)
    goal = replace(goal, fix=by is not None, offsets_by=by or goal.offsets_by)
    return Baseline.of(found[0], goal, ledger.study.have, found[1].tolist())
