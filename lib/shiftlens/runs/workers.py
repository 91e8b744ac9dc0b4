"""Where executions run: side by side on this machine, or on the workers of a Dask scheduler."""

import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from joblib import cpu_count

from shiftlens.datasets.base import digest
from shiftlens.runs.cluster import connected
from shiftlens.runs.kernel import Job, execute
from shiftlens.runs.schedule import Step

Submit = Callable[[Job, list[Step]], Any]  # returns a future of `execute`
ANY_GPU = (None, "auto", "cuda")  # the devices that leave the choice to us
_MOST_BY_DEFAULT = 8  # each kernel holds its own copy of the features


def visible_gpus() -> list[str]:
    """Names for CUDA_VISIBLE_DEVICES, found without loading torch."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.replace(" ", "").split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    return found.stdout.split() if found.returncode == 0 else []


def default_workers(gpus: Sequence[str], all_cheap: bool) -> int:
    """A run for each GPU. On a CPU, cheap runs take a core each and a large network takes them all."""
    return len(gpus) or (min(cpu_count(), _MOST_BY_DEFAULT) if all_cheap else 1)


@contextmanager
def local_workers(count: int) -> Iterator[Submit]:
    """Each thread only waits for its kernel. This pool's are daemons, so Ctrl-C ends the sweep at once."""
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(cpu_count() // count, 1))
    run = partial(_execute_on_a_free_gpu, OMP_NUM_THREADS=threads)

    def submit(job: Job, steps: list[Step]) -> Future:
        future: Future = Future()
        pool.apply_async(run, (job, steps), callback=future.set_result, error_callback=future.set_exception)
        return future

    with ThreadPool(count) as pool:
        yield submit


@contextmanager
def dask_workers(address: str) -> Iterator[tuple[Submit, int]]:
    """Also yields the number of workers there are now."""
    with connected(address) as client:
        yield (
            (lambda job, steps: client.submit(_execute_on_a_free_gpu, job, steps, pure=False)),
            len(client.nthreads()),
        )


def _execute_on_a_free_gpu(job: Job, steps: list[Step], **variables: str) -> dict[str, str]:
    with claimed_gpu(visible_gpus() if job.device in ANY_GPU else []) as gpu:
        return execute(job, steps, variables | gpu)


@contextmanager
def claimed_gpu(gpus: Sequence[str]) -> Iterator[dict[str, str]]:
    """The environment that confines a kernel to the one of `gpus` with the fewest runs on this machine.

    Workers do not know of each other, so each holds a lock file. A worker that dies releases its own.
    """
    if len(gpus) < 2:
        yield {}
        return
    folder = Path(tempfile.gettempdir(), f"shiftlens-gpus-{digest(str(Path.home()))[:8]}")
    for slot, gpu in enumerate(itertools.cycle(gpus)):
        lock = FileLock(folder / f"{digest(gpu)[:8]}-{slot // len(gpus)}", blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield {"CUDA_VISIBLE_DEVICES": gpu}
    finally:
        lock.release()
