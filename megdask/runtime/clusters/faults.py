"""How a cluster fails, and what its logs say of the cause."""

import re
from collections.abc import Iterable
from pathlib import Path

from megdask.results.files import read_whole

ENDED = "megdask: this job ended by itself with status"
"""What a job writes to its log unless it was killed."""
_ROUTINE = re.compile(r"^$|^\s|^Traceback|^The above exception|^During handling| - INFO - (?!Timed out)")


class ClusterError(RuntimeError):
    """The cluster cannot do the work. The message quotes the batch system or a worker's log."""


class Outage(ClusterError):
    """The batch system is away or slow. This says nothing about the jobs, and may pass."""


class NoBatchSystem(ClusterError):
    """This machine lacks the batch system's commands."""


class NeverStarted(ClusterError):
    """A job ended, or was given up, before it had a worker. `topic` is where to look for the cause."""

    def __init__(self, job_id: str, state: str, logs: Path) -> None:
        words = job_log(logs, job_id)
        if "timed out" in words.lower():
            self.topic = "network"
            words += "\nIf nodes cannot reach the driver, set 'interface' in the cluster config."
        elif ENDED in words:
            self.topic = "job"
            words += "\nIf nodes need a module or another Python, set 'job_script_prologue' or 'python'."
        else:
            self.topic = "folder"
        super().__init__(f"Job {job_id} never started its workers ({state or 'it ended'}). {words}")


def job_log(logs: Path, job_id: str) -> str:
    """The end of a job's log. Every batch system puts the job's number in the file's name."""
    number = job_id.partition(";")[0]
    paths = [path for path in sorted(logs.iterdir()) if re.search(rf"(?<!\d){number}(?!\w)", path.name)]
    return last_words(paths) or f"It left no log. If it ran, check that nodes can write to {logs}."


def last_words(logs: Iterable[Path], most: int = 15) -> str:
    """The end of each log, without the stack frames and routine lines that would bury the cause."""
    ends = []
    for path in logs:
        lines = read_whole(path).decode(errors="replace").splitlines()
        if telling := list(dict.fromkeys(line for line in lines if not _ROUTINE.search(line))):
            ends.append("\n  ".join([f"{path} says:", *telling[-most:]]))
    return "\n".join(ends)
