"""Settle a recording's channel types and bad channels before any step mixes or judges its channels."""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import mne
import numpy as np

from megdask.study.scan import Steps
from megdask.study.sensors import amended, from_info, types_by_name

MneRecording: TypeAlias = "mne.BaseEpochs | mne.io.BaseRaw"
_BLOCK_VALUES = 2**20


def sharing_samples(recording: MneRecording) -> MneRecording:
    """A copy whose channels can be described anew, and whose samples must be left alone."""
    twin = copy.copy(recording)
    twin.info = recording.info.copy()
    return twin


def true_types(recording: MneRecording, stated: Mapping[str, str], by_shape: bool) -> dict[str, str]:
    """The types of supposed data channels that their names, or their steps, give away."""
    sensors = from_info(recording.info)
    sensors = amended(sensors, {name: kind for name, kind in stated.items() if name in sensors.names}, ())
    types = types_by_name(sensors)
    if not by_shape:
        return types
    steps = Steps(amended(sensors, types, ()))
    for block in _blocks(recording):
        steps.add(block)
        if not steps.suspects.any():
            break
    return types | dict.fromkeys(steps.triggers(), "stim")


def _blocks(recording: MneRecording) -> Iterator[np.ndarray]:
    channels = len(recording.ch_names)
    if isinstance(recording, mne.io.BaseRaw):
        length = max(_BLOCK_VALUES // channels, round(10 * recording.info["sfreq"]))
        for start in range(0, recording.n_times, length):
            yield recording.get_data(start=start, stop=min(start + length, recording.n_times))[None]
    else:
        count = max(1, _BLOCK_VALUES // (channels * len(recording.times)))
        for start in range(0, len(recording), count):
            yield recording.get_data(item=slice(start, start + count), copy=False)


def amend(recording: MneRecording, types: Mapping[str, str], bads: Collection[str]) -> None:
    retype(recording, types)
    recording.info["bads"] = [name for name in recording.ch_names if name in (*recording.info["bads"], *bads)]


def retype(recording: MneRecording, types: Mapping[str, str]) -> None:
    """A channel that changes its type also leaves the projectors, which were made for the old one."""
    present = dict(zip(recording.ch_names, recording.get_channel_types(), strict=True))
    changed = {name: kind for name, kind in types.items() if present.get(name, kind) != kind}
    for projector in recording.info["projs"]:
        vectors = projector["data"]
        stays = [name not in changed for name in vectors["col_names"]]
        names = [name for name in vectors["col_names"] if name not in changed]
        vectors.update(col_names=names, ncol=len(names), data=vectors["data"][:, stays])
    if changed:
        recording.set_channel_types(changed, on_unit_change="ignore")


def is_average_reference(projector: mne.Projection) -> bool:
    kind = mne.io.constants.FIFF.FIFFV_PROJ_ITEM_EEG_AVREF
    return projector["kind"] == kind or projector["desc"].startswith("Average EEG")


def wrongly_averaged(before: mne.Info, after: mne.Info) -> list[str]:
    """The channels that went into an average reference, and are now bad or of another type."""
    good, still_good = (
        {info.ch_names[i] for i in mne.pick_types(info, eeg=True)} for info in (before, after)
    )
    applied = (p for p in before["projs"] if p["active"] and is_average_reference(p))
    return [name for p in applied for name in p["data"]["col_names"] if name in good - still_good]
