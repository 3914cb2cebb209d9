"""How long tasks really take here: short pieces of the real work are timed against their rough costs."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from megdask.plan.stages import Preparation, Region
from megdask.results.files import digest
from megdask.runtime.blas import one_thread
from megdask.runtime.blocks import sample
from megdask.runtime.result import Result
from megdask.runtime.schedule import Node
from megdask.runtime.temporary import TemporaryFolder

BUDGET = 3.0
"""Seconds after which no further piece is begun."""
_PIECE = 0.4
_TOO_LONG = 30.0


class Calibration:
    """Times the costliest stages. The others are taken to be misjudged as much as their namesakes."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.warm_up = 0.0
        self._folder = TemporaryFolder()
        self._timed: dict[object, list[tuple[float, float]]] = defaultdict(list)
        self._preparations: dict[str, Preparation] = {}
        deadline = time.perf_counter() + BUDGET
        with one_thread():
            for node in _most_telling(nodes):
                if time.perf_counter() - self.warm_up < deadline:
                    self._time(node)

    def seconds(self, node: Node) -> float:
        """Of one of the node's tasks."""
        pairs = next((self._timed[kind] for kind in _kinds(node) if kind in self._timed), [(1.0, 1.0)])
        real, rough = np.sum(pairs, axis=0)
        return node.seconds * real / rough if rough else real / len(pairs)

    def _time(self, node: Node) -> None:
        state = next(state for state in node.result.stages if state.stage.name == node.name)
        stage, lengths = state.stage, sample(state.stage, state.lengths, _PIECE)
        if stage.cost(lengths).seconds > _TOO_LONG:
            return
        self._know(stage.inputs)
        region = {dim: slice(0, length) for dim, length in lengths.items()}
        real = self._best_of_two(node.result, lambda workspace: stage.compute(workspace, region))
        for kind in _kinds(node):
            self._timed[kind].append((real, stage.cost(lengths).seconds))

    def _best_of_two(self, result: Result, work: Callable[["_Trial"], object], warm: bool = False) -> float:
        """The first call also imports modules, and compiles or loads kernels."""
        seconds = []
        for _ in range(1 if warm else 2):
            workspace, started = _Trial(self, result), time.perf_counter()
            work(workspace)
            seconds.append(time.perf_counter() - started - workspace.preparing)
        self.warm_up += seconds[0] - min(seconds)
        return min(seconds)

    def _know(self, preparations: Sequence[Preparation]) -> None:
        for preparation in preparations:
            self._preparations[preparation.key] = preparation
            self._know(preparation.inputs)

    def prepare(self, key: str, result: Result) -> Path:
        """A preparation's file, made on first use."""
        path, preparation = self._folder.path / digest(key), self._preparations[key]
        if not path.exists():
            real = self._best_of_two(
                result, lambda workspace: preparation.write(workspace, path), preparation.name in self._timed
            )
            self._timed[preparation.name].append((real, preparation.cost.seconds))
        return path


class _Trial:
    """A `Workspace` with real preparations. Other stages' results, which do not exist yet, are noise."""

    def __init__(self, calibration: Calibration, result: Result) -> None:
        self._calibration, self._result = calibration, result
        self._writers = {name: state for state in result.stages for name in state.stage.writes}
        self.preparing = 0.0

    def path(self, key: str) -> Path:
        started = time.perf_counter()
        path = self._calibration.prepare(key, self._result)
        self.preparing += time.perf_counter() - started
        return path

    def read(self, variable: str, region: Region) -> np.ndarray:
        declared, sizes = self._writers[variable].stage.writes[variable], self._result.sizes
        shape = [len(range(sizes[dim])[region.get(dim, slice(None))]) for dim in declared.dims]
        return np.random.default_rng(0).random(shape, np.float32).astype(declared.dtype, copy=False)

    def chunks(self, variable: str) -> Mapping[str, int]:
        state, sizes = self._writers[variable], self._result.sizes
        return {dim: state.lengths.get(dim, sizes[dim]) for dim in state.grid.arrays[variable].dims}


def _kinds(node: Node) -> tuple[object, ...]:
    """Ever wider groups of stages that a timing speaks for."""
    return node, (node.result.name, node.name), node.name, "any stage"


def _most_telling(nodes: Sequence[Node]) -> list[Node]:
    """Each analysis's costliest combination of each stage first, then the rest by cost."""
    stages = sorted((node for node in nodes if not node.preparation), key=lambda n: -n.left * n.seconds)
    firsts: dict[tuple[str, str], Node] = {}
    for node in stages:
        firsts.setdefault((node.result.name, node.name), node)
    return list(dict.fromkeys([*firsts.values(), *stages]))
