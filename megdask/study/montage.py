"""Give electrodes their positions."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from megdask.errors import InputError, listing, unknown
from megdask.study.epoched import Epoched
from megdask.study.readers.notes import reading
from megdask.study.sensors import amended, types_by_name

_ELECTRODES = ("eeg", "seeg", "ecog", "dbs", "csd")


def read_montage(given: Any) -> mne.channels.DigMontage:
    """From the name of one of MNE's, a file of positions, or the object."""
    if isinstance(given, mne.channels.DigMontage):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Got a {type(given).__name__} as a montage. Give a name, a file or a DigMontage.")
    if (path := Path(given).expanduser()).is_file():
        with reading(path):
            reader = mne.channels.read_dig_fif if path.suffix == ".fif" else mne.channels.read_custom_montage
            return reader(path)
    name, known = re.sub("^standard_", "colin27_", str(given)), mne.channels.get_builtin_montages()
    if name not in known:  # MNE 1.13 renamed the standard ones, and their old names are what people know
        raise InputError(f"There is no file {given}. {unknown('montage', given, known)}")
    return mne.channels.make_standard_montage(name)


def placed(epoched: Epoched, montage: mne.channels.DigMontage) -> Epoched:
    """Electrodes that the montage lacks have no position afterwards, so that two heads are never mixed."""
    sensors = epoched.sensors
    true_types = amended(sensors, types_by_name(sensors), ()).types
    rows = np.flatnonzero(np.isin(true_types, _ELECTRODES))
    names = np.array(sensors.names)[rows]
    known = {_plain(name): location for name, location in _locations(montage).items()}
    lacking = [name for name in names if _plain(name) not in known]
    if len(lacking) == len(names):
        raise InputError(
            f"The montage has {listing(montage.ch_names, 5)}, but none of the electrodes "
            f"({listing(names, 5) or 'there are none'}). Give the montage of this cap."
        )
    locations = sensors.locations.copy()
    locations[rows] = [known.get(_plain(name), np.full(12, np.nan)) for name in names]
    unplaced = f"{listing(lacking)}, which have no position." if lacking else None
    history = epoched.history.with_note("The montage lacks", unplaced)
    return replace(epoched, sensors=sensors._replace(locations=locations), history=history)


def _locations(montage: mne.channels.DigMontage) -> dict[str, np.ndarray]:
    """In the head's frame, as MNE puts them."""
    info = mne.create_info(list(map(str, montage.ch_names)), 1, "eeg").set_montage(montage, verbose="warning")
    return {channel["ch_name"]: channel["loc"] for channel in info["chs"]}


def _plain(name: str) -> str:
    """EDF's `EEG Fp1` and `Fp1.` are `FP1`."""
    return re.sub(r"^eeg (?=\D)|\.+$", "", name.lower())
