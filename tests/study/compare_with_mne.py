"""Ingest every recording under some folders, and compare samples and events with MNE's of the whole file.

    python -m tests.study.compare_with_mne FOLDER...

Prints a line per file that MNE opens, then the counts.
"""

import logging
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import mne
import numpy as np

import megdask as md

PLANTED = 7


def open_with_mne(path):
    readers = [lambda: mne.io.read_raw(path, preload=True)]
    if ".fif" in path.name:
        readers.append(lambda: mne.read_epochs(path))
    if path.suffix == ".set":
        readers.append(lambda: mne.read_epochs_eeglab(path))
    if path.suffix == ".mat":
        readers += [
            lambda: mne.io.read_raw_fieldtrip(path, None),
            lambda: mne.read_epochs_fieldtrip(path, None),
        ]
    for reader in readers:
        with suppress(Exception):
            return reader()
    return None


def ingest(path, **options):
    with tempfile.TemporaryDirectory() as folder:
        subject = md.ingest({"01": path}, Path(folder, "study.zarr"), **options).subjects["01"]
        return subject.recording.read().copy(), subject.trials, subject.history


def sample_differences(stored, expected):
    if stored.shape != expected.shape:
        return [f"shape {stored.shape}, MNE {expected.shape}"]
    scale = np.nan_to_num(np.abs(expected)).max(axis=(0, 2), keepdims=True)
    differs = ~np.isclose(stored, expected, 0, 1e-6 * scale + 1e-30, equal_nan=True)
    return [f"samples of {differs.any(axis=(0, 2)).sum()} channels"] if differs.any() else []


def condition_differences(trials, epochs, history):
    names = {code: str(name).strip() for name, code in epochs.event_id.items()}
    ours = trials["event" if "event" in trials else "condition"].fillna("").tolist()
    theirs = [names[code] for code in epochs.events[:, 2]]
    only_ours, only_theirs = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    fates = {fate: sum(counts.values()) for fate, counts in history.events.items()}
    described = f"events: ours {only_ours.most_common(3)}, MNE {only_theirs.most_common(3)}; {fates}"
    return [] if ours == theirs else [described]


def compare_planted(path, raw):
    """Epochs all over the file, wherever its own events are."""
    length = min(50, raw.n_times // (2 * PLANTED))
    samples = np.unique(np.linspace(0, raw.n_times - length - 1, PLANTED).astype(int))
    events = np.column_stack([samples + raw.first_samp, 0 * samples, np.arange(len(samples)) + 1])
    span = (0, length / raw.info["sfreq"])
    stored, trials, _ = ingest(path, events=events, epoch=span)
    kept = events[trials["condition"].astype(int) - 1]
    return sample_differences(stored, mne.Epochs(raw, kept, None, *span, None).get_data())


def compare_events(path, raw):
    events, names = np.empty((0, 3)), None
    with suppress(ValueError):
        events, names = mne.events_from_annotations(raw)
    if not len(events) and "stim" in raw.get_channel_types():
        events, names = mne.find_events(raw, shortest_event=1), None
    if not len(events):
        return []
    span = (0, 2 / raw.info["sfreq"])
    try:
        epochs = mne.Epochs(raw, events, names, *span, None, preload=True)
    except RuntimeError:  # events share a sample, so one of them must be chosen
        code = Counter(events[:, 2]).most_common(1)[0][0]
        names = {name: value for name, value in (names or {str(code): code}).items() if value == code}
        epochs = mne.Epochs(raw, events, names, *span, None, preload=True, event_repeated="drop")
        stored, trials, history = ingest(path, epoch=span, event_id=list(map(str, names)))
    else:
        stored, trials, history = ingest(path, epoch=span)
    return condition_differences(trials, epochs, history) or sample_differences(stored, epochs.get_data())


def compare(path, recording):
    try:
        if isinstance(recording, mne.io.BaseRaw):
            differences = [*compare_planted(path, recording), *compare_events(path, recording)]
        else:
            stored, trials, history = ingest(path)
            differences = sample_differences(stored, recording.get_data())
            differences += condition_differences(trials, recording, history)
    except md.InputError as error:
        return "refused", str(error).replace(str(path), "")
    return ("different", "; ".join(differences)) if differences else ("equal", "")


def main(folders):
    mne.set_log_level("critical")
    warnings.simplefilter("ignore")
    logging.disable()
    counts = Counter()
    for path in (path for folder in folders for path in sorted(Path(folder).rglob("*.*"))):
        if (recording := open_with_mne(path)) is not None:
            outcome, why = compare(path, recording)
            counts[outcome] += 1
            print(outcome, path, why, flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(sys.argv[1:])
