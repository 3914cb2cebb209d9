"""What is left of a job, in fits, tasks, memory, disk and time."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import psutil

from megdask.plan.axes import family_dims
from megdask.results.store import RUN
from megdask.runtime.batch import Batch
from megdask.runtime.calibration import Calibration
from megdask.runtime.result import Result
from megdask.runtime.schedule import SCRATCH_BYTES, Node, Schedule
from megdask.runtime.scratch import Scratch

_PROCESS_BYTES = 300e6
_LAYOUT_SECONDS = 0.1
_WRITE_SECONDS = 0.005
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
    each = {node: calibration.seconds(node) + _WRITE_SECONDS for node in schedule.nodes if node.left}
    preparations = [node.preparation for node in schedule.nodes if node.preparation]
    costs = [state.cost for result in batch.results for state in result.stages] + [
        p.cost for p in preparations
    ]
    return Estimate(
        shares={analysis.name: _share(batch.of(analysis), each) for analysis in batch.analyses},
        memory=_PROCESS_BYTES + max(cost.memory for cost in costs),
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


def _share(results: Sequence[Result], each: dict[Node, float]) -> Share:
    nodes = [node for node in each if node.result.name == results[0].name]
    return Share(
        combinations=len(results),
        fits=sum(stage.fits for result in results for stage in result.plan.stages),
        tasks=sum(node.left for node in nodes),
        seconds=sum(node.left * each[node] for node in nodes),
        smallest_p=max(filter(None, map(smallest_p, results)), default=None),
        notes=list(dict.fromkeys(note for result in results for note in result.attrs["notes"])),
    )


def smallest_p(result: Result) -> SmallestP | None:
    """1 / (1 + permutations); under FDR, times the size of the family."""
    spec, sizes = result.attrs["spec"], result.sizes
    if not spec["permutations"]:
        return None
    dims = next(stage.writes["score"].dims for stage in result.plan.stages if "score" in stage.writes)
    tests = math.prod(sizes[dim] for dim in family_dims(dims)) if spec["correction"] == "fdr" else 1
    needed = math.ceil(round(tests / spec["alpha"], 6)) - 1
    return SmallestP(min(tests / (1 + spec["permutations"]), 1.0), spec["alpha"], spec["correction"], needed)


def _bytes(result: Result) -> int:
    sizes = result.sizes
    variables = [variable for stage in result.plan.stages for variable in stage.writes.values()]
    return sum(np.dtype(v.dtype).itemsize * math.prod(sizes[dim] for dim in v.dims) for v in variables)


def _scratch(nodes: Sequence[Node]) -> int:
    """All preparations, or the schedule's allowance and the most that one stage needs."""
    total = sum(node.preparation.size for node in nodes if node.preparation)
    own = (sum(need.preparation.size for need in node.needs if need.preparation) for node in nodes)
    return int(min(total, SCRATCH_BYTES + max(own, default=0)))
