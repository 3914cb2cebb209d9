"""Keep as many worker jobs in the queue as the remaining work can use.

dask-jobqueue's own scaling never replaces a job that ended and only logs a refusal, so jobs are tracked here.
"""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from megdask.errors import InputError
from megdask.runtime.clusters.jobqueue import ENDED
from megdask.runtime.clusters.scheduler import Worker
from megdask.runtime.clusters.systems import ClusterError, Queue, job_log

log = logging.getLogger(__name__)

SLOWEST_POLL = 15.0  # seconds; the queue is asked more often only just after a change
LISTING_LAG = 10.0  # some batch systems list a new job only after a while
SILENCE = 120.0  # a job whose workers have been gone this long is hung, not restarting
SUBMISSIONS_PER_CALL = 20  # so that work starts while a large fleet is still being submitted
PATIENCE = 5  # failed rounds in a row after which a cluster without workers is given up
INTERRUPTIONS = 3


@dataclass
class Job:
    id: str
    due: float  # from then on, a job that the queue does not list is gone
    last_seen: float | None = None  # when it last had a worker


@dataclass
class Fleet:
    """The worker jobs of one run. `submit` takes a name for a job's workers and returns the job's id."""

    queue: Queue
    submit: Callable[[str], str]
    logs: Path
    most: int
    cores: int
    lifetime: float | None
    clock: Callable[[], float] = time.monotonic

    jobs: dict[str, Job] = field(default_factory=dict)
    workers: Mapping[str, Worker] = field(default_factory=dict)
    interrupted: Counter[str] = field(default_factory=Counter)
    submitted: int = 0
    failures: int = 0
    has_worked: bool = False
    last_change: float = 0.0
    last_poll: float = 0.0
    next_submission: float = 0.0

    def tend(self, remaining: int, workers: Mapping[str, Worker]) -> None:
        """Replace lost jobs and release spare ones. Raises if workers cannot start or finish a task."""
        self._observe(workers)
        pause = min(max((self.clock() - self.last_change) / 10, 1.0), SLOWEST_POLL)
        if self.jobs and self.clock() - self.last_poll >= pause:
            self._drop_lost()
        shortfall = min(self.most, math.ceil(remaining / self.cores)) - len(self.jobs)
        if shortfall < 0:
            self._release(-shortfall)
        elif self.clock() >= self.next_submission:
            self._add(min(shortfall, SUBMISSIONS_PER_CALL))

    def _observe(self, workers: Mapping[str, Worker]) -> None:
        for address in self.workers.keys() - workers.keys():
            self.last_change = self.clock()
            self._count_interruptions(self.workers[address])
        self.workers = workers
        for name in self._by_job().keys() & self.jobs.keys():
            if self.jobs[name].last_seen is None:
                self.has_worked, self.failures, self.next_submission = True, 0, 0.0
            self.jobs[name].last_seen = self.clock()

    def _by_job(self) -> dict[str, list[Worker]]:
        grouped = defaultdict(list)
        for worker in self.workers.values():
            grouped[worker.name.partition("-")[0]].append(worker)
        return grouped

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

    def _drop_lost(self) -> None:
        self.last_poll = self.clock()
        try:
            states = self.queue.states()
        except ClusterError as error:  # a busy controller says nothing about the jobs
            log.warning("%s", error)
            return
        lost = {name: job for name, job in self.jobs.items() if self._is_lost(job, states.get(job.id))}
        known = {job.id for name, job in self.jobs.items() if name not in lost}
        self.queue.cancel(states.keys() - known)  # also a job whose submission seemed to fail
        for name, job in lost.items():
            log.info("Job %s is gone.", job.id)
            del self.jobs[name]
        if stillborn := [job for job in lost.values() if job.last_seen is None]:
            self._report_start(stillborn[0], states.get(stillborn[0].id))

    def _is_lost(self, job: Job, state: str | None) -> bool:
        if state is None:
            return self.clock() >= job.due
        job.due = 0.0
        return self.queue.stuck(state) or (
            job.last_seen is not None and self.clock() - job.last_seen > SILENCE
        )

    def _report_start(self, job: Job, state: str | None) -> None:
        words = job_log(self.logs, job.id)
        if "timed out" in words.lower():
            words += "\nIf nodes cannot reach the driver, set 'interface' in the cluster config."
        error = ClusterError(f"Job {job.id} never started its workers ({state or 'it ended'}). {words}")
        self._fail(error, certain=state is not None or ENDED in words)

    def _fail(self, error: Exception, certain: bool) -> None:
        """A fault of the config ends the run at once. A cancellation, a bad node or an outage may pass."""
        self.failures += 1
        if (certain and not self.has_worked) or (self.failures >= PATIENCE and not self.workers):
            raise error from None
        self.next_submission = self.clock() + min(4 ** (self.failures - 1) - 1, 300)
        log.warning("%s", error)

    def _add(self, count: int) -> None:
        for _ in range(count):
            self.submitted += 1
            name = f"job{self.submitted}"
            try:
                self.jobs[name] = Job(self.submit(name), due=self.clock() + LISTING_LAG)
            except ClusterError as error:
                return self._refused(error)
            self.last_change = self.clock()
            log.info("Submitted job %s.", self.jobs[name].id)

    def _refused(self, error: ClusterError) -> None:
        if self.jobs:  # a limit on the number of jobs: work with those there are
            self.next_submission = self.clock() + 60
            log.warning("Going on with %d jobs. %s", len(self.jobs), error)
        else:
            kind = ClusterError if self.has_worked else InputError
            self._fail(kind(f"The batch system refuses the worker job. {error}"), certain=True)

    def _release(self, count: int) -> None:
        """Cancel jobs that have nothing to do, first those that still wait."""
        workers = self._by_job()
        spare = [name for name in reversed(self.jobs) if all(worker.idle for worker in workers.get(name, []))]
        ids = [self.jobs.pop(name).id for name in sorted(spare, key=workers.__contains__)[:count]]
        self.queue.cancel(ids)
        for released in ids:
            log.info("Released job %s.", released)
