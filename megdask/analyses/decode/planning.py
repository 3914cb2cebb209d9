"""A decoding's plan."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from megdask.analyses.decode import coordinates
from megdask.analyses.decode.checks import check_folds, check_model, check_windows, contrast_classes
from megdask.analyses.decode.patterns import WholeFit
from megdask.analyses.decode.subjects import measured, options_of, target_vectors
from megdask.design.assembly import Assembly, assemble
from megdask.design.gathering import Side, gather
from megdask.design.vector_tables import words_as_stimuli
from megdask.features.frequencies import edge_coordinates, frequency_coordinates
from megdask.features.ingredients import find_reuse
from megdask.features.measure import check_signal
from megdask.features.spaces import source_identity
from megdask.fitting import tasks
from megdask.fitting.confounds import find_confounds, find_strata
from megdask.fitting.costs import Workload
from megdask.fitting.decoder import Decoder
from megdask.fitting.grams import store_grams
from megdask.fitting.problem import Problem, pose
from megdask.fitting.rehearsal import first_window, rehearse
from megdask.fitting.transforms import chain_of, check_chain, check_sizes
from megdask.fitting.vectors import check_vectors
from megdask.inference.stages import inference_stages
from megdask.numerics.metrics import METRICS
from megdask.plan.axes import cut_order, separate_dims
from megdask.plan.cells import CellByCell, CellsTogether
from megdask.plan.reuse import Revision
from megdask.plan.stages import Cost, Plan, Preparation, Stage, Variable
from megdask.spec.decode import DecodeSpec
from megdask.spec.vector import Vector
from megdask.study.store import Study

_DETAILS = ("decision", "confusion", "selected")
_OF_ONE_FIT = ("pattern", "weight", "intercept")
_ADDING_KEYS = ("patterns", "weights", "confusion", "subject_folds", "decisions")
"""They add variables, and change no other."""
_PADDED = ("sample", "split", "channel")
_TEST_SIDE_BYTES = 500e6
_GRAM_BYTES, _GRAM_MEMORY = 2e9, 600e6


def plan(spec: DecodeSpec, study: Study) -> Plan:
    """Check a decoding against a study, and lay out its work."""
    check_model(spec)
    notes: list[str] = []
    if isinstance(spec.target, Vector):
        spec = spec.model_copy(update=words_as_stimuli(spec, [spec.target], study, notes))
    vectors = target_vectors(spec, study)
    options = replace(options_of(spec, vectors), strata=find_strata(spec.confounds, spec, study))
    segments, sides = gather(options, study, notes)
    classes = segments.names.classes
    check_signal(spec, study, [side.windows for side in sides], notes)
    check_windows(spec, study, sides)
    check_chain(spec)
    subjects, places, spaces = measured(spec, study, segments, notes)
    notes += places.notes
    contrast = contrast_classes(segments, spec)
    layout = assemble(segments, options, notes)
    assemblies = layout.assemblies
    for assembly in assemblies:
        check_folds(assembly, spec, classes)
    confounds = find_confounds(spec.confounds, study, assemblies, notes)
    chain, table = chain_of(spec), vectors.table if vectors else None
    posed = pose(assemblies, spec, subjects, sides, spaces, confounds, chain, table)
    for assembly, (problem, _) in zip(assemblies, posed, strict=True) if vectors else ():
        check_vectors(problem, spec.metrics, assembly.name, "target")
    frequencies = frequency_coordinates(spec)
    decoder = Decoder(
        model=spec.model,
        metrics=tuple(spec.metrics),
        classes=2 if spec.pairwise else len(classes),
        contrast=contrast,
        generalize=spec.generalize,
        permuted=spec.permutations > 0,
        problems=tuple(problem for problem, _ in posed),
        pairs=np.transpose(np.triu_indices(len(classes), 1)) if spec.pairwise else None,
        places=places,
        by_frequency=bool(frequencies),
    )
    check_sizes(spec, decoder.training_features(), notes)
    if spec.model.estimator is not None:
        short = [first_window(side) for side in sides]
        rehearse(decoder, pose(assemblies, spec, subjects, short, spaces, confounds, chain, table))
    coords = coordinates.axes(spec, classes, sides, layout) | places.coordinates() | frequencies
    coords |= edge_coordinates(spec, study, [side.windows for side in sides], spec.generalize)
    if not spec.pairwise and len(sides[0].times) == len(sides[-1].times):
        coords |= coordinates.samples(spec, layout, classes)
    coords = coordinates.with_parts(coords, vectors) if vectors else coords
    coords |= coordinates.splits(assemblies)
    channels, columns = coordinates.channels(study, spaces) if spec.patterns or spec.weights else ({}, [])
    labels = xr.Dataset(
        layout.variables, coords | channels, layout.attrs | {"notes": list(dict.fromkeys(notes))}
    )
    labels.attrs |= {"unscaled_epochs": True} if decoder.problems[0].chain.epochs else {}
    variables = coordinates.variables(spec, labels)
    inputs = tuple({own.key: own for _, preparations in posed for own in preparations}.values())
    workload = Workload.of(decoder, len(classes))
    sizes = {str(dim): size for dim, size in labels.sizes.items()}
    grams = _shared_grams(spec, decoder, workload, sizes, inputs)
    decoder = replace(decoder, grams=tuple(own.key for own in grams))
    stages = list(_fits(decoder, workload, variables, sizes, inputs, grams))
    if writes := {name: variable for name, variable in variables.items() if name in _OF_ONE_FIT}:
        fit = WholeFit(decoder, columns, labels.sizes["channel"], tuple(writes), spec.window.average)
        cells = separate_dims(variables["score"].dims)
        cost = replace(workload, folds=1, repeats=1).cost
        stages.append(
            Stage("patterns", writes, CellByCell(fit, cells, writes, sizes), (*cells, "time"), cost, inputs)
        )
    stages += _statistics(spec, decoder, labels, variables)
    fitted = [
        (_records(assembly, problem, sides, assembly is assemblies[0]), preparations)
        for assembly, (problem, preparations) in zip(assemblies, posed, strict=True)
    ]
    recentring = [subject.recording_fingerprint for subject in subjects.values()] if spec.recentre else []
    shared = decoder.classes, decoder.contrast, decoder.pairs, *recentring
    separate = spec.subjects == "separate"
    reuse = find_reuse(
        spec, study, spaces, fitted, shared, separate=separate, choosing_keys=_ADDING_KEYS, padded=_PADDED
    )
    return Plan(
        labels,
        tuple(stages),
        source_identity(spaces),
        reuse=reuse,
        revisions=_revisions(spec) + layout.revisions,
    )


def _records(assembly: Assembly, problem: Problem, sides: list[Side], first: bool) -> tuple:
    """What a problem's fits are made from. Across subjects, all train on the records of the first."""
    whole = first or not assembly.stacked
    poolings = (*assembly.train, *assembly.test) if whole else assembly.test
    windows = [sides[pooling.side].windows[pooling.subject] for pooling in poolings]
    return problem if whole else (problem.design.test, problem.test), poolings, windows


def _revisions(spec: DecodeSpec) -> tuple[Revision, ...]:
    changed = {
        "r is now the mean over folds": "r" in spec.metrics,
        "a regression's pattern is now per standard deviation": spec.regression and spec.patterns,
    }
    return tuple(Revision(2, what) for what, used in changed.items() if used)


def _shared_grams(
    spec: DecodeSpec,
    decoder: Decoder,
    workload: Workload,
    sizes: Mapping[str, int],
    inputs: tuple[Preparation, ...],
) -> tuple[Preparation, ...]:
    """Gram matrices are stored where all labellings have the same folds, and they are few and dear.

    The true labels alone reach other test times more cheaply through their weights.
    """
    same_folds = workload.repeats == 1 and not (spec.contrast or spec.pairwise or spec.subjects == "across")
    size = sizes["time"] * workload.gram_bytes(sizes.get("test_time", 1))
    few = len(decoder.problems) == 1 and not decoder.places.names and size <= _GRAM_BYTES
    dear = workload.features >= 8 * workload.samples and (spec.permutations or not spec.generalize)
    plain = workload.chain.plain and not decoder.by_frequency
    if not (plain and workload.model.by_gram and same_folds and few and dear):
        return ()
    cost = partial(workload.gram_cost, sizes.get("test_time", 1))
    grams = store_grams(decoder.problems[0], sizes["time"], sizes.get("test_time"), inputs, cost, size)
    return grams if not spec.generalize or grams[0].cost.memory <= _GRAM_MEMORY else ()


def _fits(
    decoder: Decoder,
    workload: Workload,
    variables: Mapping[str, Variable],
    sizes: Mapping[str, int],
    inputs: tuple[Preparation, ...],
    grams: tuple[Preparation, ...],
) -> Iterator[Stage]:
    workload = replace(workload, stacked=decoder.stacks(workload.samples, workload.features))
    scores = ("score", "expected_score", "fold_score", "confusion_score", "confusion_expected_score")
    # Test times too many for memory are cut into blocks, which the details have no dimension for.
    one_window = {"time": 1, "test_time": sizes.get("test_time", 1)}
    apart = (
        "test_time" in sizes
        and _writing(workload, set(variables) - set(_DETAILS)).cost(one_window).memory > _TEST_SIDE_BYTES
    )
    groups: list[tuple[str, Callable, tuple[str, ...]]] = [
        ("fit", tasks.observe, scores if apart else scores + _DETAILS),
        ("decisions", tasks.observe, _DETAILS if apart else ()),
        ("subject folds", tasks.leave_subjects_out, ("subject_fold_score",)),
        ("permute", tasks.permute, ("null", "confusion_null")),
    ]
    for name, function, names in groups:
        if writes := {key: variables[key] for key in names if key in variables}:
            dims = cut_order(dim for variable in writes.values() for dim in variable.dims)
            split = tuple(dim for dim in dims if all(dim in variable.dims for variable in writes.values()))
            whole = {dim: sizes[dim] for dim in dims if dim not in split}
            fits = workload.fits * math.prod(sizes[dim] for dim in dims if dim != "test_time")
            task = tasks.Task(decoder, function, tuple(writes))
            compute = CellsTogether(task, separate_dims(dims), writes, sizes, tuple(whole))
            stored = bool(grams) and "left_out" not in dims
            cost = partial(_cost, replace(_writing(workload, writes), stored=stored), whole)
            variant = "permuted" if decoder.permuted and "permutation" not in dims else ""
            yield Stage(
                name, writes, compute, split, cost, grams if stored else inputs, fits=fits, variant=variant
            )


def _writing(workload: Workload, variables: Collection[str]) -> Workload:
    """Confusion matrices and decisions can outweigh the fits."""
    confusions = ("confusion",) if any("confusion" in name for name in variables) else ()
    return replace(workload, metrics=workload.metrics + confusions, decisions="decision" in variables)


def _cost(workload: Workload, whole: Mapping[str, int], block: Mapping[str, int]) -> Cost:
    return workload.cost({**whole, **block})


def _statistics(
    spec: DecodeSpec, decoder: Decoder, labels: xr.Dataset, variables: Mapping[str, Variable]
) -> list[Stage]:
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
