"""The keys of a contrast: a test across subjects, on the scores of other analyses."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from megdask.spec.analysis import MAX_PERMUTATIONS, Correction, Times
from megdask.spec.base import OneOrMore, Spec


def _by_subject(given: Any) -> Any:
    """A pandas Series is taken like a mapping, and NumPy's scalars like Python's."""
    if not hasattr(given, "items"):
        return given
    plain = {str(name): value.item() if hasattr(value, "item") else value for name, value in given.items()}
    return {name: value if isinstance(value, str | None) else _text(value) for name, value in plain.items()}


def _text(value: Any) -> str | None:
    return None if str(value) in ("nan", "<NA>") else str(value)


Column = Annotated[str | dict[str, str | None] | None, BeforeValidator(_by_subject)]


class ContrastSide(Spec):
    """The scores on one side: these keys, or the bare name of an analysis."""

    analysis: str
    """An analysis of the same job, with separate subjects."""
    select: dict[str, Annotated[list[str | bool | int | float], OneOrMore]] = Field(default_factory=dict)
    """`{dimension: value or list}`: a part of its result, such as one value of its sweep, or one model."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"analysis": short}


class ContrastKeys(Spec):
    """What `md.contrast` takes beside its sides."""

    groups: Column = None
    """Compare two groups of subjects: a column of the participants' table, or `{subject: value}`."""
    levels: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    """`[first, second]` of `groups`, for first minus second; by default its two values in sorted order."""
    covariate: Column = None
    """Correlate with a number per subject: a column of the participants' table, or `{subject: value}`."""
    chance: float | None = None
    """The chance level; by default each result's own."""
    times: Times | None = None
    """`[start, stop]` in seconds: test only the windows centred there. By default all."""
    tail: Literal["both", "greater", "less"] = "both"
    """Test for a difference in `both` directions, or only one that is `greater` or `less` than zero."""
    permutations: int = Field(10_000, ge=1, le=MAX_PERMUTATIONS)
    """Random sign flips or permutations of the subjects. If there are no more than this, all are used."""
    correction: Correction = "cluster"
    """The correction for multiple comparisons that `significant` uses."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The significance level."""
    confidence: float = Field(0.95, gt=0, lt=1)
    """The coverage of `low` and `high`."""
    stimuli: Literal["random", "fixed"] = "random"
    """`random`: the claim is to hold for other stimuli too. `fixed`: it is about these stimuli alone."""
    effect_range: Times | None = None
    """`[low, high]` of the standardised effect in the Bayes factor's prior; `null` is an open end."""
    seed: NonNegativeInt = 0
    """Seed of the permutations."""

    @property
    def effects(self) -> tuple[float, float]:
        """The standardised effects that the Bayes factor's alternative allows."""
        low, high = self.effect_range or (None, None)
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        return max(low, 0) if self.tail == "greater" else low, min(high, 0) if self.tail == "less" else high

    @field_validator("effect_range", mode="before")
    @classmethod
    def _open_ends(cls, ends: Any) -> Any:
        if not isinstance(ends, list | tuple):
            return ends
        return [None if str(end).lower().lstrip("+-.") == "inf" else end for end in ends]

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.groups is not None and self.covariate is not None:
            raise ValueError("Give 'groups' or 'covariate', not both; write two contrasts.")
        if self.levels and (self.groups is None or self.levels[0] == self.levels[1]):
            raise ValueError("'levels' names two different values of 'groups'; mend it, or remove it.")
        if self.effects[0] >= self.effects[1]:
            raise ValueError(f"'effect_range' leaves no effect for 'tail: {self.tail}'; widen it.")
        return self


class ContrastSpec(ContrastKeys):
    """Keys of `kind: contrast`."""

    kind: Literal["contrast"] = "contrast"
    """`contrast`."""
    of: Annotated[list[ContrastSide], OneOrMore, Field(min_length=1, max_length=2)]
    """`[a, b]` for a minus b in each subject, or one analysis for its distance from chance."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The analyses that must be finished first."""
        return tuple(dict.fromkeys(side.analysis for side in self.of))

    @model_validator(mode="after")
    def _sides_differ(self) -> Self:
        if len(self.of) == 2 and self.of[0] == self.of[1]:
            raise ValueError("Both sides are the same. Name two analyses, or `select` two parts of one.")
        return self
