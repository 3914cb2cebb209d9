"""A subject's sensors as a table, to and from MNE's measurement info."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from megdask.errors import unknown

if TYPE_CHECKING:
    import mne

DATA_TYPES = (
    *("mag", "grad", "eeg", "csd", "seeg", "ecog", "dbs", "hbo", "hbr"),
    *(
        "fnirs_cw_amplitude",
        "fnirs_fd_ac_amplitude",
        "fnirs_fd_phase",
        "fnirs_od",
        "fnirs_td_gated_amplitude",
    ),
    *("fnirs_td_moments_intensity", "fnirs_td_moments_mean", "fnirs_td_moments_variance"),
)
"""The channel types that record the brain. Triggers, EOG, ECG and reference sensors are not among them."""
OTHER_TYPES = ("stim", "eog", "ecg", "emg", "misc", "resp", "bio", "gsr", "temperature", "ref_meg", "syst")

GRADE_SHIFT = 16
"""MNE keeps CTF's compensation grade in the bits of a coil's number from this one up."""

# Formats without channel types, such as EDF, call every channel EEG.
_TYPE_BY_NAME = {
    "stim": re.compile(r"^(sti(m\w*)?|trig\w*|trg|status|markers?|mrk|events?|ttl)(?![a-z])", re.I),
    "eog": re.compile(r"eog", re.I),
    "ecg": re.compile(r"^e[ck]g|\be[ck]g\b", re.I),
    "emg": re.compile(r"emg", re.I),
}


class Sensors(NamedTuple):
    """What is kept of the measurement info. Nothing in it identifies a person or a date."""

    names: Sequence[str]
    types: Sequence[str]
    bads: Sequence[str]
    locations: np.ndarray
    """(channel, 12) as in MNE: the position in metres, then the coil's three axes."""
    coils: Sequence[int] | None = None
    device_to_head: list[list[float]] | None = None
    stated: Collection[str] = ()
    """Channels whose type the user gave at ingest, which is never doubted."""
    retyped: Sequence[str] = ()
    """Channels whose type was corrected by their name or their shape."""

    @property
    def good(self) -> np.ndarray:
        """Which channels are features by default."""
        return np.isin(self.types, DATA_TYPES) & ~np.isin(self.names, self.bads)


def unspaced(channel: str) -> str:
    """Neuromag writes both "MEG 0113" and "MEG0113"."""
    return channel.replace(" ", "")


def unplaced(names: Sequence[str], types: Sequence[str], bads: Iterable[str] = ()) -> Sensors:
    """Sensors without positions."""
    sensors = Sensors(names, types, [], np.full((len(names), 12), np.nan))
    check_types(types)
    return amended(sensors, {}, [bads] if isinstance(bads, str) else bads)


def check_types(types: Iterable[str]) -> None:
    for kind in types:
        if kind not in (*DATA_TYPES, *OTHER_TYPES):
            raise unknown("channel type", kind, (*DATA_TYPES, *OTHER_TYPES))


def amended(sensors: Sensors, types: Mapping[str, str], bads: Iterable[str]) -> Sensors:
    """With some channels given a type, and some marked as bad."""
    bads = list(map(str, bads))
    for name in (*types, *bads):
        if name not in sensors.names:
            raise unknown("channel", name, sensors.names)
    return sensors._replace(
        types=[types.get(name, kind) for name, kind in zip(sensors.names, sensors.types, strict=True)],
        bads=list(dict.fromkeys([*sensors.bads, *bads])),
        stated={*sensors.stated, *types},
    )


def types_by_name(sensors: Sensors) -> dict[str, str]:
    """The true types of EEG channels that are named like a trigger, EOG, ECG or EMG."""
    return {
        name: true
        for name, kind in zip(sensors.names, sensors.types, strict=True)
        for true, pattern in _TYPE_BY_NAME.items()
        if kind == "eeg" and name not in sensors.stated and pattern.search(name)
    }


def compensation_grade(sensors: Sensors) -> int:
    coils = zip(sensors.coils or (), sensors.types, strict=False)
    return max((coil >> GRADE_SHIFT for coil, kind in coils if kind == "mag"), default=0)


def from_info(info: "mne.Info") -> Sensors:
    transform = info["dev_head_t"]
    return Sensors(
        names=[str(name) for name in info.ch_names],
        types=info.get_channel_types(),
        bads=[str(name) for name in info["bads"]],
        locations=np.array([channel["loc"] for channel in info["chs"]], float),
        coils=[int(channel["coil_type"]) for channel in info["chs"]],
        device_to_head=None if transform is None else transform["trans"].tolist(),
    )


def to_info(sensors: Sensors, sfreq: float) -> "mne.Info":
    import mne

    info = mne.create_info(list(sensors.names), sfreq, list(sensors.types))
    info["bads"] = list(sensors.bads)
    if sensors.device_to_head is not None:
        info["dev_head_t"] = mne.Transform("meg", "head", np.array(sensors.device_to_head))
    for index, channel in enumerate(info["chs"]):
        channel["loc"][:] = sensors.locations[index]
        if sensors.coils is not None:
            channel["coil_type"] = sensors.coils[index]
        if sensors.types[index] in ("mag", "grad", "ref_meg"):
            channel["coord_frame"] = mne.io.constants.FIFF.FIFFV_COORD_DEVICE
    return info
