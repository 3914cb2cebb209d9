"""What the stages share: work that is done one cell at a time, and the variables of the scores."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.sequence import SequenceSpec

Arrays = Mapping[str, Any]
Compute = Callable[[Workspace, Region], Arrays]


def cell_stage(
    name: str,
    writes: Mapping[str, Variable],
    compute: Compute,
    cells: tuple[str, ...],
    cost: Cost,
    **rest: Any,
) -> Stage:
    """A stage whose `compute` takes a region of length one along `cells`, and leaves those axes out.

    `cost` is that of one cell, or in the stage "permute" that of one permutation of one cell.
    """
    split = (*cells, "permutation") if name == "permute" else cells
    return Stage(
        name, writes, partial(_each_cell, writes, compute, cells), split, partial(_cost, cost), **rest
    )


def _each_cell(
    writes: Mapping[str, Variable],
    compute: Compute,
    cells: tuple[str, ...],
    workspace: Workspace,
    region: Region,
) -> dict[str, np.ndarray]:
    ranges = [range(region[dim].start, region[dim].stop) for dim in cells]
    parts = [
        compute(workspace, {**region, **{dim: slice(i, i + 1) for dim, i in zip(cells, index, strict=True)}})
        for index in itertools.product(*ranges)
    ]
    arrays = {}
    for name, variable in writes.items():
        stacked = np.array([part[name] for part in parts], variable.dtype)
        stacked = stacked.reshape(*map(len, ranges), *stacked.shape[1:])
        arrays[name] = np.moveaxis(stacked, range(len(cells)), [variable.dims.index(dim) for dim in cells])
    return arrays


def _cost(cell: Cost, block: Mapping[str, int]) -> Cost:
    return Cost(0.01 + cell.seconds * math.prod(block.values()), cell.memory)


def score_variables(spec: SequenceSpec, cells: tuple[str, ...]) -> dict[str, Variable]:
    variables = {
        "score": Variable(("metric", *cells), "How well the decoded states tell the class or the partner."),
        "state": Variable(
            (*cells, "stimulus", "word"), "Decoded state, as a position in `from_state`.", "int16"
        ),
    }
    if spec.pairs:
        variables["mean_rank"] = Variable(cells, "Mean rank of a sentence's partner; 1 is the nearest.")
    return variables


def null_variables(cells: tuple[str, ...]) -> dict[str, Variable]:
    return {"null": Variable(("permutation", "metric", *cells), "The score with the sentences shuffled.")}
