"""What runs tasks, and the executor that uses this machine's threads. remote.py has the one for Dask."""

import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass
class Task:
    """`source` is the scheduler's node that the task belongs to, and `seconds` its rough cost."""

    source: Any
    name: str
    work: Callable[..., None]
    args: tuple[Any, ...]
    seconds: float
    attempts: int = 0
    file_faults: int = 0
    alone: bool = False


class Executor(Protocol):
    ended: "queue.SimpleQueue[tuple[Task, BaseException | None]]"
    gather_seconds: float
    """How long to let ended tasks gather, where submitting in batches is cheaper."""
    threads: int
    """How many tasks can run at once."""
    overdue: int
    """How many tasks wait on stalled workers, and could use another."""
    busy_seconds: float
    """What the finished tasks took, together."""

    @property
    def window(self) -> int:
        """How many tasks to keep in flight, so that no thread waits for the driver."""

    def tend(self) -> None:
        """Call about once a second. It counts the threads, and rescues tasks from stalled workers."""

    def submit(self, tasks: Sequence[Task]) -> None:
        """Start the tasks. Each comes back through `ended`, with its error if it failed."""

    def close(self) -> None:
        """Drop the tasks that have not started."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """The kernels release the GIL, so threads use all cores without a port or a copy."""

    gather_seconds, overdue = 0.0, 0

    def __init__(self, workers: int | None) -> None:
        self.ended: queue.SimpleQueue = queue.SimpleQueue()
        self.threads, self.busy_seconds = workers or cores(), 0.0
        self.window = self.threads + 1
        self._pool = ThreadPoolExecutor(self.threads, "megdask")
        self._lock = threading.Lock()

    def tend(self) -> None:
        pass

    def submit(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._pool.submit(self._run, task)

    def _run(self, task: Task) -> None:
        started = time.perf_counter()
        try:
            task.work(*task.args)
            with self._lock:
                self.busy_seconds += time.perf_counter() - started
            self.ended.put((task, None))
        except BaseException as error:
            self.ended.put((task, error))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
