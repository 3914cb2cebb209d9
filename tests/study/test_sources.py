import warnings

import mne
import numpy as np
import pytest
import xarray as xr
from mne.minimum_norm import apply_inverse_epochs, make_inverse_operator, read_inverse_operator

import megdask as md


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


@pytest.fixture(scope="module")
def folder(real_data):
    return real_data / "source_space"


@pytest.fixture(scope="module")
def inverse(folder):
    return read_inverse_operator(folder / "fsaverage5-meg-inv.fif", verbose="error")


@pytest.fixture(scope="module")
def epochs():
    """In another channel order than the operator's."""
    info = mne.channels.read_meg_canonical_info("neuromag", verbose="error")
    data = np.random.default_rng(0).normal(size=(3, 306, 4)) * 1e-12
    return mne.EpochsArray(data, info, verbose="error").reorder_channels(info.ch_names[::-1])


def assert_matches_mne(subject, epochs, inverse, folder, method, orientation):
    sources = subject.sources
    samples = subject.recording.read()[:, subject.channels.index.get_indexer(sources.channels)]
    for label in mne.read_labels_from_annot("fsaverage5", regexp="superiortemporal", subjects_dir=folder):
        estimates = apply_inverse_epochs(epochs, inverse, 1 / 9, method, label, pick_ori=orientation)
        expected = np.array([estimate.data.reshape(-1, 4) for estimate in estimates])
        assert expected.min() < 0 < expected.max()
        np.testing.assert_allclose(
            sources.operator(label.name) @ samples, expected, 0, 1e-6 * np.ptp(expected)
        )


@pytest.mark.parametrize(("method", "orientation"), [("dSPM", "normal"), ("MNE", "vector")])
def test_the_stored_map_gives_mnes_sources(epochs, inverse, folder, path, method, orientation):
    before = md.ingest({"a": epochs, "b": epochs}, path)
    study = md.attach_sources(path, {"b": inverse}, folder, method=method, orientation=orientation)
    assert_matches_mne(study.subjects["b"], epochs, inverse, folder, method, orientation)
    assert len(study.subjects["b"].sources.regions) == 68
    assert study.subjects["a"].sources is None
    assert study.fingerprint == before.fingerprint
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert xr.open_datatree(path)["b/sources"]["operator"].dims == ("source", "sensor")


def test_a_fixed_operator_replaces_an_earlier_one(epochs, inverse, folder, path):
    forward = mne.read_forward_solution(folder / "fsaverage5-meg-fwd.fif")
    fixed = make_inverse_operator(
        epochs.info, forward, mne.make_ad_hoc_cov(epochs.info), fixed=True, depth=None
    )
    earlier = md.attach_sources(md.ingest(epochs, path), {"01": inverse}, folder).subjects["01"].sources
    subject = md.attach_sources(path, {"01": fixed}, folder).subjects["01"]
    assert subject.sources.fingerprint != earlier.fingerprint
    assert_matches_mne(subject, epochs, fixed, folder, "dSPM", None)


def test_a_fault_in_any_subject_changes_none(epochs, inverse, folder, path):
    md.ingest({"a": epochs, "b": epochs.copy().drop_channels(inverse.ch_names[0])}, path)
    for inverses, options, message in [
        ({"a": inverse, "b": inverse}, {}, f"'b' uses '{inverse.ch_names[0]}'"),
        ({"a": inverse, "c": inverse}, {}, "Unknown subject 'c'"),
        ({"a": inverse}, {"atlas": "other"}, "atlas 'other'"),
        ({"a": inverse}, {"orientation": "norm"}, "Did you mean 'normal'"),
        ({"a": folder / "fsaverage5-meg-fwd.fif"}, {}, "cannot be read"),
    ]:
        with pytest.raises(md.InputError, match=message):
            md.attach_sources(path, inverses, folder, **options)
    assert md.open_study(path).subjects["a"].sources is None


def test_an_eeg_operator_keeps_its_average_reference(inverse, folder, path):
    info = mne.create_info(["Fz", "Cz", "Pz", "Oz", "T7", "T8", "F3", "P4"], 100, "eeg")
    info.set_montage("biosemi32")
    epochs = mne.EpochsArray(np.random.default_rng(0).normal(size=(3, 8, 4)) * 1e-5, info)
    epochs.set_eeg_reference(projection=True)
    sphere = mne.make_sphere_model((0, 0, 0.04), 0.15)
    forward = mne.make_forward_solution(epochs.info, None, inverse["src"], sphere)
    eeg = make_inverse_operator(epochs.info, forward, mne.make_ad_hoc_cov(epochs.info))
    subject = md.attach_sources(md.ingest(epochs, path), {"01": eeg}, folder).subjects["01"]
    assert_matches_mne(subject, epochs, eeg, folder, "dSPM", "normal")
