"""The keys that say how samples are made and held out, for every analysis that cross-validates a model."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from megdask.spec.analysis import AnalysisSpec
from megdask.spec.base import Spec


class CrossValidation(Spec):
    """Folds: these keys, a bare number of folds, or `leave-one-out`."""

    folds: Annotated[int, Field(ge=2)] | None = None
    """Stratified folds; by default 5, or fewer if a class is smaller."""
    repeats: int = Field(default=1, ge=1, le=1000)
    """Repeat with this many random sets of folds, and average the scores."""
    column: str | None = None
    """Leave one value of this column out, such as a run."""
    leave_one_out: bool = False
    """Leave one stimulus out."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        if str(short).isdigit():
            return {"folds": short}
        if short != "leave-one-out":
            raise ValueError(f"got {short!r}. Write leave-one-out, {{folds: 5}} or {{column: run}}.")
        return {"leave_one_out": True}

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if (self.folds is not None or self.repeats > 1) + (self.column is not None) + self.leave_one_out > 1:
            raise ValueError("give only one of: folds and repeats, column, leave-one-out.")
        return self


class Word(Spec):
    """One word of each sentence."""

    onset: str
    """Column with the word's onset in seconds, or a number of seconds."""
    label: str
    """Column with the word's label."""


class CrossValidatedSpec(AnalysisSpec):
    """Keys of every analysis that tests a model on held-out samples."""

    instances: PositiveInt | None = None
    """Average each stimulus's trials into this many samples. By default single trials are used."""
    average_test: bool | None = None
    """Test on the mean of all trials of a held-out stimulus. By default true if `instances` is set."""
    cv: CrossValidation = CrossValidation()
    """Cross-validation: a number of folds, `leave-one-out`, or these keys."""
    blocks: str | None = "auto"
    """Guards against slow drift. `auto` examines the order of the labels; a column names blocks of trials
    that no fold may split; `null` is for trials that were sorted after recording."""

    @property
    def tests_on_means(self) -> bool:
        return self.instances is not None if self.average_test is None else self.average_test
