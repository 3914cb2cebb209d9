"""Supervision against a queue and a clock that the test controls."""

import pytest

from megdask import InputError
from megdask.runtime.clusters.fleet import PATIENCE, SILENCE, Fleet
from megdask.runtime.clusters.jobqueue import ENDED
from megdask.runtime.clusters.scheduler import Worker
from megdask.runtime.clusters.systems import ClusterError, Queue


class Site:
    """A batch system in memory. Job `7` has the worker `job7-0`."""

    stuck = Queue("slurm", "name").stuck

    def __init__(self, logs):
        self.jobs, self.workers, self.count, self.polls, self.now = {}, {}, 0, 0, 0.0
        self.limit, self.down = 99, False
        self.fleet = Fleet(self, self.submit, logs, most=3, cores=2, lifetime=100, clock=lambda: self.now)

    def submit(self, name):
        if self.down or len(self.jobs) >= self.limit:
            raise ClusterError("QOSMaxSubmitJobPerUserLimit")
        self.count += 1
        self.jobs[name.removeprefix("job")] = "PENDING"
        return name.removeprefix("job")

    def states(self):
        self.polls += 1
        if self.down:
            raise ClusterError("Socket timed out")
        return dict(self.jobs)

    def cancel(self, ids):
        for job in list(ids):
            self.jobs.pop(job)
            self.workers.pop(job, None)

    def work(self, job, idle=False, **running):
        self.workers[job] = Worker(f"job{job}-0", idle, running)

    def wait(self, seconds=1, remaining=100):
        for _ in range(int(seconds)):
            self.now += 1
            self.fleet.tend(remaining, dict(self.workers))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(("remaining", "jobs"), [(0, 0), (1, 1), (3, 2), (1000, 3)])
def test_jobs_match_the_work(site, remaining, jobs):
    site.wait(5, remaining)
    assert len(site.jobs) == site.count == jobs


def test_waiting_jobs_are_released_first_then_idle_ones_and_never_busy_ones(site):
    site.wait()
    site.work("2", idle=True)
    site.work("3")
    site.wait(remaining=4)
    assert set(site.jobs) == {"2", "3"}
    site.wait(remaining=0)
    assert set(site.jobs) == {"3"}


def test_jobs_cancelled_while_they_wait_are_replaced(site):
    site.wait(2)
    site.jobs.clear()
    site.wait(2)
    assert set(site.jobs) == {"4", "5", "6"}


def test_a_new_job_that_is_not_listed_yet_is_not_submitted_twice(site):
    site.wait()
    site.jobs.clear()
    site.wait(5)
    assert site.count == 3


def test_jobs_that_keep_vanishing_end_the_run(site):
    with pytest.raises(ClusterError, match="left no log"):
        for _ in range(1000):
            site.wait()
            site.jobs.clear()
    assert site.count == 3 * PATIENCE


def test_a_job_that_dies_at_start_ends_the_run_only_if_none_has_ever_worked(site, tmp_path):
    for job in (1, 11):
        (tmp_path / f"megdask.o{job}").write_text(f"no module in {job}\n{ENDED} 1")
    site.wait(2)
    site.cancel(["1"])
    with pytest.raises(ClusterError, match="no module in 1\n") as caught:
        site.wait(2)
    assert "in 11" not in str(caught.value)
    other = Site(tmp_path)
    other.wait(2)
    other.work("2")
    other.cancel(["1"])
    other.wait(2)
    assert set(other.jobs) == {"2", "3", "4"}


def test_a_job_that_would_wait_for_ever_is_reported(site):
    site.wait()
    site.jobs["1"] = "PENDING PartitionTimeLimit"
    with pytest.raises(ClusterError, match="PartitionTimeLimit"):
        site.wait(2)


def test_a_limit_on_jobs_is_lived_with_and_a_flat_refusal_is_not(site, tmp_path):
    site.limit = 2
    site.wait(300)
    assert len(site.jobs) == 2
    other = Site(tmp_path)
    other.limit = 0
    with pytest.raises(InputError, match="QOSMaxSubmit"):
        other.wait()


def test_a_silent_controller_costs_no_job_and_is_not_pestered(site):
    site.wait()
    site.down = True
    site.wait(3600)
    site.down = False
    site.wait(60)
    assert set(site.jobs) == {"1", "2", "3"}
    assert site.polls < 3660 / 12


def test_a_job_whose_workers_stay_away_is_replaced_but_a_restart_is_awaited(site):
    site.wait()
    site.work("1")
    site.wait()
    site.workers.clear()
    site.wait(SILENCE - 5)
    assert "1" in site.jobs
    site.wait(25)
    assert set(site.jobs) == {"2", "3", "4"}


def test_only_a_task_that_fills_its_workers_life_again_and_again_ends_the_run(site):
    def interrupt(**running):
        site.work(min(site.jobs), **running)
        site.wait()
        site.cancel([min(site.jobs)])
        site.wait(2)

    site.wait()
    for _ in range(5):
        interrupt(short=10)
    interrupt(long=90)
    interrupt(long=90)
    with pytest.raises(ClusterError, match="task long outlasted"):
        interrupt(long=90)
