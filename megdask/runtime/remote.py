"""Run tasks on a Dask client, so that no stalled worker and no passing fault of a file holds the run."""

import hashlib
import itertools
import logging
import queue
import re
import threading
import uuid
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from megdask.errors import counted
from megdask.results.files import write_whole
from megdask.runtime import stragglers
from megdask.runtime.calls import Call, TaskFailed, run_call
from megdask.runtime.executors import Task
from megdask.runtime.scratch import RunNotFound
from megdask.runtime.stragglers import AttendedClock, Sighting, Stalls, avoiding, sight_workers
from megdask.runtime.tasks import is_full_disk
from megdask.runtime.visibility import FILE_PAUSES

log = logging.getLogger(__name__)

_UNSAFE = re.compile(r"[^\w ]")


@dataclass(eq=False)
class Flight:
    """A task on its way, and the keys of its copies. The first copy to end counts."""

    task: Task
    keys: list[str] = field(default_factory=list)
    next_copy: float = 0.0
    over: bool = False


@dataclass(frozen=True)
class Copy:
    """`workers` are the only ones that may run it, if there are any."""

    flight: Flight
    future: Any
    workers: Collection[str]


class Dask:
    """Holds a future only until it ends: Dask would recompute a held one whenever its worker dies."""

    gather_seconds = 0.05

    def __init__(self, client: Any, staging: Path) -> None:
        self.ended: queue.SimpleQueue = queue.SimpleQueue()
        self.threads, self.overdue, self.busy_seconds = 0, 0, 0.0
        self._client, self._staging = client, staging
        self._run, self._count = uuid.uuid4().hex, itertools.count()
        self._pickles: dict[int, tuple[object, str]] = {}
        self._copies: dict[str, Copy] = {}
        self._postponed: list[tuple[float, Task, str]] = []  # when, what, and the worker that failed
        self._longest: dict[str, float] = {}
        self._clock, self._stalls = AttendedClock(), Stalls()
        self._lock = threading.RLock()  # Dask reports from threads of its own
        client.subscribe_topic(self._run, self._receive)

    @property
    def window(self) -> int:
        return 3 * self.threads + 32

    def submit(self, tasks: Sequence[Task]) -> None:
        self._start([Flight(task) for task in tasks])

    def tend(self) -> None:
        sighted = self._client.run_on_scheduler(sight_workers)
        workers = {address: Sighting(*fields) for address, fields in sighted.items()}
        self.threads = sum(worker.threads for worker in workers.values())
        with self._lock:
            stalled = self._stalls.find(workers, self._usual_seconds, self._clock.tick())
            self._copy_stranded(workers, stalled)
            self._release_needless(workers, stalled)
            self._retry_postponed(workers)

    def close(self) -> None:
        with self._lock:
            while self._copies:
                self._copies.popitem()[1].future.release()
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._run)

    def _start(self, flights: Sequence[Flight], workers: Collection[str] = ()) -> None:
        # The dashboard groups tasks by the text before the first hyphen.
        keys = [f"{_UNSAFE.sub('_', flight.task.name)}-{self._run}-{next(self._count)}" for flight in flights]
        calls = [Call(self._pickled(flight.task.work), flight.task.args, self._run) for flight in flights]
        futures = self._client.map(run_call, calls, key=keys, pure=False, workers=list(workers) or None)
        for flight, future in zip(flights, futures, strict=True):
            flight.keys.append(future.key)
            self._copies[future.key] = Copy(flight, future, workers)
            future.add_done_callback(self._end)

    def _pickled(self, work: object) -> str:
        if id(work) not in self._pickles:
            content = cloudpickle.dumps(work)
            path = self._staging / f"{hashlib.sha256(content).hexdigest()}.pickle"
            write_whole(path, content)
            self._pickles[id(work)] = work, str(path)
        return self._pickles[id(work)][1]

    def _receive(self, event: tuple[float, Sequence[Any]]) -> None:
        """A receipt. Fetching it as the task's result would wait for a worker that has stalled since."""
        key, address, seconds = event[1]
        self._stalls.note_progress(address, self._clock.now)
        if (copy := self._copies.get(key)) and len(copy.flight.keys) == 1:
            name = copy.flight.task.name
            self._longest[name] = max(self._longest.get(name, 0.0), seconds)
        if copy and not copy.flight.over:
            self.busy_seconds += seconds

    def _usual_seconds(self, key: str) -> float:
        copy = self._copies.get(key)
        return max(copy.flight.task.seconds, self._longest.get(copy.flight.task.name, 0.0)) if copy else 0.0

    def _end(self, future: Any) -> None:
        if future.key not in self._copies:
            return
        error, address = _outcome(future)
        with self._lock:
            copy = self._copies.pop(future.key, None)
            future.release()
            if copy is None or copy.flight.over:
                return
            copy.flight.over, task = True, copy.flight.task
            if self._may_pass(error) and task.file_faults < len(FILE_PAUSES):
                log.info("The task %r will be tried again. %s: %s", task.name, address, error)
                self._postponed.append((self._clock.now + FILE_PAUSES[task.file_faults], task, address))
                task.file_faults += 1
            else:
                self.ended.put((task, error))

    def _may_pass(self, error: BaseException | None) -> bool:
        """A store that no worker has ever found is not shared. Otherwise, a host has lost it for now."""
        if isinstance(error, RunNotFound):
            return self.busy_seconds > 0
        return isinstance(error, OSError) and not is_full_disk(error)

    def _retry_postponed(self, workers: dict[str, Sighting]) -> None:
        postponed, self._postponed = self._postponed, []
        for due, task, address in postponed:
            if due > self._clock.now:
                self._postponed.append((due, task, address))
            else:
                failed_host = {workers[address].host} if address in workers else set()
                self._start([Flight(task)], avoiding(failed_host, workers).keys())

    def _copy_stranded(self, workers: dict[str, Sighting], stalled: set[str]) -> None:
        """Copies start only when a worker is idle, so a task that is merely long costs the others nothing."""
        healthy = {address: worker for address, worker in workers.items() if address not in stalled}
        on_stalled = self._flights_on(workers[address] for address in stalled)
        stranded = [flight for flight in on_stalled - self._flights_on(healthy.values()) if not flight.over]
        self.overdue = len(stranded)
        helpers = avoiding({workers[address].host for address in stalled}, healthy)
        due = [flight for flight in stranded if flight.next_copy <= self._clock.now]
        if due and any(len(worker.assigned) < worker.threads for worker in helpers.values()):
            log.info(
                "Running %s elsewhere: %s stalled.", counted(len(due), "task"), ", ".join(sorted(stalled))
            )
            for flight in due:
                flight.next_copy = self._clock.now + stragglers.GRACE_SECONDS * 2 ** len(flight.keys)
            self._start(due, helpers.keys())

    def _flights_on(self, workers: Iterable[Sighting]) -> set[Flight]:
        return {
            self._copies[key].flight for worker in workers for key in worker.assigned if key in self._copies
        }

    def _release_needless(self, workers: dict[str, Sighting], stalled: set[str]) -> None:
        """A copy that lost stays while it occupies a worker, or Dask would take that worker for free."""
        occupying = {key for address in stalled for key in workers[address].assigned}
        occupying |= {key for worker in workers.values() for key in worker.executing}
        for key, copy in list(self._copies.items()):
            orphaned = copy.workers and workers.keys().isdisjoint(copy.workers)
            if orphaned or (copy.flight.over and key not in occupying):
                self._copies.pop(key).future.release()
                if not copy.flight.over:
                    self._start([copy.flight])


def _outcome(future: Any) -> tuple[BaseException | None, str]:
    """A task's error if it failed, and the worker that reported it."""
    try:
        error = future.exception() if future.status in ("error", "cancelled") else None
    except (Exception, CancelledError) as lost:
        error = lost
    if not isinstance(error, TaskFailed):
        return error, ""
    cause, trace, address = error.args
    cause.add_note(f"On the worker {address}:\n{trace}")
    return cause, address
