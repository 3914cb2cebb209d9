"""RSA in searchlights, and of power, phase and covariance, against MNE, pyRiemann and SciPy."""

import mne
import numpy as np
import pytest
import xarray as xr
from mne.minimum_norm import apply_inverse_epochs, read_inverse_operator
from numpy.testing import assert_allclose
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace

import megdask as md
from megdask.analyses.rsa.planning import plan
from megdask.features.spaces import select_features
from megdask.spec.rsa import RsaSpec
from tests.analyses.rsa.designs import MODELS, SENTENCES, rsa, trial_table
from tests.analyses.rsa.test_agreement import assert_rdms
from tests.in_memory import Memory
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
    assert lacking.rdm.sel(subject="a").isnull().all() and "too few good channels (a: " in result.notes[0]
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


def test_a_searchlight_over_sources(real_data, tmp_path):
    folder, rng = real_data / "source_space", np.random.default_rng(0)
    inverse = read_inverse_operator(folder / "fsaverage5-meg-inv.fif", verbose="error")
    info = mne.channels.read_meg_canonical_info("neuromag", verbose="error")
    data, table = (1e-12 * rng.normal(size=(24, 306, 1))).astype(np.float32), trial_table(4, rng)
    epochs = mne.EpochsArray(data, info, metadata=table, proj=False, verbose="error")
    study = md.attach_sources(
        md.ingest({"a": epochs}, tmp_path / "study.zarr").path, {"a": inverse}, folder, "fsaverage5"
    )
    estimates = apply_inverse_epochs(epochs, inverse, 1 / 9, pick_ori="normal", verbose="error")
    sources, stimuli = (
        np.array([estimate.data[:, 0] for estimate in estimates]),
        table["stimulus"].to_numpy(str),
    )
    for distance, scale in [("euclidean", "none"), ("crossnobis", "whiten")]:
        keys = {"distance": distance, "scale": scale, "searchlight": {"neighbours": 4, "over": "sources"}}
        spec = RsaSpec.parse({"models": MODELS} | keys)
        planned, patches = plan(spec, study), select_features(spec, [study.subjects["a"]])[1]["a"].sources
        memory, centre = Memory(planned.labels, tmp_path), planned.labels.centre.values[500]
        memory.prepare(planned.stages[0].inputs)
        found = planned.stages[0].compute(memory, {"centre": slice(500, 501), "time": slice(0, 1)})["rdm"]
        white = slow.whitened(
            epochs.get_data(inverse["info"]["ch_names"]), stimuli, patches.operator(centre).astype(float)
        )[..., 0]
        expected = slow.rdm(
            white if scale == "whiten" else sources[:, patches.members[centre]], stimuli, distance
        )
        assert_allclose(found.squeeze(), expected, atol=1e-4 * abs(expected).max())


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


SHORT = {"window": {"width": 0.25, "stride": 0.25}}
NOISE = {
    "searchlight": {"searchlight": {"neighbours": 4}, **SHORT},
    "whitened searchlight": {
        "searchlight": {"neighbours": 4},
        "distance": "crossnobis",
        "scale": "whiten",
        **SHORT,
    },
    "power": {"signal": "power", "frequencies": [8, 12], "cycles": 2, **SHORT},
    "phase": {"signal": "phase", "frequencies": [8, 12], "cycles": 2, "window": {"stride": 0.25}},
    "covariance": {"signal": "covariance", **SHORT},
}
SECONDS = 10 if TESTS > 400 else 2
SUBJECTS = TESTS // SECONDS if TESTS > 400 else 10


@pytest.fixture(scope="module")
def many_subjects(tmp_path_factory):
    """A subject's second is one test. Passive sentences have a trial more; long ones end in a rhythm."""
    rng, given, sentences = np.random.default_rng(0), {}, SENTENCES.iloc[::2]
    table = sentences.loc[sentences.index.repeat(np.where(sentences["voice"] == "active", 2, 3))]
    rhythm = np.sin(2 * np.pi * 8 * np.arange(SFREQ) / SFREQ) + 1
    for subject in range(SUBJECTS):
        data = rng.normal(size=(len(table), 5, (SECONDS + 1) * SFREQ))
        data[table["length"] == "long", :2, -SFREQ:] += 2 * rhythm
        given[str(subject)] = epochs_of(data, table)
    return md.ingest(given, tmp_path_factory.mktemp("many") / "study.zarr")


@pytest.mark.parametrize("name", NOISE)
def test_noise_and_a_planted_rhythm(many_subjects, name):
    def p_values(model, second):
        keys = {"subjects": "separate", "noise_ceiling": False, "permutations": 99, **NOISE[name]}
        keys["seed"] = second  # tests that share 99 permutations also share their luck
        result = rsa(many_subjects, models={model: model}, times=[second + 0.1, second + 0.6], **keys)
        by_cell, by_cluster = (
            result[variable].values.reshape(SUBJECTS, -1) for variable in ("p", "p_cluster")
        )
        return by_cell[:, 0], by_cluster.min(1)

    cells, families = np.hstack([p_values("voice", second) for second in range(SECONDS)])
    assert_holds_level(cells, f"{name}, a cell", at_least=0.02)
    assert_holds_level(families, f"{name}, clusters", at_least=0.02)
    power = (p_values("length", SECONDS)[1] <= 0.05).mean()
    print(f"{name}: power {power:.1%}")
    assert power > 0.8
