"""Real drivers, ended by real signals."""

import multiprocessing
import os
import signal
import time

import numpy as np
import pytest

import megdask as md
from megdask.results.slots import Slot
from megdask.runtime import status
from megdask.runtime.status import read_status
from tests.runtime import toy

SLOW = {"TOY_SLEEP": "0.05", "MEGDASK_TASK_SECONDS": "0.04"}


@pytest.fixture
def start():
    """Drivers are forked from a server that has done the imports."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["megdask.api", "megdask.cli", "megdask.cli.text", "dask.array"])

    def start(*arguments, **environment):
        started.append(context.Process(target=toy.command, args=(arguments, SLOW | environment)))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.join()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def markers(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("a/*/done.*")}


def fitted(out):
    """When each finished chunk of the stage `fit` was written."""
    done = Slot(out, "a").current.glob("positive/done.*")
    return {path.name: path.with_name(path.name.replace("done", "c")).stat().st_mtime_ns for path in done}


def test_a_driver_killed_at_20_random_moments(start, job_file, calls, out):
    rng, endings = np.random.default_rng(0), []
    for kill in range(20):
        job, before = job_file(f"{{a: {{permutations: {300 if kill < 12 else 600}}}}}"), fitted(out)
        driver = start("run", job, "--workers", "2", TOY_SLEEP="0.1")
        wait_for(lambda: str(driver.pid) in status_text(out) or not driver.is_alive())  # noqa: B023
        time.sleep(rng.uniform(0, 0.25))
        driver.kill()
        driver.join()
        endings.append(driver.exitcode)
        assert read_status(out)["state"] in ("killed", "done")
        assert before.items() <= fitted(out).items()
        for partial in md.open_results(out).values():
            assert not partial.null.isnull().any() or partial.p.isnull().all()
    assert set(endings) <= {-signal.SIGKILL, 0} and endings.count(0) <= 5
    toy.assert_exact(md.run(job)["a"], 600)
    assert not list(out.rglob("*.partial"))


def status_text(out):
    file = out / "_run" / "status.json"
    return file.read_text() if file.exists() else ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, "request"])
def test_a_signal_gives_status_130_and_loses_nothing(start, job_file, calls, out, number):
    job = job_file("{a: {permutations: 300}}")
    driver = start("run", job, "--workers", "1", TOY_SLEEP="0.1")
    wait_for(lambda: markers(out))
    status.request_stop(out) if number == "request" else os.kill(driver.pid, number)
    driver.join()
    assert (driver.exitcode, read_status(out)["state"]) == (130, "interrupted")
    done = len(markers(out))
    toy.assert_exact(md.run(job)["a"], 300)
    assert len([name for name, _ in calls if name != "reduce"]) == len(markers(out)) - done > 0


@pytest.mark.filterwarnings("error:Object at")
def test_half_written_metadata_is_removed(job_file, calls, out):
    job = job_file("{a: {permutations: 3}}")
    md.run(job)
    for group in (out, out / "a"):
        (group / "zarr.0f.partial").write_text("{")
    toy.assert_exact(md.run(job)["a"], 3)
    assert not list(out.rglob("*.partial"))


def test_a_second_driver_is_refused_and_a_reader_is_not(start, job_file, calls, out):
    job = job_file("{a: {permutations: 300}}")
    driver = start("run", job, "--workers", "1", TOY_SLEEP="0.3")
    wait_for(lambda: markers(out))
    with pytest.raises(md.InputError, match=f"process {driver.pid} on"):
        md.run(job, overwrite=True)
    partial = md.open_results(out)["a"]
    assert read_status(out)["state"] == "running" and not partial.attrs["complete"]
    assert partial.score.notnull().any() and partial.p.isnull().all()
