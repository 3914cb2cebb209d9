"""A contrast in a job: one task, which opens the finished sides in the result store."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from megdask.analyses.contrast import tasks
from megdask.analyses.contrast.comparison import Comparison, compare
from megdask.analyses.contrast.sides import read_side, selected
from megdask.plan.stages import Cost, Plan, Region, Stage, Workspace
from megdask.results.reading import Results
from megdask.spec.contrast import ContrastSide, ContrastSpec
from megdask.study.store import Study, open_study

_SECONDS_PER_T, _SECONDS_PER_NULL_VALUE = 1.5e-8, 2e-8
_BYTES_PER_SCORE, _BYTES_FOR_NULLS = 60, 400e6


def plan(spec: ContrastSpec, study: Study, results: Mapping[str, xr.Dataset]) -> Plan:
    """`results` has the analyses that the contrast names: finished, or else without their numbers."""
    comparison = _comparison(spec, study, results)
    labels, store = comparison.labels(), results[spec.needs[0]].encoding.get("source", "")
    compute = partial(_compute, spec, study.path, store)
    return Plan(
        labels, (Stage("contrast", comparison.variables(), compute, (), partial(_fixed, _cost(comparison))),)
    )


def _comparison(spec: ContrastSpec, study: Study, results: Mapping[str, xr.Dataset]) -> Comparison:
    sides = [read_side(_name(side), selected(results[side.analysis], side.select), spec) for side in spec.of]
    return compare(spec, sides, study)


def _name(side: ContrastSide) -> str:
    chosen = [f"{dim} = {values[0]}" for dim, values in side.select.items() if len(values) == 1]
    return f"{side.analysis} ({', '.join(chosen)})" if chosen else side.analysis


def _compute(
    spec: ContrastSpec, study: Path, store: str, _workspace: Workspace, _region: Region
) -> dict[str, np.ndarray]:
    return tasks.compute(_comparison(spec, open_study(study), Results(store, spec.needs)))


def _cost(comparison: Comparison) -> Cost:
    score = comparison.sides[0].score
    cells = math.prod(score.sizes[dim] for dim in comparison.dims)
    seconds = _SECONDS_PER_T * cells * min(comparison.spec.permutations, comparison.outline.arrangements)
    if not comparison.uses_stored_nulls:
        return Cost(seconds, _BYTES_PER_SCORE * score.size)
    null_values = score.size * len(comparison.sides) * comparison.stored_permutations
    return Cost(
        seconds + _SECONDS_PER_NULL_VALUE * null_values, _BYTES_PER_SCORE * score.size + _BYTES_FOR_NULLS
    )


def _fixed(cost: Cost, _block: Mapping[str, int]) -> Cost:
    return cost
