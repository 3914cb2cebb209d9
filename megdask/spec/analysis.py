"""The keys of every kind of analysis."""

import math
from collections.abc import Mapping, Sized
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from megdask.spec.base import NULLS, OneOrMore, Spec
from megdask.spec.where import Where

MAX_PERMUTATIONS = 1_000_000


def draws_to_reach(alpha: float, tests: int = 1) -> int:
    """The fewest labellings, the true one included, with which one of so many tests can reach `alpha`."""
    return math.ceil(round(tests / alpha, 6))


def _start_before_stop(span: tuple) -> tuple:
    if None not in span and span[0] > span[1]:
        raise ValueError(f"the start {span[0]} lies after the stop {span[1]}; write [start, stop].")
    return span


def _two_ends(span: Any) -> Any:
    if isinstance(span, str | Mapping) or not isinstance(span, Sized) or len(span) != 2:
        raise ValueError(f"got {span!r:.80}. Write [start, stop], as in [0, 1].")
    return span


def _truth(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


Span = Annotated[tuple[float, float], BeforeValidator(_two_ends), AfterValidator(_start_before_stop)]
_End = Annotated[float | None, BeforeValidator(lambda end: None if str(end) in NULLS else end)]
Times = Annotated[tuple[_End, _End], BeforeValidator(_two_ends), AfterValidator(_start_before_stop)]
Correction = Literal["fdr", "max", "cluster", "tfce"]
Names = Annotated[list[str], OneOrMore, Field(min_length=1)]


class Window(Spec):
    """Sliding windows over time."""

    width: PositiveFloat | None = None
    """Length in seconds; by default one sample."""
    stride: PositiveFloat | None = None
    """Seconds from one window to the next, at most the epoch's length; by default one sample."""
    average: bool = True
    """Average over the window. Otherwise each of its samples is a feature."""


class Searchlight(Spec):
    """A model for the neighbourhood of each sensor position or source."""

    radius: PositiveFloat | None = None
    """The neighbourhood's radius in metres; for sources, along the cortex."""
    neighbours: PositiveInt | None = None
    """In place of a radius: this many of the nearest positions, the centre included."""
    over: Literal["sensors", "sources"] = "sensors"
    """`sensors`, or the `sources` that were attached to the study."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.radius is None) == (self.neighbours is None):
            raise ValueError("give either 'radius' in metres or a number of 'neighbours'.")
        return self


class AnalysisSpec(Spec):
    """Keys of every kind of analysis."""

    kind: str
    """`decode`, `encode`, `rsa` or `sequence`."""
    where: Where = Field(default_factory=dict)
    """The trials to use: `{column: value or list}`, `{column: {min, max}}` or `{column: {not: values}}`."""
    align: str | None = None
    """Column of onsets in seconds. Each trial is shifted so that its onset is time 0."""
    times: Times | None = None
    """`[start, stop]` in seconds, both ends included. By default, or at an end that is `null`, as far as all
    trials reach."""
    window: Window = Window()
    """Sliding windows. By default each time sample is a window."""
    channels: Names | None = None
    """Channel types or names; by default the good data channels."""
    rois: dict[str, Names] | str | None = None
    """`{name: [channels]}`, `neuromag` for MNE's sensor regions, or an attached atlas such as `aparc`."""
    searchlight: Searchlight | None = None
    """Analyse each neighbourhood, in place of `rois`. Adds the dimension `centre`."""
    stimulus: str | None = "auto"
    """Column that says which trials repeat a stimulus. `auto` is the study's; `null`, independent trials."""
    repetitions: PositiveInt | None = None
    """Use each stimulus's first n trials; by default all."""
    equalize: Annotated[Literal["auto", True, False], BeforeValidator(_truth)] = "auto"
    """Use equally many trials of each stimulus. `auto` does so where unequal counts would bias the result."""
    permutations: int = Field(0, ge=0, le=MAX_PERMUTATIONS)
    """Number of label permutations. Without any there are no p-values."""
    permute_within: str | None = None
    """Column, such as a run: labels are permuted only among trials with the same value in it."""
    seed: NonNegativeInt = 0
    """Seed of every random choice."""
    correction: Correction = "fdr"
    """The correction for multiple comparisons that `significant` uses."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The significance level."""
    group_test: Literal["consistent", "any"] = "consistent"
    """`consistent`: the subjects must agree. `any`: an effect in some subject is enough."""
