"""Runs on a real Slurm, with faults. Each ends with the uninterrupted result and an empty queue."""

import json
import os
import re
import signal
import socket
import subprocess
import time
import uuid

import psutil
import pytest

from megdask.runtime.clusters import ClusterError, launch
from megdask.spec.cluster import parse_cluster

pytestmark = pytest.mark.skipif(
    "MEGDASK_TEST_SLURM" not in os.environ,
    reason="needs the private Slurm: run `.ci/slurm pytest tests/clusters`",
)
SUBMIT = ("submit", "job.yaml", "--cluster", "cluster.yaml")
NEVER_STARTS = ["--begin=now+1hour"]


class Slurm:
    """The jobs of one test."""

    def __init__(self, project):
        self.project, self.name = project, f"t{uuid.uuid4().hex[:6]}"
        self.keys = {"kind": "slurm", "cores": 1, "memory": "2GB", "walltime": "00:10:00", "interface": "lo"}
        self.keys |= {"job_name": self.name, "dashboard_port": 0}
        self.configure()

    def configure(self, **keys):
        self.project.configure(**self.keys | keys)

    def jobs(self):
        listed = subprocess.check_output(["squeue", "--noheader", "--format=%i %j"], text=True)
        return re.findall(rf"^(\d+) {self.name}-", listed, re.MULTILINE)

    def cancel(self):
        if jobs := self.jobs():
            subprocess.run(["scancel", *jobs], check=True)

    def assert_empties(self):
        self.project.wait_for(lambda: not self.jobs() and not self.project.key_files(), 25)

    def assert_finished(self):
        self.assert_empties()
        self.project.assert_results()


@pytest.fixture
def slurm(project):
    slurm = Slurm(project)
    yield slurm
    slurm.cancel()


def test_a_run_starts_with_its_first_worker_and_equals_the_local_one(project, slurm):
    slurm.configure(jobs=2, cores=2, job_cpu=16)  # the node holds one such job at a time
    output = project.finish(project.run())
    slurm.assert_finished()
    assert re.search(r"ssh -N -L (\d+):127.0.0.1:\1 \S+@\S+", output)
    assert project.log().count("Submitted job") == 2
    assert "Dask Performance Report" in (project.run_folder / "performance.html").read_text()


def test_jobs_are_released_as_work_runs_out(slurm, tmp_path):
    config = parse_cluster(slurm.keys | {"jobs": 3, "job_extra_directives": NEVER_STARTS})
    with launch(config, tmp_path) as cluster:
        for remaining, jobs in [(100, 3), (1, 1)]:
            cluster.tend(remaining)
            assert len(slurm.jobs()) == jobs
    assert not slurm.jobs()


def test_a_killed_worker_and_then_cancelled_jobs_are_replaced(project, slurm):
    slurm.configure(cores=2)  # several processes in a job are what dask-jobqueue never replaces
    project.hold()
    driver = project.run()
    project.wait_for(lambda: len(project.held()) == 2)
    os.kill(project.held()[0], signal.SIGKILL)
    project.wait_for(lambda: len(project.held()) == 3)
    (first,) = slurm.jobs()
    slurm.cancel()
    project.wait_for(lambda: set(slurm.jobs()) - {first})
    project.release()
    project.finish(driver)
    slurm.assert_finished()


def test_a_walltime_shorter_than_the_run(project, slurm):
    slurm.configure(walltime="00:00:12")
    project.hold()
    driver = project.run()
    project.held()
    project.wait_for(lambda: project.log().count("Submitted job") == 2)
    project.release()
    project.finish(driver)
    slurm.assert_finished()


def test_an_interrupted_terminated_or_killed_driver_leaves_nothing_and_resumes(project, slurm):
    slurm.configure(jobs=2, job_cpu=16)  # one job runs, and one waits
    project.hold()
    left = []
    for ending, status in [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)]:
        driver = project.run()
        project.wait_for(lambda: len(project.held()) > len(left))
        left.append(project.status()["tasks"])
        assert len(slurm.jobs()) == 2
        assert [key.stat().st_mode & 0o777 for key in project.key_files()] == [0o600, 0o600]
        os.killpg(driver.pid, ending)
        project.finish(driver, status)
        slurm.assert_empties()
    assert left[0] > left[1] > left[2]
    project.release()
    project.configure(kind="local", workers=1)
    project.finish(project.run())
    slurm.assert_finished()


def test_submit_status_cancel_and_submit_again(project, slurm):
    project.hold()
    job = re.search(r"Submitted job (\d+)", project.call(*SUBMIT))[1]
    project.held()
    status = json.loads(project.call("status", "results.zarr", "--json"))
    assert (status["state"], status["batch_job"], status["workers"]) == ("running", job, 1)
    assert status["dashboard"].startswith("http://127.0.0.1:")
    assert "Cancelled" in project.call("cancel", "results.zarr")
    slurm.assert_empties()
    assert project.status()["state"] == "interrupted"
    project.release()
    project.call(*SUBMIT)
    project.wait_for(lambda: project.status()["state"] == "done")
    slurm.assert_finished()


def test_a_driver_at_its_walltime_hands_over_and_overwrites_only_once(project, slurm):
    slurm.configure(driver={"walltime": "00:00:25"})
    project.hold()
    project.call(*SUBMIT, "--overwrite")
    project.held()
    first = project.status()
    project.wait_for(lambda: project.status()["batch_job"] != first["batch_job"])
    project.release()
    project.wait_for(lambda: project.status()["state"] == "done")
    assert project.status()["tasks"] < first["tasks"]
    slurm.assert_finished()


def test_a_driver_that_still_waits_is_shown_guarded_and_cancelled(project, slurm):
    slurm.configure(driver={"job_extra_directives": NEVER_STARTS})
    project.call(*SUBMIT)
    assert "PENDING BeginTime" in project.call("status", "results.zarr")
    assert "already submitted" in project.call(*SUBMIT, status=2)
    assert "Cancelled" in project.call("cancel", "results.zarr")
    assert not slurm.jobs()


def test_cancel_clears_up_after_a_machine_that_went_down(project, slurm):
    slurm.configure(job_extra_directives=NEVER_STARTS)
    driver = project.run()
    project.wait_for(slurm.jobs)
    for process in [*psutil.Process(driver.pid).children(), driver]:
        process.kill()
    driver.wait()
    assert slurm.jobs() and project.key_files()
    project.call("cancel", "results.zarr")
    assert not slurm.jobs() and not project.key_files()


def test_a_rejected_job_is_reported_in_slurms_words(project, slurm):
    slurm.configure(queue="nowhere")
    assert "invalid partition specified: nowhere" in project.call(*SUBMIT, status=2)
    assert "invalid partition specified: nowhere" in project.finish(project.run(), 2)
    assert not slurm.jobs()


def test_a_worker_that_dies_at_start_is_reported_in_its_logs_words(project, slurm):
    slurm.configure(python="/no/such/python")
    assert "/no/such/python: No such file or directory" in project.finish(project.run(), 1)
    assert project.log().count("Submitted job") == 1
    slurm.assert_empties()


def test_a_worker_that_cannot_reach_the_driver_is_reported(project, slurm):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{closed.getsockname()[1]}"
        slurm.configure(scheduler_options={"contact_address": address}, death_timeout=2)
        output = project.finish(project.run(), 1)
    assert "timed out" in output.lower() and "'interface'" in output, output
    slurm.assert_empties()


def test_a_task_longer_than_the_walltime_is_named(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr("megdask.runtime.clusters.fleet.INTERRUPTIONS", 1)
    config = parse_cluster(slurm.keys | {"walltime": "00:00:10"})
    with (
        pytest.raises(ClusterError, match=r"slow-1 outlasted.*'walltime'"),
        launch(config, tmp_path) as cluster,
    ):
        future = cluster.client.submit(time.sleep, 1000, key="slow-1")
        slurm.project.wait_for(lambda: cluster.tend(1) or future.done())
    slurm.assert_empties()
