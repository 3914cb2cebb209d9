"""The ways in which labels move. Permutation i depends on the seed and on i alone."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from megdask.design.codes import codes
from megdask.numerics.order import agreement, swap_until_alike
from megdask.numerics.resampling import restricted, rotations, shuffles
from megdask.numerics.streams import Seed, Stream, generator

_SWEEPS, _PILOT_SHUFFLES = 30, 64


class Null(Protocol):
    def sources(self, which: range, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(permutation, len(items)): the item whose label each takes, which has the same `presence`."""


@dataclass(frozen=True)
class Shuffles:
    """Units move within `unit_pools`, and items within `item_pools`. `units` has each item's, and rises."""

    units: np.ndarray
    unit_pools: np.ndarray
    item_pools: np.ndarray
    seed: Seed

    def sources(self, which: range, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        return restricted(self.permutations(which), presence, items)

    def permutations(self, which: range) -> np.ndarray:
        """(permutation, item)"""
        moved_units = shuffles(self.unit_pools, (*self.seed, Stream.UNIT_SHUFFLES), which)
        if len(self.units) == len(self.unit_pools):
            return moved_units
        first_items = np.searchsorted(self.units, np.arange(len(self.unit_pools)))
        place_in_unit = np.arange(len(self.units)) - first_items[self.units]
        moved = first_items[moved_units][:, self.units] + place_in_unit
        return np.take_along_axis(
            shuffles(self.item_pools, (*self.seed, Stream.ITEM_SHUFFLES), which), moved, 1
        )


@dataclass(frozen=True)
class Rotations:
    """Each piece of the recording is shifted circularly, and may be reversed. Items are in recorded order.

    That keeps its class counts, its runs and its autocorrelation. Labels stay within `strata`, all of which
    turn by the same share of their length.
    """

    pieces: np.ndarray
    strata: np.ndarray
    seed: Seed

    def sources(self, which: range, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        rings = codes(self.pieces, self.strata, presence)
        return rotations(rings, self.pieces, (*self.seed, Stream.ROTATIONS), which)[:, items]


@dataclass(frozen=True)
class AlikeShuffles:
    """Shuffles that leave neighbouring trials about as alike as the true labels do, or more so.

    They serve where labels cannot be shifted, as where stimuli repeat. See `numerics.order.agreement`.
    """

    plain: Shuffles
    links: np.ndarray
    labels: np.ndarray
    profiles: np.ndarray
    wanted: float
    temperature: float

    @classmethod
    def of(cls, plain: Shuffles, links: np.ndarray, labels: np.ndarray, profiles: np.ndarray) -> Self | None:
        """None where plain shuffles are alike enough."""
        links = links[links[:, 1] != links[:, 2]]
        wanted = agreement(links, labels, profiles, np.arange(len(plain.units)))
        pilot = [
            agreement(links, labels, profiles, moved) for moved in plain.permutations(range(_PILOT_SHUFFLES))
        ]
        excess, variance = wanted - np.mean(pilot), np.var(pilot)
        if excess**2 <= variance or excess < 0 or variance == 0:
            return None
        # Tilting a normal distribution by exp(agreement / t) moves its mean by variance / t. Twice the excess
        # presses it against `wanted`, where the tilt ends.
        return cls(plain, links, labels, profiles, wanted, float(variance / (2 * excess)))

    def sources(self, which: range, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        ends = np.concatenate([self.links, self.links[:, [0, 2, 1]]])
        ends = ends[np.argsort(ends[:, 1], kind="stable")]
        starts = np.searchsorted(ends[:, 1], np.arange(len(self.plain.units) + 1))
        permutations = self.plain.permutations(which)
        for number, moved in zip(which, permutations, strict=True):
            swaps, slack = self._proposals(generator(self.plain.seed, Stream.ALIKE_SHUFFLES, number))
            shortfall = self.wanted - agreement(self.links, self.labels, self.profiles, moved)
            swap_until_alike(ends, starts, self.labels, self.profiles, moved, swaps, slack, shortfall)
        return restricted(permutations, presence, items)

    def _proposals(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """(step, 2) items of one pool, and the loss of agreement that each step may bring."""
        whole_units = len(self.plain.units) == len(self.plain.unit_pools)
        pools = self.plain.unit_pools if whole_units else self.plain.item_pools
        by_pool, sizes = np.argsort(pools, kind="stable"), np.bincount(pools)
        first = rng.integers(len(pools), size=_SWEEPS * len(pools))
        place = (rng.random(len(first)) * sizes[pools[first]]).astype(int)
        second = by_pool[(np.cumsum(sizes) - sizes)[pools[first]] + place]
        return np.column_stack([first, second]), rng.exponential(self.temperature, len(first))


@dataclass(frozen=True)
class Apart:
    """Each subject's labels move by its own null. Its items begin at its entry in `starts`."""

    nulls: tuple[Null, ...]
    starts: np.ndarray

    def sources(self, which: range, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        sources = np.empty((len(which), len(items)), np.intp)
        for null, start, stop in zip(self.nulls, self.starts, [*self.starts[1:], len(presence)], strict=True):
            if len(chosen := np.flatnonzero((start <= items) & (items < stop))):
                sources[:, chosen] = start + null.sources(which, presence[start:stop], items[chosen] - start)
        return sources
