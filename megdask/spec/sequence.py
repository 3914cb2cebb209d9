"""The keys of a sequence analysis."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, TypeAdapter, field_validator, model_validator

from megdask.spec.analysis import AnalysisSpec, Names, Window
from megdask.spec.base import OneOrMore, refuse

MAX_STATES = 64
MAX_WORDS = 100

Feature = Literal["raw", "xcorr", "cgp"]
StateCount = Annotated[int, Field(ge=2, le=MAX_STATES)]


class SequenceSpec(AnalysisSpec):
    """Keys of `kind: sequence`."""

    kind: Literal["sequence"] = "sequence"
    """`sequence`."""
    word_onsets: Annotated[list[float], OneOrMore, Field(min_length=1, max_length=MAX_WORDS)]
    """The start of each word in seconds, rounded to the nearest sample."""
    word_duration: PositiveFloat
    """The length of each word's segment, in seconds."""
    model: Literal["hmm", "mixture"] = "hmm"
    """In an `hmm` a state depends on the one before, and in a `mixture` it does not."""
    state_columns: Names | None = None
    """Supervised: for each word, the column that holds its state."""
    n_states: StateCount | list[StateCount] | None = None
    """Unsupervised, in place of `state_columns`: a number of states. A list becomes a dimension."""
    target: str | None = None
    """Column with each sentence's class, for the metric `accuracy`. Give this, `pairs` or both."""
    pairs: str | None = None
    """Column whose equal values mark a matching pair of sentences, for the metric `pair_rank`."""
    features: Annotated[list[Feature], OneOrMore, Field(min_length=1)] = ["raw"]
    """What describes a word: its samples (`raw`), its connectivity (`xcorr`, `cgp`), or several joined."""
    position: PositiveInt | None = None
    """The supervised `mixture` classifies by this word alone; the first word is 1."""
    restarts: int = Field(5, ge=1, le=1000)
    """Unsupervised fits from different starts. The most likely one is scored."""
    iterations: int = Field(100, ge=1, le=10_000)
    """The most EM steps or Gibbs sweeps of one fit."""
    variance_floor: float = Field(0.1, ge=1e-4, le=100)
    """Added to each state's variances, as a share of the mean variance of the block of features."""
    sparsity: float = Field(0.3, ge=0.01, le=10)
    """The L1 penalty of `cgp`, on channels of unit variance. More gives fewer connections."""
    connectivity: bool = False
    """Keep the matrices of the features `xcorr` and `cgp` in the result."""

    @property
    def state_counts(self) -> list[int]:
        return [self.n_states] if isinstance(self.n_states, int) else self.n_states or []

    @property
    def metrics(self) -> list[str]:
        return [name for name, column in (("accuracy", self.target), ("pair_rank", self.pairs)) if column]

    @field_validator("n_states", mode="before")
    @classmethod
    def _number_or_list(cls, given: Any) -> Any:
        # Choosing the form first keeps the message about the form that was given.
        many = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
        return TypeAdapter(list[StateCount] if many else StateCount | None).validate_python(given)

    @model_validator(mode="after")
    def _states_fit(self) -> Self:
        words, supervised = len(self.word_onsets), self.state_columns is not None
        refuse(
            supervised == bool(self.state_counts),
            "Give either 'state_columns' (supervised) or 'n_states' (unsupervised).",
        )
        refuse(not self.metrics, "Give 'target', the column to classify, or 'pairs', the column of matches.")
        refuse(any(a >= b for a, b in pairwise(self.word_onsets)), "'word_onsets' must increase.")
        refuse(
            self.state_columns and len(self.state_columns) != words,
            f"'state_columns' needs one column for each of the {words} 'word_onsets'.",
        )
        refuse(
            any(len(set(values)) < len(values) for values in (self.state_counts, self.features)),
            "'n_states' or 'features' lists a value twice; remove one.",
        )
        return self

    @model_validator(mode="after")
    def _common_keys_fit(self) -> Self:
        refuse(
            self.times or self.window != Window(),
            "'word_onsets' and 'word_duration' set the times; remove 'times' and 'window'.",
        )
        refuse(
            self.rois, "A sequence analysis has no 'rois'; choose sensors with 'channels', or sweep over it."
        )
        refuse(self.searchlight, "A sequence analysis has no 'searchlight'; remove it.")
        refuse(
            self.correction in ("cluster", "tfce"),
            "A sequence has no windows for 'cluster' or 'tfce' to join; use 'correction: max' or 'fdr'.",
        )
        return self

    @model_validator(mode="after")
    def _model_keys_fit(self) -> Self:
        words, supervised = len(self.word_onsets), self.state_columns is not None
        fields = type(self).model_fields
        changed = {key for key, field in fields.items() if getattr(self, key) != field.default}
        refuse(
            self.position and (self.model != "mixture" or not supervised or self.pairs),
            "'position' needs 'model: mixture', 'state_columns' and no 'pairs'.",
        )
        refuse(
            (self.position or 0) > words, f"'position' is {self.position}, but there are only {words} words."
        )
        refuse(
            supervised and changed & {"restarts", "iterations"},
            "A supervised fit has no 'restarts' or 'iterations'; remove them.",
        )
        refuse(
            self.connectivity and self.features == ["raw"],
            "'connectivity' keeps the matrices of 'features'; add xcorr or cgp there.",
        )
        refuse(
            "sparsity" in changed and "cgp" not in self.features,
            "'sparsity' belongs to the feature cgp; add that to 'features', or remove it.",
        )
        return self
