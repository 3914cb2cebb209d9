"""Ingest beside `mne.read_epochs` of the same files, and its memory at ten times the subjects or length."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np

import megdask as md
from benchmarks.harness import Row, measured, peak_gib, ratio, timed

SUBJECTS = 2


def _write_epochs(folder, trials, times):
    """One simulated subject of 306 sensors at 500 Hz, as MNE saves it."""
    study = md.simulate(
        folder / "simulated.zarr", subjects=1, repetitions=trials // 32, sfreq=500, times=times
    )
    subject = study.subjects["01"]
    data, file = subject.recording.read(), folder / "simulated-epo.fif"
    epochs = mne.EpochsArray(data, subject.info(), tmin=times[0], metadata=subject.trials, verbose="error")
    epochs.save(file, overwrite=True, verbose="error")
    shutil.rmtree(study.path)
    return file


def _copies(file, count):
    """Hard links, so that twenty subjects need the disk space of one."""
    files = [file.with_name(f"sub-{count}x{number}_epo.fif") for number in range(count)]
    for link in files:
        os.link(file, link)
    return files


def _ingest(files, path):
    md.ingest(files, path, overwrite=True)


def _read(files):
    for file in files:
        mne.read_epochs(file, verbose="error")


def _write_raw(folder, minutes):
    """Simulated noise on 306 sensors at 500 Hz, with an event each second."""
    info = mne.create_info(306, 500, "mag")
    data = np.random.default_rng(0).standard_normal((306, minutes * 60 * 500), np.float32) * 1e-12
    raw, file = mne.io.RawArray(data, info, verbose="error"), folder / f"{minutes}_raw.fif"
    raw.set_annotations(mne.Annotations(np.arange(1, minutes * 60 - 1), 0, "word"))
    raw.save(file, verbose="error")
    return file


def _cut(file, path):
    md.ingest(file, path, epoch=(-0.2, 0.8), reject={"mag": 1e-10}, overwrite=True)


def _length_row(folder):
    short, long = (peak_gib(_cut, _write_raw(folder, minutes), folder / "cut.zarr") for minutes in (1, 10))
    return Row(
        "ingest: memory at ten times the length of a continuous file",
        long / short,
        must=1.2,
        at_most=True,
        detail=f"{short:.2f} GiB for 1 minute, {long:.2f} GiB for 10",
    )


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file, path = _write_epochs(folder, 320, (-0.2, 1.8)), folder / "study.zarr"
        files = _copies(file, SUBJECTS)
        peer = timed(lambda: _read(files), 3)[0]
        # Each run gets a new place, so that removing the last one's study is not timed.
        ours, study = measured(lambda: md.ingest(files, tempfile.mkdtemp(dir=folder)))
        expected = mne.read_epochs(file, verbose="error").get_data(item=slice(8))
        stored = next(iter(study.subjects.values())).recording.read(slice(8))
        error = np.abs(stored - expected).max() / np.ptp(expected)
        row = ratio("ingest: time over mne.read_epochs", peer, ours, error=error, tolerance=1e-6)
        detail = f"{row.detail}, {SUBJECTS} files of {file.stat().st_size / 1e6:.0f} MB"
        yield replace(row, value=ours / peer, must=2, at_most=True, detail=detail)
        few, many = (peak_gib(_ingest, each, path) for each in (files, _copies(file, 10 * SUBJECTS)))
        yield Row(
            "ingest: memory at ten times the subjects",
            many / few,
            must=1.1,
            at_most=True,
            detail=f"{few:.2f} GiB for {SUBJECTS}, {many:.2f} GiB for {10 * SUBJECTS}; "
            f"mne.read_epochs {peak_gib(_read, files):.2f} GiB",
        )
        yield _length_row(folder)
