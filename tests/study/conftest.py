import mne
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.zarr"


@pytest.fixture
def make_epochs():
    def make(trials=12, names=("Fz", "Cz", "Pz"), types="eeg", samples=20, seed=0, **columns):
        data = np.random.default_rng(seed).normal(size=(trials, len(names), samples)) * 1e-5
        events = np.column_stack([np.arange(trials) * 100, np.zeros(trials, int), 1 + np.arange(trials) % 2])
        info = mne.create_info(list(names), 100, types)
        metadata = pd.DataFrame(columns) if columns else None
        return mne.EpochsArray(
            data, info, events, -0.05, {"a": 1, "b": 2}, metadata=metadata, verbose="error"
        )

    return make


@pytest.fixture
def raw():
    """Ten events, of codes 1 and 2 in turn; the first is too early for an epoch and the fifth has a blink."""
    data = np.random.default_rng(0).normal(size=(3, 1200)) * 1e-6
    data[2] = 0
    data[2, 5 + 100 * np.arange(10)] = 1 + np.arange(10) % 2
    data[0, 410] = 1e-3
    info = mne.create_info(["Fz", "Cz", "STI 014"], 100, ["eeg", "eeg", "stim"])
    return mne.io.RawArray(data, info, first_samp=250, verbose="error")
