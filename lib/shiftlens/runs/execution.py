"""What surrounds the training inside the notebook: its parameters, locks, failures and records."""

import shutil
import time
import traceback
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock

from shiftlens.datasets import Dataset, DataWarning
from shiftlens.errors import InputError, SolverError
from shiftlens.groups import Ints
from shiftlens.runs import records
from shiftlens.runs.plugins import import_plugins
from shiftlens.runs.settings import RunSettings, parse_settings, setting_names
from shiftlens.training.metrics import Result


def runs_from_parameters(variables: Mapping[str, Any]) -> list[RunSettings]:
    """The runs that a notebook's variables describe: any named like a setting, and `variations` of them."""
    import_plugins(variables.get("plugins") or [])
    if "notebook_code" in (variables.get("provenance") or {}):  # the sweep has given these already
        warnings.filterwarnings("ignore", category=DataWarning)
        warnings.filterwarnings("ignore", category=UserWarning, module=r"shiftlens\.datasets")
    names = setting_names()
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


@dataclass
class Step:
    """One network, or probes that are solved together. Under `with step:` a failure is only noted."""

    runs: list[RunSettings]
    folder: Path
    outcomes: list[tuple[RunSettings, Ints, Result]] = field(default_factory=list)
    error: BaseException | None = None

    def record(self, rows: list[Ints], results: list[Result]) -> None:
        """The rows that each of `runs` trained on, and its result."""
        self.outcomes = list(zip(self.runs, rows, results, strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: Any) -> bool:
        self.error = error
        traceback.clear_frames(frames)  # they hold the model, perhaps on a full GPU
        return isinstance(error, Exception)


class Steps:
    """The steps of `runs` that need training. Each is locked while the loop is at it, and recorded after.

    With `resume`, finished steps are kept and interrupted ones continue; without it they start afresh.
    `context` is stored in each record. The first failure is raised after the other steps have run.
    """

    def __init__(
        self, runs: list[RunSettings], data: Dataset, out: str | Path, *, resume: bool, **context: Any
    ) -> None:
        self.runs, self.data, self.resume, self.context = runs, data, resume, context
        described = list(map(self._describe, runs))
        self.positions = divide_into_steps(
            [row["settings_id"] for row in described], [r.is_probe for r in runs]
        )
        self.folders = [
            records.step_folder(Path(out).expanduser().absolute(), [described[i]["run_id"] for i in step])
            for step in self.positions
        ]

    def __iter__(self) -> Iterator[Step]:
        failures = []
        for positions, folder in zip(self.positions, self.folders, strict=True):
            with FileLock(folder.parent / ".locks" / folder.name):
                if not self.resume and folder.exists():
                    shutil.rmtree(folder)
                if (folder / records.RECORD).exists():
                    continue
                folder.mkdir(exist_ok=True)
                (folder / records.ERROR).unlink(missing_ok=True)
                started = time.perf_counter()
                attempts = yield from _attempts([self.runs[i] for i in positions], folder)
                self._write(attempts, folder, (time.perf_counter() - started) / len(positions))
                failures += [step.error for step in attempts if step.error]
        if failures:
            raise failures[0]

    def table(self) -> pd.DataFrame:
        """A row for each run, once the loop is over."""
        return records.table_of(record for folder in self.folders for record in records.read_step(folder))

    def _describe(self, run: RunSettings) -> dict[str, Any]:
        return run.describe(self.data, self.context.get("notebook_id"))

    def _write(self, attempts: list[Step], folder: Path, seconds: float) -> None:
        outcomes = [outcome for step in attempts for outcome in step.outcomes]
        finished = [
            {
                "settings": self._describe(run) | {"group_labels": run.group_labels},
                "results": records.training_columns(self.data, run, rows)
                | result.metrics
                | {"seconds": round(seconds, 4)},
                "curves": result.curves,
                "warnings": result.warnings,
            }
            for run, rows, result in outcomes
        ]
        if error := next((step.error for step in attempts if step.error), None):
            (folder / records.ERROR).write_text("".join(traceback.format_exception(error)), "utf-8")
        if finished:
            when = {"finished": datetime.now(UTC).isoformat(timespec="seconds")}
            machine = records.environment(self.context.get("device"))
            records.write_record(folder, finished, self.context | machine | when)
            print(f"Recorded in {folder / records.RECORD}")
        for warning in sorted({warning for *_, result in outcomes for warning in result.warnings})[:3]:
            print(f"{folder.name}: {warning}")


def _attempts(runs: list[RunSettings], folder: Path) -> Generator[Step, None, list[Step]]:
    yield (step := Step(runs, folder))
    if not (isinstance(step.error, SolverError) and len(runs) > 1):
        return [step]
    first = yield from _attempts(runs[: len(runs) // 2], folder)  # it is one probe's fault, so find it
    return first + (yield from _attempts(runs[len(runs) // 2 :], folder))
