"""Cutting a null into tiles of bounded size that follow its chunks."""

import math
from collections.abc import Iterator, Mapping
from itertools import product

from megdask.numerics.pace import paced
from megdask.plan.stages import Region, lengths_of

BATCH = 2**24  # values of the null in memory at once


def tiles(region: Region, chunks: Mapping[str, int], cut: tuple[str, ...]) -> Iterator[dict[str, slice]]:
    """Cover a region, cutting the dimensions `cut` in turn: between chunks, and only then through them."""
    steps = lengths_of(region)
    cut = tuple(dim for dim in cut if dim in region)
    for dim, unit in [(dim, chunks.get(dim, 1)) for dim in cut] + [(dim, 1) for dim in reversed(cut)]:
        fitting = BATCH * steps[dim] // math.prod(steps.values())
        if fitting < steps[dim]:
            steps[dim] = min(steps[dim], max(unit, fitting - fitting % unit))
    ranges = [range(part.start, part.stop, steps[dim]) for dim, part in region.items()]
    for starts in paced(product(*ranges), math.prod(map(len, ranges))):
        yield {
            dim: slice(start, min(start + steps[dim], part.stop))
            for (dim, part), start in zip(region.items(), starts, strict=True)
        }


def within(outer: Region, inner: Region) -> tuple[slice, ...]:
    """Where `inner` lies in an array that holds `outer`."""
    return tuple(slice(inner[dim].start - at.start, inner[dim].stop - at.start) for dim, at in outer.items())
