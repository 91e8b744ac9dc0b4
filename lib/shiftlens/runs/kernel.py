"""One execution of the training notebook under papermill. A laptop and a cluster call the same function."""

import logging
import os
import sys
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat
import papermill
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from shiftlens.runs import records
from shiftlens.runs.notebook import code_digest, example_settings
from shiftlens.runs.schedule import Step, shared_settings

_START_ATTEMPTS = 3


@dataclass(frozen=True)
class Job:
    """What all the executions of a sweep have in common."""

    out: Path
    notebook: str  # its text, so that an edit during the sweep changes nothing
    plugins: list[str]
    device: str | None
    time_limit: int | None
    show_output: bool
    notebook_id: str | None = None  # if its code was edited

    @cached_property
    def code_digest(self) -> str:
        """It depends on the plugins' options, so the sweep reads it before the job goes to a worker."""
        return code_digest(self.notebook)

    def folder(self, step: Step) -> Path:
        return records.step_folder(self.out, [run.run_id for run in step])


def execute(job: Job, steps: list[Step], variables: Mapping[str, str]) -> dict[str, str]:
    """Run these steps, with extra environment `variables`. Returns why each failed step failed, by folder."""
    failures = {}
    while steps := [step for step in steps if not (job.folder(step) / records.RECORD).exists()]:
        for step in steps:
            (job.folder(step) / records.ERROR).unlink(missing_ok=True)
        name = f"{time.strftime('%Y%m%d_%H%M%S')}_{job.folder(steps[0]).name}_{uuid.uuid4().hex[:4]}.ipynb"
        output = job.out / "notebooks" / name
        fault, crashed = _run_notebook(job, steps, output, variables)
        unexplained = []
        for step in steps:
            folder = job.folder(step)
            if (error := folder / records.ERROR).exists():
                failures[folder.name] = f"{_last_line(error.read_text('utf-8'))} (see {error})"
            elif not (folder / records.RECORD).exists():
                unexplained.append(step)
        # A crash is the fault of the step that was running. Those after it get a new kernel.
        blamed, steps = (unexplained[:1], unexplained[1:]) if crashed else (unexplained, [])
        failures |= {job.folder(step).name: f"{fault} (see {output})" for step in blamed}
    return failures


def _last_line(traceback: str) -> str:
    """The exception, which follows the last indented frame."""
    lines = traceback.splitlines()
    last_frame = max((i for i, line in enumerate(lines) if line.startswith('  File "')), default=-1)
    return next((line for line in lines[last_frame + 1 :] if not line.startswith(" ")), "")[:300]


def _run_notebook(
    job: Job, steps: list[Step], output: Path, variables: Mapping[str, str]
) -> tuple[str, bool]:
    """What to say about a step that leaves no trace, and whether the kernel stopped in mid-run."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # failures are reported by the sweep
    fault = ""
    for _ in range(_START_ATTEMPTS):
        try:
            papermill.execute_notebook(
                nbformat.reads(job.notebook, as_version=4),
                str(output).replace("{", "{{").replace("}", "}}"),  # papermill formats this path
                _parameters(job, steps, output),
                kernel_name="python3",
                kernel_manager_class=kernel_manager(variables),
                progress_bar=False,
                stderr_file=sys.stderr if job.show_output else None,
                shutdown_kernel="immediate",  # the records are written, and torch is slow to exit
                start_timeout=120,
                execution_timeout=job.time_limit,
            )
            return "The notebook recorded no such run; did its data or plug-ins change meanwhile?", False
        except papermill.PapermillExecutionError as error:
            return f"{error.ename}: {error.evalue}", False
        except CellTimeoutError:
            return f"The time limit of {job.time_limit} s ran out.", True
        except DeadKernelError:
            return "The kernel died, perhaps for lack of memory.", True
        except RuntimeError as error:  # kernels that start together can race for a port
            fault = f"The kernel did not start: {error}"
    return fault, False


def _parameters(job: Job, steps: list[Step], output: Path) -> dict[str, Any]:
    runs = [run.given for step in steps for run in step]
    shared = shared_settings(runs)
    # The notebook's own example values must not reach a sweep's runs.
    examples = example_settings(job.notebook)
    return (
        dict.fromkeys(sorted(examples))
        | shared
        | {
            "variations": [{name: run[name] for name in run if name not in shared} for run in runs],
            "plugins": job.plugins,
            "out": str(job.out),
            "device": job.device,
            "resume": True,
            "write_table": False,
            "provenance": {
                "notebook": output.name,
                "notebook_code": job.code_digest,
                "notebook_id": job.notebook_id,
            },
        }
    )


def kernel_manager(variables: Mapping[str, str]) -> type[AsyncKernelManager]:
    class ThisInterpreter(AsyncKernelManager):
        """Ignores installed kernels called python3, which may belong to another environment."""

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
            if zmq.has("curve"):
                self.transport_encryption = "auto"
            await super().start_kernel(**options, env={**os.environ, **variables})

    return ThisInterpreter
