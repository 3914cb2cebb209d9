"""Source ROIs on a real inverse operator."""

import mne
import numpy as np
import pandas as pd
import pytest
from mne.minimum_norm import apply_inverse_epochs, read_inverse_operator

import megdask as md
from tests.analyses.decode.designs import decoded
from tests.references import decoding as slow

REGION = "superiortemporal-lh"


@pytest.fixture(scope="module")
def planted(real_data, tmp_path_factory):
    """Three simulated subjects with a class-specific source in one region; two have an operator."""
    folder, rng = real_data / "source_space", np.random.default_rng(0)
    with mne.use_log_level("error"):
        forward = mne.read_forward_solution(folder / "fsaverage5-meg-fwd.fif")
        forward = mne.convert_forward_solution(forward, force_fixed=True)
        inverse = read_inverse_operator(folder / "fsaverage5-meg-inv.fif")
        labels = mne.read_labels_from_annot("fsaverage5", subjects_dir=folder)
        info = mne.channels.read_meg_canonical_info("neuromag")
        mne.rename_channels(info, dict(zip(info.ch_names, forward.ch_names, strict=True)))
        label, gain = next(label for label in labels if label.name == REGION), forward["sol"]["data"]
        fields = gain[:, np.flatnonzero(np.isin(forward["src"][0]["vertno"], label.vertices))]
        field = fields[:, np.linalg.norm(fields, axis=0).argmax()]
        y, recordings = np.arange(60) % 2, {}
        for name in "abc":
            data = gain @ rng.normal(size=(60, gain.shape[1], 1)) + 12 * y[:, None, None] * field[:, None]
            data += 0.3 * data.std((0, 2), keepdims=True) * rng.normal(size=data.shape)
            table = pd.DataFrame({"y": y, "stimulus": 100 + np.arange(60)})
            recordings[name] = mne.EpochsArray(1e-9 * data, info, metadata=table, proj=False)
    path = md.ingest(recordings, tmp_path_factory.mktemp("sources") / "study.zarr").path
    study = md.attach_sources(path, dict.fromkeys("ab", inverse), folder, "fsaverage5")
    return study, recordings, inverse, label, y


def test_regions_match_mne_and_the_planted_source_is_found(planted):
    study, recordings, inverse, label, y = planted
    result = decoded(study, rois="aparc", subjects="concatenate", instances=1, metrics="auc").squeeze(
        ["metric", "time"]
    )
    estimates = [
        apply_inverse_epochs(
            recordings[name], inverse, 1 / 9, label=label, pick_ori="normal", verbose="error"
        )
        for name in "ab"
    ]
    X = np.hstack([[estimate.data[:, 0] for estimate in own] for own in estimates])
    expected = slow.cross_validate("logistic", [1.0], X[None], y, result["fold"].values)[0, 0]
    assert slow.disagreement(result["decision"].sel(roi=REGION).values, expected) < 1e-3
    assert result.sizes["roi"] > 60 and "'c'" in " ".join(result.attrs["notes"])
    assert result["score"].sel(roi=REGION) == result["score"].max() > result["score"].median() + 0.2


def test_separate_subjects(planted):
    result = decoded(planted[0], rois="aparc", model="ridge")
    assert list(result["subject"]) == ["a", "b"]
    assert REGION in result["roi"][np.argsort(-result["group_score"].squeeze().values)[:3]]
