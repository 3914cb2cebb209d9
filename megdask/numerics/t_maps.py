"""P-values of a map of t against maps from its null, in one direction or in both."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from megdask.numerics.clusters import Neighbours, cluster_mass, heaviest_mass, tfce
from megdask.numerics.contrasts import Statistic
from megdask.numerics.jit import kernel
from megdask.numerics.significance import TIE, benjamini_hochberg, reaching
from megdask.numerics.slices import in_steps
from megdask.numerics.welch import Rotations

CLUSTER_FORMING_P = 0.05
_BATCH = 2**19  # values of t that stay in the processor's cache
_DRAWN = 2**14  # arrangements in memory at once
_ZERO = 1e-6  # a t this small is zero but for rounding
_SIGNS = {"both": (1, -1), "greater": (1,), "less": (-1,)}


def cluster_threshold(freedom: int, tail: str) -> float:
    """Rounded as the maps are, so that every kernel puts the same cells above it."""
    return float(np.float32(stdtrit(freedom, 1 - CLUSTER_FORMING_P / len(_SIGNS[tail]))))


class Clustering(NamedTuple):
    """How maps of t are tested. Each sign forms its own clusters, and the heaviest of either counts."""

    neighbours: Neighbours
    threshold: float
    tail: str
    with_tfce: bool

    def masses(self, t: np.ndarray) -> np.ndarray:
        """Of each cell's cluster, with its sign."""
        sides = zip(_SIGNS[self.tail], _sides(t, self.tail), strict=True)
        return np.sum(
            [sign * cluster_mass(side, self.neighbours, self.threshold) for sign, side in sides], axis=0
        )

    def enhanced(self, t: np.ndarray) -> np.ndarray:
        return np.max([tfce(side, self.neighbours) for side in _sides(t, self.tail)], axis=0)

    def maxima(self, maps: np.ndarray) -> dict[str, np.ndarray]:
        """Of each row, which holds several maps where the family spans ROIs or pairs."""
        masses = heaviest_mass(maps, self.neighbours, self.threshold, _SIGNS[self.tail])
        found = {"cluster": masses.reshape(len(maps), -1).max(axis=1)}
        return found | ({"tfce": self.enhanced(maps).max(axis=1)} if self.with_tfce else {})


def rearranged(
    statistic: Statistic, observed: np.ndarray, permutations: int, seed: int
) -> Iterator[np.ndarray]:
    """Maps of t: under every arrangement if there are few, else the observed one and those of random ones."""
    if statistic.arrangements <= permutations:
        return _in_batches(statistic, statistic.every(), observed.size)
    return drawn(statistic, observed, permutations, seed)


def drawn(null: Statistic | Rotations, observed: np.ndarray, draws: int, seed: int) -> Iterator[np.ndarray]:
    yield observed[None]
    for part in in_steps(draws, _DRAWN):
        yield from _in_batches(null, null.draw(seed, range(draws)[part]), observed.size)


def _in_batches(null: Statistic | Rotations, arrangements: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    return (null.t(arrangements[batch]) for batch in in_steps(len(arrangements), max(8, _BATCH // cells)))


def p_values(
    observed: np.ndarray, null: Iterable[np.ndarray], clustering: Clustering
) -> dict[str, np.ndarray]:
    """`p`, `p_fdr`, `p_max`, `p_cluster` and perhaps `p_tfce`. NaN in `observed` marks a cell without a test.

    `null` has batches of flat maps, the observed one among them.
    """
    testable, t = np.isfinite(observed), np.nan_to_num(observed)
    bars = {"max": _lowered(_heights(t, clustering.tail)), "cluster": _lowered(abs(clustering.masses(t)))}
    bars |= {"tfce": _lowered(clustering.enhanced(t))} if clustering.with_tfce else {}
    counts, batches, whole = np.zeros(t.shape, np.int32), [], testable.all()
    for maps in null:
        maps = maps if whole else np.where(testable, maps, 0)
        heights = _heights(maps, clustering.tail)
        _count(heights, bars["max"], counts)
        highest = (heights if whole else heights[:, testable]).max(axis=1)
        batches.append({"max": highest} | clustering.maxima(maps))
    maxima = {name: np.concatenate([batch[name] for batch in batches]) for name in bars}
    found = {"p": counts, "p_fdr": benjamini_hochberg(counts, testable)}
    found |= {f"p_{name}": reaching(maxima[name], bar) for name, bar in bars.items()}
    return {name: np.where(testable, count / len(maxima["max"]), np.nan) for name, count in found.items()}


@kernel
def _count(heights: np.ndarray, bar: np.ndarray, counts: np.ndarray) -> None:
    for row in heights:
        for cell in range(len(bar)):
            counts[cell] += row[cell] >= bar[cell]


def _sides(maps: np.ndarray, tail: str) -> Iterator[np.ndarray]:
    return (maps if sign > 0 else -maps for sign in _SIGNS[tail])


def _heights(t: np.ndarray, tail: str) -> np.ndarray:
    return abs(t) if tail == "both" else next(_sides(t, tail))


def _lowered(heights: np.ndarray) -> np.ndarray:
    """So that a tie counts against the effect, however it was rounded."""
    return heights - TIE * abs(heights) - _ZERO
