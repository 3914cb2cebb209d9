"""The stages that compare RDMs with models, wherever the RDMs come from."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.rsa import tasks
from megdask.analyses.rsa.coordinates import label_models
from megdask.analyses.rsa.models import build_models
from megdask.analyses.rsa.tasks import Comparison, Source
from megdask.errors import InputError
from megdask.features.stimuli import Stimuli
from megdask.inference.stages import inference_stages
from megdask.numerics.rsa.compare import KENDALL
from megdask.numerics.rsa.mantel import BATCH
from megdask.plan.stages import Cost, Plan, Preparation, Stage, Variable
from megdask.spec.rsa import RsaSpec
from megdask.study.store import digest


def comparison_plan(
    spec: RsaSpec,
    stimuli: Stimuli,
    labels: xr.Dataset,
    source: Source,
    inputs: tuple[Preparation, ...],
    identity: Mapping[str, str],
) -> Plan:
    """`labels` comes from `label_rdms`."""
    _check_subjects(spec, labels.sizes["subject"])
    models = build_models(spec, stimuli)
    labels, how = label_models(spec, labels, models), _comparison(spec, stimuli, models)
    axes = ("roi", "time") if "roi" in labels.dims else ("time",)
    cells = axes if how.average else ("subject", *axes)
    stages = [_fit_stage(spec, how, labels, source, inputs, axes, cells)]
    if spec.permutations:
        stages.append(_mantel_stage(how, labels, cells))
    stages += _test_stages(spec, labels, ("model", *cells))
    if spec.contrasts and spec.permutations:
        stages += _contrast_stages(spec, labels, axes)
    if spec.time_similarity:
        stages.append(_time_stage(how, labels, cells))
    # In float32, another machine's last digits do not make it another model.
    digests = {
        f"the model {name}": digest(rdm.astype("f4")) for name, rdm in zip(spec.models, models, strict=True)
    }
    return Plan(labels, tuple(stages), {**identity, **digests, "the models' order": " ".join(spec.models)})


def _check_subjects(spec: RsaSpec, subjects: int) -> None:
    if subjects < 2 and spec.noise_ceiling and spec.subjects == "separate":
        raise InputError(
            "The noise ceiling of 'subjects: separate' leaves one subject out, but there is only one. "
            "Use 'subjects: average', or set 'noise_ceiling: false'."
        )
    if subjects < 2 and spec.contrasts:
        raise InputError("'contrasts' are tested across subjects, but there is only one. Remove them.")


def _comparison(spec: RsaSpec, stimuli: Stimuli, models: np.ndarray) -> Comparison:
    cells = np.zeros(len(stimuli.labels), int)
    if spec.permute_within:
        cells = stimuli.attribute(spec.permute_within).factorize()[0]
    if spec.permutations and np.bincount(cells).max() < 2:
        raise InputError(
            f"No two stimuli share their {spec.permute_within!r}, so none moves. Change 'permute_within'."
        )
    contrasts = np.array([[list(spec.models).index(name) for name in pair] for pair in spec.contrasts])
    average = spec.subjects == "average"
    return Comparison(
        models, spec.compare, average, spec.partial, spec.noise_ceiling, contrasts, cells, spec.seed
    )


def _fit_stage(
    spec: RsaSpec,
    how: Comparison,
    labels: xr.Dataset,
    source: Source,
    inputs: tuple[Preparation, ...],
    axes: tuple[str, ...],
    cells: tuple[str, ...],
) -> Stage:
    scores, against = ("model", *cells), "half against" if how.average else "each subject against"
    # RDMs keep float64, in which they are ranked: rounding would swap or tie close distances.
    wanted = [
        (True, "score", scores, f"{'Partial ' * spec.partial}{spec.compare} correlation".capitalize() + "."),
        (spec.subject_rdms, "rdm", ("subject", *axes, "pair"), "Distances."),
        (how.average, "mean_rdm", (*axes, "pair"), "Mean distances over subjects."),
        (spec.partial, "partial_statistic", scores, "What `null` and the p-values of `partial` refer to."),
        (how.ceiling, "ceiling_lower", axes, f"Noise ceiling: {against} the rest."),
        (how.ceiling, "ceiling_upper", axes, f"Noise ceiling: {against} all."),
        (source.halves, "score_half", scores, "Mean correlation with the half-data RDMs; never partial."),
        (spec.contrasts, "subject_difference", ("contrast", "subject", *axes), "One model less another."),
        (spec.contrasts, "difference", ("contrast", *axes), "Mean over subjects of one model less another."),
    ]
    writes = {
        name: Variable(dims, meaning, "float64" if "pair" in dims else "float32")
        for asked, name, dims, meaning in wanted
        if asked
    }
    cost = partial(_fit_cost, how, dict(labels.sizes), source.cost, source.halves)
    return Stage("fit", writes, partial(tasks.fit, how, source), axes, cost, inputs)


def _fit_cost(how: Comparison, sizes: Mapping, window: Cost, halves: int, block: Mapping[str, int]) -> Cost:
    ranked = halves + (1 if how.average and not len(how.contrasts) else 3 * sizes["subject"])
    per_entry = 1.5e-8 + _per_product(how) * (sizes["model"] + 2)
    seconds = window.seconds + sizes["pair"] * (ranked * per_entry + 2e-8 * sizes["subject"])
    held = 8 * sizes["pair"] * (4 * sizes["subject"] + (8 if how.average else 10 * sizes["subject"]))
    cells = math.prod(block.values())
    return Cost(0.02 + cells * seconds, window.memory + cells * held)


def _per_product(how: Comparison) -> float:
    """Seconds per pair for one RDM against one model."""
    return 1e-8 if how.method in KENDALL else 5e-11


def _mantel_stage(how: Comparison, labels: xr.Dataset, cells: tuple[str, ...]) -> Stage:
    null = Variable(("permutation", "model", *cells), "The Mantel null: the models' stimuli are permuted.")
    cost = partial(_mantel_cost, how, labels.sizes["model"], labels.sizes["pair"])
    split = (*cells[:-1], "permutation", "time")
    return Stage("permute", {"null": null}, partial(tasks.permute, how), split, cost, reads=(how.compared,))


def _mantel_cost(how: Comparison, models: int, pairs: int, block: Mapping[str, int]) -> Cost:
    drawn, rdms = block["permutation"] * models, math.prod(block.values()) // block["permutation"]
    seconds = 0.02 + pairs * (
        3e-8 * rdms * (3 * models if how.partial else 1) + 4e-9 * drawn + _per_product(how) * rdms * drawn
    )
    return Cost(seconds, 40 * BATCH + (90 if how.partial else 40) * rdms * pairs + 12 * rdms * drawn)


def _test_stages(spec: RsaSpec, labels: xr.Dataset, dims: tuple[str, ...]) -> tuple[Stage, ...]:
    if not spec.partial:
        return inference_stages(spec, labels, dims, 0.0)
    own, *group = inference_stages(spec, labels, dims, 0.0, observed="partial_statistic")
    return own, *(
        replace(stage, compute=partial(tasks.with_mean_score, stage.compute), reads=(*stage.reads, "score"))
        for stage in group
    )


def _contrast_stages(spec: RsaSpec, labels: xr.Dataset, axes: tuple[str, ...]) -> tuple[Stage, ...]:
    dims, subjects = ("contrast", *axes), labels.sizes["subject"]

    def cost(block: Mapping[str, int]) -> Cost:
        values = math.prod(block.values())
        return Cost(0.02 + (1e-8 + 1e-10 * subjects) * values, 24 * values)

    null = Variable(("permutation", *dims), "`difference` with the subjects' signs flipped.")
    compute, split = partial(tasks.flip_signs, spec.seed), (*dims[:-1], "permutation", "time")
    flips = Stage(
        "flip signs", {"difference_null": null}, compute, split, cost, reads=("subject_difference",)
    )
    names = {"observed": "difference", "null": "difference_null", "prefix": "difference_"}
    return flips, *inference_stages(spec, labels, dims, 0.0, **names)


def _time_stage(how: Comparison, labels: xr.Dataset, cells: tuple[str, ...]) -> Stage:
    def cost(block: Mapping[str, int]) -> Cost:
        products = math.prod(block.values())
        entries = labels.sizes["pair"] * (products / block["time"] + products / block["test_time"])
        seconds = 0.02 + 3e-8 * entries + _per_product(how) * products * labels.sizes["pair"]
        return Cost(seconds, 40 * entries + 16 * products)

    dims = (*cells, "test_time")
    writes = {"time_similarity": Variable(dims, "Correlation between the RDMs of two windows.")}
    return Stage(
        "compare times", writes, partial(tasks.compare_times, how), dims, cost, reads=(how.compared,)
    )
