"""The few steps from a recording to its trials, all of them MNE's."""

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.spec.ingest import IngestSpec
from megdask.study.readers.events import NAME
from megdask.study.tables import label


def cut_epochs(raw: "mne.io.BaseRaw", events: pd.DataFrame, spec: IngestSpec) -> "mne.BaseEpochs":
    """Epochs with the events' table as metadata. Unless filtered or resampled, they stay on disk."""
    found = listing(sorted(events[NAME].unique())) or "none"
    if spec.epoch is None:
        raise InputError(f"It is continuous, so give `epoch` (--epoch START STOP). Its events: {found}.")
    conditions = _conditions(events[NAME], spec)
    chosen = conditions.notna().to_numpy()
    if not chosen.any():
        raise InputError(f"It has no events to use (found: {found}). Check `events` and `event_id`.")
    samples = np.round(events["onset"].to_numpy(float) * raw.info["sfreq"]).astype(int) + raw.first_samp
    if (clash := pd.Series(samples[chosen]).duplicated(keep=False).to_numpy()).any():
        names = listing(events[NAME][chosen][clash].unique())
        raise InputError(f"The events {names} fall on the same sample. Choose among them with `event_id`.")
    _check_room(raw, samples[chosen] - raw.first_samp, spec.epoch)
    if spec.filter:
        raw = _amend(raw.copy(), spec).load_data().filter(*spec.filter)
    codes, names = pd.factorize(conditions)
    epochs = mne.Epochs(
        raw,
        np.column_stack([samples, np.zeros_like(samples), codes + 2]),
        {name: code + 2 for code, name in enumerate(names)},
        *spec.epoch,
        baseline=spec.baseline,
        metadata=events.drop(columns=[NAME, "onset"]).reset_index(drop=True),
    )
    return _finish(_amend(epochs, spec), spec)


def _check_room(raw: "mne.io.BaseRaw", samples: np.ndarray, epoch: tuple[float, float]) -> None:
    sfreq = raw.info["sfreq"]
    lasts = f"It lasts {raw.n_times / sfreq:.4g} s"
    if epoch[1] - epoch[0] > raw.times[-1]:
        raise InputError(f"{lasts}, less than `epoch`, which is in seconds.")
    start, stop = (samples + round(end * sfreq) for end in epoch)
    if ((start < 0) | (stop >= raw.n_times)).all():
        onsets = ", ".join(f"{onset:.4g}" for onset in samples[:5] / sfreq) + ", ..." * (len(samples) > 5)
        raise InputError(
            f"{lasts}, and an epoch from {epoch[0]:g} to {epoch[1]:g} s reaches outside it for every event "
            f"(at {onsets} s). Shorten `epoch`."
        )


def adjust_epochs(epochs: "mne.BaseEpochs", spec: IngestSpec) -> "mne.BaseEpochs":
    """The same steps for epochs, on a copy."""
    if not spec.changes_signal:
        return epochs if epochs.preload else epochs.copy().drop_bad()
    epochs = _amend(epochs.copy(), spec)
    if spec.event_id:
        names = _conditions(
            pd.Series(list(map(label, epochs.event_id)), list(epochs.event_id.values())), spec
        )
        epochs.drop_bad()
        epochs = epochs[np.isin(epochs.events[:, 2], names.dropna().index)]
        epochs.event_id = {name: code for code, name in names.dropna().items()}
    epochs.load_data()
    if spec.filter:
        epochs.filter(*spec.filter)
    if spec.epoch:
        slack = 0.5 / epochs.info["sfreq"]
        if spec.epoch[0] < epochs.tmin - slack or spec.epoch[1] > epochs.tmax + slack:
            raise InputError(
                f"Its epochs span {epochs.tmin:g} to {epochs.tmax:g} s. Keep `epoch` within that."
            )
        epochs.crop(max(spec.epoch[0], epochs.tmin), min(spec.epoch[1], epochs.tmax))
    if spec.baseline:
        epochs.apply_baseline(spec.baseline)
    return _finish(epochs, spec)


def _conditions(names: pd.Series, spec: IngestSpec) -> pd.Series:
    """The events' names under `event_id`; missing for those that it leaves out."""
    return names.map({label(old): new for new, old in spec.event_id.items()}) if spec.event_id else names


def _amend(
    recording: "mne.BaseEpochs | mne.io.BaseRaw", spec: IngestSpec
) -> "mne.BaseEpochs | mne.io.BaseRaw":
    """Filtering and rejection go by type, and skip bad channels."""
    names = recording.ch_names
    types = {name: kind for name, kind in spec.channel_types.items() if name in names}
    recording.info["bads"] = [name for name in names if name in (*recording.info["bads"], *(spec.bads or ()))]
    return recording.set_channel_types(types, on_unit_change="ignore") if types else recording


def _finish(epochs: "mne.BaseEpochs", spec: IngestSpec) -> "mne.BaseEpochs":
    epochs.drop_bad(reject=spec.reject or "existing")
    if not len(epochs):
        reasons = listing(dict.fromkeys(r for log in epochs.drop_log for r in log if r != "IGNORED"), 5)
        raise InputError(
            f"No trial is left (dropped for: {reasons or 'none'}). Check `event_id`, `epoch` and `reject`."
        )
    return epochs.load_data().resample(spec.resample) if spec.resample else epochs
