"""The lock, with holders that are dead, on other hosts, or racing."""

import errno
import fcntl
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from megdask import lock
from megdask.results.files import read_json, write_json
from megdask.runtime import status


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(lock, "_LOOK_SECONDS", 0.01)
    return tmp_path / "lock"


def leave_behind(path, pid=1):
    """The lock of a process on a host that went down."""
    path.mkdir()
    (path / "token").write_bytes(lock._content(lock.Holder("token", "elsewhere", "", pid, 0.0), 7))


def test_a_killed_holder_is_replaced_at_once_and_a_suspended_one_is_not(path, monkeypatch):
    code = "import sys, pathlib, megdask.lock as lock\n"
    code += "with lock.hold(pathlib.Path(sys.argv[1])): input('held\\n')"
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(lock.Locked, match=f"process {holder.pid} on"), lock.hold(path):
            pass
        holder.kill()
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 1e9)
    with lock.hold(path):
        assert lock.is_held_here(path)
    assert not list(path.parent.iterdir())


def test_a_holder_on_another_host_counts_for_as_long_as_it_beats(path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", None)
    with monkeypatch.context() as patch:
        patch.setattr(lock.socket, "gethostname", lambda: "elsewhere")
        held = lock.hold(path)
        held.__enter__()
    with pytest.raises(lock.Locked, match="on elsewhere"), lock.hold(path):
        pass
    assert lock.is_held(path, 60) and not lock.is_held_here(path)
    held.__exit__(None, None, None)
    assert not lock.is_held(path, 60)


def test_of_those_who_find_a_holder_dead_one_holds_at_a_time(path, monkeypatch):
    def only_the_first_is_dead(path, files, silence):
        start.wait() if "token" in files and not start.broken else None
        return "token" not in files

    def work(_):
        with lock.hold(path, wait=120):
            inside.append(1)
            time.sleep(0.01)
            company.append(len(inside))
            inside.pop()

    inside, company, start = [], [], threading.Barrier(8)
    leave_behind(path)
    monkeypatch.setattr(lock, "_is_alive", only_the_first_is_dead)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert company == [1] * 8


def test_a_holder_that_was_taken_for_dead_knows_it_and_leaves_the_new_lock(path):
    with lock.hold(path):
        path.rename(path.with_name("taken"))
        leave_behind(path)
        assert not lock.is_held_here(path)
    assert [file.name for file in path.iterdir()] == ["token"]


@pytest.mark.parametrize("offset", [-7200, 7200])
def test_a_clock_that_differs_neither_kills_nor_revives_a_driver(path, tmp_path, monkeypatch, offset):
    root = tmp_path / "results.zarr"
    with status.locked(root) as folder:
        write_json(
            folder / status.STATUS, {"state": "running", "host": "n1", "updated": time.time() + offset}
        )
        monkeypatch.setattr(status, "WATCH_SECONDS", 60)
        assert status.read_status(root)["state"] == "running"
    leave_behind(folder / status.LOCK)
    monkeypatch.setattr(status, "WATCH_SECONDS", 0.1)
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.1)
    assert status.read_status(root)["state"] == "killed"
    with status.locked(root):
        assert lock.is_held_here(folder / status.LOCK)


def test_a_stale_handle_is_opened_again(tmp_path, monkeypatch):
    def stale_twice(path):
        if next(faults, False):
            raise OSError(errno.ESTALE, "Stale file handle")
        return json.dumps({"state": "running"}).encode()

    faults = iter([True, True])
    monkeypatch.setattr(Path, "read_bytes", stale_twice)
    assert read_json(tmp_path / "status.json") == {"state": "running"}
