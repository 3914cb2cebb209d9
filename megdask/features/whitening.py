"""A training fold's whiteners: of the Ledoit-Wolf covariance of its z-scores, averaged over all windows."""

from collections.abc import Callable, Iterable
from functools import cached_property
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from megdask.features.places import Space
from megdask.features.reader import Features
from megdask.numerics.projections import inverse_root, ledoit_wolf
from megdask.numerics.slices import in_steps
from megdask.plan.reuse import content_digest

_KEPT_BYTES = 100e6
_READ_VALUES = 2**23

Whiteners = list[tuple[slice, np.ndarray]]
"""The columns of each subject at each frequency, and the matrix of their channels."""


def _bytes_of(whiteners: Whiteners) -> int:
    return sum(matrix.nbytes for _, matrix in whiteners)


class Whitening:
    """`z_scores(train, windows)` gives those samples' (sample, feature) z-scores in each of some windows."""

    def __init__(
        self, features: Features, z_scores: Callable[[np.ndarray, slice], Iterable[np.ndarray]]
    ) -> None:
        self._features, self._z_scores = features, z_scores
        self._last: tuple[np.ndarray, Whiteners] | None = None

    def of(self, train: np.ndarray) -> Whiteners:
        """Those of the last split stay here, since they may be too large for the worker to keep."""
        if self._last is None or self._last[0] is not train:
            self._last = train, self._fit(train)
        return self._last[1]

    @cached_property
    def _identity(self) -> str:
        """Of a searchlight's thousands of places, only this one counts."""
        place, spaces = self._features.place, [reader.space for reader in self._features.readers]
        here = [
            space.sources.operator(place) if space.sources else space.features(space.channels, place)
            for space in spaces
        ]
        return content_digest(self._features, here, without=(Space,))

    # A whitener reads all windows, and a task has only some, so a worker keeps it for its next tasks.
    @cached(
        LRUCache(_KEPT_BYTES, getsizeof=_bytes_of),
        key=lambda self, train: (self._identity, train.tobytes()),
        lock=Lock(),
    )
    def _fit(self, train: np.ndarray) -> Whiteners:
        blocks = [block for subject in self._features.blocks() for block in subject]
        sums = [np.zeros((len(block.types),) * 2) for block in blocks]
        slabs = self._slabs()
        for scores in (window for slab in slabs for window in self._z_scores(train, slab)):
            for block, total in zip(blocks, sums, strict=True):
                for sample in np.hsplit(scores[:, block.columns], block.samples):
                    total += ledoit_wolf(sample) / (slabs[-1].stop * block.samples)
        return [(block.columns, inverse_root(mean)) for block, mean in zip(blocks, sums, strict=True)]

    def _slabs(self) -> list[slice]:
        """All windows, in as many at a time as are safe to read."""
        stored = [reader.reduced for reader in self._features.readers]
        read = sum(reduced.rows * reduced.width * reduced.channels for reduced in stored)
        step = max(1, _READ_VALUES // max(read, len(self._features.rows) * self._features.size))
        return in_steps(len(stored[0].starts), step)
