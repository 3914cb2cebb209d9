"""Small simulated recordings with rhythms."""

import tempfile
from pathlib import Path

import mne
import numpy as np
import pandas as pd

import megdask as md
from tests.references.decoding import disagreement

SFREQ = 100.0
TYPES = ["mag"] * 2 + ["grad"] * 3 + ["eeg"] * 4
UNITS = {"mag": 1e-13, "grad": 1e-11, "eeg": 1e-5}


def rhythmic(rng, labels, channels, times=120, strength=1.0):
    """Correlated noise, plus 20 Hz of random phase whose pattern depends on the label."""
    noise = rng.normal(size=(channels, channels)) / 3 + np.eye(channels)
    noise = noise @ rng.normal(size=(len(labels), channels, times))
    phases = rng.uniform(0, 2 * np.pi, (len(labels), 1, 1))
    wave = np.cos(2 * np.pi * 20 * np.arange(times) / SFREQ + phases)
    return noise + strength * rng.normal(size=(np.max(labels) + 1, channels, 1))[labels] * wave


def ingested(folder, subjects, **keys):
    """`subjects` maps each name to its data and table, and optionally its types and bad channels."""
    epochs = {}
    for name, (data, table, *channels) in subjects.items():
        types, bads = channels or (["eeg"] * data.shape[1], [])
        info = mne.create_info(len(types), SFREQ, types)
        info["bads"] = [str(channel) for channel in bads]
        epochs[name] = mne.EpochsArray(data, info, metadata=table, verbose="error")
    return md.ingest(epochs, Path(tempfile.mkdtemp(dir=folder)) / "study.zarr", **keys)


def hard_study(folder, classes=2):
    """Three channel types. Subject a has full rank; b has a bad channel, and an average reference."""
    rng, subjects, good = np.random.default_rng(classes), {}, {}
    for name, bads in ("a", []), ("b", [3]):
        labels = rng.permutation(np.arange(42) % classes)
        data = rhythmic(rng, labels, len(TYPES), strength=0.4) + 0.3
        if bads:
            data[:, 5:] -= data[:, 5:].mean(1, keepdims=True)
        data = (data * np.array([UNITS[name] for name in TYPES])[:, None]).astype(np.float32).astype(float)
        table = pd.DataFrame({"y": labels, "run": np.arange(42) % 3})
        subjects[name] = data, table, TYPES, bads
        good[name] = np.delete(data, bads, 1), labels, np.delete(TYPES, bads), len(TYPES) - 2 * len(bads)
    return ingested(folder, subjects), good


def assert_decides_as(result, reference, **cell):
    """`reference` is (sample, class), or (window, sample, class)."""
    ours = result["decision"].sel(cell).transpose(..., "sample", "label").values
    assert disagreement(ours.reshape(np.shape(reference)), np.asarray(reference)) < 1e-3
