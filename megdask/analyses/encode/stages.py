"""An encoding's variables, and the stages that fit and test them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.encode.costs import Workload
from megdask.analyses.encode.encoder import CellFits, Encoder
from megdask.analyses.encode.scores import OF_VECTORS
from megdask.inference.stages import inference_stages
from megdask.numerics.metrics import METRICS
from megdask.plan.axes import cut_order, ordered, separate_dims, sizes_of
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Preparation, Stage, Variable
from megdask.spec.encode import EncodeSpec


def map_dims(labels: xr.Dataset) -> tuple[str, ...]:
    """The dimensions of one metric's scores."""
    return tuple(dim for dim in ordered(labels.dims) if dim not in ("permutation", "metric", "predictor"))


def cell_dims(encoder: Encoder, labels: xr.Dataset) -> tuple[str, ...]:
    """Those that are fitted one after another."""
    return tuple(dim for dim in separate_dims(labels.dims) if dim != encoder.output_dim)


def fit_stages(
    spec: EncodeSpec, encoder: Encoder, labels: xr.Dataset, inputs: tuple[Preparation, ...]
) -> Iterator[Stage]:
    maps, sets, workload = map_dims(labels), len(spec.predictors), _workload(spec, encoder)
    score, unique = ("metric", *maps), ("predictor", *maps)
    stage = partial(_stage, encoder, labels, inputs)
    scores = {
        "score": Variable(score, "Cross-validated score."),
        "expected_score": Variable(score, "What the same predictions would score against unrelated signal."),
    }
    yield stage("fit", CellFits.observe, workload, scores)
    if spec.permutations:
        null = Variable(("permutation", *score), "The score under permuted predictors.")
        yield stage("permute", CellFits.permute, workload, {"null": null})
    if spec.unique:
        share = Variable(unique, "R² with all predictors less R² without this set.")
        yield stage("unique", CellFits.unique, replace(workload, models=1 + sets), {"unique": share})
    if spec.unique and spec.permutations:
        null = Variable(("permutation", *unique), "The same with the set's residuals permuted.")
        refitting = replace(workload, models=sets, shares_axes=False)
        yield stage("permute unique", CellFits.permute_unique, refitting, {"unique_null": null})
    if spec.weights:
        yield stage("weights", CellFits.weights, replace(workload, splits=1), _weight_variables(maps))


def _stage(
    encoder: Encoder,
    labels: xr.Dataset,
    inputs: tuple[Preparation, ...],
    name: str,
    function: Callable,
    workload: Workload,
    writes: dict[str, Variable],
) -> Stage:
    dims, sizes = next(iter(writes.values())).dims, sizes_of(labels)
    split = cut_order(dim for dim in dims if dim != encoder.output_dim)
    compute = CellByCell(partial(encoder, function), cell_dims(encoder, labels), writes, sizes)
    fits = workload.models * workload.splits * math.prod(sizes[dim] for dim in split)
    return Stage(name, writes, compute, split, workload.cost, inputs, fits=fits)


def _weight_variables(maps: tuple[str, ...]) -> dict[str, Variable]:
    subject, *rest = maps
    return {
        "weight": Variable((subject, "feature", *rest), "Signal per unit of the predictor.", "float64"),
        "intercept": Variable(maps, "The signal where all predictors are 0.", "float64"),
        "selected": Variable(("predictor", *maps), "The penalty of the fit to all samples.", "float64"),
    }


def _workload(spec: EncodeSpec, encoder: Encoder) -> Workload:
    problem = max((encoding.problem for encoding in encoder.encodings), key=lambda each: len(each.train.rows))
    scheme, frequency = problem.design.scheme, None if spec.join_frequencies or not spec.frequencies else 0
    counts = np.bincount(problem.design.labellings(None)[0][:, 0])
    matching_metrics = sum(METRICS[name] in OF_VECTORS for name in spec.metrics)
    return Workload(
        samples=len(problem.train.rows),
        rows=len(counts),
        predictors=len(encoder.grid.columns),
        features=max(problem.train.at(place, frequency).size for place in encoder.places.names or [None]),
        splits=scheme.repeats * (int(scheme.partition.folds.max()) + 1),
        inner_folds=spec.model.inner_folds if len(spec.model.penalties) > 1 else 0,
        bands=len(list(encoder.grid.bands())),
        matched=len(encoder.encodings[0].outputs.members) * matching_metrics,
        shares_axes=scheme.shares_folds and np.ptp(counts) == 0,
    )


def inference_of(spec: EncodeSpec, labels: xr.Dataset) -> list[Stage]:
    maps = map_dims(labels)
    stages = list(inference_stages(spec, labels, ("metric", *maps), "expected_score"))
    if spec.unique:
        names = {"observed": "unique", "null": "unique_null", "prefix": "unique_"}
        stages += inference_stages(spec, labels, ("predictor", *maps), 0.0, **names)
    return stages
