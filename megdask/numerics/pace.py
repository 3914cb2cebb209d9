"""Timing a task without finishing it. A run ignores all this."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
_LEAST_SHARE = 0.25
"""Of the patience, which a loop gets however late it begins."""


def paced(
    items: Iterable[Item], count: int | None = None, size: Callable[[Item], int] | None = None
) -> Iterable[Item]:
    """A loop whose turns take equally long, so that a few of them tell the time of all.

    `count` is the number of items where they have no length, or else the sum of their `size`.
    """
    stopwatch = _STOPWATCH.get()
    if stopwatch is None:
        return items
    return stopwatch.pace(items, len(items) if count is None else count, size or (lambda _: 1))  # type: ignore[arg-type]


class Stopwatch:
    """After `patience` seconds, each paced loop ends with its turn. The work's result is then void."""

    def __init__(self, patience: float, clock: Callable[[], float]) -> None:
        self._patience, self._clock = patience, clock
        self._started = self._last_turn = clock()
        self.skipped = 0.0
        """What the turns that were left out would have taken."""
        self.longest_turn = 0.0
        """The longest time in which the work could not have been ended."""

    @property
    def seconds(self) -> float:
        """What the work so far would have taken in a run."""
        return self._clock() - self._started + self.skipped

    def time(self, work: Callable[[], Any]) -> float:
        token = _STOPWATCH.set(self)
        try:
            work()
        finally:
            _STOPWATCH.reset(token)
        self._turn()
        return self.seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = self._clock()
        yield
        pause = self._clock() - began
        self._started += pause
        self._last_turn += pause

    def pace(self, items: Iterable[Item], count: int, size: Callable[[Item], int]) -> Iterator[Item]:
        done, marks, began = 0, [(0, self.seconds)], self._turn()
        for item in items:
            yield item
            done += size(item)
            # The first turn often sets up what the others share, so it counts only if it is the only one.
            marks = [*marks[:2], (done, self.seconds)]
            spent = self._turn()
            if spent > self._patience and spent - began > _LEAST_SHARE * self._patience and done < count:
                (first, then), (last, now) = marks[-2:]
                self.skipped += (count - done) * (now - then) / (last - first)
                return

    def _turn(self) -> float:
        now = self._clock()
        self.longest_turn, self._last_turn = max(self.longest_turn, now - self._last_turn), now
        return now - self._started


_STOPWATCH: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)
