"""The sentences that say what was tested: the null, the correction and the group's test."""

from collections.abc import Iterator

import xarray as xr

from megdask.numerics.clusters import TFCE_STEP, THRESHOLD
from megdask.plan.axes import family_dims, neighbour_dims
from megdask.report.materials import listed
from megdask.results.caveats import group_caveat, has_group_test, span_caveat
from megdask.spec.analysis import AnalysisSpec

_CORRECTIONS = {
    "fdr": "the false discovery rate (Benjamini and Hochberg)",
    "max": "the maximum statistic",
    "cluster": "cluster mass",
    "tfce": "threshold-free cluster enhancement",
}


def statistics(spec: AnalysisSpec, result: xr.Dataset) -> Iterator[str]:
    if not spec.permutations:
        yield "There was no permutation test; chance is the score to expect against unrelated labels."
        return
    yield from _null(spec, result)
    dims = result.score.dims if "score" in result else ()
    yield from correction(spec.correction, spec.alpha, dims, "z", f"above {THRESHOLD:.3f}")
    if spec.correction in ("cluster", "tfce"):
        yield "A cell's z is its score standardised by its permutations."
    yield from span_caveat(result)
    if getattr(spec, "subject_folds", False):
        yield "A significant window also had every subject fold above chance."
    if has_group_test(result):
        yield from _group_test(result)


def correction(name: str, alpha: float, dims: tuple, statistic: str, threshold: str) -> Iterator[str]:
    """`threshold` says which values of the `statistic` form clusters."""
    family = f" over {listed(_words(family_dims(dims)))}" if family_dims(dims) else ""
    yield f"The p-values were corrected{family} by {_CORRECTIONS[name]}, at a level of {alpha:g}."
    along = f" along {listed(_words(neighbour_dims(dims)))}" if neighbour_dims(dims) else ""
    if name == "cluster":
        yield (
            f"The cluster-forming threshold was {statistic} {threshold} (p = 0.05); a cluster joined "
            f"neighbours{along}, and its mass is its sum of {statistic}."
        )
    if name == "tfce":
        yield f"The enhancement of {statistic}{along} used E = 0.5, H = 2 and steps of {TFCE_STEP:g}."


def _words(dims: tuple[str, ...]) -> list[str]:
    names = {"roi": "ROI", "n_states": "number of states", "pair": "pair of classes"}
    return [names.get(dim, dim.replace("_", " ")) for dim in dims]


def _null(spec: AnalysisSpec, result: xr.Dataset) -> Iterator[str]:
    what = "the stimuli (Mantel test)" if spec.kind == "rsa" else "the labels"
    within = f" within {spec.permute_within}" if spec.permute_within else ""
    draws = f"{spec.permutations:,} permutations of {what}{within}"
    yield f"P-values are one-sided, and come from {draws} (seed {spec.seed})."
    if "null" in result.attrs:
        yield result.attrs["null"]


def _group_test(result: xr.Dataset) -> Iterator[str]:
    yield f"The group test is on the mean score of {result.sizes['subject']} subjects."
    yield from group_caveat(result) or [
        "So that the subjects must agree, each of its p-values was raised to the permutation p of their t."
    ]
