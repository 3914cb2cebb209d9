"""No job or key outlives its driver.

A killed driver runs no cleanup, so another process does it. That process waits on a pipe which the
operating system closes however the driver ends. The same record lets `megdask cancel` and the next run clean
up after a machine that went down with both.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from megdask.results.files import read_json, write_json
from megdask.runtime.clusters.systems import ClusterError, Queue

RECORD = "workers.json"
_KEYS = ".megdask-keys-"
_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@contextmanager
def janitor(folder: Path, keys: Path, queue: Queue | None = None) -> Iterator[subprocess.Popen]:
    """On leaving, or dying: remove `keys`, cancel the queue's jobs, and end the janitor's process group."""
    clean_up(folder)
    record = new_record(folder / RECORD, keys=str(keys), queue=queue and asdict(queue))
    # The mask is inherited, so signals meant for the driver cannot reach the janitor even while it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    try:
        command = [sys.executable, "-m", __name__, json.dumps(record)]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=same_imports(), process_group=0
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        write_json(folder / RECORD, record)
        yield process
    finally:
        process.communicate()
        if process.returncode == 0:
            (folder / RECORD).unlink(missing_ok=True)


def same_imports() -> dict[str, str]:
    """An environment in which another Python imports exactly what this one does."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}


def key_folder(parent: Path) -> Path:
    return parent / f"{_KEYS}{secrets.token_hex(4)}"


def clean_up(folder: Path) -> None:
    """Remove whatever an earlier driver recorded in `folder` and left."""
    if record := read_record(folder / RECORD):
        with suppress(ClusterError):  # this machine may lack that batch system
            _sweep(record)
            (folder / RECORD).unlink(missing_ok=True)


def new_record(path: Path, **facts: Any) -> dict[str, Any]:
    return {"path": str(path.resolve()), **facts}


def read_record(path: Path) -> dict[str, Any]:
    """Empty in a copy of the store: the jobs it names belong to the original."""
    record = read_json(path)
    return record if record.get("path") == str(path.resolve()) else {}


def _sweep(record: dict[str, Any]) -> None:
    if Path(record["keys"]).name.startswith(_KEYS):
        shutil.rmtree(record["keys"], ignore_errors=True)
    if record["queue"]:
        queue = Queue(**record["queue"])
        queue.cancel(queue.states())


def _watch(record: dict[str, Any]) -> None:
    sys.stdin.read()
    os.killpg(0, signal.SIGTERM)
    for pause in (1, 5, 15, 0):
        try:
            return _sweep(record)
        except ClusterError as error:
            fault = error
            time.sleep(pause)
    sys.exit(f"Could not cancel the jobs named {record['queue']['name']}; run `megdask cancel`. {fault}")


if __name__ == "__main__":
    _watch(json.loads(sys.argv[1]))
