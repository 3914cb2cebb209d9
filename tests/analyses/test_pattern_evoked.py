import mne
import numpy as np
import pytest

import megdask as md


def test_it_takes_what_decode_takes(tmp_path):
    data = np.random.default_rng(0).normal(size=(20, 3, 4))
    events = np.column_stack([np.arange(20), np.zeros(20, int), 1 + np.arange(20) % 2])
    epochs = mne.EpochsArray(data, mne.create_info(3, 10, "eeg"), events, event_id={"a": 1, "b": 2})
    result = md.decode(epochs, target="condition", model="ridge", patterns=True)
    study = md.ingest(epochs, tmp_path / "study.zarr")
    for given in (epochs, study, str(study.path)):
        np.testing.assert_allclose(md.pattern_evoked(result, given, "a").data, result.pattern[0, 0])
    with pytest.raises(md.InputError, match="that were decoded"):
        md.pattern_evoked(result, {"other": epochs}, "a")
    with pytest.raises(md.InputError, match="evenly spaced"):
        md.pattern_evoked(result.isel(time=[0, 1, 3]), study, "a")
