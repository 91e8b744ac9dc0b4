"""Listing, narrowing and running a sweep, to a runs table. It can be stopped at any moment and resumed."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import yaml
from pydantic import TypeAdapter
from tqdm import tqdm

from shiftlens.errors import InputError, unknown_name
from shiftlens.runs import records
from shiftlens.runs.notebook import UNEDITED, identity_of, read_notebook
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.records import id_of, read_records
from shiftlens.runs.schedule import (
    Schedule,
    ScheduledRun,
    Step,
    make_schedule,
    pack,
    shared_settings,
    summary,
)
from shiftlens.runs.settings import RunSettings, parse_settings, setting_names
from shiftlens.runs.sweep_file import TEXT_KEYS, Settings, Sweep, absolute_if_path, load_yaml, read_sweep
from shiftlens.training.features import fill_cache

if TYPE_CHECKING:
    from shiftlens.runs.kernel import Job
    from shiftlens.runs.workers import Submit

Runs = str | Path | Sweep | Sequence[Mapping[str, Any] | RunSettings]
_FLAG = TypeAdapter(bool)


@dataclass(frozen=True)
class SweepResult:
    """A sweep's runs, and how many finished, were skipped or failed."""

    runs: pd.DataFrame  # this sweep's finished runs, in its order; runs.csv also has the folder's others
    finished: int
    skipped: int  # because they had finished before
    failed: dict[str, str]  # the reason, by run id


def list_runs(sweep: Runs, plugins: Sequence[str] = ()) -> tuple[list[dict[str, Any]], list[str]]:
    """Each run's settings as plain values, and the plug-ins that they need, which this imports."""
    if isinstance(sweep, str | Path):
        sweep = read_sweep(sweep)
    plugins = [*plugins, *(sweep.plugins if isinstance(sweep, Sweep) else ())]
    plugins = [absolute_if_path("plugins", plugin, Path()) for plugin in plugins]
    import_plugins(plugins)
    runs = [_plain(run) for run in (sweep.all_runs() if isinstance(sweep, Sweep) else sweep)]
    if not runs:
        raise InputError("The list of runs is empty.")
    return runs, plugins


def _plain(run: Mapping[str, Any] | RunSettings) -> dict[str, Any]:
    """papermill would turn a tuple, a path or a NumPy number into a string."""
    given = run.model_dump() if isinstance(run, RunSettings) else run
    given = {
        name: absolute_if_path(name, value, Path()) for name, value in given.items() if value is not None
    }
    return json.loads(json.dumps(given, default=_json_value))


def _json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def run_sweep(
    sweep: Runs,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    plugins: Sequence[str] = (),
    notebook: str | Path | None = None,
    time_limit: int | None = None,
    progress: bool = True,
) -> SweepResult:
    """Train the runs that `out` lacks, through the training notebook, and write `out/runs.csv`.

    `sweep` is a file, a bundled sweep's name, or a list of settings. A mistake in them raises `InputError`
    before anything trains. A run that fails is listed in the result and does not stop the others.

    `workers` kernels run at a time, here or on the Dask cluster at the address `scheduler`, each on `device`
    and for at most `time_limit` seconds. `plugins` are modules or .py files that register methods and
    datasets. `notebook` is an edited copy of train.ipynb, whose runs get ids of their own.
    """
    # These load papermill, which takes seconds that the notebook's own kernel should not spend.
    from shiftlens.runs.kernel import Job
    from shiftlens.runs.workers import ANY_GPU, dask_workers, default_workers, local_workers, visible_gpus

    for name, value in (("workers", workers), ("time_limit", time_limit)):
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1; got {value}.")
    out = Path(out).expanduser().absolute()
    source = read_notebook(notebook)
    runs, plugins = list_runs(sweep, plugins)
    notebook_id = identity_of(source, out)
    schedule = make_schedule(runs, progress, notebook_id=notebook_id)
    (out / "notebooks").mkdir(parents=True, exist_ok=True)
    done = {records.id_of(record): record.get("notebook_code") for record in records.read_records(out)}
    todo = [run for run in schedule.runs if run.run_id not in done]

    uses_gpus = device in ANY_GPU and not all(run.is_probe for run in schedule.runs)
    gpus = visible_gpus() if uses_gpus else []
    count = workers or default_workers(gpus, all(run.is_cheap for run in schedule.runs))
    show_output = progress and count == 1 and not scheduler
    job = Job(out, source, plugins, device, time_limit, show_output, notebook_id)
    if repeated := len(runs) - len(schedule.runs):
        print(
            f"{repeated:,} runs differ from another in no setting they use, so count once.", file=sys.stderr
        )
    code = job.code_digest
    if edited := sum(done.get(run.run_id, code) not in {code, *UNEDITED} for run in schedule.runs):
        print(
            f"{edited:,} finished runs may be from other notebook code; a new folder redoes them.",
            file=sys.stderr,
        )
    reasons = {}
    try:
        if todo and scheduler:
            with dask_workers(scheduler) as (submit, present):
                executions = pack(todo, workers or max(present, 8))  # more may be waiting in a queue
                reasons = _wait(submit, job, executions, len(schedule.runs), progress)
        elif todo:
            _fill_caches(schedule, todo, device)
            with local_workers(count) as submit:
                reasons = _wait(submit, job, pack(todo, count), len(schedule.runs), progress)
    finally:
        table = records.write_table(out, [run.run_id for run in schedule.runs])
    recorded = set(table.get("run_id", ()))
    failed = {run.run_id: reasons[run.run_id] for run in todo if run.run_id not in recorded}
    finished = table.head(len(schedule.runs) - len(failed)).dropna(axis="columns", how="all")
    return SweepResult(finished, len(todo) - len(failed), len(schedule.runs) - len(todo), failed)


def _fill_caches(schedule: Schedule, todo: list[ScheduledRun], device: str | None) -> None:
    """Decode images and run frozen encoders here, once, with every core and with progress in view."""
    for settings_id in dict.fromkeys(run.settings_id for run in todo):
        run, data = schedule.examples[settings_id]
        if device not in (None, "auto", "cpu") and run.method != "linear_probe":
            from shiftlens.training.classifier import choose_device

            choose_device(device)  # refuses one that this machine lacks
        fill_cache(data, run, device)


def _wait(
    submit: "Submit", job: "Job", executions: list[list[Step]], total: int, show: bool
) -> dict[str, str]:
    """Returns, for every run, what to say if it turns out to have no record."""
    futures = [submit(job, steps) for steps in executions]
    pending = {job.folder(step) / records.RECORD: len(step) for steps in executions for step in steps}
    before = total - sum(pending.values())
    style = {"unit": "run", "smoothing": 0, "miniters": 0, "mininterval": 1 if sys.stderr.isatty() else 10}
    with tqdm(desc="Training", total=total, initial=before, disable=not show, **style) as bar:
        running = True
        while running:
            time.sleep(0.25)
            running = not all(future.done() for future in futures)
            bar.update(sum(pending.pop(path) for path in list(pending) if path.exists()))
    reasons: dict[str, str] = {}
    for future, steps in zip(futures, executions, strict=True):
        failures, otherwise = {}, "It left no record."
        try:
            failures = future.result()
        except Exception as error:
            otherwise = f"{type(error).__name__}: {error}"
        for step in steps:
            reason = failures.get(job.folder(step).name, otherwise)
            reasons |= {run.run_id: reason for run in step}
    return reasons


def adjust(runs: list[Settings], where: Sequence[str], changes: Sequence[str]) -> list[Settings]:
    """Keep the runs that match each NAME=VALUE of `where`, then apply those of `changes`."""
    for name, wanted in map(_assignment, where):
        if not (matching := [run for run in runs if _same(_value(run, name), wanted)]):
            values = ", ".join(list(dict.fromkeys(str(_value(run, name)) for run in runs))[:10])
            raise InputError(f"No run has {name}={wanted}; the sweep has {values}.")
        runs = matching
    changed = dict(map(_assignment, changes))
    return [run | changed for run in runs] if changed else runs


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"Write {text!r} as NAME=VALUE, such as epochs=5.")
    if name not in setting_names():
        raise unknown_name(name, setting_names())
    try:
        return name, value if name in ("data_path", "tag_sheet") else load_yaml(
            value, as_text=name in TEXT_KEYS
        )
    except yaml.YAMLError:
        raise InputError(f"Cannot read the value in {text!r}; write it as in a sweep file.") from None


def _value(run: Settings, name: str) -> Any:
    if name in run or name == "preset":
        return run.get(name)
    settings = parse_settings(run)
    return settings.options.get(name, getattr(settings, name, None))


def _same(first: Any, second: Any) -> bool:
    try:
        if isinstance(first, bool) or isinstance(second, bool):  # a sweep file may say yes
            return _FLAG.validate_python(first) == _FLAG.validate_python(second)
        return first == second or (type(first) is not type(second) and float(first) == float(second))
    except (TypeError, ValueError):
        return first == second


def describe_runs(runs: list[Settings], out: Path | None, notebook: Path | None = None) -> Iterator[str]:
    """The shared settings, then a line for each run. Ids need the data; the rest is listed without it."""
    shared = shared_settings(runs)
    schedule = make_schedule(runs, data_optional=True, notebook_id=identity_of(read_notebook(notebook), out))
    done = {id_of(record) for record in read_records(out)} if out else set()
    yield f"All runs: {summary(shared, {})}"
    for run in schedule.runs:
        yield f"{run.run_id}  {'finished' if run.run_id in done else 'to do':8}  {summary(run.given, shared)}"
    for given in schedule.without_data:
        yield f"{'-':16}  {'no data':8}  {summary(given, shared)}"
    for reason in schedule.unavailable:
        print(f"Not checked against the data: {reason}", file=sys.stderr)
    finished = sum(run.run_id in done for run in schedule.runs)
    yield f"{finished:,} of {len(schedule.runs) + len(schedule.without_data):,} finished."
