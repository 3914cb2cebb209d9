"""The options of `ingest` and `attach_sources`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from megdask.spec.analysis import Names, Span
from megdask.spec.base import Spec


def _by_own_names(events: Any) -> Any:
    if isinstance(events, str | int):
        events = [events]
    return {name: name for name in events} if isinstance(events, list | tuple) else events


class IngestSpec(Spec):
    """How recordings become trials. The steps run in MNE, in the order of these keys."""

    entities: dict[str, Names] = Field(default_factory=dict)
    """Of a BIDS data set, only the files with these entities, such as `{task: faces}`."""
    variable: str | None = None
    """The FieldTrip structure's name in a `.mat` file; by default `data`, or the only one."""
    sfreq: PositiveFloat | None = None
    """The sampling rate of NumPy arrays."""
    tmin: float = 0
    """The time of their first sample."""
    channel_types: dict[str, str] = Field(default_factory=dict)
    """`{channel: type}`, for channels whose type the file lacks or has wrong."""
    bads: Names | None = None
    """Channels to mark as bad, besides the file's own."""
    filter: tuple[NonNegativeFloat | None, PositiveFloat | None] | None = None
    """`[low, high]` pass band in Hz; either may be None."""
    event_id: Annotated[dict[str, str], BeforeValidator(_by_own_names)] | None = None
    """The events to use: `{condition: code or name}`, or a list. By default all."""
    epoch: Span | None = None
    """`[start, stop]` in seconds around each event. Continuous recordings need it; epochs are cropped."""
    baseline: tuple[float | None, float | None] | None = None
    """`[start, stop]` in seconds, whose mean is subtracted; None is the epoch's end. By default none."""
    reject: dict[str, PositiveFloat] | None = None
    """`{channel type: peak-to-peak amplitude}` in SI units, above which a trial is dropped."""
    resample: PositiveFloat | None = None
    """A new sampling rate in Hz."""

    @property
    def changes_signal(self) -> bool:
        return any((self.filter, self.event_id, self.epoch, self.baseline, self.reject, self.resample))


class SourcesSpec(Spec):
    """Which linear map an inverse operator gives."""

    atlas: str = "aparc"
    method: Literal["MNE", "dSPM", "sLORETA", "eLORETA"] = "dSPM"
    snr: PositiveFloat = 3
    orientation: Literal["normal", "vector"] = "normal"
