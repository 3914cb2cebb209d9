"""Look after the worker jobs from a thread, so that no worker waits while a batch command is slow."""

import math
import threading
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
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


@dataclass
class Contact:
    """The calls on one job."""

    nanny: str
    call: Future | None = None
    next_call: float = 0.0
    answered: float = math.inf


class RollCall:
    """Finds jobs that are suspended, cut off or without their mount, by asking each to list a folder.

    A worker that is silent may only be running a user's estimator that holds the GIL. So the call goes to its
    nanny, which is another process. A job that has never answered may be behind a firewall, and is not
    judged.
    """

    def __init__(self, client: Client, folder: Path) -> None:
        self._client, self._folder, self._clock = client, str(folder), AttendedClock()
        self._contacts: dict[str, Contact] = {}

    def unreachable(self, jobs: Collection[str], workers: Mapping[str, Worker]) -> set[str]:
        """Call about once a second, from a thread that itself needs the shared folder."""
        for worker in workers.values():
            self._contacts.setdefault(worker.job, Contact(worker.nanny)).nanny = worker.nanny
        # A contact outlasts its job's workers, which the scheduler drops when their connections time out.
        self._contacts = {job: contact for job, contact in self._contacts.items() if job in jobs}
        now, pause = self._clock.tick(), max(CALL_SECONDS, len(self._contacts) / CALLS_PER_SECOND)
        for contact in self._contacts.values():
            self._attend(contact, now, pause)
        return {
            job
            for job, contact in self._contacts.items()
            if now - contact.answered > pause + UNANSWERED_SECONDS
        }

    def _attend(self, contact: Contact, now: float, pause: float) -> None:
        if contact.call and contact.call.done():
            if not contact.call.exception() and contact.call.result():
                contact.answered = now
            contact.call, contact.next_call = None, now + pause
        elif not contact.call and now >= contact.next_call:
            contact.call = scheduler.ask_to_list(
                self._client, contact.nanny, self._folder, UNANSWERED_SECONDS
            )


class Supervisor:
    """Tends a fleet for as long as it is entered."""

    def __init__(self, fleet: Fleet, client: Client, folder: Path) -> None:
        self._fleet, self._client, self._roll_call = fleet, client, RollCall(client, folder)
        self._remaining = 0
        self._unreachable: set[str] = set()
        self._active: set[str] = set()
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
        self._unreachable = self._roll_call.unreachable(self._active, scheduler.workers(self._client))
        self._news.set()

    def _work(self) -> None:
        try:
            while self._news.wait() and not self._over:
                self._news.clear()
                workers = scheduler.workers(self._client)
                self._fleet.tend(self._remaining, workers, self._unreachable)
                self._active = set(self._fleet.active)
                given_up = [address for address, worker in workers.items() if worker.job not in self._active]
                scheduler.dismiss(self._client, given_up)
        except BaseException as error:
            self._fault = error
