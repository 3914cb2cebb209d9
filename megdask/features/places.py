"""Where an analysis looks: its places, and each subject's features there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from megdask.plan.stages import Region


@dataclass(frozen=True)
class Places:
    """The ROIs or searchlight centres of an analysis, if it has any, and their dimension."""

    dim: str = "roi"
    names: tuple[str, ...] = ()
    coords: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def at(self, cell: Region) -> str | None:
        """The name of a cell's place."""
        return self.names[cell[self.dim].start] if self.names else None

    def coordinates(self) -> dict[str, Any]:
        return {self.dim: np.array(self.names), **self.coords} if self.names else {}


@dataclass(frozen=True)
class Space:
    """One subject's features: `channels` are read, and a place has a group of them, or sources.

    A group is empty where the subject lacks a searchlight's centre. `sources` has a `fingerprint`, and gives
    each place's (feature, channel) `operator`.
    """

    channels: np.ndarray
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    sources: Any = None

    def features(self, values: np.ndarray, place: str | None) -> np.ndarray:
        """(..., channel) -> (..., feature)"""
        if self.sources is not None:
            return np.tensordot(values, self.sources.operator(place).astype(np.float64), (-1, 1))
        return values if place is None else values[..., self.groups[place]]

    def joined(self, places: Sequence[str | None]) -> "Space":
        """A space in which each of these places is a group of all the features."""
        if self.sources is None:
            return self
        operators = [self.sources.operator(place) for place in places]
        ends = np.cumsum([len(operator) for operator in operators])
        groups = dict(zip(map(str, places), np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        return Space(self.channels, groups, _Joined(np.concatenate(operators)))

    def size(self, place: str | None) -> int:
        """The number of features."""
        if self.sources is not None:
            return len(self.sources.operator(place))
        return len(self.channels if place is None else self.groups[place])


@dataclass(frozen=True)
class _Joined:
    """Several places' operators, one below the other."""

    rows: np.ndarray

    def operator(self, _: None) -> np.ndarray:
        return self.rows
