"""Events from trigger channels."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing
from megdask.study.readers.events import CODE, NAME, ONSET, event_frame
from megdask.study.readers.notes import note

_SUMMARY_CHANNELS = ("STI101", "STI 014")
"""Where one of these exists, it combines the other trigger channels."""
_UNITS = (1, 1e-3, 1e-6)
"""A reader that takes a trigger for a voltage scales its codes by one of these."""
_CODE_TOLERANCE = 0.25
_RESTING_SHARE = 0.5
"""A code that a channel holds for this share of its samples is its rest."""


def default_channels(raw: "mne.io.BaseRaw") -> list[str]:
    """Those that `mne.find_events` reads."""
    triggers = [raw.ch_names[index] for index in mne.pick_types(raw.info, meg=False, stim=True)]
    return [name for name in _SUMMARY_CHANNELS if name in raw.ch_names][:1] or triggers


def trigger_events(raw: "mne.io.BaseRaw", channels: list[str], mask: int | None) -> pd.DataFrame:
    """Channels that use the same codes add their names to them."""
    found = {}
    for channel in channels:
        line = _masked(_codes(raw, channel), mask, channel)
        _note_first_code(line, channel)
        samples, codes = settled_onsets(line, channel)
        found[channel] = event_frame(codes, samples / raw.info["sfreq"])
    if not found:
        return event_frame([])
    events = pd.concat(found, names=["channel"]).droplevel(1).drop_duplicates([CODE, ONSET])
    shared = events.groupby(CODE)[NAME].transform(lambda names: names.index.nunique() > 1).astype(bool)
    if shared.any():
        note(
            f"The trigger channels {listing(events.index[shared].unique())} use the same codes, so those "
            "events are named CHANNEL/CODE. To use one channel, name it in `events`."
        )
        events.loc[shared, NAME] = [f"{channel}/{code}" for channel, code in events[CODE][shared].items()]
    return events.reset_index(drop=True)


def _codes(raw: "mne.io.BaseRaw", channel: str) -> np.ndarray:
    values = np.nan_to_num(_unresampled(raw, channel).get_data([channel])[0])
    unit = next((unit for unit in _UNITS if (values / unit).round().any()), 1)
    codes = (values / unit).round()
    if np.abs(values / unit - codes).max() <= _CODE_TOLERANCE:
        return codes.astype(np.int64)
    if raw.get_channel_types([channel]) == ["stim"]:  # an analogue input, whose fractions MNE cuts off
        return values.astype(np.int64)
    raise InputError(
        f"The channel {channel!r} holds no whole numbers, so it is no trigger channel. Find its events with "
        "MNE, and give them in `events`."
    )


def _unresampled(raw: "mne.io.BaseRaw", channel: str) -> "mne.io.BaseRaw":
    """MNE smooths a slower channel of an EDF to the fastest rate, unless told that it is a trigger."""
    if not has_mixed_rates(raw):
        return raw
    again = mne.io.read_raw(Path(raw.filenames[0]), stim_channel=channel, verbose="error")
    is_whole = (again.n_times, again.info["sfreq"]) == (raw.n_times, raw.info["sfreq"])
    return again if is_whole and channel in again.ch_names else raw


def has_mixed_rates(raw: "mne.io.BaseRaw") -> bool:
    """Only EDF, BDF and GDF can. MNE has no public way to tell."""
    files = [extras for extras in raw._raw_extras if extras and "n_samps" in extras and "sel" in extras]
    return any(len(set(file["n_samps"][file["sel"]])) > 1 for file in files)


def _masked(codes: np.ndarray, mask: int | None, channel: str) -> np.ndarray:
    if mask is not None:
        return codes & mask
    if (codes < 0).any():
        note(
            f"{channel!r} has negative codes, whose sign was dropped as MNE does. If its highest bit is at "
            "fault, give `trigger_mask`."
        )
    if codes.min() > 0:
        note(f"{channel!r} never rests at 0. If some bits are no part of the codes, give `trigger_mask`.")
    return np.abs(codes)


def _note_first_code(line: np.ndarray, channel: str) -> None:
    if line[0] > line.min() and np.mean(line == line[0]) < _RESTING_SHARE:
        note(
            f"{channel!r} starts on the code {line[0]}, whose onset is unknown. As in MNE, that is no event."
        )


def settled_onsets(line: np.ndarray, channel: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The samples at which the code rises, as in `mne.find_events`, and the codes.

    The bits of a code may change a sample apart. The value in between is no event.
    """
    starts = np.flatnonzero(np.diff(line, prepend=line[0] + 1))
    codes, is_brief = line[starts], np.diff(starts, append=len(line)) == 1
    before, after = np.append(codes[0], codes[:-1]), np.append(codes[1:], 0)
    gains_bits = codes & after == codes
    next_lasts = ~np.append(is_brief[1:], False)
    is_passing = is_brief & (codes != 0) & (after != 0) & (after != before) & (gains_bits | next_lasts)
    is_passing[0] = False
    starts, codes, is_brief = starts[~is_passing], codes[~is_passing], is_brief[~is_passing]
    steps = np.diff(codes, prepend=codes[0])
    if falls := ((steps < 0) & (codes > codes.min()) & ~is_brief).sum():
        note(
            f"{channel!r} falls to a lower code {counted(falls, 'time')} without coming to rest. As in MNE, "
            "that is no event. If it is one, give `trigger_mask`, or the events of `mne.find_events`."
        )
    return starts[steps > 0], codes[steps > 0]
