"""The float32 Gram matrix of a few hundred samples, for which BLAS spends much of its time on copies."""

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.lane_algebra import shared_product
from megdask.numerics.lanes import WIDTH, aligned, as_lanes
from megdask.numerics.transposing import transpose_into

_CACHED = 2**20  # values; beyond them, BLAS's blocks pay


def single_gram(rows: np.ndarray) -> np.ndarray:
    """rows @ rows.T"""
    return _by_strips(rows) if len(rows) >= WIDTH and rows.size <= _CACHED else rows @ rows.T


@kernel
def _by_strips(rows: np.ndarray) -> np.ndarray:
    """The last strip overlaps the one before it."""
    gram = np.empty((len(rows), len(rows)), np.float32)
    room, products = aligned(1, rows.shape[1])[0], aligned(1, len(rows))[0]
    for start in range(0, len(rows), WIDTH):
        right = min(start + WIDTH, len(rows))
        left = right - WIDTH
        transpose_into(rows[left:right], room)
        shared_product(rows[:right], as_lanes(room), as_lanes(products))
        for i in range(right):
            target = gram[i, left:]
            for place in range(WIDTH):
                target[place] = products[i, place]
        transpose_into(products[:right], gram[left:right])
    return gram
