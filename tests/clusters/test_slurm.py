"""Runs on a real Slurm over three hosts. Each ends with the uninterrupted result and an empty queue."""

import json
import os
import re
import signal
import socket
import subprocess
import time

import psutil
import pytest

from megdask.runtime.clusters import ClusterError, launch
from megdask.spec.cluster import parse_cluster
from tests.clusters.hosts import SUBMIT, needs_hosts, python_with_clock

pytestmark = needs_hosts("slurm")
NEVER_STARTS = ["--begin=now+1hour"]
ONE_AT_A_TIME = ["--dependency=singleton"]


def test_a_run_starts_with_its_first_worker_and_equals_the_local_one(project, site):
    site.configure(jobs=2, cores=2, job_extra_directives=ONE_AT_A_TIME)
    output = project.finish(project.run())
    site.assert_finished()
    assert re.search(r"ssh -N -L (\d+):127.0.0.1:\1 \S+@\S+", output)
    assert project.log().count("Submitted job") == 2
    assert "Dask Performance Report" in (project.run_folder / "performance.html").read_text()
    assert re.search(
        r"Used: 0\.\d+ core-hours, \d+% of them computing", project.call("status", "results.zarr")
    )


def test_jobs_are_released_as_work_runs_out(site, tmp_path):
    config = parse_cluster(site.keys | {"jobs": 3, "job_extra_directives": NEVER_STARTS})
    with launch(config, tmp_path) as cluster:
        for remaining, jobs in [(100, 3), (1, 1)]:
            site.project.wait_for(lambda: cluster.tend(remaining) or len(site.jobs()) == jobs)  # noqa: B023
    assert not site.jobs()


def test_a_killed_worker_and_then_cancelled_jobs_are_replaced(project, site):
    site.configure(cores=2)  # several processes in a job are what dask-jobqueue never replaces
    project.hold()
    driver = project.run()
    project.wait_for(lambda: len(project.held()) == 2)
    os.kill(project.held()[0], signal.SIGKILL)
    project.wait_for(lambda: len(project.held()) == 3)
    (first,) = site.jobs()
    site.cancel()
    project.wait_for(lambda: set(site.jobs()) - {first})
    project.release()
    project.finish(driver)
    site.assert_finished()


def test_a_held_job_is_named_and_replaced(project, site):
    site.configure(job_extra_directives=NEVER_STARTS)
    driver = project.run()
    (first,) = project.wait_for(site.jobs)
    subprocess.run(["scontrol", "hold", first], check=True)
    (second,) = project.wait_for(lambda: set(site.jobs()) - {first})
    subprocess.run(["scontrol", "update", f"JobId={second}", "StartTime=now"], check=True)
    assert f"Job {first} is held or suspended (PENDING JobHeldUser)" in project.finish(driver)
    site.assert_finished()


def test_a_job_suspended_for_good_leaves_its_tasks_to_the_other(project, site):
    site.configure(jobs=2, poll_seconds=600)  # so that the queue tells the driver nothing
    project.hold()
    driver = project.run()
    project.wait_for(lambda: len(project.held()) == 2)
    site.fault("suspend", site.jobs()[0])
    project.release()
    project.finish(driver)
    site.assert_finished()


def test_a_walltime_shorter_than_the_run(project, site):
    site.configure(walltime="00:00:25")
    project.hold()
    driver = project.run()
    project.held()
    submitted = project.log().count("Submitted job")
    project.wait_for(lambda: project.log().count("Submitted job") > submitted)
    project.release()
    project.finish(driver)
    site.assert_finished()


def test_an_interrupted_terminated_or_killed_driver_leaves_nothing_and_resumes(project, site):
    site.configure(jobs=2, job_extra_directives=ONE_AT_A_TIME)
    project.hold()
    left = []
    for ending, status in [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)]:
        driver = project.run()
        project.wait_for(lambda: len(project.held()) > len(left))
        left.append(project.status()["tasks"])
        assert len(site.jobs()) == 2
        assert [key.stat().st_mode & 0o777 for key in project.key_files()] == [0o600, 0o600]
        os.killpg(driver.pid, ending)
        project.finish(driver, status)
        site.assert_empties()
    assert left[0] > left[1] > left[2]
    project.release()
    project.configure(kind="local", workers=1)
    project.finish(project.run())
    site.assert_finished()


def test_submit_status_a_second_driver_cancel_and_submit_again(project, site):
    project.hold()
    job = re.search(r"Submitted job (\d+)", project.call(*SUBMIT))[1]
    project.held()
    project.wait_for(lambda: project.status().get("workers"))
    status = json.loads(project.call("status", "results.zarr", "--json"))
    assert (status["state"], status["batch_job"], status["workers"]) == ("running", job, 1)
    assert status["dashboard"].startswith("http://127.0.0.1:")
    assert f"(process {status['pid']} on {status['host']}) is writing" in project.finish(project.run(), 2)
    assert status["host"] != socket.gethostname()
    assert "Cancelled" in project.call("cancel", "results.zarr")
    site.assert_empties()
    project.wait_for(lambda: project.status()["state"] == "interrupted")
    project.release()
    project.call(*SUBMIT)
    project.wait_for(lambda: project.status()["state"] == "done")
    site.assert_finished()


def test_a_driver_at_its_walltime_hands_over_and_overwrites_only_once(project, site):
    site.configure(driver={"walltime": "00:00:45"})
    project.hold()
    project.call(*SUBMIT, "--overwrite")
    project.held()
    first = project.status()
    project.wait_for(lambda: project.status()["batch_job"] != first["batch_job"])
    project.release()
    project.wait_for(lambda: project.status()["state"] == "done")
    assert project.status()["tasks"] < first["tasks"]
    site.assert_finished()


def test_a_driver_that_still_waits_is_shown_guarded_and_cancelled(project, site):
    site.configure(driver={"job_extra_directives": NEVER_STARTS})
    project.call(*SUBMIT)
    assert "PENDING BeginTime" in project.call("status", "results.zarr")
    assert "already submitted" in project.call(*SUBMIT, status=2)
    assert "Cancelled" in project.call("cancel", "results.zarr")
    assert not site.jobs()


def test_cancel_clears_up_after_a_machine_that_went_down(project, site):
    site.configure(job_extra_directives=NEVER_STARTS)
    driver = project.run()
    project.wait_for(site.jobs)
    for process in [*psutil.Process(driver.pid).children(), driver]:
        process.kill()
    driver.wait()
    assert site.jobs() and project.key_files()
    project.call("cancel", "results.zarr")
    assert not site.jobs() and not project.key_files()


def test_a_rejected_job_is_reported_in_slurms_words(project, site):
    site.configure(queue="nowhere")
    assert "invalid partition specified: nowhere" in project.call(*SUBMIT, status=2)
    assert "invalid partition specified: nowhere" in project.finish(project.run(), 2)
    assert not site.jobs()


def test_a_worker_that_dies_at_start_is_reported_in_its_logs_words(project, site):
    site.configure(python="/no/such/python")
    assert "/no/such/python: No such file or directory" in project.finish(project.run(), 1)
    assert project.log().count("Submitted job") == 1
    site.assert_empties()


def test_a_worker_that_cannot_reach_the_driver_is_reported(project, site):
    site.configure(scheduler_options={"interface": "lo"}, death_timeout=2)
    output = project.finish(project.run(), 1)
    assert "timed out" in output.lower() and "'interface'" in output, output
    site.assert_empties()


def test_a_task_longer_than_the_walltime_is_named(site, tmp_path, monkeypatch):
    monkeypatch.setattr("megdask.runtime.clusters.fleet.INTERRUPTIONS", 1)
    config = parse_cluster(site.keys | {"walltime": "00:00:10"})
    with (
        pytest.raises(ClusterError, match=r"slow-1 outlasted.*'walltime'"),
        launch(config, tmp_path) as cluster,
    ):
        future = cluster.client.submit(time.sleep, 1000, key="slow-1")
        site.project.wait_for(lambda: cluster.tend(1) or future.done())
    site.assert_empties()


def test_check_proves_a_config_with_one_job_and_leaves_nothing(project, site):
    site.configure(jobs=50, cores=16, memory="32GB", python=python_with_clock("-2h"))
    before, output = set(project.folder.iterdir()), project.call("check", "cluster.yaml")
    topics = re.findall(r"^ok +(\w+)", output, re.MULTILINE)
    assert topics == ["queue", "network", "folder", "versions", "threads", "note"], output
    assert re.search(r"The clock of n\d differs by -7\d\d\d s", output)
    assert set(project.folder.iterdir()) == before
    site.assert_empties()
