"""Where a learner's jobs run: in this process, on the other cores, or on a Dask cluster."""

import io
import os
import pickle
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Self

import cloudpickle
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from shiftlens.errors import InputError
from shiftlens.runs.cluster import connected

Job = Callable[[], Any]

_WORTH_PROCESSES = 4.0  # seconds of work; starting them takes about half as long
_MOST_BY_DEFAULT = 8
CORES = "SHIFTLENS_WORKER_CORES"  # set in a process that shares the machine with others
_THREAD_LIMITS = (CORES, "LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Failure:
    reason: str  # one line
    details: str = ""  # the traceback

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """With the frames of the user's code, less our own that led to it."""
        if isinstance(error, InputError):
            return cls(str(error))
        frames = error.__traceback__
        while frames and Path(frames.tb_frame.f_code.co_filename).parent == Path(__file__).parent:
            frames = frames.tb_next
        reason = f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
        return cls(reason, "".join(traceback.format_exception(type(error), error, frames)))


def attempt(job: Job) -> Any:
    """What the job returns, or its `Failure`."""
    try:
        return job()
    except (Exception, SystemExit) as error:
        return Failure.of(error)


class _Packer(cloudpickle.Pickler):
    """Notes the user's classes and functions that travel by value, since a worker cannot import them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        is_named = isinstance(value, type | FunctionType) and value.__qualname__.isidentifier()
        if is_named and value.__module__ in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
            self.definitions.append(value)
        return super().reducer_override(value)


def packed(value: Any) -> tuple[bytes, bytes]:
    """For `unpacked`: the user's own classes and functions that `value` needs, and then the value."""
    packer = _Packer(file := io.BytesIO())
    packer.dump(value)
    return cloudpickle.dumps(packer.definitions), file.getvalue()


def unpacked(definitions: bytes, value: bytes) -> Any:
    for part in pickle.loads(definitions):  # where the user's own pickle or torch.save will look for them
        module = sys.modules.setdefault(part.__module__, ModuleType(part.__module__))
        setattr(module, part.__name__, part)
    return pickle.loads(value)


def _unpack_and_run(definitions: bytes, job: bytes) -> Any:
    return unpacked(definitions, job)()


class Workers(ExitStack):
    """With `count` None, jobs run here until they prove slow enough to be worth a process on each core."""

    def __init__(self, count: int | None, scheduler: str | None) -> None:
        super().__init__()
        self.count, self.scheduler = count, scheduler
        self._size = count or min(cpu_count(), _MOST_BY_DEFAULT)
        self._seconds: list[float] = []  # of each job that ran here

    @property
    def arrangement(self) -> list[Any]:
        """What decides the threads of a lone job, on which the last digits of its result may depend."""
        return [self.count or 1, bool(self.scheduler), cpu_count(), os.environ.get("OMP_NUM_THREADS")]

    def run(self, jobs: Iterator[Job], number: int) -> Iterator[tuple[int, Any]]:
        """Each job's position and outcome, as it ends. A job is made only when a worker is free."""
        queue = enumerate(jobs)
        while not self.scheduler and (self.count or 1) == 1 and not self._is_worth_processes(number):
            if (taken := next(queue, None)) is None:
                return
            started = time.perf_counter()
            used = time.process_time()
            outcome = attempt(taken[1])
            # Time spent waiting for a busy machine is no reason to start more processes on it.
            self._seconds.append(min(time.perf_counter() - started, time.process_time() - used))
            number -= 1
            yield taken[0], outcome
        yield from self._in_parallel(queue)

    def _is_worth_processes(self, left: int) -> bool:
        """Once they have started, they cost nothing more."""
        spent = sum(self._seconds)
        to_come = spent / max(len(self._seconds), 1) * left
        is_slow = max(spent, to_come / 3) > _WORTH_PROCESSES  # the first job may be among the largest
        pays = "_free" in vars(self) or (is_slow and to_come > _WORTH_PROCESSES)
        return self._size > 1 and left > 1 and pays

    @cached_property
    def _free(self) -> list[Executor]:
        if not self.scheduler:
            return [self._process() for _ in range(self._size)]
        client = self.enter_context(connected(self.scheduler))
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")
        at_a_time = self.count or max(sum(client.nthreads().values()), _MOST_BY_DEFAULT)
        return [client.get_executor(pure=False)] * at_a_time

    def _process(self) -> Executor:
        """A pool of one, so that a crash breaks no other run. It ends by itself if ours is killed."""
        threads = dict.fromkeys(_THREAD_LIMITS, str(max(cpu_count() // self._size, 1)))
        executor = ProcessPoolExecutor(1, timeout=30, env=threads)
        self.callback(executor.shutdown, kill_workers=True)
        return executor

    def _in_parallel(self, queue: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Any]]:
        running: dict[Future, tuple[int, Executor]] = {}
        while True:
            for position, job in islice(queue, len(self._free)):
                executor = self._free.pop()
                running[_submitted(job, executor)] = position, executor
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                position, executor = running.pop(future)
                try:
                    outcome = future.result()
                except BrokenExecutor:
                    outcome = Failure("Its process died, perhaps for lack of memory.")
                    executor = self._process()
                except Exception as error:  # it could not be packed, or Dask gave up on it
                    outcome = Failure.of(error)
                self._free.append(executor)
                yield position, outcome


def _submitted(job: Job, executor: Executor) -> Future:
    try:
        return executor.submit(attempt, partial(_unpack_and_run, *packed(job)))
    except Exception as error:
        future: Future = Future()
        future.set_exception(
            RuntimeError(f"It cannot be sent to another process, so set workers to 1. {error}")
        )
        return future
