"""Whole analyses against SciPy and rsatoolbox."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from rsatoolbox.inference import boot_noise_ceiling
from scipy.spatial.distance import pdist

import megdask as md
from megdask.analyses.rsa.repetitions import arrange
from megdask.features import reduce
from megdask.spec.rsa import RsaSpec
from tests.analyses.rsa.designs import MODELS, NAMES, TYPES, rsa, small_study
from tests.references import rsa as slow

DISTANCES = ["correlation", "cosine", "euclidean", "crossnobis"]
# The last chosen sample lies in no window, and still counts for the scale.
WINDOWS = {"times": [0.1, 0.6], "window": {"width": 0.3, "stride": 0.2}}


def second_window(arrays, average=True):
    scaled = [(slow.scale_by_type(data[..., 1:7], TYPES)[..., 2:5], stimuli) for data, stimuli in arrays]
    return [(data.mean(-1) if average else data.reshape(len(data), -1), stimuli) for data, stimuli in scaled]


def assert_rdms(found, expected):
    assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize(("design", "average"), [("even", True), ("even", False), ("uneven", True)])
def test_rdms_scores_and_ceilings(request, design, average, distance):
    study, arrays = request.getfixturevalue(design)
    keys = WINDOWS | {
        "window": WINDOWS["window"] | {"average": average},
        "distance": distance,
        "equalize": False,
    }
    result, subjects = rsa(study, **keys).isel(time=1, model=0), second_window(arrays, average)
    rdms, model = [slow.rdm(*subject, distance) for subject in subjects], result.model_rdm.values
    assert_rdms(result.rdm, rdms)
    assert_rdms(rsa(study, **keys, noise_ceiling=False).rdm[:, 1], rdms)
    assert_allclose(result.score, slow.similarity(np.mean(rdms, 0), model), atol=1e-6)
    splits = slow.splits(4 if design == "even" else 5)
    if distance == "crossnobis":
        splits = [half for half in splits if max(half) < 4]
    found = [result.ceiling_lower, result.ceiling_upper, result.score_half]
    assert_allclose(found, slow.ceiling(subjects, distance, "spearman", model, splits), atol=1e-6)


@pytest.mark.filterwarnings("ignore:Noise ceiling for tau")
@pytest.mark.parametrize("method", slow.TOOLBOX_NAMES)
def test_each_comparison_with_both_ceilings(even, method):
    study, arrays = even
    mean = rsa(study, **WINDOWS, compare=method).isel(time=1).sel(model="kind")
    model = mean.model_rdm.values
    expected = slow.ceiling(second_window(arrays), "correlation", method, model, slow.splits(4))
    assert_allclose([mean.ceiling_lower, mean.ceiling_upper, mean.score_half], expected, atol=1e-6)
    apart = rsa(study, **WINDOWS, compare=method, subjects="separate", time_similarity=True)
    rdms, window = apart.rdm.values, apart.isel(time=1).sel(model="kind")
    assert_allclose(window.score, [slow.similarity(rdm, model, method) for rdm in rdms[:, 1]], atol=1e-6)
    expected = boot_noise_ceiling(md.to_rsatoolbox(window.rdm), slow.TOOLBOX_NAMES[method])
    assert_allclose([window.ceiling_lower, window.ceiling_upper], expected, atol=1e-6)
    assert_allclose(window.time_similarity[:, 0], [slow.similarity(*own, method) for own in rdms], atol=1e-6)
    assert_allclose(window.model_correlation[0], slow.similarity(*apart.model_rdm.values, method))


def test_the_scale_is_the_same_in_several_passes(even, monkeypatch):
    monkeypatch.setattr(reduce, "_SUM_BYTES", 1)
    expected = [slow.rdm(*subject, "euclidean") for subject in second_window(even[1])]
    assert_rdms(rsa(even[0], **WINDOWS, distance="euclidean").rdm[:, 1], expected)


@pytest.mark.parametrize("keys", [{}, {"scale": "none"}, {"rois": {"few": list("BCDE")}}, {"block": 2}])
def test_passes_over_the_recordings_give_what_a_stored_reduction_does(uneven, monkeypatch, keys):
    keys = keys | {"times": [0.1, 0.7], "window": {"width": 0.2, "stride": 0.1}, "distance": "euclidean"}
    monkeypatch.setattr("megdask.analyses.rsa.passes.READS_PER_WRITE", 0)
    stored = rsa(uneven[0], **keys)
    monkeypatch.setattr("megdask.analyses.rsa.passes.READS_PER_WRITE", np.inf)
    monkeypatch.setattr("megdask.analyses.rsa.recordings.PASS_NUMBERS", 2500)
    monkeypatch.setattr(reduce.Reduction, "write", None)
    xr.testing.assert_allclose(rsa(uneven[0], **keys), stored, rtol=1e-6, atol=0)


def test_an_roi_is_scaled_with_all_channels(even):
    result = rsa(even[0], **WINDOWS, rois={"few": list("BCDE"), "mag": "mag"}, distance="euclidean")
    expected = [slow.rdm(data[:, 1:5], stimuli, "euclidean") for data, stimuli in second_window(even[1])]
    assert_rdms(result.rdm.sel(roi="few")[:, 1], expected)


def test_unscaled_first_repetitions(even):
    data, stimuli = even[1][0]
    kept = slow.repetition_of(stimuli) < 2
    result = rsa(even[0], scale="none", distance="euclidean", repetitions=2)
    assert_rdms(result.rdm[0, 3], slow.rdm(data[kept, :, 3].astype(float), stimuli[kept], "euclidean"))


@pytest.mark.parametrize("distance", ["correlation", "crossnobis"])
def test_whitening(even, distance):
    data, stimuli = even[1][0]
    white = slow.whitened(data, stimuli, np.arange(8))[..., 2]
    assert_rdms(rsa(even[0], scale="whiten", distance=distance).rdm[0, 2], slow.rdm(white, stimuli, distance))


@pytest.mark.parametrize("distance", ["correlation", "euclidean"])
def test_sources(sentences, distance):
    subject = sentences.subjects["02"]
    data = subject.recording.read()[:, subject.channels.index.get_indexer(subject.sources.channels), 2:8]
    sources = {roi: subject.sources.operator(roi).astype(float) @ data for roi in subject.sources.regions}
    spread = np.sqrt(np.concatenate(list(sources.values()), axis=1).var((0, 2)).mean())
    keys = {"models": {"verb": "verb"}, "rois": "aparc", "times": [0, 0.5], "distance": distance}
    result, stimuli = (
        rsa(sentences, **keys, where={"subject": "02"}),
        subject.trials["stimulus"].to_numpy(str),
    )
    for roi, values in sources.items():
        assert_rdms(result.rdm.sel(roi=roi)[0, 4], slow.rdm(values[..., 4] / spread, stimuli, distance))
    expected = slow.ceiling(
        [(values[..., 4], stimuli)], distance, "spearman", result.model_rdm[0], slow.splits(4)
    )
    assert_allclose(result.ceiling_lower[-1, 4], expected[0], atol=1e-5)
    assert np.isfinite(rsa(sentences, **keys, scale="whiten").ceiling_upper).all()


def test_equalize_averages_subsets_of_the_smallest_count(uneven):
    result, (data, stimuli) = rsa(uneven[0], **WINDOWS), second_window(uneven[1])[0]
    chosen = arrange(RsaSpec.parse({"models": MODELS}), "s0", np.searchsorted(NAMES, stimuli))
    subsets = [chosen.slots[members] for members in chosen.members.swapaxes(0, 1)]
    assert all((stimuli[rows] == np.repeat(NAMES, 4)).all() for rows in subsets)
    assert set(np.bincount(np.ravel(subsets))) == {8, 10}
    expected = np.mean([slow.rdm(data[rows], stimuli[rows], "correlation") for rows in subsets], axis=0)
    assert_rdms(result.rdm[0, 1], expected)
    assert "subsets" in result.notes[0]


def test_subjects_with_other_numbers_of_repetitions(tmp_path):
    study, arrays = small_study(tmp_path, [2, 4])
    pairs, lower = second_window(arrays), []
    for half in slow.splits(4):
        sides = [
            (slow.half_rdm(*pairs[0], "cosine", [0], s) + slow.half_rdm(*pairs[1], "cosine", half, s))
            for s in (0, 1)
        ]
        lower.append(slow.similarity(*sides))
    assert_allclose(rsa(study, **WINDOWS, distance="cosine").ceiling_lower[1], np.mean(lower), atol=1e-6)


def test_single_trials_of_one_subject(even):
    keys = {"stimulus": None, "where": {"subject": "s0"}, "noise_ceiling": False, "scale": "none"}
    result = rsa(even[0], **keys, models={"response": "response"})
    assert_rdms(result.rdm[0, 0], pdist(even[1][0][0][..., 0].astype(float), "correlation"))


@pytest.mark.parametrize("keys", [{"partial": True}, {"subjects": "separate", "compare": "kendall"}])
def test_no_number_depends_on_the_blocks(uneven, keys):
    keys = keys | {"rois": {"a": "grad", "b": "mag"}, "times": [0, 0.2], "time_similarity": True}
    keys |= {"permutations": 5, "contrasts": [["size", "kind"]]}
    xr.testing.assert_allclose(rsa(uneven[0], **keys), rsa(uneven[0], block=1, **keys), atol=1e-6)


@pytest.mark.parametrize("subjects", ["average", "separate"])
def test_rdms_that_are_too_large_to_store_give_the_same_results(sentences, monkeypatch, subjects):
    keys = {"models": {"verb": "verb", "voice": "voice"}, "subjects": subjects, "times": [0, 0.1]}
    keys |= {"rois": {"a": "grad", "b": "mag"}, "time_similarity": True, "permutations": 3}
    keys |= {"regression": True, "intervals": True, "resamples": 20}
    stored = rsa(sentences, **keys).drop_vars(["rdm", "mean_rdm"], errors="ignore")
    monkeypatch.setattr("megdask.analyses.rsa.stages.MOST_STORED", 100)
    made_again = rsa(sentences, block=1, **keys)
    xr.testing.assert_allclose(made_again, stored, atol=1e-6)
    assert "leaves out `rdm`" in made_again.notes[0]
    assert "rdm" in rsa(sentences, **keys, subject_rdms=True)


@pytest.mark.parametrize("distance", ["correlation", "crossnobis"])
def test_the_ceiling_is_the_same_split_by_split(uneven, monkeypatch, distance):
    together = rsa(uneven[0], **WINDOWS, distance=distance)
    for name in ("halves._GRAM_DISTANCES", "halves._AVERAGED_DISTANCES", "ceilings.RANKED"):
        monkeypatch.setattr(f"megdask.numerics.rsa.{name}", 0)
    monkeypatch.setattr("megdask.analyses.rsa.recordings._HELD", 0)
    xr.testing.assert_allclose(rsa(uneven[0], **WINDOWS, distance=distance), together, atol=1e-6)


def test_partial_scores_of_separate_subjects(even):
    result = rsa(even[0], subjects="separate", partial=True, permutations=10)
    size, kind = result.model_rdm.values
    expected = [slow.partial(rdm, size, [kind], "spearman") for rdm in result.rdm.values[:, 2]]
    assert_allclose(result.score[0, :, 2], expected, atol=1e-6)
    assert_allclose(result.group_score[0, 2], np.mean(expected), atol=1e-6)


def test_contrasts_are_mean_differences_over_subjects(even):
    result = rsa(even[0], subjects="separate", contrasts=[["size", "kind"]], permutations=60)
    own = (result.score.sel(model="size") - result.score.sel(model="kind")).values
    assert_allclose(result.difference.sel(contrast="size > kind"), own.mean(0), atol=1e-6)
    signs = np.linalg.lstsq(own.T / 3, result.difference_null.values[:, 0].T)[0]
    assert_allclose(abs(signs), 1, atol=1e-4)
    assert len(np.unique(signs.round(), axis=1).T) == 8


def test_permute_within_moves_stimuli_only_within_their_group(even):
    result = rsa(even[0], permutations=20, permute_within="kind")
    assert abs(result.null - result.score).sel(model="kind").max() < 1e-6
    assert abs(result.null - result.score).sel(model="size").max() > 0.05
