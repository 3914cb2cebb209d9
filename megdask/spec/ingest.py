"""The options of `ingest`, `update` and `attach_sources`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from megdask.spec.analysis import Names, Span
from megdask.spec.base import OneOrMore, Spec

_TableName = Literal["trials", "stimuli", "participants", "events"]
_AnyTableName = Literal[_TableName, "bids"]


def _texts(events: Any) -> list:
    """One or several names or codes, of which 5, 5.0 and NumPy's 5 are all "5"."""
    several = isinstance(events, list | tuple | range | set | np.ndarray)
    plain = [one.item() if isinstance(one, np.generic) else one for one in (events if several else [events])]
    return [int(one) if isinstance(one, float) and one.is_integer() else one for one in plain]


def _by_condition(events: Any) -> Any:
    if isinstance(events, Mapping):
        return {_texts(name)[0]: _texts(choices) for name, choices in events.items()}
    return {name: [name] for name in _texts(events)}


def _by_column(rows: Any) -> Any:
    return {rows: []} if isinstance(rows, str) else rows


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no encoding of text. Give one such as utf-16 or cp1252.") from None
    return name


_Encoding = Annotated[str, AfterValidator(_known_encoding)]


def _by_table(encoding: Any) -> Any:
    return dict.fromkeys(get_args(_TableName), encoding) if isinstance(encoding, str) else encoding or {}


class TablesSpec(Spec):
    """How the user's tables are read."""

    encoding: Annotated[dict[_AnyTableName, _Encoding], BeforeValidator(_by_table)] = Field(
        default_factory=dict
    )
    """Of all text tables, or by table as in `{trials: utf-16}`; by default UTF-8. BIDS's sidecars take
    only the one for `bids`."""
    trial_rows: Annotated[dict[str, Annotated[list[str], OneOrMore]], BeforeValidator(_by_column)] | None = (
        None
    )
    """The trial table's rows that are trials: a column that only they fill, or `{column: value or list}`."""


class IngestSpec(TablesSpec):
    """How recordings become trials. The steps run in MNE, in the order of these keys."""

    entities: dict[str, Names] = Field(default_factory=dict)
    """Of a BIDS data set, only the files with these entities, such as `{task: faces}`."""
    variable: str | None = None
    """The FieldTrip structure's name in a `.mat` file; by default `data`, or the only one."""
    units: dict[str, str] = Field(default_factory=dict)
    """`{channel type: unit}` of a FieldTrip structure's samples, such as `{eeg: uV}`."""
    sfreq: PositiveFloat | None = None
    """The sampling rate of NumPy arrays."""
    tmin: float = 0
    """The time of their first sample."""
    channel_types: dict[str, str] = Field(default_factory=dict)
    """`{channel: type}`, for channels whose type the file lacks or has wrong."""
    bads: Names | None = None
    """Channels to mark as bad, besides the file's own."""
    trigger_mask: Annotated[PositiveInt, Field(lt=2**32)] | None = None
    """The bits of a trigger channel that make its codes, such as 255 for the lowest eight."""
    event_column: str | None = None
    """The column of an event table that names the events."""
    event_id: Annotated[dict[str, Names], BeforeValidator(_by_condition)] | None = None
    """The events to use: `{condition: one or more names, codes or tags}`, or a list. By default all."""
    bad_spans: Names | None = None
    """Events that mark bad data, besides those named `BAD_...`."""
    filter: tuple[NonNegativeFloat | None, PositiveFloat | None] | None = None
    """`[low, high]` pass band in Hz; either may be None."""
    epoch: Span | None = None
    """`[start, stop]` in seconds around each event. Continuous recordings need it; epochs are cropped."""
    baseline: tuple[float | None, float | None] | None = None
    """`[start, stop]` in seconds, whose mean is subtracted; None is the epoch's end. By default none."""
    reference: Names | None = None
    """`average`, or the channels whose mean is subtracted from the EEG."""
    reject: dict[str, PositiveFloat] | None = None
    """`{channel type: peak-to-peak amplitude}` in SI units, above which a trial is dropped."""
    resample: PositiveFloat | None = None
    """A new sampling rate in Hz."""

    @property
    def changes_signal(self) -> bool:
        return any((self.filter, self.epoch, self.baseline, self.reference, self.reject, self.resample))


class SourcesSpec(Spec):
    """Which linear map an inverse operator gives."""

    atlas: str = "aparc"
    method: Literal["MNE", "dSPM", "sLORETA", "eLORETA"] = "dSPM"
    snr: PositiveFloat = 3
    orientation: Literal["normal", "vector"] = "normal"
