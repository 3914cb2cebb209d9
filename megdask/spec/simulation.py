"""The settings of a simulated study."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from megdask.spec.analysis import Names, Span
from megdask.spec.base import Spec

MAX_SAMPLES = 50_000
Rate = Annotated[float, Field(ge=0, lt=1)]


class Effect(Spec):
    """A response that depends on one column. Trials in which the column is empty have none."""

    column: str
    """Each value has a pattern of its own, all equally far apart. A numeric column scales one pattern."""
    times: Span
    """`[start, stop]` in seconds. Outside it the response is exactly zero."""
    align: str | None = None
    """Column that holds the time from which `times` count."""
    sensors: Names | None = None
    """Channel names, or Neuromag regions such as `left-temporal`; by default all sensors."""
    strength: NonNegativeFloat = 0.5
    """The pattern's root mean square over its sensors at the peak, in standard deviations of the noise."""
    code: str | None = None
    """Effects with the same code give equal values the same pattern; by default the column's name."""
    geometry: Any = Field(None, exclude=True)
    """A square DataFrame, labelled with the column's values, of Euclidean distances between the patterns."""
    frequency: PositiveFloat | None = None
    """The response oscillates at this many Hz, with a random phase in each trial."""

    @model_validator(mode="after")
    def _no_geometry_of_oscillations(self) -> Self:
        if self.frequency and self.geometry is not None:
            raise ValueError("an oscillation's power does not keep a geometry. Remove one of the two.")
        return self


class Network(Spec):
    """A directed network between sensors, which takes the place of the correlated noise."""

    inputs: PositiveInt = 2
    """Number of sensors that drive each sensor."""
    column: str | None = None
    """Each value of this column has a network of its own; by default there is one."""

    @classmethod
    def expand(cls, short: Any) -> Any:
        return {} if short is True else short


class SimulationSpec(Spec):
    """The keywords of `simulate`."""

    subjects: int = Field(4, ge=1, le=1000)
    repetitions: int = Field(10, ge=1, le=1000)
    runs: PositiveInt = 5
    sfreq: float = Field(100, gt=0, le=10_000)
    times: Span = (-0.2, 5.0)
    sensors: int = Field(306, ge=1, le=306)
    effects: list[Effect] | None = None
    stimulus_responses: NonNegativeFloat = 0
    rejection: Rate | dict[str, dict[str, Rate]] = 0.05
    network: Network | None = None
    sources: NonNegativeInt = 0
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _short_enough(self) -> Self:
        if (self.times[1] - self.times[0]) * self.sfreq > MAX_SAMPLES:
            raise ValueError(
                f"An epoch may have {MAX_SAMPLES:,} samples. Lower sfreq, or times (in seconds)."
            )
        if any((effect.frequency or 0) >= self.sfreq / 2 for effect in self.effects or []):
            raise ValueError(f"An effect's frequency must be under half of sfreq, {self.sfreq / 2:g} Hz.")
        return self
