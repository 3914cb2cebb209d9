"""How long tasks really take here. What is not timed is taken to be misjudged as much as its namesakes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from megdask.runtime.blas import one_thread
from megdask.runtime.schedule import Node
from megdask.runtime.timing import BUDGET, Timer
from megdask.spec.sweep import needs_of

_SHARE_FOR_MORE, _SECONDS_FOR_MORE = 0.1, (1.0, 3.0)
"""Namesakes are timed until this share of the job's time has passed, within these bounds."""


class Calibration:
    """Times each stage of each kind of analysis once, and as many namesakes as there is time for."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._timed: dict[object, list[tuple[float, float]]] = defaultdict(list)
        self._preparations = {node.preparation.key: node for node in nodes if node.preparation}
        timer = Timer()
        firsts, others = _most_telling(nodes)
        with one_thread():
            for node in firsts:
                if timer.seconds_left > 0:
                    self._time(node, timer)
            job_seconds = sum(node.left * self.seconds(node) for node in nodes)
            allowed = np.clip(_SHARE_FOR_MORE * job_seconds, *_SECONDS_FOR_MORE)
            for node in others:
                if timer.seconds_left > BUDGET - allowed:
                    self._time(node, timer)
        self.warm_up = timer.warm_up

    def seconds(self, node: Node) -> float:
        """Of the node's first task."""
        pairs = next((self._timed[key] for key in _namesakes(node) if key in self._timed), [(1.0, 1.0)])
        real, rough = np.sum(pairs, axis=0)
        return node.seconds * real / rough if rough else real / len(pairs)

    def is_guessed(self, node: Node) -> bool:
        """Whether no stage of this name was timed."""
        return node.name not in self._timed and not needs_of(node.result.spec)

    def _time(self, node: Node, timer: Timer) -> None:
        state = node.result.state_of(node.name)
        if (seconds := timer.time_task(node.result, state)) is not None:
            self._note(node, seconds)
        for key, seconds in timer.prepared.items():
            if key in self._preparations:
                self._note(self._preparations.pop(key), seconds)

    def _note(self, node: Node, seconds: float) -> None:
        for key in _namesakes(node):
            self._timed[key].append((seconds, node.seconds))


def _namesakes(node: Node) -> tuple[object, ...]:
    """Ever wider groups of stages that a timing speaks for."""
    return node, (node.result.name, node.name), (type(node.result.spec), node.name), node.name


def _most_telling(nodes: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """Each kind's costliest stage of each name; and the others, those of new analyses first."""
    stages = [node for node in nodes if not node.preparation and not needs_of(node.result.spec)]
    stages.sort(key=lambda node: -node.left * node.seconds)
    by_kind: dict[object, Node] = {}
    by_analysis: dict[object, Node] = {}
    for node in stages:
        by_kind.setdefault((type(node.result.spec), node.name), node)
        by_analysis.setdefault((node.result.name, node.name), node)
    ranked = list(dict.fromkeys([*by_kind.values(), *by_analysis.values(), *stages]))
    return ranked[: len(by_kind)], ranked[len(by_kind) :]
