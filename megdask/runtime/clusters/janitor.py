"""No job or key outlives its driver.

A killed driver runs no cleanup, so another process does it. That process waits on a pipe which the
operating system closes however the driver ends. The same record lets `megdask cancel` and the next run clean
up after a machine that went down with both. It is removed only when the queue shows the jobs gone.
"""

import json
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from megdask.results.files import read_json, write_json
from megdask.runtime.clusters.faults import ClusterError
from megdask.runtime.clusters.queue import Queue

log = logging.getLogger(__name__)

_KEYS = ".megdask-keys-"
_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@dataclass(frozen=True)
class Janitor:
    """The companion process. It begins its work when nobody holds `pipe` any more."""

    pid: int
    pipe: int
    record: Path
    keys: Path
    queue: Queue | None

    def brief(self) -> None:
        """Tell it, and the record, what there is to clean up."""
        record = new_record(self.record, keys=str(self.keys), queue=self.queue and asdict(self.queue))
        os.write(self.pipe, f"{json.dumps(record)}\n".encode())
        write_json(self.record, record)


@contextmanager
def janitor(folder: Path, keys: Path, queue: Queue | None = None) -> Iterator[Janitor]:
    """On leaving, or dying: remove `keys`, cancel the queue's jobs, and end the janitor's process group."""
    try:
        clean_up(folder)
    except ClusterError as error:
        log.warning("%s", error)
    process = _start()
    try:
        record = folder / f"workers-{secrets.token_hex(4)}.json"
        guard = Janitor(process.pid, process.stdin.fileno(), record, keys, queue)  # type: ignore[union-attr]
        guard.brief()
        yield guard
    finally:
        process.communicate()


def _start() -> subprocess.Popen:
    # The mask is inherited, so signals meant for the driver cannot reach the janitor even while it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    try:
        command = [sys.executable, "-m", __name__]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=same_imports(), process_group=0
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def same_imports() -> dict[str, str]:
    """An environment in which another Python imports exactly what this one does."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}


def key_folder(parent: Path) -> Path:
    return parent / f"{_KEYS}{secrets.token_hex(4)}"


def leftovers(folder: Path) -> list[dict[str, Any]]:
    """The records of drivers that have not been cleaned up after."""
    return list(filter(None, map(read_record, sorted(folder.glob("workers*.json")))))


def clean_up(folder: Path) -> None:
    """Remove whatever earlier drivers recorded in `folder` and left."""
    for record in leftovers(folder):
        _sweep(record)


def new_record(path: Path, **facts: Any) -> dict[str, Any]:
    return {"path": str(path.resolve()), **facts}


def read_record(path: Path) -> dict[str, Any]:
    """Empty in a copy of the store: the jobs it names belong to the original."""
    record = read_json(path)
    return record if record.get("path") == str(path.resolve()) else {}


def clear_queue(queue: Queue) -> None:
    try:
        queue.clear()
    except ClusterError as error:
        raise ClusterError(
            f"The jobs named {queue.name} may still be in the queue. {error} Try `megdask cancel` later."
        ) from None


def _sweep(record: dict[str, Any]) -> None:
    """The jobs come first, since the shared folder may hang."""
    try:
        if record["queue"]:
            clear_queue(Queue(**record["queue"]))
    finally:
        if Path(record["keys"]).name.startswith(_KEYS):
            shutil.rmtree(record["keys"], ignore_errors=True)
    Path(record["path"]).unlink(missing_ok=True)


def _watch() -> None:
    briefings = sys.stdin.readlines()
    os.killpg(0, signal.SIGTERM)
    try:
        if briefings:
            _sweep(json.loads(briefings[-1]))
    except ClusterError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _watch()
