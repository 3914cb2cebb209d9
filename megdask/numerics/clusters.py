"""Cluster mass and threshold-free cluster enhancement (TFCE) of z maps.

Both take (map, row, column) and give each cell a value. Cells that share a side are neighbours, and a time
course is a map of one row.
"""

import numpy as np

from megdask.numerics.jit import kernel

THRESHOLD = 1.6448536269514722  # the upper 5% of a normal null
TFCE_STEP = 0.2


@kernel
def cluster_mass(maps: np.ndarray) -> np.ndarray:
    """The sum over each cell's cluster of cells above `THRESHOLD`; zero outside clusters."""
    masses = np.zeros((len(maps), maps[0].size), np.float32)
    for m in range(len(maps)):
        z, mass = maps[m].ravel(), masses[m]
        cells = np.flatnonzero(z > THRESHOLD)
        parent = _tree(cells, z.size, maps.shape[2])
        total = z[cells].astype(np.float64)
        for i in range(len(cells)):
            if parent[i] != i:
                total[parent[i]] += total[i]
        for i in range(len(cells) - 1, -1, -1):
            mass[cells[i]] = total[i] = total[parent[i]]
    return masses.reshape(maps.shape)


@kernel
def tfce(maps: np.ndarray) -> np.ndarray:
    """The sum of sqrt(extent) * height^2 * step over the heights step, 2 step, ... below each cell."""
    enhanced = np.zeros((len(maps), maps[0].size), np.float32)
    for m in range(len(maps)):
        z, out = maps[m].ravel(), enhanced[m]
        cells, level = _from_the_top(z)
        parent = _tree(cells, z.size, maps.shape[2])
        extent = np.ones(len(cells))
        for i in range(len(cells)):
            if parent[i] != i:
                extent[parent[i]] += extent[i]
        # A cell's cluster has one extent at all levels down to its parent's; below, the parent's sum applies.
        weight = level * (level + 1.0) * (2.0 * level + 1.0) * (TFCE_STEP**3 / 6)
        total = np.zeros(len(cells))
        for i in range(len(cells) - 1, -1, -1):
            below = weight[parent[i]] if parent[i] != i else 0.0
            out[cells[i]] = total[i] = total[parent[i]] + np.sqrt(extent[i]) * (weight[i] - below)
    return enhanced.reshape(maps.shape)


@kernel
def _from_the_top(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells above the first height and how many heights each exceeds, most first (a counting sort)."""
    cells = np.flatnonzero(z > TFCE_STEP)
    level = np.ceil(z[cells] / TFCE_STEP).astype(np.int64) - 1
    slot = len(cells) - np.cumsum(np.bincount(level))
    order = np.empty_like(cells)
    for i in range(len(cells)):
        order[slot[level[i]]] = i
        slot[level[i]] += 1
    return cells[order], level[order]


@kernel
def _tree(cells: np.ndarray, size: int, columns: int) -> np.ndarray:
    """Add the cells in turn, each becoming the parent of the clusters that it touches.

    Parents are positions in `cells`, and come after their children. A cluster's last cell is its own parent.
    """
    position = np.full(size, -1, np.int32)
    parent, shortcut = np.arange(len(cells)), np.arange(len(cells))
    for i, cell in enumerate(cells):
        column = np.uint32(cell) % np.uint32(columns)
        left, right = cell - 1 if column else -1, cell + 1 if column + 1 < columns else -1
        for neighbour in (left, right, cell - columns, cell + columns):
            if 0 <= neighbour < size and position[neighbour] >= 0:
                root = position[neighbour]
                while shortcut[root] != root:
                    shortcut[root] = shortcut[shortcut[root]]
                    root = shortcut[root]
                parent[root] = shortcut[root] = i
        position[cell] = i
    return parent
