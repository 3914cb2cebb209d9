"""Workers that stall, lose their mount or wake too late, on a real Dask scheduler."""

import errno
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, get_worker

from megdask import InputError
from megdask.results.files import read_json
from megdask.runtime import driver, remote, schedule, stragglers, tasks, visibility
from megdask.runtime.scratch import RunNotFound, Scratch
from megdask.runtime.status import LOCK, read_status
from megdask.runtime.stragglers import Sighting, Stalls
from tests.runtime import toy


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "set_as_default": False}
    with Client(processes=False, protocol="tcp", host="127.0.0.1", **options) as client:
        yield client


@pytest.fixture(autouse=True)
def hurry(monkeypatch, calls):
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "0.04")
    monkeypatch.setattr(driver, "TEND_SECONDS", 0.05)
    monkeypatch.setattr(stragglers, "GRACE_SECONDS", 0.3)
    monkeypatch.setattr(remote, "FILE_PAUSES", (0.01,) * 7)


def files(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_worker_that_hangs_while_it_writes_holds_no_run_and_later_changes_nothing(
    analyse, client, monkeypatch, out, step, overwrite
):
    def hang_once(path, *arguments):
        if "Dask" in threading.current_thread().name and first.acquire(blocking=False):
            woken.wait()
            try:
                return original(path, *arguments)
            finally:
                tried.set()
        return original(path, *arguments)

    first, woken, tried, original = (
        threading.Lock(),
        threading.Event(),
        threading.Event(),
        getattr(Path, step),
    )
    monkeypatch.setattr(Path, step, hang_once)
    try:
        toy.assert_exact(analyse(permutations=10, client=client), 10)
        assert "elsewhere" in (out / "_run" / "log.txt").read_text()
        if overwrite:
            analyse(permutations=10, seed=1, overwrite=True)
        before = files(out)
    finally:
        woken.set()
    assert tried.wait(120)
    client.gather([client.submit(abs, 1, workers=[worker], pure=False) for worker in client.nthreads()])
    assert files(out) == before


def test_of_two_copies_of_a_task_the_first_to_finish_counts(analyse, monkeypatch):
    def twice(work, *arguments):
        fill(work, *arguments)
        with monkeypatch.context() as patch:
            patch.setattr(
                np, "fromfile", lambda path: np.zeros(24)
            )  # as an estimator with no seed might differ
            fill(work, *arguments)

    fill = tasks.Fill.__call__
    monkeypatch.setattr(tasks.Fill, "__call__", twice)
    toy.assert_exact(analyse(workers=1), 0)


def test_the_next_run_fences_the_workers_of_one_that_was_killed(tmp_path):
    killed = Scratch(tmp_path / "scratch", "killed").__enter__()
    killed.publish({tmp_path / "chunk": b"first"})

    def the_next_run_begins():
        Scratch(tmp_path / "scratch", "next").__enter__()

    with pytest.raises(RunNotFound):
        killed.publish({tmp_path / "chunk": b"late"}, unless=the_next_run_begins)
    assert (tmp_path / "chunk").read_bytes() == b"first"


def test_files_that_fail_for_a_while_cost_no_analysis(analyse, client, monkeypatch):
    def stale(workspace, variable, region):
        if next(faults, False):
            raise OSError(errno.ESTALE, f"Stale file handle on {get_worker().address}")
        return read(workspace, variable, region)

    faults, read = iter([True] * 6), tasks.Files.read
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "100")
    monkeypatch.setattr(tasks.Files, "read", stale)
    toy.assert_exact(analyse(permutations=10, client=client), 10)
    faults = iter([True] * 100)
    with pytest.raises(driver.RunError, match="Stale file handle"):
        analyse(permutations=10, client=client, overwrite=True)


def test_a_worker_stalls_by_silence_or_by_a_task_far_beyond_its_usual_time(monkeypatch):
    def stalled(now):
        workers = {
            "silent": Sighting("a", 1, 0, ("long",), ()),
            "hung": Sighting("b", 1, now, ("short",), ()),
            "slow": Sighting("b", 1, now, ("long",), ()),
            "idle": Sighting("b", 1, now, (), ()),
        }
        return stalls.find(workers, {"short": 4, "long": 120}.get, now)

    stalls = Stalls()
    monkeypatch.setattr(stragglers, "GRACE_SECONDS", 30)
    assert [stalled(now) for now in (0, 29, 31, 39)] == [set(), set(), {"silent"}, {"silent", "hung"}]
    stalls.note_progress("hung", 260)
    assert stalled(271) == {"silent", "slow"}


@pytest.mark.parametrize("on_dask", [False, True])
def test_status_counts_the_time_that_workers_had_and_what_they_used(
    analyse, client, monkeypatch, out, on_dask
):
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "100")
    monkeypatch.setenv("TOY_SLEEP", "0.25")
    monkeypatch.setattr(stragglers, "GRACE_SECONDS", 600)
    where = {"client": client} if on_dask else {"workers": 2}
    analyse(**where)
    first = read_status(out)
    in_markers = sum(read_json(path)["seconds"] for path in out.glob("decode/*/done.*"))
    assert 0.25 <= in_markers <= 3600 * first["core_hours"] * first["busy_share"]
    assert first["busy_share"] < 0.6  # one task at a time, on two cores
    assert 3600 * first["core_hours"] <= 2 * (first["updated"] - first["started"])
    analyse(overwrite=True, **where)
    second = read_status(out)
    assert second["total_core_hours"] == pytest.approx(first["core_hours"] + second["core_hours"])


@pytest.mark.parametrize("seen", ["null/c.0.0.0", "null/done.0.0.0", "zarr.json"])
def test_a_host_that_still_sees_an_earlier_file_computes_nothing_from_it(analyse, monkeypatch, out, seen):
    def with_earlier_file(work, *arguments):
        if "p" in work.grid.arrays:
            visibility.check_group.cache_clear()
            (out / "decode" / seen).write_bytes(earlier)
        fill(work, *arguments)

    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "100")
    analyse(permutations=10)
    earlier, fill = (out / "decode" / seen).read_bytes(), tasks.Fill.__call__
    monkeypatch.setattr(tasks.Fill, "__call__", with_earlier_file)
    with pytest.raises(driver.RunError, match="does not see the file as it was last written"):
        analyse(permutations=20)


def test_the_driver_waits_for_chunks_that_its_host_does_not_see_yet(analyse, client, monkeypatch, out):
    def hide_a_chunk(grids):
        chunk.rename(hidden)
        wait(grids)

    chunk, hidden, wait = out / "decode/score/c.0.0", out.with_name("hidden"), driver.await_blocks
    monkeypatch.setattr(driver, "await_blocks", hide_a_chunk)
    monkeypatch.setattr(visibility, "time", SimpleNamespace(sleep=lambda _: hidden.rename(chunk)))
    toy.assert_exact(analyse(client=client), 0)


def test_a_driver_that_wakes_to_find_another_in_its_place_changes_nothing(analyse, monkeypatch, out):
    def taken_over(executor, timeout):
        yield executor.ended.get()
        if not before and list(out.glob("decode/*/done.*")):
            shutil.rmtree(out / "_run" / LOCK)
            analyse(seed=1, overwrite=True)
            (out / "zarr.json").write_bytes((out / "zarr.json").read_bytes() + b" ")
            before.update(files(out))

    def drain_once(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(schedule, "_drain", drain)
            yield from taken_over(*arguments)

    before, drain = {}, schedule._drain
    monkeypatch.setenv("MEGDASK_TASK_SECONDS", "100")
    monkeypatch.setattr(schedule, "_drain", drain_once)
    with pytest.raises(InputError, match="does not find this run"):
        analyse(workers=1)
    assert [path.name for path, content in files(out).items() if before.get(path) != content] == ["log.txt"]
