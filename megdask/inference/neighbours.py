"""Which cells of a family a cluster may join."""

from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from megdask.numerics.clusters import Neighbours
from megdask.plan.axes import axis, neighbour_dims


def find_neighbours(labels: xr.Dataset | xr.DataArray, dims: Iterable[Hashable]) -> Neighbours:
    """Of the maps of an array with these dimensions, in which those that have neighbours come last.

    Neighbours differ along one axis only, as in MNE's `combine_adjacency`.
    """
    linked_dims = list(neighbour_dims(dims))
    grid: list[int] = []
    while linked_dims and len(grid) < 2 and axis(linked_dims[-1]).neighbours == "in order":
        grid.insert(0, labels.sizes[linked_dims.pop()])
    rows, columns = [1, 1, *grid][-2:]
    nodes = np.arange(np.prod([labels.sizes[dim] for dim in linked_dims], dtype=int))
    nodes = nodes.reshape([labels.sizes[dim] for dim in linked_dims])
    links = [np.empty((2, 0), int)]
    for position, dim in enumerate(linked_dims):
        ends = np.moveaxis(nodes, position, 0)[axis(dim).links(labels).T].reshape(2, -1)
        links += [ends, ends[::-1]]
    starts, stops = np.unique(np.concatenate(links, axis=1), axis=1)
    return Neighbours(np.searchsorted(starts, np.arange(nodes.size + 1)), stops.copy(), rows, columns)
