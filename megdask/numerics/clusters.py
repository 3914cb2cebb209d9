"""Clusters of neighbouring cells: their mass, and threshold-free cluster enhancement (TFCE).

Each function takes an array whose last axes make up whole maps, and gives each cell a value.
"""

from typing import NamedTuple

import numpy as np

from megdask.numerics.jit import inline, kernel

THRESHOLD = 1.6448536269514722  # the upper 5% of a normal null
TFCE_STEP = 0.2


class Neighbours(NamedTuple):
    """A map is (node, row, column). Neighbours share a side, or lie at one row and column of linked nodes.

    Node i is linked to `linked[first[i] : first[i + 1]]`. A time course is one node with one row.
    """

    first: np.ndarray
    linked: np.ndarray
    rows: int
    columns: int

    @property
    def cells(self) -> int:
        return (len(self.first) - 1) * self.rows * self.columns


def _flat(maps: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    return np.ascontiguousarray(maps).reshape(-1, neighbours.cells)


def cluster_mass(maps: np.ndarray, neighbours: Neighbours, threshold: float = THRESHOLD) -> np.ndarray:
    """The sum over each cell's cluster of cells above the threshold; zero outside clusters."""
    return _masses(_flat(maps, neighbours), neighbours, threshold).reshape(maps.shape)


def heaviest_mass(
    maps: np.ndarray, neighbours: Neighbours, threshold: float, signs: tuple[int, ...]
) -> np.ndarray:
    """Each map's largest `cluster_mass`, over the map times each sign. It is all that a null needs."""
    return _heaviest(
        _flat(maps, neighbours), neighbours, maps.dtype.type(threshold), np.array(signs, maps.dtype)
    )


def tfce(maps: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """The sum of sqrt(extent) * height^2 * step over the heights step, 2 step, ... below each finite cell."""
    return _enhanced(_flat(maps, neighbours), neighbours).reshape(maps.shape)


def cluster_numbers(inside: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """A number for each cluster of true cells, of its own across all maps; -1 outside clusters."""
    numbers = np.full(_flat(inside, neighbours).shape, -1)
    for index, mask in enumerate(_flat(inside, neighbours)):
        cells = np.flatnonzero(mask)
        roots = _tree(cells, neighbours)
        while (roots != roots[roots]).any():
            roots = roots[roots]
        numbers[index, cells] = index * neighbours.cells + cells[roots]
    return numbers.reshape(inside.shape)


@kernel
def _masses(maps: np.ndarray, neighbours: Neighbours, threshold: float) -> np.ndarray:
    masses = np.zeros(maps.shape, np.float32)
    for m in range(len(maps)):
        z, mass = maps[m], masses[m]
        cells = np.flatnonzero(z > threshold)
        parent = _tree(cells, neighbours)
        total = z[cells].astype(np.float64)
        for i in range(len(cells)):
            if parent[i] != i:
                total[parent[i]] += total[i]
        for i in range(len(cells) - 1, -1, -1):
            mass[cells[i]] = total[i] = total[parent[i]]
    return masses


@kernel
def _heaviest(maps: np.ndarray, neighbours: Neighbours, threshold: float, signs: np.ndarray) -> np.ndarray:
    heaviest = np.zeros(len(maps))
    flags = np.zeros(-(-maps.shape[1] // 8) * 8, np.uint8)
    found = np.empty(len(flags), np.int64)
    for m in range(len(maps)):
        z = maps[m]
        for sign in signs:
            for cell in range(len(z)):
                flags[cell] = sign * z[cell] > threshold
            cells = found[: _list_flagged(flags, found)]
            parent, total = _tree(cells, neighbours), np.zeros(len(cells))
            for i in range(len(cells)):
                total[i] += sign * z[cells[i]]
                if parent[i] != i:
                    total[parent[i]] += total[i]
                heaviest[m] = max(heaviest[m], total[i])
    return heaviest


@inline
def _list_flagged(flags: np.ndarray, found: np.ndarray) -> int:
    """Put the flags' positions in `found`, and count them. Most are off, so eight are passed over at once."""
    count, words = 0, flags.view(np.uint64)
    for word in range(len(words)):
        if words[word]:
            for cell in range(8 * word, 8 * word + 8):
                found[count] = cell
                count += flags[cell]
    return count


@kernel
def _enhanced(maps: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    enhanced = np.zeros(maps.shape, np.float32)
    for m in range(len(maps)):
        z, out = maps[m], enhanced[m]
        cells, level = _from_the_top(z)
        parent = _tree(cells, neighbours)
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
    return enhanced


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
def _tree(cells: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """Add the cells in turn, each becoming the parent of the clusters that it touches.

    Parents are positions in `cells`, and come after their children. A cluster's last cell is its own parent.
    """
    first, linked, rows, columns = neighbours
    sheet = rows * columns
    position = np.full((len(first) - 1) * sheet, -1, np.int32)
    parent, shortcut = np.arange(len(cells)), np.arange(len(cells))
    for i, cell in enumerate(cells):
        # Unsigned division is the quicker.
        node = np.int64(np.uint32(cell) // np.uint32(sheet))
        within = cell - node * sheet
        column = np.int64(np.uint32(within) % np.uint32(columns))
        left, right = cell - 1 if column else -1, cell + 1 if column + 1 < columns else -1
        above = cell - columns if within >= columns else -1
        below = cell + columns if within + columns < sheet else -1
        for neighbour in (left, right, above, below):
            if neighbour >= 0 and position[neighbour] >= 0:
                _adopt(position[neighbour], i, parent, shortcut)
        for link in range(first[node], first[node + 1]):
            if position[linked[link] * sheet + within] >= 0:
                _adopt(position[linked[link] * sheet + within], i, parent, shortcut)
        position[cell] = i
    return parent


@inline
def _adopt(member: int, newcomer: int, parent: np.ndarray, shortcut: np.ndarray) -> None:
    """Make the newcomer the parent of a member's cluster."""
    root = np.int64(member)
    while shortcut[root] != root:
        shortcut[root] = shortcut[shortcut[root]]
        root = shortcut[root]
    parent[root] = shortcut[root] = newcomer
