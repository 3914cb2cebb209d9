"""Watches a run from a thread of its own, so that the status stays fresh while the driver is busy."""

import logging
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from megdask.lock import is_held_here
from megdask.results.files import write_json
from megdask.runtime.progress import Display, describe
from megdask.runtime.schedule import Schedule
from megdask.runtime.status import LOCK, STATUS, this_driver

LOG = "log.txt"
_EVENTS = logging.getLogger("megdask.runtime.clusters")
_QUIET = 3.0
"""Nothing is shown of a run that is over this soon."""


class Monitor(logging.Handler):
    """Keeps the status file, the log and the display. A temporary result has no `folder`, and no files."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        self.schedule: Schedule | None = None
        self.status: dict[str, Any] = this_driver() | {
            "state": "running",
            "dashboard": None,
            "tunnel": None,
            "workers": 0,
            "tasks": 0,
            "tasks_done": 0,
            "progress": 0.0,
            "seconds_left": None,
            "failures": [],
        }
        self._folder = folder
        self._history: deque[tuple[float, float]] = deque(maxlen=600)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._update()
        self.log(f"Started as process {self.status['pid']} on {self.status['host']}.")
        _EVENTS.setLevel(logging.INFO)
        _EVENTS.addHandler(self)
        self._thread.start()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        _EVENTS.removeHandler(self)
        self._stop.set()
        self._thread.join()
        state = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed" if error else "done"
        self.status |= {"state": state, "workers": 0, "dashboard": None, "tunnel": None}
        self.status["error"] = str(error) if state == "failed" else None
        self._update()
        self.log(f"{state.capitalize()} at {describe(self.status)}. {self.status['error'] or ''}")

    def log(self, message: str) -> None:
        if self._folder:
            # A full disk is reported by the results' own writes.
            with suppress(OSError), (self._folder / LOG).open("a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message.strip()}\n")

    def announce(self, dashboard: str, tunnel: str | None) -> None:
        self.status |= {"dashboard": dashboard, "tunnel": tunnel}
        lines = f"Dashboard: {dashboard}" + (
            f"\nTo reach it from your own machine: {tunnel}" if tunnel else ""
        )
        self.log(lines)
        print(lines, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        """The clusters' events."""
        self.log(record.getMessage())
        if record.levelno >= logging.WARNING:
            print(record.getMessage(), file=sys.stderr, flush=True)

    def _watch(self) -> None:
        display, ticks = None, 0
        while not self._stop.wait(1):
            self._update()
            ticks += 1
            if ticks % 60 == 0:
                self.log(describe(self.status))
            if ticks >= _QUIET and self.schedule:
                display = display or Display()
                with suppress(OSError):
                    display.show(self.status)
        if display:
            display.close()

    def _update(self) -> None:
        if schedule := self.schedule:
            finished = schedule.tasks_done == schedule.tasks
            self.status |= {
                "tasks": schedule.tasks,
                "tasks_done": schedule.tasks_done,
                "progress": 1.0 if finished else schedule.seconds_done / (schedule.seconds or 1),
                "seconds_left": self._seconds_left(schedule),
                "failures": [str(failure) for failure in schedule.failures],
            }
        self.status["updated"] = time.time()
        if self._folder:
            with suppress(OSError):
                if is_held_here(self._folder / LOCK):
                    write_json(self._folder / STATUS, self.status)

    def _seconds_left(self, schedule: Schedule) -> float | None:
        """At the pace of the last ten minutes. The wait for the first task does not count."""
        if not schedule.tasks_done or self.status["state"] != "running":
            return None
        self._history.append((time.monotonic(), schedule.seconds_done))
        (then, earlier), (now, done) = self._history[0], self._history[-1]
        return max(schedule.seconds_left, 0) * (now - then) / (done - earlier) if done > earlier else None
