"""The one loop over cells. A cell is one position along each of some dimensions: a subject's ROI, say."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from megdask.numerics.pace import paced
from megdask.plan.stages import Region, Variable, Workspace, fill_value, lengths_of


def each_cell(region: Region, dims: Iterable[str]) -> Iterator[dict[str, slice]]:
    """The parts of a region that have length one along `dims`. The last of those runs fastest."""
    dims = tuple(dims)
    ranges = [range(region[dim].start, region[dim].stop) for dim in dims]
    for positions in paced(itertools.product(*ranges), math.prod(map(len, ranges))):
        yield {**region, **{dim: slice(at, at + 1) for dim, at in zip(dims, positions, strict=True)}}


def frequency_of(cell: Region) -> int | None:
    """The position of a cell's frequency; None where there are none, or they are joined."""
    return cell["frequency"].start if "frequency" in cell else None


@dataclass(frozen=True)
class CellByCell:
    """A stage's `compute`, made from that of one cell.

    `compute` gives each variable without the axes of `dims`. Where a part is shorter than `sizes` says, as
    for a subject with fewer samples than another, the rest is NaN. So is a cell that gives None, for which
    `sizes` must be complete. `whole` names dimensions that the stage does not cut, but that `compute` wants
    to find in its region.
    """

    compute: Callable[[Workspace, Region], Mapping[str, Any] | None]
    dims: tuple[str, ...]
    writes: Mapping[str, Variable]
    sizes: Mapping[str, int] = field(default_factory=dict)
    whole: tuple[str, ...] = ()

    def __call__(self, workspace: Workspace, region: Region) -> dict[str, np.ndarray]:
        region = {**{dim: slice(0, self.sizes[dim]) for dim in self.whole}, **region}
        lengths = {**self.sizes, **lengths_of(region)}
        arrays: dict[str, np.ndarray] = {}
        for cell, parts in self._computed(workspace, each_cell(region, self.dims)):
            if parts is None:
                continue
            positions = {dim: cell[dim].start - region[dim].start for dim in self.dims}
            for name, variable in self.writes.items():
                inner_dims = [dim for dim in variable.dims if dim not in positions]
                inner = dict(zip(inner_dims, np.shape(parts[name]), strict=True))
                if name not in arrays:
                    arrays[name] = _blank(variable, inner | lengths)
                index = [positions[dim] if dim in positions else slice(inner[dim]) for dim in variable.dims]
                arrays[name][*index] = parts[name]
        return arrays or {name: _blank(variable, lengths) for name, variable in self.writes.items()}

    def _computed(self, workspace: Workspace, cells: Iterable[Region]) -> Iterable[tuple[Region, Any]]:
        return ((cell, self.compute(workspace, cell)) for cell in cells)


@dataclass(frozen=True)
class CellsTogether(CellByCell):
    """The same, where `compute` takes a list of cells and yields each with its parts, in any order."""

    compute: Callable[[Workspace, Any], Any]

    def _computed(self, workspace: Workspace, cells: Iterable[Region]) -> Iterable[tuple[Region, Any]]:
        return self.compute(workspace, list(cells))


def _blank(variable: Variable, lengths: Mapping[str, int]) -> np.ndarray:
    return np.full([lengths[dim] for dim in variable.dims], fill_value(variable.dtype), variable.dtype)
