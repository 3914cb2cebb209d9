"""Permutation tests on one family of cells, whose null arrives in pieces.

Whatever is estimated from the null (a cell's centre, spread and rounding tolerance) pools it with the
observed map. All maps are then treated alike, which keeps every test exact.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from megdask.numerics.jit import kernel

TIE = 4e-6  # float32 values this close, relative to their scale, differ by rounding alone
Z_TIE = 1e-4  # z magnifies that rounding by the ratio of the scores to their spread

Tile = tuple[slice, ...]
"""A range of permutations, then a range along each axis of the cells."""
Pieces = Callable[[], Iterable[tuple[Tile, np.ndarray]]]
"""Yields the null in tiles that hold whole maps."""
Enhance = Callable[[np.ndarray], np.ndarray]
"""Gives each cell of some whole maps of z a statistic that draws on its neighbours."""


class Moments(NamedTuple):
    """Each cell's null. All but `chance` include the observed value. NaN where any value is not finite."""

    chance: np.ndarray
    centre: np.ndarray
    precision: np.ndarray
    tolerance: np.ndarray

    def z(self, values: np.ndarray, cells: Tile | slice = slice(None)) -> np.ndarray:
        z = values - self.centre[cells]
        return np.multiply(z, self.precision[cells], out=z)


def permutation_test(
    observed: np.ndarray, pieces: Pieces, permutations: int, enhancers: Mapping[str, Enhance]
) -> dict[str, np.ndarray]:
    """`chance`, `p`, `p_fdr` and `p_max`, in two passes over the null.

    Each enhancer adds its family-wise `p_<name>`, and the observed statistic under its own name.
    """
    null = _moments(observed, pieces, permutations)
    testable = np.isfinite(null.chance)
    bar = np.where(testable, observed - null.tolerance, np.nan)
    counts = np.ones(observed.shape, np.int64)
    maxima = {name: np.full(permutations, -np.inf) for name in ("max", *enhancers)}
    for tile, piece in pieces():
        drawn, cells = tile[0], tile[1:]
        counts[cells] += (piece >= bar[cells]).sum(axis=0, dtype=np.int32)
        _raise(maxima["max"][drawn], piece if testable.all() else np.where(testable[cells], piece, -np.inf))
        for name, enhance in enhancers.items():
            _raise(maxima[name][drawn], enhance(null.z(piece, cells)))
    enhanced = {name: enhance(null.z(observed)) for name, enhance in enhancers.items()}
    bars = {"max": bar} | {name: values * (1 - Z_TIE) for name, values in enhanced.items()}
    found = {"p": counts, "p_fdr": benjamini_hochberg(counts, testable)}
    found |= {f"p_{name}": 1 + reaching(maxima[name], values) for name, values in bars.items()}
    results = {name: count / (permutations + 1) for name, count in found.items()} | enhanced
    return {"chance": null.chance} | {
        name: np.where(testable, values, np.nan) for name, values in results.items()
    }


def _moments(observed: np.ndarray, pieces: Pieces, permutations: int) -> Moments:
    sums = np.zeros((2, *observed.shape))
    for tile, piece in pieces():
        origin = observed[tile[1:]]
        part = _power_sums(piece.reshape(len(piece), -1), origin.ravel())
        sums[:, *tile[1:]] += part.reshape(2, *origin.shape)
    sums[:, ~np.isfinite(sums[1])] = np.nan
    shift, square = sums / (permutations + 1)
    centre, spread = observed + shift, np.sqrt(np.maximum(square - shift**2, 0))
    tolerance = TIE * np.hypot(centre, spread)
    precision = 1 / np.where(spread > tolerance, spread, np.inf)
    chance = observed + sums[0] / permutations
    return Moments(*(value.astype(np.float32) for value in (chance, centre, precision, tolerance)))


@kernel
def _power_sums(piece: np.ndarray, origin: np.ndarray) -> np.ndarray:
    sums = np.zeros((2, len(origin)))
    for values in piece:
        for cell in range(len(origin)):
            deviation = np.float64(values[cell]) - origin[cell]
            sums[0, cell] += deviation
            sums[1, cell] += deviation * deviation
    return sums


def _raise(maxima: np.ndarray, piece: np.ndarray) -> None:
    np.maximum(maxima, piece.reshape(len(piece), -1).max(axis=1), out=maxima)


def reaching(maxima: np.ndarray, bar: np.ndarray) -> np.ndarray:
    """How many maps reach each cell's bar somewhere."""
    return len(maxima) - np.searchsorted(np.sort(maxima), bar)


def benjamini_hochberg(counts: np.ndarray, testable: np.ndarray) -> np.ndarray:
    """Adjust the numerators of p, so that a p of exactly alpha is not lost to rounding."""
    distinct, inverse, cells = np.unique(counts[testable], return_inverse=True, return_counts=True)
    scaled = distinct * cells.sum() / np.cumsum(cells)
    adjusted = np.full(counts.shape, np.nan)
    adjusted[testable] = np.minimum.accumulate(scaled[::-1])[::-1][inverse]
    return adjusted
