"""Kernels for ranks and for Kendall's tau."""

import numpy as np

from megdask.numerics.jit import kernel

_POSITION_BITS = 32
_POSITION = 2**_POSITION_BITS - 1
_MAGNITUDE = 2**31 - 1  # the bits of a float32 without its sign


def sort_keys(rows: np.ndarray) -> np.ndarray:
    """Each row's entries in rising order, as integers: a level that ties share, above the entry's position.

    A float32 is its own level. Sorting such keys is three times as fast as `argsort`.
    """
    if rows.dtype != np.float32:
        return _keys_from_order(rows, np.argsort(rows))
    keys = _keys_from_bits(rows.view(np.int32))
    keys.sort()
    return keys


@kernel
def _keys_from_bits(bits: np.ndarray) -> np.ndarray:
    keys = np.empty(bits.shape, np.int64)
    for row in range(len(bits)):
        for position in range(bits.shape[1]):
            value = np.int64(bits[row, position])
            level = value if value >= 0 else -(value & _MAGNITUDE)
            keys[row, position] = (level << _POSITION_BITS) | position
    return keys


@kernel
def _keys_from_order(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Overwrites `order`."""
    for row in range(len(rows)):
        values, keys, level = rows[row], order[row], 0
        previous = values[keys[0]]
        for place in range(len(keys)):
            value = values[keys[place]]
            level += value != previous
            keys[place] |= level << _POSITION_BITS
            previous = value
    return order


@kernel
def rank(sorted_keys: np.ndarray, dense: bool) -> np.ndarray:
    """Each row's mid-ranks less their mean, or if `dense` its levels 0, 1, ..."""
    ranks, size = np.empty(sorted_keys.shape), sorted_keys.shape[1]
    for row in range(len(ranks)):
        keys, ranked, start, level = sorted_keys[row], ranks[row], 0, 0
        for stop in range(1, size + 1):
            if stop < size and keys[stop] >> _POSITION_BITS == keys[start] >> _POSITION_BITS:
                continue
            value = level if dense else (start + stop - size) / 2
            ranked[keys[start] & _POSITION] = value
            if stop > start + 1:
                for tied in range(start + 1, stop):
                    ranked[keys[tied] & _POSITION] = value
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
