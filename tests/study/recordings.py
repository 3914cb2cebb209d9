"""Small recordings of random numbers, in the formats that labs bring."""

import struct

import mne
import numpy as np
from scipy.io import savemat

import megdask as md

SFREQ = 100


def noise(seconds=22, names=("Fz", "Cz", "Pz"), types="eeg", seed=0):
    data = np.random.default_rng(seed).normal(size=(len(names), seconds * SFREQ)) * 1e-5
    return mne.io.RawArray(data, mne.create_info(list(names), SFREQ, types), verbose="error")


def annotated(names, durations=0, **options):
    """An event each second, from 1 s on."""
    raw = noise(len(names) + 2, **options)
    return raw.set_annotations(mne.Annotations(np.arange(len(names)) + 1, durations, names), verbose="error")


def pulses(codes):
    """One of four samples each second, from 1 s on."""
    line = np.zeros((len(codes) + 2, SFREQ))
    line[1:-1, :4] = np.array(codes)[:, None]
    return line.ravel()


def triggered(line, name="STI101", kind="stim"):
    raw = noise(len(line) // SFREQ, ("Fz", "Cz", "Pz", name), ["eeg"] * 3 + [kind])
    raw[name] = line
    return raw


def stored(recording, path, **options):
    """The study and its only subject."""
    study = md.ingest({"01": recording}, path, overwrite=True, **options)
    return study, study.subjects["01"]


def fates(study):
    totals = study.event_counts.sum()
    return totals[totals > 0].to_dict()


def write_edf(path, signals, seconds, records=None, kind=""):
    """Records of one second, in microvolts. Bytes are an annotation channel's content."""
    rows = [
        np.frombuffer(x, "<i2").reshape(seconds, -1)
        if isinstance(x, bytes)
        else np.round(x).reshape(seconds, -1)
        for x in signals.values()
    ]
    count = len(rows)
    start = [
        "0".ljust(168),
        "01.01.2000.00.00",
        f"{256 * (count + 1):<8}{kind:<44}{records or seconds:<8}1       {count:<4}",
    ]
    start += [name.ljust(16) for name in signals]
    start += [text * count for text in (" " * 80, "uV      ", *["-32767  ", "32767   "] * 2, " " * 80)]
    start += [*(f"{row.shape[1]:<8}" for row in rows), " " * 32 * count]
    path.write_bytes("".join(start).encode() + np.hstack(rows).astype("<i2").tobytes())
    return path


def write_brainvision(path, data, markers, settings=""):
    """`markers` are (type, description, sample)."""
    channels = "".join(f"Ch{n + 1}=E{n},,1,µV\n" for n in range(len(data)))
    path.write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nCodepage=UTF-8\n"
        f"DataFile={path.stem}.eeg\nMarkerFile={path.stem}.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
        f"NumberOfChannels={len(data)}\nSamplingInterval=10000\n{settings}\n[Binary Infos]\n"
        f"BinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n{channels}",
        encoding="utf-8",
    )
    lines = "".join(f"Mk{n + 1}={kind},{name},{at + 1},1,0\n" for n, (kind, name, at) in enumerate(markers))
    path.with_suffix(".vmrk").write_text(f"Brain Vision Data Exchange Marker File\n[Marker Infos]\n{lines}")
    path.with_suffix(".eeg").write_bytes(data.T.astype("<f4").tobytes())
    return path


def _structs(rows):
    if not rows:
        return []
    return np.array([tuple(row.values()) for row in rows], [(key, object) for key in rows[0]])


def write_eeglab(path, data, events, tmin=0.0):
    """`data` is (channel, time) or (channel, time, trial), in microvolts."""
    sizes = {"nbchan": len(data), "pnts": data.shape[1], "trials": data[0, 0].size, "srate": float(SFREQ)}
    times = {"xmin": tmin, "xmax": tmin + (data.shape[1] - 1) / SFREQ}
    channels = _structs([{"labels": f"E{n}"} for n in range(len(data))])
    savemat(path, {"EEG": {"data": data, "event": _structs(events), "chanlocs": channels} | sizes | times})
    return path


def cell(values):
    cells = np.empty(len(values), object)
    cells[:] = list(values)
    return cells


def write_fieldtrip(path, names, trials, **fields):
    times = [np.arange(trial.shape[1]) / SFREQ for trial in trials]
    savemat(path, {"data": {"label": cell(names), "trial": cell(trials), "time": cell(times)} | fields})
    return path


def write_bids(root, raw, events, subject="01", **sidecars):
    folder = root / f"sub-{subject}" / "eeg"
    folder.mkdir(parents=True, exist_ok=True)
    raw.save(folder / f"sub-{subject}_task-a_eeg.fif", overwrite=True, verbose="error")
    for suffix, content in ({"events": events} | sidecars).items():
        (folder / f"sub-{subject}_task-a_{suffix}.tsv").write_text(content)
    return root


def write_neuroscan(path, data, events, width):
    """`events` are (sample, code), and `width` is the bytes of a sample."""
    channels, samples = data.shape
    start = 900 + 75 * channels
    header = bytearray(b"Version 3.0".ljust(start, b"\0"))
    header[225:243] = b"01/01/20".ljust(10, b"\0") + b"10:00:00"
    fields = [("H", 370, channels), ("H", 376, SFREQ), ("i", 864, samples), ("f", 890, samples / SFREQ)]
    fields += [("i", 886, start + data.size * width), ("i", 894, 1)]
    for number, at in enumerate(range(900, start, 75)):
        fields += [("2s", at, f"E{number}".encode()), ("f", at + 59, 204.8), ("f", at + 71, 1)]
        fields += [("f", at + 19, np.cos(number)), ("f", at + 23, np.sin(number))]
    for form, at, value in fields:
        struct.pack_into(f"<{form}", header, at, value)
    table = b"".join(
        struct.pack("<H2xl11x", code, start + (at + 1) * channels * width) for at, code in events
    )
    path.write_bytes(
        header + data.T.astype(f"<i{width}").tobytes() + struct.pack("<Bll", 2, len(table), 0) + table
    )
    return path
