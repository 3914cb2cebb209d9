"""The sentences that describe a contrast."""

import math
from collections.abc import Iterator

import xarray as xr

from megdask.errors import counted
from megdask.numerics.bayes import SCALE
from megdask.report.materials import listed
from megdask.report.methods.statistics import correction
from megdask.results.caveats import span_caveat
from megdask.spec.contrast import ContrastSpec

_TAILS = {
    "both": "two-sided",
    "greater": "one-sided, for an effect above zero",
    "less": "one-sided, for an effect below zero",
}


def contrast(spec: ContrastSpec, result: xr.Dataset) -> Iterator[str]:
    if result.attrs.get("simulated"):
        yield "The data were simulated."
    sides = result.attrs["sides"]
    less = f", less that in {sides[1]}" if sides[1:] else ""
    count = result.sizes["subject"]
    yield f"For each of {count} subjects we took the score's distance from chance in {sides[0]}{less}."
    if spec.times and "time" in result.dims:
        yield f"The windows were centred from {float(result.time[0]):.4g} to {float(result.time[-1]):.4g} s."
    yield from _test(spec, result)
    yield from _second_null(spec, result)
    threshold = result.attrs["cluster_threshold"]
    beyond = {
        "both": f"beyond ±{threshold:.3f}",
        "greater": f"above {threshold:.3f}",
        "less": f"below {-threshold:.3f}",
    }
    yield from correction(spec.correction, spec.alpha, result.difference.dims, "t", beyond[spec.tail])
    if spec.tail == "both" and spec.correction in ("cluster", "tfce"):
        yield "Each sign formed its own clusters."
    yield from span_caveat(result)
    source = "Fisher's z" if spec.covariate else "t"
    yield f"The {100 * spec.confidence:g}% intervals come from {source}, for each cell alone."
    yield _bayes(spec)


def _test(spec: ContrastSpec, result: xr.Dataset) -> Iterator[str]:
    if spec.groups is not None:
        sizes = [
            f"{level} ({counted(int((result.group == level).sum()), 'subject')})"
            for level in result.attrs["levels"]
        ]
        yield f"The groups {listed(sizes)} were compared by Welch's t."
        moves = "assignments of the subjects to the groups"
    elif spec.covariate is not None:
        yield f"That was correlated with {result.attrs['covariate']} (Pearson's r, tested by its t)."
        moves = "orders of the subjects"
    else:
        yield "Its mean was tested by a one-sample t."
        moves = "flips of the subjects' signs"
    count = result.attrs["arrangements"]
    draws = (
        f"all {count:,} {moves}"
        if count <= spec.permutations
        else f"{spec.permutations:,} random {moves} (seed {spec.seed})"
    )
    yield f"P-values are {_TAILS[spec.tail]}, and come from {draws}."


def _second_null(spec: ContrastSpec, result: xr.Dataset) -> Iterator[str]:
    if count := result.attrs.get("stored_permutations"):
        yield (
            f"Since the subjects shared stimuli, each was raised to the p of the same t in {count:,} "
            "permutations of the analyses' labels."
        )
    elif spec.groups is not None:
        yield (
            "Where one group was twice the other's size, or their spreads differed, each was raised to the p "
            "from random rotations of each group's residuals."
        )
    elif spec.covariate is None and spec.stimuli == "fixed":
        yield "They speak of these stimuli alone."


def _bayes(spec: ContrastSpec) -> str:
    low, high = spec.effects
    ends = [f"above {low:g}"] * math.isfinite(low) + [f"below {high:g}"] * math.isfinite(high)
    cut = f", cut to standardised effects {listed(ends)}" if ends else ""
    prior = f"a Cauchy prior of scale {SCALE:.3f}{cut}"
    return f"Bayes factors are JZS, with {prior}. They and the intervals take the stimuli as fixed."
