"""Products between stimuli, from which those of their sums over any subset of repetitions follow.

A term is one repetition, or the sum of two. Of r repetitions there are r (r + 1) / 2 terms, so two stimuli
take about half of the r^2 products of their trials.
"""

from functools import lru_cache

import numpy as np

from megdask.numerics.cache_lines import aligned_empty
from megdask.numerics.jit import inline, kernel, part
from megdask.numerics.lane_algebra import four_rows, plus_multiple

_TILE = 4  # stimuli: the sums of 4 x 4 pairs stay in registers
_LINE = 16  # features: a vector of float32


def term_weights(subsets: np.ndarray, same_repetition: bool) -> np.ndarray:
    """(repetition, subset) marks -> the (term, subset) weights that give the products of the subsets' sums.

    Without `same_repetition`, the products of two trials of one repetition are left out.
    """
    first, second = np.triu_indices(len(subsets))
    weights = subsets[first] * subsets[second]
    # A repetition is in a term with each of the others, and each of those holds its product with itself.
    weights[first == second] *= same_repetition - (subsets.sum(0) - 1)
    return weights


@lru_cache(maxsize=1)  # all subjects share it
def tile_places(stimuli: int) -> np.ndarray:
    """(tile, entry): where `term_products` puts each product. Those that nobody needs share a last place."""
    side, needed = stimuli + -stimuli % _TILE, stimuli * (stimuli + 1) // 2
    places = np.full((side, side), needed, np.uint32)
    places[np.diag_indices(stimuli)] = np.arange(stimuli)
    places[np.triu_indices(stimuli, 1)] = np.arange(stimuli, needed)
    tiles = places.reshape(side // _TILE, _TILE, side // _TILE, _TILE).swapaxes(1, 2)
    return tiles[np.triu_indices(len(tiles))].reshape(-1, _TILE**2)


@kernel
def padded_rows(repetitions: int, stimuli: int, features: int, dtype: np.dtype) -> np.ndarray:
    """Room for (repetition, stimulus, feature), filled up with zeros to whole, aligned vectors."""
    rows = aligned_empty(repetitions * stimuli, features + -features % _LINE, dtype).reshape(
        repetitions, stimuli, -1
    )
    rows[:, :, features:] = 0
    return rows


@kernel
def term_products(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(term, product) from `padded_rows`: each stimulus with itself, then each pair, then a spare place."""
    repetitions, stimuli, features = rows.shape
    needed = stimuli * (stimuli + 1) // 2
    products = np.empty((repetitions * (repetitions + 1) // 2, needed + 1), rows.dtype)
    sums, term = padded_rows(1, stimuli, features, rows.dtype)[0], 0
    for first in range(repetitions):
        _multiply(rows[first], places, products[term])
        for second in range(first + 1, repetitions):
            _add(rows[first].ravel(), rows[second].ravel(), sums.ravel())
            _multiply(sums, places, products[term + second - first])
        term += repetitions - first
    return products


@inline
def _add(one: np.ndarray, other: np.ndarray, sums: np.ndarray) -> None:
    for index in range(len(sums)):
        sums[index] = one[index] + other[index]


@part
def _multiply(rows: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    zero, tile = rows.dtype.type(0), 0
    for top in range(0, len(rows), _TILE):
        for left in range(top, len(rows), _TILE):
            a = b = c = d = (zero, zero, zero, zero)
            for feature in range(rows.shape[1]):
                down, across = four_rows(rows, top, feature), four_rows(rows, left, feature)
                a, b = plus_multiple(a, down[0], across), plus_multiple(b, down[1], across)
                c, d = plus_multiple(c, down[2], across), plus_multiple(d, down[3], across)
            at = places[tile]
            out[at[0]], out[at[1]], out[at[2]], out[at[3]] = a
            out[at[4]], out[at[5]], out[at[6]], out[at[7]] = b
            out[at[8]], out[at[9]], out[at[10]], out[at[11]] = c
            out[at[12]], out[at[13]], out[at[14]], out[at[15]] = d
            tile += 1
