"""EEGLAB and FieldTrip files, with the event fields and `trialinfo` that MNE drops or leaves unnamed."""

from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, unknown
from megdask.study.readers.events import NAME
from megdask.study.tables import label

_BOOKKEEPING = ("latency", "epoch", "urevent")


def read_eeglab(path: Path) -> tuple["mne.BaseEpochs | mne.io.BaseRaw", pd.DataFrame | None]:
    """Epochs with the fields of their time-locking events, or a continuous recording and its events."""
    from pymatreader import read_mat

    content = read_mat(path, variable_names=["EEG", "event", "trials"])
    content = content.get("EEG", content)
    events = _event_fields(content.get("event"))
    fields = events.drop(columns=list(_BOOKKEEPING), errors="ignore")
    if int(content.get("trials", 1)) == 1:
        raw = mne.io.read_raw_eeglab(path)
        if events.empty:
            return raw, None
        onsets = (events["latency"] - 1) / raw.info["sfreq"]
        return raw, fields.assign(onset=onsets, **{NAME: events["type"]})
    epochs = mne.read_epochs_eeglab(path)
    if not events.empty:
        epochs.metadata = fields.reindex(_time_locking(events, epochs)).reset_index(drop=True)
    return epochs, None


def _event_fields(events: Any) -> pd.DataFrame:
    if not isinstance(events, dict):
        return pd.DataFrame()
    if np.ndim(events["latency"]) == 0:
        events = {name: [value] for name, value in events.items()}
    return pd.DataFrame({name: [_scalar(value) for value in values] for name, values in events.items()})


def _scalar(value: Any) -> Any:
    """MATLAB's empty field is a missing value."""
    if isinstance(value, str | int | float | np.number):
        return value
    values = np.ravel(np.array(value, object))
    return None if not len(values) else values[0] if len(values) == 1 else " ".join(map(label, values))


def _time_locking(events: pd.DataFrame, epochs: "mne.BaseEpochs") -> pd.Series:
    """Each epoch's event nearest to time 0. Latencies count samples from 1 through the epochs end to end."""
    samples = events["latency"].astype(float) - 1
    epoch = events["epoch"].astype(int) - 1 if "epoch" in events else samples.round() // len(epochs.times)
    times = epochs.tmin + (samples - epoch * len(epochs.times)) / epochs.info["sfreq"]
    return times.abs().groupby(epoch).idxmin().reindex(range(len(epochs)))


def read_fieldtrip(path: Path, variable: str | None) -> "mne.BaseEpochs":
    """Epochs with the columns `trialinfo1`, `trialinfo2`, ..."""
    epochs = mne.read_epochs_fieldtrip(path, None, _structure(path, variable))
    if epochs.metadata is not None:
        epochs.metadata = epochs.metadata.rename(columns=lambda index: f"trialinfo{index + 1}")
    types = epochs.get_channel_types()
    if not {"eeg", "mag", "grad"} & set(types):  # without electrode positions, MNE calls EEG "misc"
        names = [name for name, kind in zip(epochs.ch_names, types, strict=True) if kind == "misc"]
        epochs.set_channel_types(dict.fromkeys(names, "eeg"), on_unit_change="ignore")
    return epochs


def _structure(path: Path, variable: str | None) -> str:
    import h5py
    from scipy.io import whosmat

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            names = [name for name in file if not name.startswith("#")]
    else:
        names = [name for name, *_ in whosmat(path)]
    candidates = [name for name in names if not name.startswith("cfg")]
    name = variable or (candidates[0] if len(candidates) == 1 else "data")
    if name not in names:
        raise InputError(f"{path}: {unknown('variable', name, names)} Name FieldTrip's in `variable`.")
    return name
