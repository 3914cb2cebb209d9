"""How many workers this machine has the memory for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from megdask.runtime.result import Result

PROCESS_BYTES = 300e6
"""What a worker's libraries take."""
_CONTROL_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def task_bytes(results: Iterable[Result]) -> float:
    """Of the largest task that is left."""
    states = [state for result in results for state in result.stages if state.missing]
    costs = [state.cost for state in states] + [
        entry.cost for state in states for entry in state.stage.inputs
    ]
    return max((cost.memory for cost in costs), default=0.0)


def fitting_workers(wanted: int, task: float, threads: bool) -> int:
    """At most `wanted`, and at least one, for tasks of so many bytes. Threads share their libraries."""
    each = max(task, 1) if threads else task + PROCESS_BYTES
    return max(1, min(wanted, int(available_bytes() // each)))


def available_bytes() -> float:
    """A container or a batch job may have less than its machine."""
    in_use = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - in_use for limit in _limits())])


def _limits() -> Iterator[int]:
    """Those of this process's control groups and of all above them, in either version of Linux's layout."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such controller, or the word "max"
                yield int((_CONTROL_GROUPS / controllers / folder / file).read_text())
