"""RDMs without recordings, and rsatoolbox's objects."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import megdask as md
from tests.analyses.rsa.designs import MODELS, rsa, square
from tests.references.rsa import TOOLBOX_NAMES


@pytest.mark.parametrize("method", ["spearman", "tau_a", "pearson"])
def test_the_92_images(real_data, method):
    folder = real_data / "rsa92"
    known, name = json.loads((folder / "reference_values.json").read_text()), TOOLBOX_NAMES[method]
    sessions = loadmat(folder / "92_brainRDMs.mat")["RDMs"]["RDM"][0]
    brains = {subject: pd.DataFrame((first + second) / 2) for subject, (first, second) in enumerate(sessions)}
    models = {m["name"][0]: pd.DataFrame(m["RDM"]) for m in loadmat(folder / "92_modelRDMs.mat")["Models"][0]}
    result = md.compare_rdms(brains, models=models, subjects="separate", compare=method)
    assert_allclose(result.group_score, [known["models"][model][name] for model in models], atol=5.1e-5)
    assert_allclose([result.ceiling_lower, result.ceiling_upper], known["noise_ceiling"][name], atol=5.1e-5)


def test_rdms_come_back_from_rsatoolbox_and_give_the_same_results(even):
    keys = {"subjects": "separate", "permutations": 10}
    direct = rsa(even[0], **keys, rois={"z": "grad", "a": "mag"}, times=[0, 0.2])
    converted = md.to_rsatoolbox(direct.rdm)
    assert_array_equal(converted.subset("roi", "a").get_vectors(), direct.rdm[:, 1].values.reshape(9, 15))
    converted.reorder([3, 1, 5, 0, 2, 4])
    stimuli = even[0].subjects["s0"].trials.drop_duplicates("stimulus")
    again = md.compare_rdms(md.from_rsatoolbox(converted), stimuli=stimuli, models=MODELS, **keys)
    xr.testing.assert_allclose(again, direct.drop_vars("trials_per_stimulus"))


def test_an_rdm_serves_as_a_model(even):
    mean = rsa(even[0]).mean_rdm
    model = md.from_rsatoolbox(md.to_rsatoolbox(mean[3]))
    assert rsa(even[0], models={"own": model}).score[0, 3] == pytest.approx(1)


def test_pairwise_scores_are_rdms(even):
    score = md.decode(
        even[0], target="kind", stimulus=None, pairwise=True, model="ridge", times=[0, 0.1]
    ).score
    keys = {"models": {"m": square([1, 2, 3], list("xyz"))}}
    xr.testing.assert_equal(md.compare_rdms(score, **keys), md.compare_rdms(score[0], **keys))


def test_unusable_rdms_are_refused(even):
    rdms, keys = rsa(even[0]).rdm, {"models": {"m": square(np.arange(15.0))}}
    faults = {
        "exactly once": (rdms[..., 1:], {}),
        "missing or infinite": (rdms.where(rdms.time > 0), {}),
        "Select or average 'run'": (rdms.expand_dims(run=2), {}),
        "whole result": (rdms.to_dataset(), {}),
        "how recordings become": (rdms, {"distance": "cosine"}),
        "subjects: separate": (rdms, {"noise_ceiling": True}),
        "'stimuli'": (rdms, {"models": MODELS}),
    }
    for message, (given, more) in faults.items():
        with pytest.raises(md.InputError, match=message):
            md.compare_rdms(given, **keys | more)
