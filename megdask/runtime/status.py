"""The lock that admits one driver to a store, and the status file that says what it is doing."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from megdask import lock
from megdask.errors import InputError
from megdask.results.files import read_json
from megdask.results.store import RUN, claim, store_attrs

STATUS = "status.json"
STOP = "stop"
LOCK = "driver.lock"
WATCH_SECONDS = 8.0
"""How long a driver on another host is watched for a sign of life, if its status looks old."""
_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")


class StoreInUse(InputError):
    """Another driver is writing to the store."""


def this_driver() -> dict[str, Any]:
    batch_job = next((os.environ[name] for name in _JOB_VARIABLES if name in os.environ), None)
    return {"host": socket.gethostname(), "pid": os.getpid(), "batch_job": batch_job, "started": time.time()}


def read_status(results: str | Path) -> dict[str, Any]:
    """The last run's status. `state` is running, done, failed, interrupted, killed or none."""
    root = Path(results).expanduser()
    store_attrs(root)
    status = read_json(root / RUN / STATUS) or {"state": "none"}
    if status["state"] != "running" or _is_alive(root, status):
        return status
    if read_json(root / RUN / STATUS) != status:  # it has ended meanwhile
        return read_json(root / RUN / STATUS) or {"state": "none"}
    return status | {"state": "killed", "workers": 0, "dashboard": None, "tunnel": None, "seconds_left": None}


def _is_alive(root: Path, status: dict[str, Any]) -> bool:
    """A status that looks old proves nothing, since the other host's clock may differ."""
    looks_fresh = abs(time.time() - status["updated"]) < lock.SILENCE_SECONDS
    if looks_fresh and status["host"] != socket.gethostname():
        return True
    return lock.is_held(root / RUN / LOCK, WATCH_SECONDS)


def request_stop(root: Path) -> None:
    """Ask the driver to end as on Ctrl-C. Unlike a signal, this reaches it on any host."""
    (root / RUN / STOP).touch()


def stop_requested(folder: Path) -> bool:
    # By a listing, because a host remembers for a while that a name was missing.
    return folder / STOP in folder.iterdir()


def holds_store(folder: Path) -> bool:
    """False in a driver that was away for so long that another took its place."""
    return lock.is_held_here(folder / LOCK)


@contextmanager
def locked(root: Path, wait: float = 0.0) -> Iterator[Path]:
    """Hold the store, and give its folder for the run's files. A killed driver leaves nothing to clear."""
    folder = claim(root)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.hold(folder / LOCK, wait))
        except lock.Locked as holder:
            raise StoreInUse(
                f"Another run ({holder}) is writing to {root}. Wait for it, stop it with `megdask cancel`, "
                "or choose another output."
            ) from None
        (folder / STOP).unlink(missing_ok=True)
        yield folder
