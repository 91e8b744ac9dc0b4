"""Checking a sweep's runs against their data, and packing them into executions of the notebook."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from shiftlens import datasets
from shiftlens.errors import InputError
from shiftlens.runs.execution import divide_into_steps
from shiftlens.runs.settings import RunSettings, parse_settings
from shiftlens.training import requirements

STEPS_IN_AN_EXECUTION = 64


@dataclass(frozen=True, slots=True)
class ScheduledRun:
    run_id: str
    settings_id: str
    given: dict[str, Any]  # plain JSON values, as the user wrote them
    data: int  # the same for runs that load the same dataset
    is_probe: bool
    is_cheap: bool  # quick enough to share a kernel
    neighbourhood: tuple[int, ...]  # probes of similar mixes converge faster together


Step = list[ScheduledRun]


@dataclass(frozen=True)
class Schedule:
    runs: list[ScheduledRun]
    examples: dict[str, tuple[RunSettings, datasets.Dataset]]  # a run of each settings_id, with its data
    without_data: list[dict[str, Any]]
    unavailable: list[str]  # why their datasets did not load


def make_schedule(
    runs: Sequence[dict[str, Any]],
    progress: bool = True,
    data_optional: bool = False,
    notebook_id: str | None = None,
) -> Schedule:
    """Refuses anything that can be refused without training. Runs that turn out identical count once."""
    loaded: dict[tuple[Any, ...], tuple[int, datasets.Dataset | None]] = {}
    scheduled: dict[str, ScheduledRun] = {}
    schedule = Schedule([], {}, [], [])
    checked = set()
    told: set[str] = set()
    bar = tqdm(runs, "Checking", unit="run", delay=2, mininterval=2, leave=False, disable=not progress)
    for number, given in enumerate(bar, 1):
        try:
            run = parse_settings(given)
            if (key := run.data_key) not in loaded:
                loaded[key] = len(loaded), _load(run, schedule.unavailable if data_optional else None, told)
            index, data = loaded[key]
            if data is None:
                schedule.without_data.append(given)
                continue
            identity = run.describe(data, notebook_id)
            counts = datasets.training_counts(data, run)
            # What a method requires depends on which groups are present, not on their sizes.
            case = identity["settings_id"], index, run.n if counts is None else tuple(counts > 0)
            if case not in checked:
                requirements.check(run, data, datasets.training_rows(data, run, run.seed))
                checked.add(case)
        except InputError as error:
            bar.close()
            raise error.after(_label(number, given, runs)) from None
        schedule.examples[identity["settings_id"]] = run, data
        scheduled[identity["run_id"]] = ScheduledRun(
            identity["run_id"],
            identity["settings_id"],
            given,
            index,
            run.is_probe,
            is_cheap=run.fixed_features or run.encoder == "small_cnn",
            neighbourhood=() if counts is None else (run.seed, *(8 * counts // counts.sum()).tolist()),
        )
    schedule.runs.extend(scheduled.values())
    return schedule


def _load(run: RunSettings, excuses: list[str] | None, told: set[str]) -> datasets.Dataset | None:
    """Each fold loads the data again, so warnings that were `told` before are left out."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            data = datasets.load(run)
    except InputError as error:
        if excuses is None:
            raise
        excuses.append(str(error))
        return None
    for warning in caught:
        if str(warning.message) not in told:
            told.add(str(warning.message))
            warnings.warn(warning.message, stacklevel=2)
    return data


def _label(number: int, given: Mapping[str, Any], runs: Sequence[Mapping[str, Any]]) -> str:
    return f"Run {number} ({summary(given, shared_settings(runs))}): " if len(runs) > 1 else ""


def shared_settings(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in runs[0].items() if all(run.get(name) == value for run in runs)}


def summary(given: Mapping[str, Any], shared: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in given.items() if name not in shared)


def pack(runs: Sequence[ScheduledRun], workers: int) -> list[list[Step]]:
    """Executions, each a list of steps.

    The steps do not depend on `workers`, and those left after an interruption are packed as they were before.
    """
    probes: dict[tuple[int, str], list[ScheduledRun]] = defaultdict(list)
    cheap: dict[int, list[Step]] = defaultdict(list)
    executions = []
    for run in runs:
        if run.is_probe:
            probes[run.data, run.settings_id].append(run)
        elif run.is_cheap:
            cheap[run.data].append([run])
        else:
            executions.append([[run]])
    for (data, _), alike in probes.items():
        alike.sort(key=lambda run: run.neighbourhood)
        steps = divide_into_steps([run.settings_id for run in alike], [True] * len(alike))
        cheap[data] += [[alike[i] for i in step] for step in steps]
    for queue in cheap.values():
        size = min(math.ceil(len(queue) / workers), STEPS_IN_AN_EXECUTION)
        executions += [queue[first : first + size] for first in range(0, len(queue), size)]
    return executions
