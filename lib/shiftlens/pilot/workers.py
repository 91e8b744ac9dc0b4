"""Where a learner's jobs run: in this process, on the other cores, or on a Dask cluster."""

import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from shiftlens.runs.cluster import connected

Job = Callable[[], Any]

_WORTH_PROCESSES = 4.0  # seconds of work; starting them takes about half as long
_MOST_BY_DEFAULT = 8
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Failure:
    reason: str  # one line
    details: str = ""  # the traceback

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """With the frames of the user's code, less the pilot's own that led to it."""
        frames = error.__traceback__
        while frames and Path(frames.tb_frame.f_code.co_filename).parent == Path(__file__).parent:
            frames = frames.tb_next
        reason = f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
        return cls(reason, "".join(traceback.format_exception(type(error), error, frames)))


def attempt(job: Job) -> tuple[Any, float]:
    """What the job returns, or its `Failure`, and the seconds that it took."""
    started = time.perf_counter()
    try:
        outcome = job()
    except (Exception, SystemExit) as error:
        outcome = Failure.of(error)
    return outcome, time.perf_counter() - started


class Workers(ExitStack):
    """With `count` None, jobs run here until they prove slow enough to be worth a process on each core."""

    def __init__(self, count: int | None, scheduler: str | None) -> None:
        super().__init__()
        self.count, self.scheduler = count, scheduler
        self._size = count or min(cpu_count(), _MOST_BY_DEFAULT)

    def run(self, jobs: Iterator[Job], number: int) -> Iterator[tuple[int, Any, float]]:
        """Each job's position, outcome and seconds, as it ends. A job is made only when a worker is free."""
        queue, spent = enumerate(jobs), 0.0
        if not self.scheduler and (self.count or 1) == 1:
            for position, job in queue:
                outcome, seconds = attempt(job)
                yield position, outcome, seconds
                spent += seconds
                if self._size > 1 and spent > _WORTH_PROCESSES and position + 2 < number:
                    break
            else:
                return
        yield from self._in_parallel(queue)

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
        """A pool of one, so that a crash breaks no other run. It ends by itself if the pilot is killed."""
        threads = dict.fromkeys(_THREAD_LIMITS, str(max(cpu_count() // self._size, 1)))
        executor = ProcessPoolExecutor(1, timeout=30, env=threads)
        self.callback(executor.shutdown, kill_workers=True)
        return executor

    def _in_parallel(self, queue: Iterator[tuple[int, Job]]) -> Iterator[tuple[int, Any, float]]:
        running: dict[Future, tuple[int, Executor]] = {}
        while True:
            for position, job in islice(queue, len(self._free)):
                executor = self._free.pop()
                running[executor.submit(attempt, job)] = position, executor
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                position, executor = running.pop(future)
                try:
                    outcome, seconds = future.result()
                except BrokenExecutor:
                    outcome, seconds = Failure("Its process died, perhaps for lack of memory."), 0.0
                    executor = self._process()
                except Exception as error:  # it could not be sent, or Dask gave up on it
                    outcome, seconds = Failure.of(error), 0.0
                self._free.append(executor)
                yield position, outcome, seconds
