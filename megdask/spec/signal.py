"""The keys that say what is measured in each window."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    TypeAdapter,
    field_validator,
    model_validator,
)

from megdask.spec.analysis import Span
from megdask.spec.base import NULLS, OneOrMore, Spec

MAX_FREQUENCIES = 500


def _count_or_share(components: float) -> float:
    if components >= 1 and components % 1:
        raise ValueError(f"got {components:g}. Give a whole number, or a share under 1.")
    return int(components) if components >= 1 else components


Components = Annotated[PositiveFloat, AfterValidator(_count_or_share)]
Numbers = Annotated[list[PositiveFloat], OneOrMore, Field(min_length=1, max_length=MAX_FREQUENCIES)]
Bands = Annotated[dict[str, Span], Field(min_length=1, max_length=MAX_FREQUENCIES)]
_NUMBERS: TypeAdapter[list[float]] = TypeAdapter(Numbers, config=Spec.model_config)
_BANDS: TypeAdapter[dict[str, tuple[float, float]]] = TypeAdapter(Bands, config=Spec.model_config)


class SignalKeys(Spec):
    """Keys of the kinds of analysis that take any signal. Planning checks its name, in `features/signals`."""

    signal: str = "amplitude"
    """What is measured: `amplitude`, `power`, `phase`, `covariance`, or in `decode` `csp`."""
    frequencies: list[float] | dict[str, tuple[float, float]] | None = None
    """A list in Hz, for wavelets, or `{name: [low, high]}`, for bands. Becomes the dimension `frequency`."""
    cycles: Numbers | None = None
    """Cycles of the wavelets: one number, or one for each frequency. By default half the frequency."""
    taper: Literal["morlet", "multitaper"] = "morlet"
    """The wavelets' shape."""
    join_frequencies: bool = False
    """All frequencies are features of one model, in place of the dimension."""

    @field_validator("frequencies", mode="before")
    @classmethod
    def _wavelets_or_bands(cls, given: Any) -> Any:
        """Validated as a union, a fault in a band would be told as that of a list."""
        if given is None or (isinstance(given, str) and given in NULLS):
            return None
        if not isinstance(given, Mapping):
            frequencies = _NUMBERS.validate_python(given)
            if len(set(frequencies)) < len(frequencies):
                raise ValueError("a frequency is listed twice; remove one.")
            return frequencies
        bands = _BANDS.validate_python(given)
        for name, (low, high) in bands.items():
            if not 0 <= low < high:
                raise ValueError(
                    f"the band {name!r} is [{low:g}, {high:g}]. Write [low, high] in Hz, as in [8, 13]."
                )
        return bands

    @model_validator(mode="after")
    def _wavelet_keys_fit(self) -> Self:
        if self.join_frequencies and not self.frequencies:
            raise ValueError("'join_frequencies' needs 'frequencies'.")
        if not isinstance(self.frequencies, list):
            if self.cycles or self.taper != "morlet":
                raise ValueError(
                    "'cycles' and 'taper' shape wavelets. Remove them, or give 'frequencies' as a list in Hz."
                )
        elif self.cycles and len(self.cycles) not in (1, len(self.frequencies)):
            raise ValueError(
                f"There are {len(self.cycles)} 'cycles' for {len(self.frequencies)} 'frequencies'. Give one "
                "number, or one for each."
            )
        return self

    @property
    def wavelet_cycles(self) -> list[float]:
        """The cycles of each frequency in a list of them."""
        assert isinstance(self.frequencies, list)
        cycles = self.cycles or np.divide(self.frequencies, 2)
        return np.broadcast_to(cycles, len(self.frequencies)).tolist()
