"""The stages that test `score`: the Mantel test, or that of each model given the others."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.rsa.comparison import RANKING_SECONDS, Arrays, Comparison, for_each_rdm
from megdask.analyses.rsa.source import RdmReader
from megdask.errors import listing
from megdask.inference.stages import inference_stages
from megdask.numerics.group import subject_mean
from megdask.numerics.rsa import unexplained
from megdask.numerics.rsa.geometry import untestable
from megdask.numerics.rsa.mantel import BATCH, mantel_null
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.rsa import RsaSpec

_CURVES = 4  # of each other model


def mantel_stages(
    spec: RsaSpec, labels: xr.Dataset, comparison: Comparison, reader: RdmReader
) -> list[Stage]:
    dims, stages = ("model", *reader.dims), []
    if spec.permutations:
        null = Variable(("permutation", *dims), "The Mantel null: the models' stimuli are permuted.")
        compute = partial(_permute, comparison, reader)
        stages.append(reader.stage("permute", {"null": null}, compute, partial(_mantel_cost, comparison)))
    return [*stages, *inference_stages(spec, labels, dims, 0.0)]


def _permute(comparison: Comparison, reader: RdmReader, workspace: Workspace, region: Region) -> Arrays:
    orders = comparison.orders(region["permutation"])
    permute = partial(mantel_null, models=comparison.models, permutations=orders, method=comparison.method)
    return {"null": for_each_rdm(permute, reader.load(workspace, region))}


def _mantel_cost(comparison: Comparison, block: Mapping[str, int], rdms: int) -> Cost:
    permuted, pairs = block["permutation"] * block["model"], block["pair"]
    ranking = RANKING_SECONDS * (rdms + block["model"])
    seconds = pairs * (ranking + permuted * (1e-9 + comparison.product_seconds * rdms))
    return Cost(seconds, 16 * BATCH + 24 * pairs * (rdms + 2) + 12 * rdms * permuted)


def partial_stages(
    spec: RsaSpec, labels: xr.Dataset, comparison: Comparison, reader: RdmReader
) -> list[Stage]:
    """`null` and the p-values refer to `partial_statistic`."""
    dims, linear = ("model", *reader.dims), reader.source.linear()
    test = partial(_test_given_others, comparison)
    if linear is None:
        test = partial(_no_test, comparison)
    elif linear is not reader.source:
        reader = replace(reader, source=linear, stored=())
    statistic = Variable(dims, "What `null` and the p-values of `partial` refer to.")
    null = Variable(("permutation", *dims), "The null of `partial_statistic`: the stimuli are permuted.")
    stages = [
        reader.stage(
            "partial statistic", {"partial_statistic": statistic}, partial(test, reader), _whitening_cost
        )
    ]
    if spec.permutations:
        stages.append(reader.stage("permute", {"null": null}, partial(test, reader), _partial_null_cost))
    by_subject, *group = inference_stages(spec, labels, dims, 0.0, observed="partial_statistic")
    return [*stages, by_subject, *map(_with_mean_score, group)]


def partial_notes(spec: RsaSpec, models: np.ndarray, reader: RdmReader) -> list[str]:
    """Why p is NaN, where it is."""
    if reader.source.linear() is None:
        return [
            "'partial' has no p-values here: its test needs distances that are linear in the geometry. If "
            "the RDMs hold such, say 'distance: euclidean' or 'distance: crossnobis'."
        ]
    if not (names := np.array(list(spec.models))[untestable(models)]).size:
        return []
    return [
        f"'partial' has no p-values for {listing(names)}: a curve of the other models could pass for such a "
        "model, or there are too few stimuli for so many models."
    ]


def _test_given_others(
    comparison: Comparison, reader: RdmReader, workspace: Workspace, region: Region
) -> Arrays:
    rdms, models = reader.load(workspace, region), comparison.models
    if "permutation" not in region:
        return {
            "partial_statistic": for_each_rdm(partial(unexplained.partial_statistics, models=models), rdms)
        }
    orders = comparison.orders(region["permutation"])
    return {"null": for_each_rdm(partial(unexplained.partial_null, models=models, permutations=orders), rdms)}


def _no_test(comparison: Comparison, reader: RdmReader, _: Workspace, region: Region) -> Arrays:
    lengths = {"model": len(comparison.models)} | {dim: at.stop - at.start for dim, at in region.items()}
    name, first = ("null", ("permutation",)) if "permutation" in region else ("partial_statistic", ())
    return {name: np.full([lengths[dim] for dim in (*first, "model", *reader.dims)], np.nan, np.float32)}


def _whitening_cost(block: Mapping[str, int], rdms: int) -> Cost:
    models, entries = block["model"], 2 * block["pair"]
    terms, product = _CURVES * (models - 1) + 2, 4e-11 * entries**1.5
    step = 1e-4 + 1e-7 * entries + product * (15 + 2 * terms) + 4e-11 * entries * terms**2
    seconds = models * (unexplained.STEPS * rdms * step + 10 * product + 2e-8 * terms * entries)
    return Cost(seconds, 80 * unexplained.BATCH + 8 * entries * (2.5 * terms + 16))


def _partial_null_cost(block: Mapping[str, int], rdms: int) -> Cost:
    whitening, values = _whitening_cost(block, rdms), block["permutation"] * block["model"] * (rdms + 8)
    return Cost(whitening.seconds + 3e-10 * values * block["pair"], whitening.memory + 12 * values)


def _with_mean_score(group: Stage) -> Stage:
    """The group's test, with `group_score` the mean of `score` and not of what is tested."""
    return replace(group, compute=partial(_add_mean_score, group.compute), reads=(*group.reads, "score"))


def _add_mean_score(test: Callable, workspace: Workspace, region: Region) -> Arrays:
    by_subject = workspace.read("score", region).swapaxes(0, 1)
    return {**test(workspace, region), "group_score": subject_mean(by_subject)}
