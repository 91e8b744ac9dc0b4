"""Migrating a folder of the first release, which holds only a sweep: its runs and evaluation rows stay."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN, VALIDATION
from shiftlens.errors import InputError
from shiftlens.groups import Ints
from shiftlens.learners._request import Request
from shiftlens.pilot import _folder, _history
from shiftlens.pilot._folder import Study
from shiftlens.pilot._ledger import settings_id
from shiftlens.pilot._recognition import Known
from shiftlens.pilot._rows import ENOUGH_TO_EVALUATE, Rows
from shiftlens.pilot.design import SIZE_RANGE, SMALLEST, fill
from shiftlens.runs.records import id_of, read_records, step_folder
from shiftlens.runs.schedule import make_schedule, pack
from shiftlens.runs.settings import parse_settings
from shiftlens.runs.sweep import run_sweep

_RUNS, _LARGEST = 36, 4000


def informative_counts(available: Ints, runs: int, largest: int, seed: int) -> Ints:
    """Sizes spread evenly in their logarithm, with shares spread evenly over the simplex.

    The last two runs anchor the questions that people ask: the balanced mix, and the data's own.
    """
    largest = min(largest, int(available.sum()))
    if largest < SMALLEST or not (available[:2].any() and available[2:].any()):
        raise InputError(
            f"A pilot needs {SMALLEST} training samples, of both classes; got {available.tolist()}."
        )
    sizes = np.geomspace(max(largest / SIZE_RANGE, min(SMALLEST, largest / 4)), largest, runs)
    shares = -np.log(qmc.Halton(4, rng=seed).random(runs))  # exponentials, so uniform once normalised
    shares[-2:] = np.ones(4), available + 1e-9
    sizes[-2] = min(largest, 4 * int(available[available > 0].min()))
    return np.array([fill(available, size, weights) for size, weights in zip(sizes, shares, strict=True)])


def take_over(
    request: Request, out: Path, runs: int | None, largest: int | None, workers: int | None
) -> Study | None:
    """None unless the folder holds that release's runs of this request. An interrupted pilot is finished."""
    data = request.data
    if (
        not data.groups.is_binary
        or isinstance(request.source, pd.DataFrame)
        or not any(out.glob("runs/[!.]*"))
    ):
        return None
    recipes = [request.data_settings() | recipe for recipe in request.recipes()]
    training, validation = (int(data.group_counts(data.rows(split)).min()) for split in (TRAIN, VALIDATION))
    usual = "validation" if validation >= min(ENOUGH_TO_EVALUATE, max(training, 1)) else "fold"
    recipes = [{"evaluate_on": usual} | recipe for recipe in recipes]
    first = parse_settings(recipes[0])
    folds = range(first.folds if first.evaluate_on == "fold" else 1)
    loaded = [datasets.load(parse_settings(recipes[0] | {"fold": fold})) for fold in folds]
    spare = np.array([fold.group_counts(fold.rows(TRAIN)) for fold in loaded]).min(axis=0)
    design = [
        {"counts": counts.tolist(), "seed": (first.seed * 1000 + index) % 2**32, "fold": index % len(folds)}
        for index, counts in enumerate(
            informative_counts(spare, runs or _RUNS, largest or _LARGEST, first.seed)
        )
    ]
    listed = [recipe | run for recipe in recipes for run in design]
    scheduled, done = make_schedule(listed, progress=False).runs, list(read_records(out))
    lacking = {run.run_id for run in scheduled} - set(map(id_of, done))
    steps = (step for execution in pack(scheduled, 1) for step in execution)
    begun = any(step_folder(out, [run.run_id for run in step]).exists() for step in steps)
    if lacking and begun:
        run_sweep(listed, out, workers=workers, **request.options)
    ids = [parse_settings(recipe).describe(loaded[0])["settings_id"] for recipe in recipes]
    if not begun and not set(ids) & {record["settings"]["settings_id"] for record in done}:
        return None

    rows = Rows.of(data, loaded[0].rows(TEST), first.evaluate_on)
    study = _history.new_study(data, rows.evaluated, rows.evaluated_on)
    _history.enter(study, rows)
    ours = [settings_id(study, learner.columns, inferred=False) for learner in request.learners()]
    study.released = dict(zip(ours, ids, strict=True), pool=study.pool)
    _folder.write_keys(out, study.evaluation, data.row_keys[rows.evaluated])
    _folder.write_keys(out, study.pool, rows.pool_keys)
    Known.of(data).save(out, study)
    return study
