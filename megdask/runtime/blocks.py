"""Cutting a stage into blocks: one task, and one chunk of each of its variables, per block."""

import math
import os
from collections.abc import Mapping

from megdask.plan.axes import GROWING
from megdask.plan.stages import Stage

MEMORY = 600e6
LONGEST = 120.0
_SHORTEST, _USUAL = 0.05, 4.0
_FEWEST_TASKS, _MOST_TASKS = 32, 5_000
_PERMUTATIONS = 256


def task_seconds(job_seconds: float, threads: int | None = None) -> float:
    """A few seconds; less where a job would not reach all cores, more where it would need too many files.

    `threads` is given for a result that will run on those and nowhere else.
    """
    if setting := os.environ.get("MEGDASK_TASK_SECONDS"):
        return float(setting)
    fewest = _FEWEST_TASKS if threads is None else 3 * threads - 2
    usual = min(max(job_seconds / fewest, _SHORTEST), _USUAL)
    return min(max(usual, job_seconds / _MOST_TASKS), LONGEST)


def cut(stage: Stage, sizes: Mapping[str, int], seconds: float) -> dict[str, int]:
    """A block's length along each dimension that the stage may be split on."""
    block = {dim: max(sizes[dim], 1) for dim in stage.split}
    for dim in stage.split:
        block = _shrink(stage, block, dim, sizes[dim], seconds, _PERMUTATIONS if dim == GROWING else 1)
    if GROWING in block:
        block = _shrink(stage, block, GROWING, sizes[GROWING], max(seconds, LONGEST), 1)
        if block[GROWING] == sizes[GROWING]:
            block = _room_to_extend(stage, block)
    return block


def _shrink(
    stage: Stage, block: dict[str, int], dim: str, size: int, seconds: float, least: int
) -> dict[str, int]:
    """Halve while that is needed and helps: a cost that is mostly fixed would only be paid more often."""
    while block[dim] > 1:
        smaller = block | {dim: math.ceil(size / math.ceil(size / math.ceil(block[dim] / 2)))}
        now, then = stage.cost(block), stage.cost(smaller)
        too_large = now.memory > MEMORY and then.memory < 0.95 * now.memory
        too_long = now.seconds > seconds and then.seconds < 0.8 * now.seconds and smaller[dim] >= least
        if not (too_large or too_long):
            break
        block = smaller
    return block


def _room_to_extend(stage: Stage, block: dict[str, int]) -> dict[str, int]:
    """A first try with 10 permutations must not leave chunks of 10 for the 10,000 that follow."""
    while block[GROWING] < _PERMUTATIONS:
        larger = block | {GROWING: min(2 * block[GROWING], _PERMUTATIONS)}
        cost = stage.cost(larger)
        if cost.memory > MEMORY or cost.seconds > LONGEST:
            break
        block = larger
    return block
