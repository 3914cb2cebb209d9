"""What the driver knows of one worker job, and when it gives that job up."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from megdask.runtime.clusters.queue import State
from megdask.runtime.clusters.scheduler import Worker
from megdask.runtime.clusters.systems import Condition

log = logging.getLogger(__name__)

LISTING_LAG_SECONDS = 10.0  # some batch systems list a new job only after a while
RESTART_SECONDS = 120.0  # a job whose workers have been gone this long is hung, not restarting
START_SECONDS = 900.0  # a prologue may be slow, but not this slow


@dataclass
class WorkerJob:
    """Its times are on the fleet's clock. `state` is None while the queue does not list it."""

    id: str
    submitted: float
    state: State | None = None
    in_condition_since: float = 0.0
    was_listed: bool = False
    workers: Sequence[Worker] = ()
    last_had_workers: float | None = None
    cancelled: bool = False

    @property
    def condition(self) -> Condition | None:
        return self.state.condition if self.state else None

    def see_workers(self, workers: Sequence[Worker], now: float) -> None:
        if workers:
            self.last_had_workers = now
            if workers != self.workers:  # a heartbeat: some sites suspend jobs in turns
                self.in_condition_since = now
        self.workers = workers

    def see_state(self, state: State | None, now: float) -> None:
        if state and state.condition != self.condition:
            self.in_condition_since = now
            if state.condition is Condition.HELD and not self.cancelled:
                log.warning(
                    "Job %s is held or suspended (%s). If it stays so, it is replaced.", self.id, state.words
                )
        self.state = state
        self.was_listed |= state is not None

    def is_gone(self, now: float) -> bool:
        if self.state:
            return self.state.condition.is_gone
        is_working = bool(self.workers) and not self.cancelled  # whatever hides it from the listing
        return not is_working and (self.was_listed or now - self.submitted >= LISTING_LAG_SECONDS)

    def is_useless(self, now: float, hold_seconds: float) -> bool:
        """Whether a job that the queue still has is better replaced than waited for."""
        unchanged = now - self.in_condition_since
        if self.condition is Condition.HELD:
            return unchanged >= hold_seconds
        if self.last_had_workers is not None:
            return now - self.last_had_workers > RESTART_SECONDS
        return self.condition is Condition.STUCK or (
            self.condition is Condition.RUNNING and unchanged > START_SECONDS
        )
