"""Taking over a folder that the first release piloted into: its runs and its evaluation rows are kept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftlens import datasets
from shiftlens.datasets import TEST, TRAIN, VALIDATION
from shiftlens.groups import Ints
from shiftlens.pilot.mixes import informative_counts
from shiftlens.pilot.probe import width_of
from shiftlens.pilot.request import Request
from shiftlens.pilot.rows import ENOUGH_TO_EVALUATE
from shiftlens.runs.records import id_of, read_records, step_folder
from shiftlens.runs.schedule import make_schedule, pack
from shiftlens.runs.settings import parse_settings
from shiftlens.runs.sweep import run_sweep

_RUNS, _LARGEST = 36, 4000


@dataclass(frozen=True, eq=False)
class Released:
    evaluated: Ints
    evaluated_on: str
    settings_ids: list[str]  # one for each of the recipes


def take_over(
    request: Request, runs: int | None, largest: int | None, workers: int | None
) -> Released | None:
    """None unless the folder holds that release's runs of this request. An interrupted pilot is finished."""
    data, out = request.data, request.out
    if (
        not data.groups.is_binary
        or isinstance(request.source, pd.DataFrame)
        or not any(out.glob("runs/[!.]*"))
    ):
        return None
    recipes = [request.data_settings() | recipe for recipe in request.recipes(width_of(data))]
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
    return Released(loaded[0].rows(TEST), first.evaluate_on, ids)
