"""What the stages share: how they are cut, and the variables of the scores."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from megdask.plan.axes import GROWING
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.sequence import SequenceSpec

EXPECTED = "expected_score"
_SHUFFLED_SENTENCES = 20_000  # gives chance a standard error of about 0.004
_FEWEST_SHUFFLES = 10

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

    `cost` is that of one cell, or in a stage that permutes that of one permutation of one cell.
    """
    permutes = all(GROWING in variable.dims for variable in writes.values())
    split = (*cells, GROWING) if permutes else cells
    return Stage(name, writes, CellByCell(compute, cells, writes), split, partial(_cost, cost), **rest)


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


def chance_stage(
    score_shuffled: Callable, cells: tuple[str, ...], sentences: int, reads: tuple[str, ...]
) -> Stage:
    """Without permutations, chance is what the same states score against shuffled sentences.

    `score_shuffled` takes a workspace, a cell and a range of shuffles, and gives (shuffle, metric).
    """
    shuffles = slice(0, max(_SHUFFLED_SENTENCES // sentences, _FEWEST_SHUFFLES))
    writes = {EXPECTED: Variable(("metric", *cells), "What the same states score against unrelated labels.")}
    cost = Cost(shuffles.stop * (1e-4 + 3e-8 * sentences**2), 50 * sentences**2)
    return cell_stage(
        "chance", writes, partial(_mean_score, score_shuffled, shuffles), cells, cost, reads=reads
    )


def _mean_score(score_shuffled: Callable, shuffles: slice, workspace: Workspace, cell: Region) -> Arrays:
    return {EXPECTED: score_shuffled(workspace, cell, shuffles).mean(0)}


def null_variables(cells: tuple[str, ...]) -> dict[str, Variable]:
    return {"null": Variable(("permutation", "metric", *cells), "The score with the sentences shuffled.")}
