"""What the folders of earlier versions lack, filled in as they open. Nothing else knows of those versions.

The first pilots were a sweep and no more. Version 1 added pilot.json, with one study, and kept no scores.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftlens import datasets
from shiftlens.datasets import TEST, Dataset, ImageFiles
from shiftlens.datasets.keys import keys_by_file_size
from shiftlens.groups import Groups, Ints
from shiftlens.learners import Estimator, Learner, Options, read_rows
from shiftlens.pilot import files
from shiftlens.pilot.files import STATE, Columns
from shiftlens.runs.records import RECORD, Record, read_records
from shiftlens.runs.settings import parse_settings


def state(stored: dict[str, Any], out: Path) -> dict[str, Any]:
    """Version 1 kept every pool that it had `seen`, and the `pools` inside the latest."""
    if stored.get("version") != 1:
        return stored
    try:
        rounds = {pool: n for pools in ("seen", "pools") for n, pool in enumerate(stored[pools], start=1)}
        pool = stored["pools"][-1]
        evaluation = stored["evaluation"]
        added = stored["groups"] | {"truth": evaluation, "pool": pool, "rounds": rounds, "begun_in": 1}
    except (KeyError, IndexError, TypeError):
        raise files.damaged(out / STATE) from None
    size = len(files.read_keys(out, pool)) + len(files.read_keys(out, evaluation))
    return {"studies": [stored | added | {"size": size}], "notes": stored.get("notes", [])}


def manifest(stored: dict[str, Any], out: Path) -> dict[str, Any]:
    """Version 1 had one listing of the evaluation rows, without their keys."""
    if stored.get("version") != 1:
        return stored
    studies = state(files.read(out / STATE), out)["studies"]
    study: dict[str, Any] = next(
        (study for study in studies if study["begun_in"] == 1), {"evaluation": None, "learners": []}
    )
    listing = stored.get("evaluation", {}) | {"truth": study["evaluation"]}
    runs = stored.get("runs", {})
    # While runs were waiting, each pilot wrote this file and the keys in the same order.
    waiting = {
        run["settings_id"] for name, run in runs.items() if not (out / "runs" / name / RECORD).exists()
    }
    if any(columns["settings_id"] in waiting for columns in study["learners"]):
        listing["keys"] = files.read_keys(out, study["evaluation"]).tolist()
    jobs = {name: {"columns": columns, "listing": 0} for name, columns in runs.items()}
    return stored | {"listings": [listing], "jobs": jobs, "due": list(jobs)}


def known_rows(data: Dataset, out: Path, key_files: Sequence[str]) -> tuple[Dataset, NDArray[np.bool_]]:
    """The data with the keys that version 1 gave it, and which rows it knew. It kept nothing else of them."""
    if isinstance(data.inputs, ImageFiles):
        data = replace(data, row_keys=keys_by_file_size(data, data.inputs))
    return data, np.isin(data.row_keys, np.concatenate([files.read_keys(out, name) for name in key_files]))


def read_as_before(source: Any, options: Options, features: Sequence[Sequence[str]]) -> Dataset:
    """Version 1 left out columns that merely behave like identifiers. `features` are those of its studies."""
    for before in map(set, features):
        with warnings.catch_warnings(action="ignore"):
            columns = datasets.read_data(source, **options.reading).columns
        if before < set(columns.features) <= before.union(columns.doubtful):
            kept = [name for name in columns.features if name in before]
            return read_rows(source, options.reading_with(feature_columns=kept, ignore_columns=None))
    return read_rows(source, options)


def seeded_by_run(learner: Learner) -> Learner:
    """Version 1 replaced even the seeds that the user had set."""
    if isinstance(learner, Estimator):
        learner = copy(learner)
        learner.forget_seeds()
    return learner


def run_columns(record: Record, groups: Groups, released: dict[str, str]) -> Columns:
    """A sweep had one round and no weights, and kept its counts among the results."""
    if "pool" in (settings := record["settings"]):
        return settings
    counts = {name: record["results"].get(name) for name in ("n", *groups.columns("n"))}
    weights = dict.fromkeys(groups.columns("weight"), 1.0)
    return settings | counts | weights | {"pool": released.get("pool"), "purpose": "varied"}


def earlier_sweep(
    source: Any, data: Dataset, each: list[Options], out: Path
) -> tuple[Ints, str, list[str]] | None:
    """If the folder is a first pilot of this data: its evaluation rows, their kind, and its settings_ids.

    `each` has the options of every encoder.
    """
    done = [record["settings"] for record in read_records(out)]
    if not (done and data.groups.is_binary and isinstance(source, str | Path)) or "pool" in done[0]:
        return None
    evaluated_on = each[0].reading.get("evaluate_on", done[0]["evaluate_on"])
    given = datasets.data_settings(str(source), **each[0].reading) | {"evaluate_on": evaluated_on}
    recipes = [parse_settings(given | options.recipe(data)) for options in each]
    loaded = datasets.load(recipes[0])
    ids = [recipe.describe(loaded)["settings_id"] for recipe in recipes]
    if set(ids).isdisjoint(settings["settings_id"] for settings in done):
        return None
    return loaded.rows(TEST), evaluated_on, ids
