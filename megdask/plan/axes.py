"""What each dimension of a result means to the runtime, to inference and to figures, declared once.

A result's coordinates give an axis its cells. Since the rest goes by name, it also holds for a selection of a
result, for one of an earlier release, and for scores from another tool.
"""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Axis:
    """One dimension.

    Attributes
    ----------
    name, title
        The dimension's name, and what a figure or a table calls it.
    family
        Whether one correction for multiple comparisons spans all its cells.
    neighbours
        Which cells a cluster may join: those next to each other `in order`, or those `listed` in the
        coordinate that `list_neighbours` makes.
    separate
        Whether each cell has fits of its own, so that cells are computed one after another.
    cut
        When the runtime cuts it into blocks, lowest first; None for never.
    """

    name: str
    title: str
    family: bool = False
    neighbours: Literal["in order", "listed"] | None = None
    separate: bool = False
    cut: int | None = None

    @property
    def neighbour_coordinate(self) -> str:
        return f"{self.name}_neighbours"

    def list_neighbours(self, neighbours: Iterable[Sequence[object]]) -> dict[str, tuple[str, np.ndarray]]:
        """The coordinate that holds each cell's neighbours. It has labels, and so survives a selection."""
        lists = [json.dumps([str(label) for label in labels]) for labels in neighbours]
        return {self.neighbour_coordinate: (self.name, np.array(lists))}

    def links(self, labels: xr.Dataset | xr.DataArray) -> np.ndarray:
        """(link, 2) positions of neighbouring cells. A link may be listed in one direction or in both."""
        if self.neighbours == "in order":
            positions = np.arange(labels.sizes[self.name])
            return np.column_stack([positions[:-1], positions[1:]])
        links = []
        if self.neighbours == "listed" and self.neighbour_coordinate in labels.coords:
            position_of = {str(label): position for position, label in enumerate(labels[self.name].values)}
            for position, listed in enumerate(labels[self.neighbour_coordinate].values):
                links += [
                    (position, position_of[label]) for label in json.loads(listed) if label in position_of
                ]
        return np.array(links, int).reshape(-1, 2)


# In the order in which a variable has them.
AXES = {
    axis.name: axis
    for axis in (
        Axis("permutation", "Permutation", cut=4),
        Axis("left_out", "Subject left out", cut=3),
        Axis("metric", "Metric"),
        Axis("model", "Model"),
        Axis("contrast", "Contrast"),
        Axis("predictor", "Predictors"),
        Axis("subject", "Subject", separate=True, cut=1),
        Axis("pair", "Pair", family=True, separate=True, cut=1),
        Axis("roi", "ROI", family=True, separate=True, cut=1),
        Axis("n_states", "States", family=True, separate=True, cut=1),
        Axis("centre", "Searchlight centre", family=True, neighbours="listed", separate=True, cut=1),
        Axis("channel", "Channel", family=True, neighbours="listed"),
        Axis("source", "Source", family=True),
        Axis("frequency", "Frequency", family=True, neighbours="in order", separate=True, cut=1),
        Axis("time", "Time (s)", family=True, neighbours="in order", cut=2),
        Axis("test_time", "Test time (s)", family=True, neighbours="in order", cut=5),
    )
}
GROWING = "permutation"
"""The one dimension along which a block can be extended."""


def axis(name: Hashable) -> Axis:
    """A dimension that is not declared, such as a swept key, has a test of its own for each cell."""
    return AXES.get(str(name)) or Axis(str(name), str(name))


def ordered(dims: Iterable[Hashable]) -> tuple[str, ...]:
    """The declared dimensions among these, in the order of a variable."""
    given = set(dims)
    return tuple(name for name in AXES if name in given)


def family_dims(dims: Iterable[Hashable]) -> tuple[str, ...]:
    """The dimensions that one correction spans."""
    return tuple(str(dim) for dim in dims if axis(dim).family)


def neighbour_dims(dims: Iterable[Hashable]) -> tuple[str, ...]:
    """The dimensions along which a cluster can reach."""
    return tuple(str(dim) for dim in dims if axis(dim).neighbours)


def separate_dims(dims: Iterable[Hashable]) -> tuple[str, ...]:
    """The dimensions whose cells are computed one after another."""
    return tuple(dim for dim in ordered(dims) if axis(dim).separate)


def cut_order(dims: Iterable[Hashable]) -> tuple[str, ...]:
    """The dimensions that may be cut into blocks, first the one where cutting loses least."""
    turns = {dim: turn for dim in ordered(dims) if (turn := axis(dim).cut) is not None}
    return tuple(sorted(turns, key=turns.__getitem__))


def sizes_of(labels: xr.Dataset) -> dict[str, int]:
    """The length of each dimension."""
    return {str(dim): size for dim, size in labels.sizes.items()}
