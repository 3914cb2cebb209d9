"""The order of work. Tasks are made as they are needed, and only a window of them is in flight."""

import heapq
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from megdask.errors import InputError
from megdask.plan.stages import Preparation
from megdask.runtime.calls import WorkerError
from megdask.runtime.executors import Executor, Task
from megdask.runtime.result import Result
from megdask.runtime.scratch import Scratch
from megdask.runtime.state import StageState
from megdask.runtime.tasks import Fill, Prepare, is_full_disk

ATTEMPTS = 3
STEP_SECONDS = 0.25
SCRATCH_BYTES = 20e9
"""Later analyses wait with their preparations while this much is in use."""


@dataclass(eq=False)
class Node:
    """A preparation or a stage that is unfinished."""

    result: Result
    name: str
    work: Callable[..., None]
    calls: Iterator[tuple[Any, ...]]
    left: int
    seconds: float
    needs: list["Node"]
    preparation: Preparation | None = None
    users: list["Node"] = field(default_factory=list)
    order: int = 0
    closed: bool = False


@dataclass(frozen=True)
class Failure:
    result: Result
    task: str
    error: BaseException

    def __str__(self) -> str:
        if isinstance(self.error, InputError):
            return f"Analysis {self.result.title!r}: {self.error}"
        cause = (
            self.error
            if isinstance(self.error, WorkerError)
            else f"{type(self.error).__name__}: {self.error}"
        )
        return f"Analysis {self.result.title!r} failed in {self.task}: {cause}"


class Schedule:
    """The unfinished work of some results. Building it writes nothing."""

    def __init__(self, results: Sequence[Result], scratch: Scratch) -> None:
        self.scratch, self.results = scratch, results
        self.nodes: list[Node] = []
        self.failures: list[Failure] = []
        self._preparations: dict[str, Node] = {}
        self._open = {result: self._add(result) for result in _sharing_first(results)}
        self.tasks = self.tasks_left = sum(node.left for node in self.nodes)
        self.seconds = self.seconds_left = sum(node.left * node.seconds for node in self.nodes)
        self.tasks_done, self.seconds_done = 0, 0.0
        self._ready = [node.order for node in self.nodes if not node.needs]
        self._retries: list[Task] = []
        self._running, self._alone = 0, False
        self._on_disk: set[Node] = set()

    def _add(self, result: Result) -> list[Node]:
        writers: dict[str, Node] = {}
        grids = {name: state.grid for state in result.stages for name in state.stage.writes}
        for state in result.stages:
            if state.missing:
                needs = [self._prepare(result, preparation) for preparation in state.stage.inputs]
                needs += [writers[name] for name in state.stage.reads if name in writers]
                work = Fill(self.scratch, state.grid, state.stage.compute, grids)
                node = Node(
                    result, state.stage.name, work, _calls(state), state.missing, state.cost.seconds, needs
                )
                writers |= dict.fromkeys(state.stage.writes, self._link(node))
        return list(dict.fromkeys(writers.values()))

    def _prepare(self, result: Result, preparation: Preparation) -> Node:
        if preparation.key not in self._preparations:
            left = int(not self.scratch.holds(preparation.key))
            needs = [self._prepare(result, other) for other in preparation.inputs if left]
            work = Prepare(self.scratch, preparation.key, preparation.write)
            calls, seconds = iter([()] * left), preparation.cost.seconds
            node = Node(result, preparation.name, work, calls, left, seconds, needs, preparation)
            self._preparations[preparation.key] = self._link(node)
        return self._preparations[preparation.key]

    def _link(self, node: Node) -> Node:
        node.order, node.needs = len(self.nodes), list(dict.fromkeys(node.needs))
        for need in node.needs:
            need.users.append(node)
        self.nodes.append(node)
        return node

    def start(self) -> None:
        """Clear what earlier runs left in the scratch folder and this one cannot use."""
        self.scratch.keep_only(key for key, node in self._preparations.items() if not node.left)

    @property
    def over(self) -> bool:
        return not (self._ready or self._retries or self._running)

    def step(self, executor: Executor) -> list[Result]:
        """Submit what fits, wait a moment for tasks to end, and return the results that this completed."""
        if tasks := list(self._next_tasks(executor.window)):
            executor.submit(tasks)
        ended = list(_drain(executor, STEP_SECONDS if self._running else 0))
        self.scratch.check()  # a driver that was suspended may have lost the store to another
        completed = []
        for task, error in ended:
            self._running -= 1
            if task.source.closed:
                continue
            if error is None:
                completed += self._succeed(task.source)
            else:
                self._fail(task, error)
        return completed

    def _next_tasks(self, window: int) -> Iterator[Task]:
        self._retries = [task for task in self._retries if not task.source.closed]
        if self._running and (self._alone or any(task.alone for task in self._retries)):
            return
        while self._retries:
            task = self._retries.pop()
            self._running, self._alone = self._running + 1, task.alone
            yield task
            if task.alone:
                return
        self._alone = False
        while self._ready and self._running < window:
            node = self.nodes[self._ready[0]]
            if node.preparation and not node.closed and not self._make_room(node):
                return
            args = None if node.closed else next(node.calls, None)
            if args is None:
                heapq.heappop(self._ready)
                if not (node.left or node.closed):
                    self._close(node)
            else:
                self._running += 1
                yield Task(node, f"{node.result.name} {node.name}", node.work, args, node.seconds)

    def _make_room(self, node: Node) -> bool:
        used = sum(other.preparation.size for other in self._on_disk | {node} if other.preparation)
        urgent = not self._running or node in self._on_disk or node.result is self._first_open()
        if used <= SCRATCH_BYTES or urgent:
            self._on_disk.add(node)
        return node in self._on_disk

    def _first_open(self) -> Result | None:
        return next((result for result, nodes in self._open.items() if nodes), None)

    def _succeed(self, node: Node) -> list[Result]:
        self._count_off(node, 1)
        self.tasks_done += 1
        self.seconds_done += node.seconds
        if node.left:
            return []
        self._close(node)
        if node.preparation or node.result not in self._open:
            return []
        self._open[node.result].remove(node)
        return [] if self._open[node.result] else [node.result]

    def _count_off(self, node: Node, tasks: int) -> None:
        node.left -= tasks
        self.tasks_left -= tasks
        self.seconds_left -= tasks * node.seconds

    def _close(self, node: Node) -> None:
        node.closed = True
        for user in node.users:
            if all(need.closed for need in user.needs):
                heapq.heappush(self._ready, user.order)
        for need in (node, *node.needs):
            if need.preparation and all(user.closed for user in need.users):
                self._drop(need)
                self._on_disk.discard(need)
                self.scratch.remove(need.preparation.key)

    def _drop(self, node: Node) -> None:
        if not node.closed:
            self._count_off(node, node.left)
            self._close(node)

    def _fail(self, task: Task, error: BaseException) -> None:
        if is_full_disk(error):
            raise error
        task.attempts += 1
        # Dask blames every task that was queued on a dying worker. Alone, only the guilty one fails again.
        killed = type(error).__name__ == "KilledWorker"
        if task.attempts < ATTEMPTS and not isinstance(error, InputError) and not (killed and task.alone):
            task.alone = killed
            self._retries.append(task)
            return
        block = task.args and task.work.grid.region(*task.args)  # type: ignore[attr-defined]
        where = ", ".join(f"{dim} {part.start}-{part.stop - 1}" for dim, part in dict(block).items())
        name = f"task {task.source.name!r}" + (f" ({where})" if where else "")
        for result in dict.fromkeys(_affected(task.source)):
            if result in self._open:
                self.failures.append(Failure(result, name, error))
                for node in reversed(self._open.pop(result)):
                    self._drop(node)


def _calls(state: StageState) -> Iterator[tuple[Any, ...]]:
    return ((index, state.markers.get(index)) for index in state.grid if not state.is_done(index))


def _sharing_first(results: Sequence[Result]) -> list[Result]:
    """Results with the same preparations run one after the other, so that those are soon removed."""
    groups: dict[frozenset[str], list[Result]] = {}
    for result in results:
        keys = frozenset(preparation.key for stage in result.plan.stages for preparation in stage.inputs)
        groups.setdefault(keys, []).append(result)
    return [result for group in groups.values() for result in group]


def _affected(node: Node) -> Iterator[Result]:
    if node.preparation is None:
        yield node.result
    else:
        for user in node.users:
            yield from _affected(user)


def _drain(executor: Executor, timeout: float) -> Iterator[Any]:
    try:
        yield executor.ended.get(timeout=timeout)
        time.sleep(executor.gather_seconds)
        for _ in range(executor.ended.qsize()):
            yield executor.ended.get()
    except queue.Empty:
        return
