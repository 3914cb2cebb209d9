"""Progress and time left, on the screen."""

import sys
import time
from collections.abc import Mapping
from typing import Any

_PLAIN_LINE_SECONDS = 15.0


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def describe(status: Mapping[str, Any]) -> str:
    """One line, such as `41% (82 of 200 tasks), 16 workers, 3 min left`."""
    parts = [f"{int(100 * status['progress'])}% ({status['tasks_done']:,} of {status['tasks']:,} tasks)"]
    if status["state"] == "running":
        workers = status["workers"]
        parts.append(f"{workers:,} worker{'s' * (workers > 1)}" if workers else "waiting for workers")
    if status["seconds_left"] is not None:
        parts.append(f"{duration(status['seconds_left'])} left")
    return ", ".join(parts)


def describe_usage(status: Mapping[str, Any]) -> str:
    """One line, such as `12.4 core-hours, 93% of them computing`."""
    text = f"{_hours(status['core_hours'])} core-hours"
    if status["busy_share"] is not None:
        text += f", {status['busy_share']:.0%} of them computing"
    if status["total_core_hours"] > status["core_hours"]:
        text += f"; {_hours(status['total_core_hours'])} with the earlier runs on this store"
    return text


def _hours(hours: float) -> str:
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.4f}"


class Display:
    """A bar on a terminal, one line that is rewritten in Jupyter, and otherwise a line now and then."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        self._jupyter, self._printed, self._bar = console.is_jupyter, -_PLAIN_LINE_SECONDS, None
        if console.is_terminal and not console.is_jupyter:
            self._bar = Progress(
                BarColumn(), TextColumn("{task.description}"), console=console, transient=True
            )
            self._task = self._bar.add_task("", total=1)
            self._bar.start()

    def show(self, status: Mapping[str, Any]) -> None:
        if self._bar:
            self._bar.update(self._task, completed=status["progress"], description=describe(status))
        elif self._jupyter:
            print(f"\r{describe(status):<70}", end="", flush=True)
        elif time.monotonic() - self._printed >= _PLAIN_LINE_SECONDS:
            self._printed = time.monotonic()
            print(describe(status), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        elif self._jupyter:
            print("\r" + " " * 70, end="\r", flush=True)
