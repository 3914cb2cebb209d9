"""Where tasks run: on this machine's threads, or on a Dask client."""

import hashlib
import itertools
import os
import queue
import re
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from megdask.results.files import write_whole
from megdask.runtime.tasks import Call, TaskFailed, run_call

_UNSAFE = re.compile(r"[^\w ]")


@dataclass
class Task:
    """`source` is the scheduler's node that the task belongs to."""

    source: Any
    name: str
    work: Callable[..., None]
    args: tuple[Any, ...]
    attempts: int = 0
    alone: bool = False


class Executor(Protocol):
    ended: "queue.SimpleQueue[tuple[Task, BaseException | None]]"
    patience: float
    """Seconds to let ended tasks gather, where submitting in batches is cheaper."""

    def threads(self) -> int:
        """How many tasks can run at this moment."""

    def window(self, threads: int) -> int:
        """How many tasks to keep in flight, so that no thread waits for the driver."""

    def submit(self, tasks: Sequence[Task]) -> None:
        """Start the tasks. Each comes back through `ended`, with its error if it failed."""

    def close(self) -> None:
        """Drop the tasks that have not started."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """The kernels release the GIL, so threads use all cores without a port or a copy."""

    patience = 0.0

    def __init__(self, workers: int | None) -> None:
        self._workers = workers or cores()
        self._pool = ThreadPoolExecutor(self._workers, "megdask")
        self.ended: queue.SimpleQueue = queue.SimpleQueue()

    def threads(self) -> int:
        return self._workers

    def window(self, threads: int) -> int:
        return threads + 1

    def submit(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._pool.submit(self._run, task)

    def _run(self, task: Task) -> None:
        try:
            task.work(*task.args)
            self.ended.put((task, None))
        except BaseException as error:
            self.ended.put((task, error))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Dask:
    """Holds a future only until it ends: Dask would recompute a held one whenever its worker dies."""

    patience = 0.05

    def __init__(self, client: Any, scratch: Path) -> None:
        self._client, self._scratch = client, scratch
        self._pickles: dict[int, tuple[object, str]] = {}
        self._futures: dict[str, tuple[Any, Task]] = {}
        self._run, self._count = uuid.uuid4().hex, itertools.count()
        self.ended: queue.SimpleQueue = queue.SimpleQueue()

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def window(self, threads: int) -> int:
        return 3 * threads + 32

    def submit(self, tasks: Sequence[Task]) -> None:
        # The dashboard groups tasks by the text before the first hyphen.
        keys = [f"{_UNSAFE.sub('_', task.name)}-{self._run}-{next(self._count)}" for task in tasks]
        calls = [Call(self._pickled(task.work), task.args) for task in tasks]
        futures = self._client.map(run_call, calls, key=keys, pure=False)
        for task, future in zip(tasks, futures, strict=True):
            self._futures[future.key] = future, task
            future.add_done_callback(self._end)

    def _pickled(self, work: object) -> str:
        if id(work) not in self._pickles:
            content = cloudpickle.dumps(work)
            path = self._scratch / f"{hashlib.sha256(content).hexdigest()}.pickle"
            write_whole(path, content)
            self._pickles[id(work)] = work, str(path)
        return self._pickles[id(work)][1]

    def _end(self, future: Any) -> None:
        _, task = self._futures.pop(future.key, (None, None))
        if task is None:
            return
        try:
            error = future.exception() if future.status in ("error", "cancelled") else None
        except (Exception, CancelledError) as lost:
            error = lost
        future.release()
        self.ended.put((task, _unwrapped(error)))

    def close(self) -> None:
        while self._futures:
            self._futures.popitem()[1][0].release()


def _unwrapped(error: BaseException | None) -> BaseException | None:
    if not isinstance(error, TaskFailed):
        return error
    cause, trace = error.args
    cause.add_note(f"On the worker:\n{trace}")
    return cause
