"""The keys of an encoding model."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from megdask.spec.analysis import Names
from megdask.spec.base import OneOrMore, Spec, refuse
from megdask.spec.design import CrossValidatedSpec
from megdask.spec.model import Penalties
from megdask.spec.signal import SignalKeys
from megdask.spec.vector import Vector

MAX_SETS, MAX_CANDIDATES = 50, 5000
Metric = Literal["r", "r2", "two_vs_two", "retrieval"]


def _named_sets(given: Any) -> Any:
    """Bare columns are a set each."""
    if isinstance(given, str | list | tuple):
        return {str(name): name for name in ([given] if isinstance(given, str) else given)}
    return given


class RidgeSpec(Spec):
    """An encoding's ridge."""

    estimator: ClassVar[None] = None
    name: Literal["ridge"] = "ridge"
    """`ridge`, the only one."""
    alpha: Penalties = [1.0]
    """The penalty. A list is searched by nested cross-validation, for each channel and window."""
    inner_folds: int = Field(default=2, ge=2, le=100)
    """Folds of the nested search."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {"name": short}

    @property
    def penalties(self) -> list[float]:
        """From the strongest to the weakest."""
        return sorted(set(self.alpha), reverse=True)


class EncodeSpec(SignalKeys, CrossValidatedSpec):
    """Keys of `kind: encode`."""

    kind: Literal["encode"] = "encode"
    """`encode`."""
    predictors: Annotated[
        dict[str, Vector], BeforeValidator(_named_sets), Field(min_length=1, max_length=MAX_SETS)
    ]
    """`{name: set}`: the sets of predictors. In a plain list of columns, each is a set."""
    model: RidgeSpec = RidgeSpec()
    """The ridge regression."""
    metrics: Annotated[list[Metric], OneOrMore, Field(min_length=1)] = ["r"]
    """What to score. `two_vs_two` and `retrieval` need `pool`."""
    banded: bool = False
    """Search a penalty for each set of predictors: every combination of `model.alpha`."""
    unique: bool = False
    """Also score and test what each set adds to the others: R² with all sets minus R² without it."""
    pool: bool = False
    """One score for each ROI or centre, or for the whole head, in place of one for each channel."""
    confounds: Names | None = None
    """Columns to regress out of the signal, within each training fold."""
    noise_ceiling: bool = True
    """Where stimuli repeat, also give the `r` and `r2` that a perfect model would reach."""
    weights: bool = False
    """Keep `weight`, `intercept` and the `selected` penalty of one fit to all samples."""

    @model_validator(mode="after")
    def _outputs_fit(self) -> Self:
        refuse(len(set(self.metrics)) < len(self.metrics), "A metric is listed twice; remove one.")
        refuse(
            {"two_vs_two", "retrieval"} & set(self.metrics) and not self.pool,
            "'two_vs_two' and 'retrieval' match whole patterns over channels; add 'pool: true'.",
        )
        refuse(
            self.searchlight and not self.pool,
            "A 'searchlight' scores each neighbourhood as a whole; add 'pool: true'.",
        )
        several_values = self.join_frequencies or not self.window.average or self.signal == "phase"
        refuse(
            self.weights and (self.pool or several_values),
            "'weights' need one value per channel and window; remove them, or 'pool', 'join_frequencies', "
            "'window.average: false' and 'signal: phase'.",
        )
        return self

    @model_validator(mode="after")
    def _sets_fit(self) -> Self:
        sets, penalties = len(self.predictors), len(self.model.penalties)
        refuse(
            (self.unique or self.banded) and sets < 2,
            "'unique' and 'banded' compare sets of predictors; give two or more in 'predictors'.",
        )
        refuse(
            self.banded and penalties < 2, "'banded' searches the penalties; list several in 'model.alpha'."
        )
        refuse(
            self.banded and penalties**sets > MAX_CANDIDATES,
            f"'banded' would try {penalties}^{sets} combinations; the limit is {MAX_CANDIDATES:,}. List "
            "fewer values in 'model.alpha', or merge sets.",
        )
        return self
