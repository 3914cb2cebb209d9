"""Keep as many worker jobs in the queue as the remaining work can use.

dask-jobqueue's own scaling never replaces a job that ended and only logs a refusal, so jobs are tracked here.
"""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from megdask.errors import InputError
from megdask.runtime.clusters.faults import ENDED, ClusterError, NeverStarted, Outage
from megdask.runtime.clusters.job import WorkerJob
from megdask.runtime.clusters.queue import PAUSES, TRIES, Queue
from megdask.runtime.clusters.scheduler import Worker
from megdask.runtime.clusters.systems import Condition

log = logging.getLogger(__name__)

SOONEST_POLL = 1 / 6  # of `poll_seconds`, after a change; each later pause is twice the last
SUBMISSIONS_PER_CALL = 20  # so that the fleet is looked after while it is still being submitted
LIMIT_PAUSE_SECONDS = 60.0  # after a refusal, while other jobs are in the queue
RESTART_PAUSES = (0, 3, 15, 60, 300)  # seconds after each round of jobs that never started
INTERRUPTIONS = 3


@dataclass
class Fleet:
    """The worker jobs of one run. `submit` takes a name for a job's workers and returns the job's id.

    A job stays in `jobs`, and counts towards `most`, until the queue shows it gone. A cluster without jobs
    is given up after `rounds` failed rounds in a row.
    """

    queue: Queue
    submit: Callable[[str], str]
    logs: Path
    most: int
    cores: int
    lifetime: float | None
    poll_seconds: float
    rounds: int = len(RESTART_PAUSES)
    clock: Callable[[], float] = time.monotonic

    jobs: dict[str, WorkerJob] = field(default_factory=dict)
    workers: Mapping[str, Worker] = field(default_factory=dict)
    interrupted: Counter[str] = field(default_factory=Counter)
    submissions: int = 0
    failed_submissions: int = 0
    refusals: int = 0
    failed_rounds: int = 0
    has_worked: bool = False
    may_have_strays: bool = False
    poll_pause: float = 0.0
    next_poll: float = math.inf
    next_submission: float = 0.0

    @property
    def active(self) -> dict[str, WorkerJob]:
        return {name: job for name, job in self.jobs.items() if not job.cancelled}

    def tend(self, remaining: int, workers: Mapping[str, Worker], unreachable: Collection[str] = ()) -> None:
        """Replace lost jobs and release spare ones. Raises if workers cannot start or finish a task."""
        self._observe(workers)
        lost = [job for name, job in self.active.items() if name in unreachable]
        self._cancel(
            lost, "Job %s does not answer, or has lost the shared folder. It is replaced.", logging.WARNING
        )
        if lost or self.clock() >= self.next_poll:
            self._poll()
        shortfall = min(self.most, math.ceil(remaining / self.cores)) - len(self.active)
        if shortfall < 0:
            self._release(-shortfall)
        elif self.clock() >= self.next_submission and not self.may_have_strays:
            self._add(min(shortfall, SUBMISSIONS_PER_CALL))

    def _observe(self, workers: Mapping[str, Worker]) -> None:
        for address in self.workers.keys() - workers.keys():
            self._poll_soon()
            self._count_interruptions(self.workers[address])
        self.workers, by_job = workers, defaultdict(list)
        for worker in workers.values():
            by_job[worker.job].append(worker)
        for name, job in self.jobs.items():
            if by_job[name] and job.last_had_workers is None:
                self.has_worked, self.failed_rounds, self.next_submission = True, 0, 0.0
            job.see_workers(by_job[name], self.clock())

    def _count_interruptions(self, gone: Worker) -> None:
        """Dask restarts a task that outlasts its worker for ever, and says nothing."""
        for task, seconds in gone.running.items():
            if self.lifetime and seconds > self.lifetime / 2:
                self.interrupted[task] += 1
                if self.interrupted[task] >= INTERRUPTIONS:
                    raise ClusterError(
                        f"The task {task} outlasted its job {INTERRUPTIONS} times, the last time after "
                        f"{seconds:.0f} s. Raise 'walltime' and run again; finished work is kept."
                    )

    def _poll_soon(self) -> None:
        self.poll_pause = SOONEST_POLL * self.poll_seconds
        self.next_poll = min(self.next_poll, self.clock() + self.poll_pause)

    def _poll(self) -> None:
        self.poll_pause = min(2 * self.poll_pause, self.poll_seconds)
        try:
            states = self.queue.states()
        except ClusterError as error:  # a busy controller says nothing about the jobs
            return log.warning("%s", error)
        finally:
            self.next_poll = self.clock() + self.poll_pause
        self.may_have_strays = False
        for stray in states.keys() - {job.id for job in self.jobs.values()}:
            if not states[stray].condition.is_gone:  # its submission only seemed to fail
                self.jobs[f"stray {stray}"] = WorkerJob(stray, self.clock(), cancelled=True)
        for job in self.jobs.values():
            job.see_state(states.get(job.id), self.clock())
        self._drop_lost()

    def _drop_lost(self) -> None:
        now = self.clock()
        gone = {name: job for name, job in self.jobs.items() if job.is_gone(now)}
        self._ask_to_end([job for name, job in self.jobs.items() if job.cancelled and name not in gone])
        lost = [
            job for job in self.active.values() if job.is_gone(now) or job.is_useless(now, self.poll_seconds)
        ]
        # Also those that seem gone, so that the queue cannot fill up with jobs that the listing misses.
        self._cancel(lost, "Job %s is given up.")
        for name in gone:
            del self.jobs[name]
        if stillborn := [job for job in lost if job.last_had_workers is None]:
            self._report_start(stillborn[0])

    def _cancel(self, jobs: list[WorkerJob], message: str, level: int = logging.INFO) -> None:
        for job in jobs:
            log.log(level, message, f"{job.id} ({job.state.words})" if job.state else job.id)
            job.cancelled = True
            self._poll_soon()
        self._ask_to_end([job for job in jobs if job.condition not in (Condition.ENDED, Condition.FAILED)])

    def _ask_to_end(self, jobs: list[WorkerJob]) -> None:
        try:
            self.queue.cancel([job.id for job in jobs])
        except ClusterError as error:  # the next poll shows whether that matters
            log.info("%s", error)

    def _report_start(self, job: WorkerJob) -> None:
        """A fault of the config ends the run at once. A cancellation, a hold or a bad node may pass."""
        error = NeverStarted(job.id, job.state.words if job.state else "", self.logs)
        if job.condition in (Condition.HELD, Condition.STUCK):
            error.topic = "queue"
        by_config = job.condition in (Condition.STUCK, Condition.FAILED) or ENDED in str(error)
        if by_config and not self.has_worked:
            raise error
        self._fail_round(error)

    def _fail_round(self, error: ClusterError) -> None:
        self.failed_rounds += 1
        if self.failed_rounds >= self.rounds and not self.active:
            raise error from None
        self.next_submission = self.clock() + _pause(RESTART_PAUSES, self.failed_rounds)
        log.warning("%s", error)

    def _add(self, count: int) -> None:
        for _ in range(count):
            if len(self.jobs) >= self.most:
                return None
            self.submissions += 1
            name = f"job{self.submissions}"
            try:
                self.jobs[name] = WorkerJob(self.submit(name), self.clock())
            except ClusterError as error:
                return self._submission_failed(error)
            self.failed_submissions = self.refusals = 0
            self._poll_soon()
            log.info("Submitted job %s.", self.jobs[name].id)

    def _submission_failed(self, error: ClusterError) -> None:
        self.failed_submissions += 1
        self.refusals = 0 if isinstance(error, Outage) else self.refusals + 1
        self.next_submission = self.clock() + _pause(PAUSES, self.failed_submissions)
        if isinstance(error, Outage):  # the job may be in the queue all the same
            self.may_have_strays = True
            self._poll_soon()
            log.warning("%s It will be tried again.", error)
        elif self.jobs:  # a limit on the number of jobs: work with those there are
            self.next_submission = self.clock() + LIMIT_PAUSE_SECONDS
            log.warning("Going on with %d jobs. %s", len(self.jobs), error)
        elif self.refusals >= TRIES:
            refusal = f"The batch system refuses the worker job. {error}"
            if not self.has_worked:
                raise InputError(refusal) from None
            self._fail_round(ClusterError(refusal))

    def _release(self, surplus: int) -> None:
        """Cancel jobs that wait, then idle ones. One idle job stays, to take over from stragglers."""
        newest_first = list(reversed(self.active.values()))
        waiting = [job for job in newest_first if not job.workers][:surplus]
        idle = [job for job in newest_first if job.workers and all(worker.idle for worker in job.workers)]
        self._cancel(waiting + idle[: max(surplus - len(waiting) - 1, 0)], "Released job %s.")


def _pause(pauses: tuple[int, ...], failures: int) -> int:
    return pauses[min(failures, len(pauses)) - 1]
