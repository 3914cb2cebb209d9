"""Kernels for ranks and for Kendall's tau."""

import numpy as np

from megdask.numerics.jit import kernel


@kernel
def rank(rows: np.ndarray, order: np.ndarray, dense: bool) -> np.ndarray:
    """Each row's mid-ranks less their mean, or if `dense` its levels 0, 1, ...; `order` sorts the rows."""
    ranks, size = np.empty(rows.shape), rows.shape[1]
    for row in range(len(rows)):
        values, places, start, level = rows[row], order[row], 0, 0
        for stop in range(1, size + 1):
            if stop == size or values[places[stop]] != values[places[start]]:
                for tied in range(start, stop):
                    ranks[row, places[tied]] = level if dense else (start + stop - size) / 2
                start, level = stop, level + 1
    return ranks


def untied(levels: np.ndarray) -> np.ndarray:
    """For each row of levels, the number of pairs of entries that differ."""
    return np.array([(len(row) ** 2 - np.square(np.bincount(row)).sum()) / 2 for row in levels])


@kernel
def concordance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Concordant less discordant pairs, for every row of levels in `first` with every row in `second`.

    Entries are visited in the order of `first`. A binary tree counts the levels of `second` seen so far, so
    an entry costs one step per bit, and a categorical model only one or two.
    """
    excess = np.empty((len(first), len(second)))
    depths = [int(np.ceil(np.log2(row.max() + 1))) for row in second]
    seen = np.empty(2 << max(depths), np.int32)
    for a in range(len(first)):
        order, ends = _sort_levels(first[a])
        for b in range(len(second)):
            seen[: 2 << depths[b]] = 0
            excess[a, b] = _walk(second[b], order, ends, depths[b], seen)
    return excess


@kernel
def _sort_levels(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the order, and where in it each level ends."""
    ends = np.cumsum(np.bincount(levels))
    order, free = np.empty(len(levels), np.uint32), ends.copy()
    for entry in range(len(levels)):
        free[levels[entry]] -= 1
        order[free[levels[entry]]] = entry
    return order, ends


@kernel
def _walk(levels: np.ndarray, order: np.ndarray, ends: np.ndarray, depth: int, seen: np.ndarray) -> int:
    excess, start = 0, 0
    for end in ends:
        for place in range(start, end):
            node = (1 << depth) + levels[order[place]]
            for _ in range(depth):  # a right child's sibling holds lower levels, a left child's higher
                excess += (2 * (node & 1) - 1) * seen[np.uint64(node ^ 1)]
                node >>= 1
        for place in range(start, end):  # entries tied in `first` do not count each other
            node = (1 << depth) + levels[order[place]]
            for _ in range(depth):
                seen[np.uint64(node)] += 1
                node >>= 1
        start = end
    return excess
