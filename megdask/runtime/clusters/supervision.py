"""Look after the worker jobs from a thread, so that no worker waits while a batch command is slow."""

import asyncio
import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Self

from distributed import Client

from megdask.runtime.clusters import scheduler
from megdask.runtime.clusters.fleet import Fleet
from megdask.runtime.clusters.scheduler import Worker
from megdask.runtime.stragglers import AttendedClock

CALL_SECONDS = 5.0  # between two calls on one job, unless that makes more than CALLS_PER_SECOND
CALLS_PER_SECOND = 20
UNANSWERED_SECONDS = 40.0


class RollCall:
    """Finds jobs that are suspended, cut off or without their mount, by asking each to list a folder.

    A worker that is silent may only be running a user's estimator that holds the GIL. So the call goes to its
    nanny, which is another process. A job that has never answered may be behind a firewall, and is not
    judged.
    """

    def __init__(self, client: Client, folder: Path) -> None:
        self._client, self._folder, self._clock = client, str(folder), AttendedClock()
        self._calls: dict[str, Future] = {}
        self._next_call: dict[str, float] = {}
        self._answered: dict[str, float] = {}

    def unreachable(self, workers: Mapping[str, Worker]) -> set[str]:
        """Call about once a second, from a thread that itself needs the shared folder."""
        now, addresses = self._clock.tick(), {worker.job: address for address, worker in workers.items()}
        pause = max(CALL_SECONDS, len(addresses) / CALLS_PER_SECOND)
        self._answered = {job: time for job, time in self._answered.items() if job in addresses}
        for job, address in addresses.items():
            if job in self._calls and self._calls[job].done():
                if not self._calls.pop(job).exception():
                    self._answered[job] = now
                self._next_call[job] = now + pause
            elif job not in self._calls and now >= self._next_call.get(job, 0.0):
                self._calls[job] = self._call(address)
        return {job for job, time in self._answered.items() if now - time > pause + UNANSWERED_SECONDS}

    def _call(self, address: str) -> Future:
        async def ask() -> None:
            listing = self._client.run(os.listdir, self._folder, workers=[address], nanny=True)
            await asyncio.wait_for(listing, UNANSWERED_SECONDS)

        return asyncio.run_coroutine_threadsafe(ask(), self._client.loop.asyncio_loop)  # type: ignore[union-attr]


class Supervisor:
    """Tends a fleet for as long as it is entered."""

    def __init__(self, fleet: Fleet, client: Client, folder: Path) -> None:
        self._fleet, self._client, self._roll_call = fleet, client, RollCall(client, folder)
        self._remaining = 0
        self._unreachable: set[str] = set()
        self._fault: BaseException | None = None
        self._news, self._over = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over, self._fleet.most = True, 0  # a round of submissions ends at once
        self._news.set()
        self._thread.join()

    def tend(self, remaining: int) -> None:
        if self._fault:
            raise self._fault
        self._remaining = remaining
        self._unreachable = self._roll_call.unreachable(scheduler.workers(self._client))
        self._news.set()

    def _work(self) -> None:
        try:
            while self._news.wait() and not self._over:
                self._news.clear()
                workers = scheduler.workers(self._client)
                self._fleet.tend(self._remaining, workers, self._unreachable)
                active = self._fleet.active
                scheduler.dismiss(
                    self._client, [key for key, worker in workers.items() if worker.job not in active]
                )
        except BaseException as error:
            self._fault = error
