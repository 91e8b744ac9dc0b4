"""Finding an earlier round's rows again in data that has grown or been reordered.

A pool is the set of rows that a round could train on. Its keys, and the evaluation rows', are in `rows/`.
"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from shiftlens.datasets import TEST, Dataset
from shiftlens.datasets.base import digest
from shiftlens.errors import InputError
from shiftlens.groups import Groups, Ints
from shiftlens.pilot.folder import PLAN
from shiftlens.pilot.learners import Learner
from shiftlens.pilot.rows import Rows
from shiftlens.storage import replacing


def earlier_evaluation(data: Dataset, out: Path, state: dict[str, Any]) -> Ints | None:
    """Where the folder's evaluation rows are in `data`; None if that is other data, which starts afresh."""
    keys = _keys(out, state["evaluation"])
    found = np.flatnonzero(np.isin(data.row_keys, keys) & ~((data.split == TEST) & data.split_given))
    if data.groups != Groups(**state["groups"]):
        change = "This data has other groups than the pilot's"
    elif differing := set(data.columns.features) ^ set(state["features"]):
        change = f"This data has other features than the pilot's ({', '.join(sorted(differing)):.100})"
    elif len(found) < len(keys):
        change = (
            f"{len(keys) - len(found):,} of the pilot's {len(keys):,} evaluation rows are gone or changed"
        )
    else:
        return found
    if (out / PLAN).exists():
        raise InputError(
            f"{change}, so the plan saved in {out} cannot be checked. "
            "Give the earlier rows and columns with the new rows added, or use a new folder."
        )
    return None


def begin_round(
    rows: Rows,
    learners: Sequence[Learner],
    inferred: bool,
    out: Path,
    state: dict[str, Any],
    released: Sequence[str],
) -> dict[str, Any]:
    """Store the rows' keys, and return the folder's new state.

    Its `pools` are the earlier pools that this round's contains, and then its own. `released` has each
    learner's settings_id in the first release, if the folder is one of that release's.
    """
    data, pool = rows.data, f"p{digest(rows.pool_keys):.15}"
    seen = list(dict.fromkeys([*state.get("seen", []), pool]))
    within = [p for p in seen[: seen.index(pool)] if np.isin(_keys(out, p), rows.pool_keys).all()]
    (out / "rows").mkdir(exist_ok=True)
    for name, keys in ((pool, rows.pool_keys), (rows.evaluation_id, data.row_keys[rows.evaluated])):
        with replacing(out / "rows" / f"{name}.npy") as partial, partial.open("wb") as file:
            np.save(file, keys)

    task = sorted(data.columns.features), asdict(data.groups), rows.evaluation_id, inferred
    ids = [f"s{digest(sorted(learner.columns.items()), task):.15}" for learner in learners]
    aliases = dict(zip(ids, released, strict=True), pool=pool) if released else state.get("released", {})
    source = {"dataset": data.name, "evaluate_on": rows.evaluated_on}
    source |= {"label_column": data.columns.label, "attribute_column": ",".join(data.columns.attributes)}
    described = [
        {"settings_id": aliases.get(own, own)} | source | learner.columns | {"weighting": learner.weighting}
        for own, learner in zip(ids, learners, strict=True)
    ]
    return {
        "groups": asdict(data.groups),
        "features": data.columns.features,
        "evaluation": rows.evaluation_id,
        "evaluated_on": rows.evaluated_on,
        "seen": seen,
        "pools": [*within, pool],
        "learners": described,
        "released": aliases,
    }


def _keys(out: Path, name: str) -> Ints:
    path = out / "rows" / f"{name}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path} is missing or damaged; restore it, or use a new folder.") from None
