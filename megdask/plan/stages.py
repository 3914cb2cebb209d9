"""What an analysis hands to the runtime: labels, and stages that fill a result block by block."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

from megdask.plan.reuse import Reuse, Revision

Region = Mapping[str, slice]
"""Dimension -> a range of it, with start and stop set. A dimension that is left out is taken whole."""
Arrays = dict[str, np.ndarray]
"""Variable -> its values."""


def lengths_of(region: Region) -> dict[str, int]:
    return {dim: part.stop - part.start for dim, part in region.items()}


class Cost(NamedTuple):
    """A rough estimate for one core; the runtime calibrates the seconds."""

    seconds: float
    memory: float


@dataclass(frozen=True)
class Variable:
    """A result variable. Until it is computed, floats are NaN and other types zero."""

    dims: tuple[str, ...]
    meaning: str
    dtype: str = "float32"
    attrs: Mapping[str, str] = field(default_factory=dict)

    @property
    def array_attrs(self) -> dict[str, str]:
        """The attributes of its array in a result."""
        return {"long_name": self.meaning, **self.attrs}


def fill_value(dtype: Any) -> Any:
    """What a value is until it is computed."""
    return {"f": np.nan, "O": ""}.get(np.dtype(dtype).kind, 0)


@dataclass(frozen=True)
class Preparation:
    """A scratch file that stages read, such as one subject's reduced trials.

    Equal keys mean equal content, so analyses and sweep combinations share the file. It is made only
    when an unfinished stage needs it, and is removed after the run.
    """

    name: str
    key: str
    write: Callable[["Workspace", Path], None]
    cost: Cost
    size: int
    inputs: tuple["Preparation", ...] = ()


def distinct(preparations: Iterable[Preparation]) -> tuple[Preparation, ...]:
    """One of each key."""
    return tuple({preparation.key: preparation for preparation in preparations}.values())


class Workspace(Protocol):
    """What a task may read."""

    def path(self, key: str) -> Path:
        """The finished file of the preparation with this key."""

    def read(self, variable: str, region: Region) -> np.ndarray:
        """Part of a variable that another stage has finished."""

    def chunks(self, variable: str) -> Mapping[str, int]:
        """The lengths in which a variable is read fastest."""


@dataclass(frozen=True)
class Stage:
    """Work that fills some variables. The runtime cuts it into blocks, one task and one chunk each.

    `compute` returns each variable's part for any region, and no number may depend on how the regions were
    cut. It must pickle small. `split` names the dimensions that may be cut, first the one where cutting
    loses least; every variable has them all. `cost` takes a block's length along each of those. Stored values
    of another `variant` are computed anew without asking, as when a solver is chosen by `permutations`.
    """

    name: str
    writes: Mapping[str, Variable]
    compute: Callable[[Workspace, Region], Mapping[str, np.ndarray]]
    split: tuple[str, ...]
    cost: Callable[[Mapping[str, int]], Cost]
    inputs: tuple[Preparation, ...] = ()
    reads: tuple[str, ...] = ()
    fits: int = 0
    variant: str = ""


@dataclass(frozen=True)
class Plan:
    """One analysis, checked and ready to run.

    `labels` has a coordinate for every dimension of the stages' variables, any variables that are known
    beforehand, and JSON attributes (`notes` is a list of sentences for the user). `identity` names what all
    the numbers depend on besides the spec and the study, such as a model table's digest. Without `reuse`,
    only `permutation` may grow when a result is extended. `revisions` are the changed methods that it uses.
    """

    labels: xr.Dataset
    stages: tuple[Stage, ...]
    identity: Mapping[str, str] = field(default_factory=dict)
    reuse: Reuse | None = None
    revisions: tuple[Revision, ...] = ()

    @property
    def variables(self) -> dict[str, Variable]:
        """All that its stages write."""
        return {name: variable for stage in self.stages for name, variable in stage.writes.items()}
