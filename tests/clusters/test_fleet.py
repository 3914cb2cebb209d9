"""Supervision against a queue and a clock that the test controls."""

import pytest

from megdask import InputError
from megdask.runtime.clusters.faults import ENDED, ClusterError, Outage
from megdask.runtime.clusters.fleet import RESTART_PAUSES, Fleet
from megdask.runtime.clusters.job import RESTART_SECONDS, START_SECONDS
from megdask.runtime.clusters.queue import Queue, State
from megdask.runtime.clusters.scheduler import Worker

POLL = 60


class Site:
    """A Slurm in memory. Job `7` has the worker of `job7`."""

    def __init__(self, logs, poll_seconds=POLL):
        self.jobs, self.workers, self.count, self.polls, self.now = {}, {}, 0, 0, 0.0
        self.limit, self.down, self.blind, self.deaf, self.slow = 99, False, False, False, False
        self.fleet = Fleet(self, self.submit, logs, 3, 2, 100, poll_seconds, clock=lambda: self.now)

    def submit(self, name):
        if self.down:
            raise Outage("Unable to contact slurm controller")
        if len(self.jobs) >= self.limit:
            raise ClusterError("QOSMaxSubmitJobPerUserLimit")
        self.count += 1
        self.jobs[name.removeprefix("job")] = "PENDING"
        if self.slow:
            raise Outage("Socket timed out")
        return name.removeprefix("job")

    def states(self):
        self.polls += 1
        if self.down:
            raise Outage("Socket timed out")
        listed = {} if self.blind else self.jobs
        return {job: State(words, Queue("slurm", "").condition(words)) for job, words in listed.items()}

    def cancel(self, ids):
        if ids and (self.down or self.deaf):
            raise Outage("Socket timed out")
        for job in ids:
            self.jobs.pop(job, None)
            self.workers.pop(job, None)

    def work(self, job, idle=False, **running):
        self.jobs[job] = "RUNNING"
        self.workers[job] = Worker(f"job{job}", idle, running, self.now, "")

    def wait(self, seconds=1, remaining=100, unreachable=()):
        for _ in range(int(seconds)):
            self.now += 1
            self.fleet.tend(remaining, dict(self.workers), unreachable)
            assert len(self.jobs) <= 3


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(("remaining", "jobs"), [(0, 0), (1, 1), (3, 2), (1000, 3)])
def test_jobs_match_the_work(site, remaining, jobs):
    site.wait(100, remaining)
    assert len(site.jobs) == site.count == jobs


def test_waiting_jobs_are_released_first_then_idle_ones_but_one_and_never_busy_ones(site):
    site.wait()
    site.work("2", idle=True)
    site.work("3")
    site.wait(5, remaining=1)
    assert set(site.jobs) == {"2", "3"}
    site.wait(POLL)
    site.work("4", idle=True)
    site.wait(5, remaining=1)
    assert set(site.jobs) == {"2", "3"}


def test_jobs_cancelled_while_they_wait_are_replaced(site):
    site.wait(20)
    site.jobs.clear()
    site.wait(POLL)
    assert set(site.jobs) == {"4", "5", "6"}


def test_a_new_job_that_is_not_listed_yet_is_not_submitted_twice(tmp_path):
    site = Site(tmp_path, poll_seconds=1)
    site.blind = True
    site.wait(8)
    assert site.count == 3


def test_a_listing_that_misses_jobs_neither_floods_the_queue_nor_kills_those_that_work(site):
    site.blind = True
    site.wait()
    site.work("1")
    site.wait(3600)
    assert "1" in site.jobs and site.count < 40


@pytest.mark.parametrize("words", ["RESIZING None", "REQUEUED None", "REVOKED None", "A_NEW_STATE", ""])
def test_a_state_that_we_do_not_know_is_not_death(site, words):
    site.wait()
    site.jobs["1"] = words
    site.wait(3600)
    assert site.count == 3


@pytest.mark.parametrize(
    "words",
    ["PENDING JobHeldAdmin", "PENDING launch failed requeued held", "SPECIAL_EXIT None", "STOPPED None"],
)
def test_a_held_job_is_named_and_then_replaced(site, caplog, words):
    site.wait()
    site.jobs["1"] = words
    site.wait(POLL / 2)
    assert f"Job 1 is held or suspended ({words})" in caplog.text and "1" in site.jobs
    site.wait(2 * POLL)
    assert set(site.jobs) == {"2", "3", "4"}


def test_a_job_that_is_suspended_in_turns_is_kept(site):
    site.wait()
    for _ in range(20):
        site.work("1")
        site.jobs["1"] = "SUSPENDED None"  # whenever the queue is asked
        site.wait(30)
    assert site.count == 3


def test_an_unreachable_job_is_replaced_only_once_the_queue_shows_it_gone(site):
    site.wait()
    site.work("1")
    site.deaf = True
    site.wait(600, unreachable={"job1"})
    assert site.count == 3
    site.deaf = False
    site.wait(2 * POLL + 1)
    assert set(site.jobs) == {"2", "3", "4"}
    site.wait(1, unreachable={"job2"})
    assert set(site.jobs) == {"3", "4", "5"}


def test_jobs_that_keep_vanishing_end_the_run(site):
    with pytest.raises(ClusterError, match="left no log"):
        for _ in range(1000):
            site.wait()
            site.jobs.clear()
    assert site.count == 3 * len(RESTART_PAUSES)


def test_a_job_that_dies_at_start_ends_the_run_only_if_none_has_ever_worked(site, tmp_path):
    for job in (1, 11):
        (tmp_path / f"megdask.o{job}").write_text(f"no module in {job}\n{ENDED} 1")
    site.wait(2)
    site.cancel(["1"])
    with pytest.raises(ClusterError, match="no module in 1\n") as caught:
        site.wait(POLL)
    assert "in 11" not in str(caught.value)
    other = Site(tmp_path)
    other.wait(2)
    other.work("2")
    other.cancel(["1"])
    other.wait(POLL)
    assert set(other.jobs) == {"2", "3", "4"}


def test_a_job_that_would_wait_for_ever_is_reported(site):
    site.wait()
    site.jobs["1"] = "PENDING PartitionTimeLimit"
    with pytest.raises(ClusterError, match="PartitionTimeLimit"):
        site.wait(POLL)


def test_a_limit_on_jobs_is_lived_with_and_a_flat_refusal_is_not(site, tmp_path):
    site.limit = 2
    site.wait(300)
    assert len(site.jobs) == 2
    other = Site(tmp_path)
    other.limit = 0
    with pytest.raises(InputError, match="QOSMaxSubmit"):
        other.wait(10)


@pytest.mark.parametrize("fault", ["down", "slow"])
def test_a_submission_that_times_out_is_tried_again_and_leaves_no_stray(site, fault):
    setattr(site, fault, True)
    site.wait(600)
    setattr(site, fault, False)
    site.wait(3 * POLL)
    assert set(site.jobs) == {job.id for job in site.fleet.active.values()}
    assert len(site.jobs) == 3 and site.fleet.submissions < 25


def test_a_silent_controller_costs_no_job(site):
    site.wait()
    site.down = True
    site.wait(3600)
    site.down = False
    site.wait(POLL)
    assert set(site.jobs) == {"1", "2", "3"}


@pytest.mark.parametrize(("poll_seconds", "first_minute", "first_hour"), [(POLL, 2, 61), (600, 0, 7)])
def test_polling_is_gentle_and_follows_its_key(tmp_path, poll_seconds, first_minute, first_hour):
    site = Site(tmp_path, poll_seconds)
    site.wait(60)
    assert site.polls == first_minute
    site.wait(3540)
    assert site.polls == first_hour


def test_a_job_whose_workers_stay_away_is_replaced_but_a_restart_is_awaited(site):
    site.wait()
    site.work("1")
    site.wait()
    site.workers.clear()
    site.wait(RESTART_SECONDS - 5)
    assert "1" in site.jobs
    site.wait(2 * POLL)
    assert set(site.jobs) == {"2", "3", "4"}


def test_a_job_that_runs_and_never_has_a_worker_is_replaced(site):
    site.wait()
    site.jobs["1"] = "RUNNING"
    site.wait(START_SECONDS)
    assert "1" in site.jobs
    site.wait(2 * POLL)
    assert set(site.jobs) == {"2", "3", "4"}


def test_only_a_task_that_fills_its_workers_life_again_and_again_ends_the_run(site):
    def interrupt(**running):
        site.work(min(site.jobs), **running)
        site.wait()
        site.cancel([min(site.jobs)])
        site.wait(POLL)

    site.wait()
    for _ in range(5):
        interrupt(short=10)
    interrupt(long=90)
    interrupt(long=90)
    with pytest.raises(ClusterError, match="task long outlasted"):
        interrupt(long=90)
