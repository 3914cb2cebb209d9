"""Faults of a whole cluster, at default settings. `.ci/faults` gives each test three hosts of its own."""

import os
import re
import signal
import sys
import time

import pytest

from tests.clusters.hosts import SUBMIT, is_long, needs_hosts, python_with_clock

pytestmark = is_long
on_slurm, on_both = needs_hosts("slurm"), needs_hosts("slurm", "sge")
MOST_DELAY = 90


@pytest.fixture
def site(site):
    del site.keys["poll_seconds"]
    site.configure()
    return site


def start_held(project, site, jobs, **keys):
    """A driver on the login host, each of whose jobs is in the middle of a task."""
    site.configure(jobs=jobs, **keys)
    project.hold()
    driver = project.run()
    project.wait_for(lambda: len(project.held()) == jobs)
    time.sleep(5)  # for the first roll call
    return driver


def finish_in_time(project, driver):
    """All the work that is left counts as delay here."""
    started = time.monotonic()
    project.release()
    project.finish(driver)
    delay = time.monotonic() - started
    print(f"\nThe run ended {delay:.0f} s after the fault.")
    assert delay < MOST_DELAY


def assert_ends_in_time(project, site, driver):
    finish_in_time(project, driver)
    site.assert_finished()


def snapshot(store):
    files = [path for path in store.rglob("*") if "_run" not in path.parts and path.is_file()]
    return {path: (path.stat().st_ino, path.read_bytes()) for path in files}


@on_both
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_job_suspended_for_good(project, site, jobs):
    driver = start_held(project, site, jobs)
    site.fault("suspend", site.jobs()[0])
    assert_ends_in_time(project, site, driver)


@on_slurm
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_node_cut_off(project, site, jobs):
    driver = start_held(project, site, jobs)
    site.fault("cut", site.nodes()[site.jobs()[0]])
    assert_ends_in_time(project, site, driver)


@on_slurm
def test_a_mount_that_hangs(project, site):
    driver = start_held(project, site, 2)
    node = site.nodes()[site.jobs()[0]]
    site.fault("hang-mount", node)
    finish_in_time(project, driver)
    before = snapshot(project.results)
    site.fault("wake-mount", node)  # until then, not even Slurm can end the cancelled job
    site.assert_finished()
    assert snapshot(project.results) == before


@on_slurm
def test_a_worker_that_is_only_silent_keeps_its_job(project, site):
    """As with an estimator that holds the GIL."""
    driver = start_held(project, site, 1)
    (worker,) = project.held()
    os.kill(worker, signal.SIGSTOP)
    time.sleep(75)
    os.kill(worker, signal.SIGCONT)
    assert_ends_in_time(project, site, driver)
    assert project.log().count("Submitted job") == 1


@on_slurm
def test_a_node_that_comes_back_during_the_run(project, site):
    driver = start_held(project, site, 2)
    node = site.nodes()[site.jobs()[0]]
    site.fault("cut", node)
    project.wait_for(lambda: "does not answer" in project.log())
    site.fault("join", node)
    assert_ends_in_time(project, site, driver)


@on_slurm
def test_a_node_that_comes_back_after_an_overwrite(project, site):
    driver = start_held(project, site, 2)
    node = site.nodes()[site.jobs()[0]]
    site.fault("cut", node)
    project.release()
    project.finish(driver)
    project.call("run", "job.yaml", "--overwrite")
    before = snapshot(project.results)
    site.fault("join", node)
    site.assert_finished()
    assert snapshot(project.results) == before


@on_both
def test_the_controller_down_for_a_minute(project, site):
    """One job is lost just before, and the run ends while the controller is still away."""
    driver = start_held(project, site, 2)
    site.cancel_job(site.jobs()[0])
    site.fault("controller", "stop")
    time.sleep(30)
    project.release()
    time.sleep(30)
    assert driver.poll() is None and list(project.run_folder.glob("workers*.json"))
    site.fault("controller", "start")
    project.finish(driver)
    site.assert_finished()


@on_slurm
def test_the_controller_down_when_the_run_begins(project, site):
    site.fault("controller", "stop")
    driver = project.run()
    time.sleep(60)
    site.fault("controller", "start")
    assert "Unable to contact" in project.finish(driver)
    site.assert_finished()


@on_slurm
def test_the_file_server_restarted(project, site):
    driver = start_held(project, site, 2)
    site.fault("file-server", "stop")
    project.release()
    time.sleep(60)
    site.fault("file-server", "start")
    project.finish(driver)
    site.assert_finished()
    assert project.log().count("Submitted job") == 2


@on_slurm
def test_a_running_job_requeued_and_held(project, site):
    driver = start_held(project, site, 1)
    (job,) = site.jobs()
    site.fault("hold", job)
    project.release()
    assert f"Job {job} is held or suspended (PENDING job requeued in held state)" in project.finish(driver)
    site.assert_finished()


def submit_held(project, site):
    """A driver on n1, whose one worker is on n2."""
    site.configure(job_extra_directives=["-w n2"], driver={"job_extra_directives": ["-w n1"]})
    project.hold()
    project.call(*SUBMIT)
    project.held()
    return project.status()


@on_slurm
def test_the_drivers_host_lost_and_the_run_resumed_from_another(project, site):
    first = submit_held(project, site)
    site.fault("crash", "n1")
    project.wait_for(lambda: "State: killed" in project.call("status", "results.zarr"))
    project.release()
    project.finish(project.run())
    assert (first["host"], project.status()["host"]) == ("n1", "login")
    assert project.status()["tasks"] < first["tasks"]
    assert "Cancelled" in project.call(
        "cancel", "results.zarr"
    )  # the driver's job, which Slurm would queue again
    site.assert_finished()


@on_slurm
def test_a_driver_that_was_cut_off_finds_another_in_its_place(project, site):
    first = submit_held(project, site)
    assert "on n1) is writing" in project.finish(project.run(), 2)
    site.fault("cut", "n1")
    project.release()
    project.call("run", "job.yaml", "--overwrite")
    before = snapshot(project.results)
    site.fault("join", "n1")
    site.assert_finished()
    assert snapshot(project.results) == before
    assert (project.status()["host"], project.status()["state"]) == ("login", "done")
    assert "does not find this run" in (project.run_folder / f"jobs/{first['batch_job']}.log").read_text()


@on_slurm
@pytest.mark.parametrize("offset", ["-2h", "+2h"])
def test_nodes_whose_clocks_differ(project, site, offset):
    site.configure(python=python_with_clock(offset))
    project.hold()
    project.call(*SUBMIT)
    project.held()
    assert "State: running" in project.call("status", "results.zarr")
    assert "is writing" in project.finish(project.run(), 2)
    project.release()
    project.wait_for(lambda: project.status()["state"] == "done")
    assert "State: done" in project.call("status", "results.zarr")
    site.assert_finished()


@on_slurm
def test_check_names_each_failure_with_its_fix(project, site):
    def failure(*options, **keys):
        site.configure(**keys)
        output = project.call("check", "cluster.yaml", *options, status=1)
        assert "\nFix: " in output
        site.assert_empties()
        return re.search(r"^FAILED +(.*)", output, re.MULTILINE | re.DOTALL)[1]

    assert re.match("queue .*invalid partition", failure(queue="nowhere"))
    assert re.match("queue .*BeginTime", failure("--wait=15", job_extra_directives=["--begin=now+1hour"]))
    assert re.match("queue .*JobHeldUser", failure(job_extra_directives=["--hold"]))
    assert re.match("job .*/no/python: No such file", failure(python="/no/python"), re.DOTALL)
    assert re.match("network .*Unknown network interface", failure(scheduler_options={}))
    assert re.match("network .*'interface'", failure(scheduler_options={"interface": "lo"}), re.DOTALL)
    assert re.match("folder .*left no log", failure(f"--folder={site.login_only}"))
    assert re.match("threads .*numba 2", failure(python=f"env NUMBA_NUM_THREADS=2 {sys.executable}"))


@needs_hosts("sge")
def test_check_run_submit_and_cancel_on_grid_engine(project, site):
    assert "is ready" in project.call("check", "cluster.yaml")
    site.configure(
        jobs=2, cores=2, job_extra_directives=["-V", "-pe smp 2"], driver={"job_extra_directives": ["-V"]}
    )
    project.finish(project.run())
    site.assert_finished()
    project.hold()
    job = re.search(r"Submitted job (\d+)", project.call(*SUBMIT, "--overwrite"))[1]
    project.wait_for(lambda: list(project.gate.glob("*.waiting")))
    assert f"batch job {job}" in project.call("status", "results.zarr")
    assert "Cancelled" in project.call("cancel", "results.zarr")
    site.assert_empties()
    project.release()
    project.call(*SUBMIT)
    project.wait_for(lambda: project.status()["state"] == "done")
    site.assert_finished()


@needs_hosts("sge")
def test_a_held_job_on_grid_engine(project, site):
    site.configure(job_extra_directives=["-V", "-h"], poll_seconds=6)
    assert re.search(r"Job \d+ is held or suspended \(hqw\)", project.finish(project.run(), 1))
    site.assert_empties()
