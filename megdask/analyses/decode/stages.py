"""The stages that fit a decoding and test it."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import xarray as xr

from megdask.analyses.decode.coordinates import channel_columns
from megdask.analyses.decode.patterns import WholeFit
from megdask.analyses.decode.variables import variables_of
from megdask.analyses.setup import Setup
from megdask.fitting import tasks
from megdask.fitting.costs import Workload
from megdask.fitting.decoder import Decoder
from megdask.fitting.grams import store_grams
from megdask.inference.stages import inference_stages
from megdask.numerics.metrics import METRICS
from megdask.plan.axes import cut_order, separate_dims, sizes_of
from megdask.plan.cells import CellByCell, CellsTogether
from megdask.plan.stages import Cost, Preparation, Stage, Variable
from megdask.spec.decode import DecodeSpec

_SCORES = ("score", "expected_score", "fold_score", "confusion_score", "confusion_expected_score")
_DETAILS = ("decision", "confusion", "selected")
_OF_ONE_FIT = ("pattern", "weight", "intercept")
_TEST_SIDE_BYTES = 500e6
_GRAM_BYTES, _GRAM_MEMORY = 2e9, 600e6
_WIDE = 8  # features per sample, from which reading a Gram matrix beats making it

Variables = Mapping[str, Variable]
Inputs = tuple[Preparation, ...]


def stages_of(
    spec: DecodeSpec, decoder: Decoder, setup: Setup, labels: xr.Dataset, inputs: Inputs, classes: int
) -> tuple[Stage, ...]:
    """The cross-validated fits, the fit to all samples, and the statistics."""
    variables, sizes = variables_of(spec, labels), sizes_of(labels)
    workload = Workload.of(decoder, classes)
    grams = _shared_grams(spec, decoder, workload, sizes, inputs)
    decoder = replace(decoder, grams=tuple(gram.key for gram in grams))
    stacked = decoder.stacks(workload.samples, workload.features)
    fits = _Fits(decoder, replace(workload, stacked=stacked), sizes, inputs, grams)
    stages = list(fits.stages(variables))
    if writes := _among(variables, _OF_ONE_FIT):
        columns = channel_columns(setup)
        fit = WholeFit(decoder, columns, sizes["channel"], tuple(writes), spec.window.average)
        cells, cost = separate_dims(variables["score"].dims), replace(workload, folds=1, repeats=1).cost
        compute = CellByCell(fit, cells, writes, sizes)
        stages.append(Stage("patterns", writes, compute, (*cells, "time"), cost, inputs))
    return (*stages, *_statistics(spec, decoder, labels, variables))


def _among(variables: Variables, names: Collection[str]) -> dict[str, Variable]:
    return {name: variables[name] for name in names if name in variables}


def _shared_grams(
    spec: DecodeSpec, decoder: Decoder, workload: Workload, sizes: Mapping[str, int], inputs: Inputs
) -> Inputs:
    """Gram matrices are stored where all labellings have the same folds, and they are few and costly.

    The true labels alone reach other test times more cheaply through their weights.
    """
    same_folds = workload.repeats == 1 and not (spec.contrast or spec.pairwise or spec.subjects == "across")
    size = sizes["time"] * workload.gram_bytes(sizes.get("test_time", 1))
    few = len(decoder.problems) == 1 and not decoder.places.names and size <= _GRAM_BYTES
    costly = workload.features >= _WIDE * workload.samples and (spec.permutations or not spec.generalize)
    plain = workload.chain.plain and not decoder.by_frequency
    if not (plain and workload.model.by_gram and same_folds and few and costly):
        return ()
    cost = partial(workload.gram_cost, sizes.get("test_time", 1))
    grams = store_grams(decoder.problems[0], sizes["time"], sizes.get("test_time"), inputs, cost, size)
    return grams if not spec.generalize or grams[0].cost.memory <= _GRAM_MEMORY else ()


@dataclass(frozen=True)
class _Fits:
    """Makes the cross-validated stages. They read `grams` where they can, and else `inputs`."""

    decoder: Decoder
    workload: Workload
    sizes: Mapping[str, int]
    inputs: Inputs
    grams: Inputs

    def stages(self, variables: Variables) -> Iterator[Stage]:
        apart = self._details_go_apart(variables)
        groups: list[tuple[str, Callable, tuple[str, ...]]] = [
            ("fit", tasks.observe, _SCORES if apart else _SCORES + _DETAILS),
            ("decisions", tasks.observe, _DETAILS if apart else ()),
            ("subject folds", tasks.leave_subjects_out, ("subject_fold_score",)),
            ("permute", tasks.permute, ("null", "confusion_null")),
        ]
        for stage, function, names in groups:
            if writes := _among(variables, names):
                yield self._stage(stage, function, writes)

    def _details_go_apart(self, variables: Variables) -> bool:
        """Test times too many for memory are cut into blocks, which the details have no dimension for."""
        if "test_time" not in self.sizes:
            return False
        scoring = _writing(self.workload, set(variables) - set(_DETAILS))
        return scoring.cost({"time": 1, "test_time": self.sizes["test_time"]}).memory > _TEST_SIDE_BYTES

    def _stage(self, name: str, function: Callable, writes: Variables) -> Stage:
        dims = cut_order(dim for variable in writes.values() for dim in variable.dims)
        split = tuple(dim for dim in dims if all(dim in variable.dims for variable in writes.values()))
        whole = {dim: self.sizes[dim] for dim in dims if dim not in split}
        task = tasks.Task(self.decoder, function, tuple(writes))
        from_grams = bool(self.grams) and "left_out" not in dims
        workload = replace(_writing(self.workload, writes), stored=from_grams)
        return Stage(
            name,
            writes,
            CellsTogether(task, separate_dims(dims), writes, self.sizes, tuple(whole)),
            split,
            partial(_cost, workload, whole),
            self.grams if from_grams else self.inputs,
            fits=workload.fits * math.prod(self.sizes[dim] for dim in dims if dim != "test_time"),
            variant="permuted" if self.decoder.permuted and "permutation" not in dims else "",
        )


def _writing(workload: Workload, variables: Collection[str]) -> Workload:
    """Confusion matrices and decisions can outweigh the fits."""
    confusions = ("confusion",) if any("confusion" in name for name in variables) else ()
    return replace(workload, metrics=workload.metrics + confusions, decisions="decision" in variables)


def _cost(workload: Workload, whole: Mapping[str, int], block: Mapping[str, int]) -> Cost:
    return workload.cost({**whole, **block})


def _statistics(spec: DecodeSpec, decoder: Decoder, labels: xr.Dataset, variables: Variables) -> list[Stage]:
    nominal: Any = "expected_score"
    if nominal not in variables:
        chances = [METRICS[metric].chance(decoder.classes) for metric in spec.metrics]  # type: ignore
        nominal = xr.DataArray(chances, dims="metric")
    robust = "subject_fold_score" if spec.subject_folds else None
    stages = list(inference_stages(spec, labels, variables["score"].dims, nominal, robust=robust))
    if spec.confusion:
        names = {"observed": "confusion_score", "null": "confusion_null", "prefix": "confusion_"}
        stages += inference_stages(
            spec, labels, variables["confusion_score"].dims, "confusion_expected_score", **names
        )
    return stages
