"""No job or key outlives its driver.

A killed driver runs no cleanup, so another process does it. That process waits on a pipe which the
operating system closes however the driver ends. The same record lets `megdask cancel` and the next run clean
up after a machine that went down with both.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from megdask.runtime.clusters.systems import ClusterError, Queue

RECORD = "workers.json"
FORMAT = 1
_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@contextmanager
def janitor(folder: Path, keys: Path, queue: Queue | None = None) -> Iterator[subprocess.Popen]:
    """On leaving, or dying: remove `keys`, cancel the queue's jobs, and end the janitor's process group."""
    clean_up(folder)
    record = json.dumps({"format": FORMAT, "keys": str(keys), "queue": queue and asdict(queue)})
    # The mask is inherited, so signals meant for the driver cannot reach the janitor even while it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    try:
        command = [sys.executable, "-P", "-m", __name__, record]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        (folder / RECORD).write_text(record)
        yield process
    finally:
        process.communicate()
        if process.returncode == 0:
            (folder / RECORD).unlink(missing_ok=True)


def clean_up(folder: Path) -> None:
    """Remove whatever an earlier driver recorded in `folder` and left."""
    # A record that is missing or cut short was never followed by a job; another machine may lack the queue.
    with suppress(FileNotFoundError, json.JSONDecodeError, ClusterError):
        _sweep(json.loads((folder / RECORD).read_text()))
        (folder / RECORD).unlink()


def _sweep(record: dict[str, Any]) -> None:
    for name in ("cert.pem", "key.pem"):
        Path(record["keys"], name).unlink(missing_ok=True)
    with suppress(OSError):
        Path(record["keys"]).rmdir()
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
