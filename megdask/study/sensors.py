"""A subject's sensors as a table, to and from MNE's measurement info."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import mne

DATA_TYPES = (
    *("mag", "grad", "eeg", "csd", "seeg", "ecog", "dbs", "hbo", "hbr"),
    *("fnirs_cw_amplitude", "fnirs_fd_ac_amplitude", "fnirs_fd_phase", "fnirs_od"),
)
"""The channel types that record the brain. Triggers, EOG, ECG and reference sensors are not among them."""


class Sensors(NamedTuple):
    """What is kept of the measurement info. Nothing in it identifies a person or a date."""

    names: Sequence[str]
    types: Sequence[str]
    bads: Sequence[str]
    locations: np.ndarray
    """(channel, 12) as in MNE: the position in metres, then the coil's three axes."""
    coils: Sequence[int] | None = None
    device_to_head: list[list[float]] | None = None

    @property
    def good(self) -> np.ndarray:
        """Which channels are features by default."""
        return np.isin(self.types, DATA_TYPES) & ~np.isin(self.names, self.bads)


def unplaced(names: Sequence[str], types: Sequence[str], bads: Iterable[str] = ()) -> Sensors:
    """Sensors without positions."""
    return Sensors(names, types, list(bads), np.full((len(names), 12), np.nan))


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
