"""Where the subjects' RDMs come from, and how the stages after the first get them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

import numpy as np

from megdask.plan.axes import cut_order, separate_dims
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Cost, Preparation, Region, Stage, Variable, Workspace


class Source(Protocol):
    """Recordings, or existing RDMs. A cell is some subjects and windows, at one place and frequency."""

    @property
    def inputs(self) -> tuple[Preparation, ...]: ...

    @property
    def task_seconds(self) -> float:
        """What a task pays for all subjects, however few its windows."""

    def rdms(self, workspace: Workspace, cell: Region) -> np.ndarray:
        """(subject, time, pair); NaN for a subject that has no RDM there."""

    def with_halves(
        self, workspace: Workspace, cell: Region
    ) -> Iterator[tuple[np.ndarray, Iterable[np.ndarray]]]:
        """Per window, the RDMs (subject, pair) and batches of half-data RDMs (half, split, pair)."""

    def cost(self, halves: bool) -> Cost:
        """Of one window of all subjects."""

    def linear(self) -> "Source | None":
        """The same with distances that are linear in the geometry, if those can be had."""


def have_rdms(rdms: np.ndarray) -> np.ndarray:
    """Which subjects of a cell's (subject, ...) RDMs have any."""
    return ~np.isnan(rdms.reshape(len(rdms), -1)[:, 0])


def mean_rdms(rdms: np.ndarray) -> np.ndarray:
    """A cell's mean over the subjects who have RDMs."""
    present = have_rdms(rdms)
    return (rdms if present.all() or not present.any() else rdms[present]).mean(0)


@dataclass(frozen=True)
class RdmReader:
    """Reads RDMs from the result, or makes them again where they are too large to be `stored` there.

    `dims` are those of a score without `model`. Without `subject`, the RDMs are the subjects' mean.
    """

    source: Source
    dims: tuple[str, ...]
    sizes: Mapping[str, int]
    stored: tuple[str, ...]

    @property
    def variable(self) -> str:
        return "rdm" if "subject" in self.dims else "mean_rdm"

    @property
    def group_dims(self) -> tuple[str, ...]:
        return tuple(dim for dim in self.dims if dim != "subject")

    def of_subjects(self) -> Self:
        return replace(self, dims=("subject", *self.group_dims))

    def load(self, workspace: Workspace, region: Region) -> np.ndarray:
        """(*dims, pair)"""
        if self.variable in self.stored:
            return workspace.read(self.variable, region)
        writes = {"rdm": Variable((*self.dims, "pair"), "", "float64")}
        make = CellByCell(
            self._make, separate_dims(self.group_dims), writes, whole=("subject",), sizes=self.sizes
        )
        return make(workspace, region)["rdm"]

    def _make(self, workspace: Workspace, cell: Region) -> dict[str, np.ndarray]:
        rdms = self.source.rdms(workspace, cell)
        return {"rdm": rdms if "subject" in self.dims else mean_rdms(rdms)}

    def stage(
        self,
        name: str,
        writes: Mapping[str, Variable],
        compute: Callable,
        cost: Callable[[Mapping[str, int], int], Cost],
    ) -> Stage:
        """A stage that loads these RDMs. `cost`, without loading, takes a block and its number of RDMs."""
        split = cut_order(set.intersection(*(set(variable.dims) for variable in writes.values())))
        stage = Stage(name, writes, compute, split, partial(self._cost, cost))
        if self.variable in self.stored:
            return replace(stage, reads=(self.variable,))
        return replace(stage, inputs=self.source.inputs)

    def _cost(self, work: Callable[[Mapping[str, int], int], Cost], block: Mapping[str, int]) -> Cost:
        block = {**self.sizes, **block}
        rdms = math.prod(block[dim] for dim in self.dims)
        seconds, memory = work(block, rdms)
        if self.variable in self.stored:
            return Cost(0.02 + seconds + 1e-8 * rdms * block["pair"], memory + 16 * rdms * block["pair"])
        window, windows = self.source.cost(halves=False), math.prod(block[dim] for dim in self.group_dims)
        held = 8 * block["pair"] * (rdms + block["subject"] * block["time"])
        seconds += window.seconds * windows * block["subject"] / self.sizes["subject"]
        return Cost(0.02 + self.source.task_seconds + seconds, max(memory, window.memory) + held)
