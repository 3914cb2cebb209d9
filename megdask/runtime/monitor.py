"""Watches a run from a thread of its own, so that the status stays fresh while the driver is busy."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from megdask.results.files import read_json, write_json
from megdask.runtime.executors import Executor
from megdask.runtime.progress import Display, describe
from megdask.runtime.schedule import Schedule
from megdask.runtime.status import STATUS, holds_store, this_driver

LOG = "log.txt"
_EVENTS = logging.getLogger("megdask.runtime")
_QUIET = 3.0
"""Nothing is shown of a run that is over in this many seconds."""
_UPDATE_SECONDS = 1.0
_UPDATES_PER_LOG_LINE = 60
_PACE_UPDATES = 600
_LEAST_PACE_SECONDS = 2.0
_HOUR = 3600


class Meter:
    """Adds up the time for which an executor has had its threads, whether or not they had work."""

    def __init__(self, executor: Executor) -> None:
        self.executor, self.running, self.core_seconds = executor, True, 0.0
        self._read_at, self._lock = time.monotonic(), threading.Lock()

    def read(self) -> float:
        with self._lock:
            elapsed = time.monotonic() - self._read_at
            self._read_at += elapsed
            self.core_seconds += elapsed * self.executor.threads if self.running else 0
            return self.core_seconds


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
            "core_hours": 0.0,
            "busy_share": None,
        }
        self._earlier_hours = read_json(folder / STATUS).get("total_core_hours", 0.0) if folder else 0.0
        self._meters: list[Meter] = []
        self._folder = folder
        self._history: deque[tuple[float, float]] = deque(maxlen=_PACE_UPDATES)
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

    @contextmanager
    def metering(self, executor: Executor) -> Iterator[None]:
        self._meters.append(meter := Meter(executor))
        try:
            yield
        finally:
            meter.read()
            meter.running = False

    def emit(self, record: logging.LogRecord) -> None:
        """What happens to jobs and workers."""
        self.log(record.getMessage())
        if record.levelno >= logging.WARNING:
            print(record.getMessage(), file=sys.stderr, flush=True)

    def _watch(self) -> None:
        display, ticks = None, 0
        while not self._stop.wait(_UPDATE_SECONDS):
            self._update()
            ticks += 1
            if ticks % _UPDATES_PER_LOG_LINE == 0:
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
        self.status |= self._usage() | {"updated": time.time()}
        if self._folder:
            with suppress(OSError):
                if holds_store(self._folder):
                    write_json(self._folder / STATUS, self.status)

    def _usage(self) -> dict[str, Any]:
        core_seconds = sum(meter.read() for meter in self._meters)
        busy_seconds = sum(meter.executor.busy_seconds for meter in self._meters)
        core_seconds = max(core_seconds, busy_seconds)  # a new worker is counted up to a second late
        return {
            "workers": sum(meter.executor.threads for meter in self._meters if meter.running),
            "core_hours": core_seconds / _HOUR,
            "total_core_hours": self._earlier_hours + core_seconds / _HOUR,
            "busy_share": busy_seconds / core_seconds if core_seconds else None,
        }

    def _seconds_left(self, schedule: Schedule) -> float | None:
        """At the pace of the last ten minutes. The wait for the first task does not count."""
        if not schedule.tasks_done or self.status["state"] != "running":
            return None
        self._history.append((time.monotonic(), schedule.seconds_done))
        (then, earlier), (now, done) = self._history[0], self._history[-1]
        # A brief preparation says nothing of the pace of a long task that is still running.
        left = max(schedule.seconds_left, 0)
        if done - earlier <= min(_LEAST_PACE_SECONDS, 0.01 * left):
            return None
        return left * (now - then) / (done - earlier)
