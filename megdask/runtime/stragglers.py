"""Which workers have stopped getting on: a suspended job, a node that is cut off, a mount that hangs."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

GRACE_SECONDS = 30.0
"""A worker has stalled after this long without a heartbeat, or this far past twice its task's usual time."""
_LONGEST_TICK_SECONDS = 3.0


class AttendedClock:
    """Seconds in which its user was awake. While the driver itself hangs, no worker falls behind."""

    def __init__(self) -> None:
        self.now, self._last_tick = 0.0, time.monotonic()

    def tick(self) -> float:
        elapsed = time.monotonic() - self._last_tick
        self._last_tick += elapsed
        self.now += min(elapsed, _LONGEST_TICK_SECONDS)
        return self.now


class Sighting(NamedTuple):
    """What a Dask scheduler knows of a worker. `heartbeat` is on the scheduler's clock."""

    host: str
    threads: int
    heartbeat: float
    assigned: tuple[str, ...]
    executing: tuple[str, ...]


def sight_workers(dask_scheduler: Any) -> dict[str, tuple]:
    """Address -> the fields of a `Sighting`. This runs in the scheduler."""
    return {
        address: (
            w.host,
            w.nthreads,
            w.last_seen,
            [t.key for t in w.processing],
            [t.key for t in w.executing],
        )
        for address, w in dask_scheduler.workers.items()
    }


class Stalls:
    """Remembers when each worker was last heard, and when it last finished a task or had none."""

    def __init__(self) -> None:
        self._heartbeats: dict[str, float] = {}
        self._heard: dict[str, float] = {}
        self._progressed: dict[str, float] = {}

    def note_progress(self, address: str, now: float) -> None:
        self._progressed[address] = now

    def find(self, workers: Mapping[str, Sighting], usual: Callable[[str], float], now: float) -> set[str]:
        """The stalled workers' addresses. `usual` gives the seconds that a task, by its key, should take."""
        stalled = set()
        for address, worker in workers.items():
            if self._heartbeats.get(address) != worker.heartbeat:
                self._heartbeats[address], self._heard[address] = worker.heartbeat, now
            if not worker.assigned or address not in self._progressed:
                self.note_progress(address, now)
            silent = now - self._heard[address] > GRACE_SECONDS
            allowed = GRACE_SECONDS + 2 * max(map(usual, worker.assigned), default=0.0)
            if silent or now - self._progressed[address] > allowed:
                stalled.add(address)
        return stalled


def avoiding(hosts: set[str], workers: Mapping[str, Sighting]) -> dict[str, Sighting]:
    """The workers on other hosts, or all if there are none. What hangs one often hangs its neighbours."""
    return {address: worker for address, worker in workers.items() if worker.host not in hosts} or dict(
        workers
    )
