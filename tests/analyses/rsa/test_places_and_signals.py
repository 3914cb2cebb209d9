"""RSA in searchlights, and of power, phase and covariance, against MNE, pyRiemann and SciPy."""

import mne
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace

import megdask as md
from megdask.features.spaces import select_features
from megdask.spec.rsa import RsaSpec
from tests.analyses.rsa.designs import MODELS, SENTENCES, rsa, trial_table
from tests.analyses.rsa.test_agreement import assert_rdms
from tests.noise import TESTS, assert_holds_level
from tests.references import rsa as slow
from tests.references import signals

SFREQ = 40
MONTAGE = mne.channels.make_standard_montage("biosemi16")
WINDOW = {"window": {"width": 0.5, "stride": 0.5}}
BANDS = {"slow": [4, 8], "fast": [9, 14]}


def epochs_of(data, table, bads=()):
    info = mne.create_info(MONTAGE.ch_names[: data.shape[1]], SFREQ, "eeg").set_montage(MONTAGE)
    info["bads"] = list(bads)
    return mne.EpochsArray(data, info, metadata=table.reset_index(drop=True), verbose="error")


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """Subject a lacks Cz."""
    rng, given = np.random.default_rng(0), {}
    for subject, bads in {"a": ["Cz"], "b": []}.items():
        data = (1e-6 * rng.normal(size=(24, 16, 80))).astype(np.float32)
        given[subject] = epochs_of(data, trial_table(4, rng), bads)
    return md.ingest(given, tmp_path_factory.mktemp("capped") / "study.zarr"), given


def near(epochs, centre, radius=0.09):
    """Among the good channels."""
    points = epochs.get_montage().get_positions()["ch_pos"]
    good = [name for name in epochs.ch_names if name not in epochs.info["bads"]]
    return [
        place for place, name in enumerate(good) if np.linalg.norm(points[name] - points[centre]) < radius
    ]


@pytest.mark.parametrize(("distance", "scale"), [("correlation", "channel_type"), ("crossnobis", "whiten")])
def test_each_centre_has_the_rdm_of_its_neighbourhood(capped, distance, scale):
    keys = {"distance": distance, "scale": scale, "times": [0, 0.1], "searchlight": {"radius": 0.09}}
    result = rsa(capped[0], **keys, contrasts=[["size", "kind"]], permutations=9).isel(time=2)
    for centre in ("O1", "F3", "Pz"):
        subjects = []
        for epochs in capped[1].values():
            data, stimuli = epochs.get_data("data")[..., :5], epochs.metadata["stimulus"].to_numpy(str)
            chosen = near(epochs, centre)
            scaled = slow.scale_by_type(data, ["eeg"] * data.shape[1])[:, chosen, 2]
            subjects.append(
                (slow.whitened(data, stimuli, chosen)[..., 2] if scale == "whiten" else scaled, stimuli)
            )
        found = result.sel(centre=centre).isel(model=0)
        assert_rdms(found.rdm, [slow.rdm(*subject, distance) for subject in subjects])
        expected = slow.ceiling(subjects, distance, "spearman", found.model_rdm.values, slow.splits(4))
        assert_allclose([found.ceiling_lower, found.ceiling_upper, found.score_half], expected, atol=1e-6)
    lacking = result.sel(centre="Cz")
    assert lacking.rdm.sel(subject="a").isnull().all() and "a: 1 centre" in result.notes[0]
    assert_allclose(lacking.mean_rdm, lacking.rdm.sel(subject="b"))
    assert (
        lacking.p_cluster.notnull().all()
        and lacking.ceiling_lower.notnull()
        and lacking.difference_p.notnull()
    )


def test_a_searchlight_of_separate_subjects_and_its_rdms_again(capped):
    keys = {"subjects": "separate", "permutations": 9, "correction": "cluster", "time_similarity": True}
    direct = md.rsa(capped[0], models=MODELS, **keys, times=[0, 0.05], searchlight={"neighbours": 4})
    assert direct.score.isnull().any(["model", "time"]).sum() == 1 and direct.group_p.notnull().all()
    stimuli = capped[1]["a"].metadata.drop_duplicates("stimulus")
    xr.testing.assert_allclose(md.compare_rdms(direct.rdm, stimuli=stimuli, models=MODELS, **keys), direct)


@pytest.mark.parametrize(("distance", "scale"), [("euclidean", "none"), ("crossnobis", "whiten")])
def test_a_searchlight_over_sources(sentences, distance, scale):
    keys = {"models": {"verb": "verb"}, "times": [0, 0], "distance": distance, "where": {"subject": "01"}}
    searchlight = {"neighbours": 3, "over": "sources"}
    result = rsa(sentences, **keys, scale=scale, searchlight=searchlight, noise_ceiling=False)
    subject = sentences.subjects["01"]
    data = subject.recording.read()[:, subject.channels.index.get_indexer(subject.sources.channels), 2:3]
    stimuli, patches = subject.trials["stimulus"].to_numpy(str), patches_of(sentences, searchlight)
    for centre in result.centre.values[[0, -1]]:
        operator = patches.operator(centre).astype(float)
        sources = slow.whitened(data, stimuli, operator) if scale == "whiten" else operator @ data
        assert_rdms(result.rdm.sel(centre=centre)[0, 0], slow.rdm(sources[..., 0], stimuli, distance))


def patches_of(study, searchlight):
    spec = RsaSpec.parse({"models": MODELS, "searchlight": searchlight})
    return select_features(spec, [study.subjects["01"]])[1]["01"].sources


def trials_of(capped):
    epochs = capped[1]["a"]
    return epochs.get_data("data"), epochs.metadata["stimulus"].to_numpy(str)


@pytest.mark.parametrize("frequencies", [[6, 11], BANDS], ids=["wavelets", "bands"])
@pytest.mark.parametrize("signal", ["power", "phase"])
def test_power_and_phase(capped, signal, frequencies):
    data, stimuli = trials_of(capped)
    keys = {"signal": signal, "frequencies": frequencies, **WINDOW}
    listed = frequencies.values() if isinstance(frequencies, dict) else frequencies
    slowly = [signals.features(signal, signals.spectrum(data, SFREQ, at, signal), 20, 20)[1] for at in listed]
    for distance in ("correlation", "crossnobis"):
        found = rsa(capped[0], **keys, distance=distance).rdm.sel(subject="a").isel(time=1)
        assert_allclose(found, [slow.rdm(values, stimuli, distance) for values in slowly], atol=1e-4)
    joined = rsa(capped[0], **keys, join_frequencies=True, distance="euclidean", noise_ceiling=False)
    assert_allclose(joined.rdm[0, 1], slow.rdm(np.hstack(slowly), stimuli, "euclidean"), atol=1e-4)


def test_whitened_power_in_a_searchlight(capped):
    data, stimuli = trials_of(capped)
    keys = {"signal": "power", "frequencies": [6, 11], "searchlight": {"radius": 0.09}, **WINDOW}
    found = rsa(capped[0], **keys, distance="crossnobis", scale="whiten").rdm.sel(centre="O1", frequency=11)
    power = signals.features("power", signals.spectrum(data, SFREQ, 11, "power"), 20, 20).transpose(1, 2, 0)
    white = slow.whitened(power, stimuli, near(capped[1]["a"], "O1"))
    assert_allclose(found[0, 2], slow.rdm(white[..., 2], stimuli, "crossnobis"), atol=1e-4)


@pytest.mark.parametrize("signal", ["power", "covariance"])
def test_no_unit_changes_an_rdm(tmp_path, signal):
    rng = np.random.default_rng(0)
    data, table, types = rng.normal(size=(12, 4, 80)), trial_table(2, rng), ["mag", "mag", "grad", "grad"]
    units = np.array([1e-13, 1e-13, 1e-11, 1e-11])[:, None]
    given = {
        name: md.from_array(x, table, SFREQ, types=types)
        for name, x in {"a": data, "b": data * units}.items()
    }
    result = rsa(md.ingest(given, tmp_path / "study.zarr"), signal=signal, frequencies=BANDS, **WINDOW)
    assert_allclose(result.rdm[0], result.rdm[1], atol=1e-3)


def test_covariance(capped):
    data, stimuli = trials_of(capped)
    result = rsa(capped[0], signal="covariance", frequencies=BANDS, distance="euclidean", **WINDOW)
    matrices = Covariances("oas").transform(1e6 * signals.band_passed(data, SFREQ, BANDS["fast"])[..., 20:40])
    expected = slow.rdm(TangentSpace().fit_transform(matrices), stimuli, "euclidean")
    assert_allclose(result.rdm.sel(subject="a", frequency="fast")[1], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"signal": "csp"}, "fitted to classes"),
        ({"signal": "covariance", "scale": "whiten"}, "Remove 'scale'"),
        ({"searchlight": {"neighbours": 2}}, "too few features at every centre"),
    ],
)
def test_what_makes_no_sense_is_refused(capped, keys, message):
    with pytest.raises(md.InputError, match=message):
        rsa(capped[0], **keys, **WINDOW)


NOISE = {
    "searchlight": {"searchlight": {"neighbours": 4}},
    "whitened searchlight": {"searchlight": {"neighbours": 4}, "distance": "crossnobis", "scale": "whiten"},
    "power": {"signal": "power", "frequencies": [8, 12], "cycles": 2},
    "phase": {"signal": "phase", "frequencies": [8, 12], "cycles": 2},
    "covariance": {"signal": "covariance"},
}


@pytest.fixture(scope="module")
def many_subjects(tmp_path_factory):
    """Each subject is one test. Passive sentences have a trial more; from 1 s on, long ones have a rhythm."""
    rng, given = np.random.default_rng(0), {}
    sentences = SENTENCES.iloc[::2]
    table = sentences.loc[sentences.index.repeat(np.where(sentences["voice"] == "active", 2, 3))]
    rhythm = np.sin(2 * np.pi * 8 * np.arange(SFREQ) / SFREQ) + 1
    for subject in range(TESTS if TESTS > 400 else 30):
        data = rng.normal(size=(len(table), 6, 2 * SFREQ))
        data[table["length"] == "long", :2, SFREQ:] += 2 * rhythm
        given[str(subject)] = epochs_of(data, table)
    return md.ingest(given, tmp_path_factory.mktemp("many") / "study.zarr")


@pytest.mark.parametrize("name", NOISE)
def test_noise_and_a_planted_rhythm(many_subjects, name):
    keys = {"models": {"voice": "voice", "length": "length"}, "subjects": "separate", "noise_ceiling": False}
    keys |= NOISE[name] | {"window": {"width": 0.25, "stride": 0.25}, "permutations": 99}
    noise = rsa(many_subjects, **keys, times=[0, 0.5]).sel(model="voice")
    assert_holds_level(noise.p.values.reshape(noise.sizes["subject"], -1)[:, 0], f"{name}, p", at_least=0.02)
    clusters = noise.p_cluster.values.reshape(noise.sizes["subject"], -1).min(1)
    assert_holds_level(clusters, f"{name}, clusters", at_least=0.02)
    planted = rsa(many_subjects, **keys, times=[1.25, 1.5]).sel(model="length")
    power = (planted.p_max.values.reshape(planted.sizes["subject"], -1).min(1) <= 0.05).mean()
    print(f"{name}: power {power:.1%}")
    assert power > 0.8
