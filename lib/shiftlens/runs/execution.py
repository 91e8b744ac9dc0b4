"""What surrounds the training inside the notebook: its parameters, locks, failures and records."""

import shutil
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from shiftlens.datasets import Dataset
from shiftlens.errors import InputError, SolverError, unknown_name
from shiftlens.groups import Ints
from shiftlens.runs import records
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.settings import RunSettings, parse_settings, setting_names
from shiftlens.training.metrics import Result

# Given the runs of one step and its folder, returns the rows that each trained on, and its result.
Trainer = Callable[[list[RunSettings], Path], tuple[list[Ints], list[Result]]]


def runs_from_parameters(variables: Mapping[str, Any]) -> list[RunSettings]:
    """The runs that a notebook's variables describe: any named like a setting, and `variations` of them."""
    import_plugins(variables.get("plugins") or [])
    names = setting_names()
    for name, value in variables.items():
        could_be_parameter = isinstance(value, str | int | float) and not name.startswith("_")
        if could_be_parameter and name not in names and get_close_matches(name, names, cutoff=0.8):
            raise unknown_name(name, names)  # papermill itself only warns
    shared = {name: value for name, value in variables.items() if name in names}
    runs = [parse_settings(shared | variation) for variation in variables.get("variations") or [{}]]
    if len({run.data_key for run in runs}) > 1:
        raise InputError("All variations must use the same data; use a sweep for several datasets.")
    return runs


def divide_into_steps(settings_ids: Sequence[str], is_probe: Sequence[bool]) -> list[list[int]]:
    """Positions of the runs that train together: neighbouring probes that differ only in mix and seed."""
    steps: list[list[int]] = []
    for i, settings_id in enumerate(settings_ids):
        alike = i and is_probe[i] and settings_id == settings_ids[i - 1]
        if alike and len(steps[-1]) < records.PROBES_IN_A_STEP:
            steps[-1].append(i)
        else:
            steps.append([i])
    return steps


def perform(
    trainer: Trainer, runs: list[RunSettings], data: Dataset, out: str | Path, *, resume: bool, **context: Any
) -> pd.DataFrame:
    """Train and record each step, and return their rows. A failure is raised after the others have run.

    With `resume`, finished steps are kept and interrupted ones continue; without it they start afresh.
    """
    described = [run.describe(data) for run in runs]
    finished, failures = [], []
    for step in divide_into_steps([row["settings_id"] for row in described], [run.is_probe for run in runs]):
        folder = records.step_folder(Path(out), [described[i]["run_id"] for i in step])
        with FileLock(folder.parent / ".locks" / folder.name):
            if not resume and folder.exists():
                shutil.rmtree(folder)
            if not (folder / records.RECORD).exists():
                failures += _perform_step(trainer, [runs[i] for i in step], data, folder, context)
            if (folder / records.RECORD).exists():
                finished += records.read_step(folder)
    if failures:
        raise failures[0]
    return records.table_of(finished)


def _perform_step(
    trainer: Trainer, runs: list[RunSettings], data: Dataset, folder: Path, context: dict[str, Any]
) -> list[Exception]:
    folder.mkdir(exist_ok=True)
    (folder / records.ERROR).unlink(missing_ok=True)
    failures: list[Exception] = []
    started = time.perf_counter()
    outcomes = _attempt(trainer, runs, folder, failures)
    seconds = round((time.perf_counter() - started) / len(runs), 4)
    finished = [
        {
            "settings": run.describe(data) | {"group_labels": run.group_labels},
            "results": records.training_columns(data, run, rows) | result.metrics | {"seconds": seconds},
            "curves": result.curves,
            "warnings": result.warnings,
        }
        for run, rows, result in outcomes
    ]
    if failures:
        (folder / records.ERROR).write_text("".join(traceback.format_exception(failures[0])), "utf-8")
    if finished:
        when = {"finished": datetime.now(UTC).isoformat(timespec="seconds")}
        records.write_record(folder, finished, context | records.environment(context.get("device")) | when)
    for warning in sorted({warning for *_, result in outcomes for warning in result.warnings})[:3]:
        print(f"{folder.name}: {warning}")
    return failures


def _attempt(
    trainer: Trainer, runs: list[RunSettings], folder: Path, failures: list[Exception]
) -> list[tuple[RunSettings, Ints, Result]]:
    try:
        return list(zip(runs, *trainer(runs, folder), strict=True))
    except Exception as error:
        if isinstance(error, SolverError) and len(runs) > 1:  # one probe's fault, so find it
            halves = runs[: len(runs) // 2], runs[len(runs) // 2 :]
            return [outcome for half in halves for outcome in _attempt(trainer, half, folder, failures)]
        traceback.clear_frames(error.__traceback__)  # they hold the model, perhaps on a full GPU
        failures.append(error)
        return []
