"""The lock that admits one driver to a store, and the status file that says what it is doing."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from megdask.errors import InputError
from megdask.results.files import read_json
from megdask.results.store import RUN, claim, store_attrs

STATUS = "status.json"
STOP = "stop"
SILENCE = 30.0
"""A driver writes its status every second. One on another host counts as dead after this long."""
_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")


def this_driver() -> dict[str, Any]:
    batch_job = next((os.environ[name] for name in _JOB_VARIABLES if name in os.environ), None)
    return {"host": socket.gethostname(), "pid": os.getpid(), "batch_job": batch_job, "started": time.time()}


def read_status(results: str | Path) -> dict[str, Any]:
    """The last run's status. `state` is running, done, failed, interrupted, killed or none."""
    root = Path(results).expanduser()
    store_attrs(root)
    status = read_json(root / RUN / STATUS) or {"state": "none"}
    if status["state"] == "running" and not _is_alive(status):
        status |= {"state": "killed", "workers": 0, "dashboard": None, "tunnel": None, "seconds_left": None}
    return status


def request_stop(root: Path) -> None:
    """Ask the driver to end as on Ctrl-C. Unlike a signal, this reaches it on any host."""
    (root / RUN / STOP).touch()


def _is_alive(status: dict[str, Any]) -> bool:
    if status["host"] != socket.gethostname():
        return time.time() - status["updated"] < SILENCE
    try:
        process = psutil.Process(status["pid"])
        # A process that began after the last update has only inherited the number.
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < status["updated"] + 2
    except psutil.NoSuchProcess:
        return False


@contextmanager
def locked(root: Path) -> Iterator[Path]:
    """Hold the store. The system releases the lock when the driver ends, however it ends."""
    folder = claim(root)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise _in_use(root) from None
    try:
        _await_other_host(root)
        (folder / STOP).unlink(missing_ok=True)
        yield folder
    finally:
        lock.release()


def _await_other_host(root: Path) -> None:
    """Some shared file systems lock within one host only, so another host's driver must fall silent too."""
    first = status = read_status(root)
    deadline = time.monotonic() + SILENCE
    while status["state"] == "running" and status["host"] != socket.gethostname():
        if status["updated"] != first["updated"]:
            raise _in_use(root)
        if time.monotonic() > deadline:
            return
        time.sleep(0.25)
        status = read_status(root)


def _in_use(root: Path) -> InputError:
    status = read_status(root)
    who = f" (process {status['pid']} on {status['host']})" if status["state"] == "running" else ""
    return InputError(
        f"Another run{who} is writing to {root}. Wait for it, stop it with `megdask cancel`, "
        "or choose another output."
    )
