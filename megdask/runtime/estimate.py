"""What is left of a job, in fits, tasks, memory, disk and time."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import psutil

from megdask.plan.axes import GROWING, family_dims
from megdask.plan.stages import lengths_of
from megdask.results.store import RUN
from megdask.runtime.batch import Batch
from megdask.runtime.calibration import Calibration
from megdask.runtime.memory import task_bytes
from megdask.runtime.result import Result
from megdask.runtime.schedule import SCRATCH_BYTES, Node, Schedule
from megdask.runtime.scratch import Scratch
from megdask.runtime.state import StageState
from megdask.spec.analysis import draws_to_reach

_LAYOUT_SECONDS = 0.1
_WRITE_SECONDS, _WRITE_SECONDS_PER_BYTE = 0.005, 4e-9
"""What a task spends on its chunks and marker."""


class SmallestP(NamedTuple):
    """For a single cell that beats every permutation; `needed` permutations would bring it to `alpha`."""

    p: float
    alpha: float
    correction: str
    needed: int


class Share(NamedTuple):
    """One analysis. A shared preparation counts for the first that needs it."""

    combinations: int
    fits: int
    tasks: int
    seconds: float
    smallest_p: SmallestP | None
    notes: list[str]


@dataclass(frozen=True)
class Estimate:
    shares: dict[str, Share]
    memory: float
    """Of the largest task."""
    guessed: float
    """The seconds of the stages that were too large to be timed."""
    disk: int
    scratch: int
    free: int
    rough_seconds: float
    longest_task: float
    start_up: float
    """What this process spent on imports and planning."""
    lay_out: float
    warm_up: float

    def wall_seconds(self, cores: int, threads: bool) -> float:
        """Workers repeat the imports, after those of the scheduler."""
        work = sum(share.seconds for share in self.shares.values())
        fixed = self.start_up * (1 if threads else 3) + self.lay_out + self.warm_up
        return fixed + max(work / cores, self.longest_task)


def estimate(batch: Batch) -> Estimate:
    batch.survey()
    schedule = Schedule(batch.results, Scratch(batch.root / RUN / "scratch", ""))
    start_up = time.time() - psutil.Process().create_time()
    calibration = Calibration(schedule.nodes)
    each = {node: calibration.seconds(node) + _writing(node) for node in schedule.nodes if node.left}
    seconds = {node: each[node] * _tasks_worth(node) for node in each}
    return Estimate(
        shares={analysis.name: _share(batch.of(analysis), seconds) for analysis in batch.analyses},
        memory=task_bytes(batch.results),
        guessed=sum(seconds[node] for node in seconds if calibration.is_guessed(node)),
        disk=sum(map(_bytes, batch.results)),
        scratch=_scratch(schedule.nodes),
        free=shutil.disk_usage(
            next(path for path in (batch.root, *batch.root.parents) if path.exists())
        ).free,
        rough_seconds=schedule.seconds,
        longest_task=max(each.values(), default=0.0),
        start_up=start_up,
        lay_out=_LAYOUT_SECONDS * len(batch.results),
        # Kernels that were compiled just now are cached, and the run only loads them.
        warm_up=min(calibration.warm_up, start_up),
    )


def _writing(node: Node) -> float:
    if node.preparation:
        return _WRITE_SECONDS
    arrays = node.result.state_of(node.name).grid.arrays.values()
    written = sum(np.dtype(array.dtype).itemsize * math.prod(array.chunk) for array in arrays)
    return _WRITE_SECONDS + _WRITE_SECONDS_PER_BYTE * written


def _tasks_worth(node: Node) -> float:
    """What is left, counted in tasks like the first. Those at an edge, or partly done, are smaller."""
    if node.preparation:
        return node.left
    state = node.result.state_of(node.name)
    return _cells_left(state) / math.prod(state.lengths.values())


def _cells_left(state: StageState) -> int:
    left = (
        state.grid.region(index, state.markers.get(index)) for index in state.grid if not state.is_done(index)
    )
    return sum(math.prod(lengths_of(region).values()) for region in left)


def _fits_left(state: StageState) -> int:
    return state.stage.fits * _cells_left(state) // max(math.prod(state.grid.sizes.values()), 1)


def _share(results: Sequence[Result], seconds: dict[Node, float]) -> Share:
    nodes = [node for node in seconds if node.result.name == results[0].name]
    return Share(
        combinations=len(results),
        fits=sum(_fits_left(state) for result in results for state in result.stages),
        tasks=sum(node.left for node in nodes),
        seconds=sum(seconds[node] for node in nodes),
        smallest_p=max(filter(None, map(smallest_p, results)), default=None),
        notes=list(dict.fromkeys(note for result in results for note in result.attrs["notes"])),
    )


def smallest_p(result: Result) -> SmallestP | None:
    """1 / (1 + permutations); under FDR, times the size of the family."""
    spec, sizes = result.attrs["spec"], result.sizes
    if not spec["permutations"]:
        return None
    variables = result.plan.variables.values()
    nulls = [variable for variable in variables if GROWING in variable.dims]
    family = max(math.prod(sizes[dim] for dim in family_dims(each.dims)) for each in nulls[:1] or variables)
    tests = family if spec["correction"] == "fdr" else 1
    needed = draws_to_reach(spec["alpha"], tests) - 1
    # A contrast may have fewer arrangements of its subjects, or be bound by the nulls of its sides.
    draws = 1 + min(spec["permutations"], result.attrs.get("stored_permutations", math.inf))
    draws = min(draws, result.attrs.get("arrangements", math.inf))
    return SmallestP(min(tests / draws, 1.0), spec["alpha"], spec["correction"], needed)


def _bytes(result: Result) -> int:
    sizes = result.sizes
    variables = result.plan.variables.values()
    return sum(np.dtype(v.dtype).itemsize * math.prod(sizes[dim] for dim in v.dims) for v in variables)


def _scratch(nodes: Sequence[Node]) -> int:
    """All preparations, or the schedule's allowance and the most that one stage needs."""
    total = sum(node.preparation.size for node in nodes if node.preparation)
    by_stage = (sum(need.preparation.size for need in node.needs if need.preparation) for node in nodes)
    return int(min(total, SCRATCH_BYTES + max(by_stage, default=0)))
