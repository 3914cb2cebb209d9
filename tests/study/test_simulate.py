import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import megdask as md
from megdask.study import chunks
from megdask.study.simulate import planted_networks
from megdask.study.simulation.helmet import neuromag
from megdask.study.simulation.signals import CGP_COEFFICIENTS

SMALL = {"subjects": 1, "repetitions": 1, "sensors": 24, "sfreq": 20, "times": (-0.2, 1)}


@pytest.fixture
def simulate(path):
    return lambda **settings: md.simulate(path, **SMALL | settings)


def samples(study, name="01"):
    """In units of the noise."""
    subject = study.subjects[name]
    return subject.recording.read() / neuromag(len(subject.channels)).units[:, None]


def planted(simulate, name="01", **settings):
    """What was added to the noise, and the trials."""
    noise = samples(simulate(**settings | {"effects": [], "stimulus_responses": 0}), name)
    study = simulate(**settings)
    return samples(study, name) - noise, study.subjects[name].trials


def test_noise_has_rank_70_on_the_real_sensors_in_their_units(simulate):
    study = simulate(sensors=306, effects=[])
    channels, noise = study.subjects["01"].channels, np.hstack(samples(study))
    assert channels["type"].value_counts().to_dict() == {"grad": 204, "mag": 102}
    assert 0.09 < np.linalg.norm(channels[["x", "y", "z"]], axis=1).mean() < 0.14
    assert np.linalg.matrix_rank(noise, rtol=1e-5) == 70
    np.testing.assert_allclose(noise.std(axis=1), 1, atol=0.15)
    assert 1e-13 < study.subjects["01"].recording.read()[:, channels["type"] == "mag"].std() < 1e-12


def test_an_effect_stays_within_its_times_and_sensors(simulate):
    effect = {"column": "noun2", "align": "verb_onset", "times": (0.1, 0.3), "sensors": "left-temporal"}
    signal, trials = planted(simulate, effects=[effect | {"strength": 2}], times=(0, 2), sensors=48)
    since = np.round(np.arange(41) / 20 - trials["verb_onset"].to_numpy()[:, None], 6)
    when = (since >= 0.1) & (since <= 0.3) & trials["noun2"].notna().to_numpy()[:, None]
    where = neuromag(48).regions == "left-temporal"
    np.testing.assert_array_equal(signal != 0, when[:, None] & where[:, None])
    peaks = signal[:, where].transpose(0, 2, 1)[when & (since == 0.2)]
    np.testing.assert_allclose(np.sqrt(np.mean(peaks**2, axis=1)), 2, 1e-4)


def test_a_geometry_is_planted_exactly(simulate):
    verbs, distances = ["kicked", "helped", "approached", "punched"], pdist([[0, 0], [1, 0], [0, 3], [2, 2]])
    geometry = pd.DataFrame(squareform(distances), verbs, verbs)
    signal, trials = planted(simulate, effects=[{"column": "verb", "times": (0, 1), "geometry": geometry}])
    found = pdist([signal[trials["verb"] == verb, :, 10].mean(axis=0) for verb in verbs])
    np.testing.assert_allclose(found / found[0], distances, 1e-4)


def test_subjects_share_the_stimulis_geometry_but_not_patterns_or_order(simulate):
    settings = {"subjects": 2, "effects": [], "stimulus_responses": 1}
    (first, one), (second, other) = (planted(simulate, name, **settings) for name in ("01", "02"))
    assert one["stimulus"].tolist() != other["stimulus"].tolist()
    first, second = first[one["stimulus"].argsort(), :, -1], second[other["stimulus"].argsort(), :, -1]
    np.testing.assert_allclose(pdist(first), pdist(second), 1e-4)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.5


def test_a_word_class_has_one_pattern_at_every_position(simulate):
    effects = [{"column": f"class{n}", "times": (n / 10, n / 10), "code": "class"} for n in (1, 3, 4)]
    signal, trials = planted(simulate, design="pilot", effects=effects, times=(0, 1), sfreq=10)
    active, passive = (trials["voice"].eq(voice).argmax() for voice in ("active", "passive"))
    assert trials.filter(like="class").loc[passive].tolist() == ["det", "N", "was", "V", "by"]
    assert trials.loc[active, ["animacy1", "animacy2"]].tolist() == ["animate", "inanimate"]
    np.testing.assert_allclose(signal[active, :, 1], signal[active, :, 4], atol=1e-5)
    np.testing.assert_allclose(signal[active, :, 3], signal[passive, :, 4], atol=1e-5)
    assert np.abs(signal[active, :, 1] - signal[active, :, 3]).max() > 0.1


def test_default_effects_start_after_the_first_word(simulate):
    signal, _ = planted(simulate)
    assert not signal[..., :5].any()
    assert signal[..., 6].all()


def test_least_squares_recovers_the_planted_network(simulate):
    study = simulate(effects=[], network=True, sensors=12, sfreq=500)
    y, network = samples(study).transpose(0, 2, 1), planted_networks(study)["all"].to_numpy()
    past = np.concatenate([y[:, 1:-1], y[:, :-2]], axis=2).reshape(-1, 24)
    lags = np.linalg.lstsq(past, y[:, 2:].reshape(-1, 12))[0].T
    second = sum(c * np.linalg.matrix_power(network, k) for k, c in enumerate(CGP_COEFFICIENTS))
    assert np.count_nonzero(network) >= 20
    np.testing.assert_allclose(lags, np.hstack([network, second]), atol=0.04)


def test_rejection_can_depend_on_a_condition(simulate):
    trials = simulate(repetitions=10, rejection={"length": {"long": 0.5}}).subjects["01"].trials
    counts = trials.groupby(["length", "stimulus"]).size()
    assert set(counts["short"]) == {10}
    assert 4 < counts["long"].mean() < 6
    assert counts.min() >= 2
    assert trials["run"].is_monotonic_increasing
    assert trials["run"].nunique() == 5


def test_the_seed_alone_decides_the_data(simulate, monkeypatch):
    first = simulate().fingerprint
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1)
    assert simulate().fingerprint == first != simulate(seed=1).fingerprint


def test_simulated_sources_see_only_the_sensors_above_them(simulate):
    first, second = simulate(subjects=2, sources=1).subjects.values()
    assert (first.sources.atlas, second.sources) == ("aparc", None)
    seen = first.sources.operator("superiortemporal-lh").any(axis=0)
    np.testing.assert_array_equal(seen, neuromag(24).regions == "left-temporal")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"design": "pilots"}, "Did you mean 'pilot'"),
        ({"effects": [{"column": "verbs", "times": (0, 1)}]}, "Did you mean 'verb'"),
        ({"effects": [{"column": "verb", "times": (0, 1), "sensors": "temporal"}]}, "Unknown sensor"),
        ({"effects": [{"column": "verb", "times": (0, 1), "align": "voice"}]}, "'voice'"),
        ({"rejection": {"length": {"lng": 0.5}}}, "Did you mean 'long'"),
        ({"times": (-200, 5000), "sfreq": 1000}, "in seconds"),
    ],
)
def test_bad_settings_are_named(simulate, settings, message):
    with pytest.raises(md.InputError, match=message):
        simulate(**settings)


def test_a_simulation_never_replaces_recordings(simulate, make_epochs, path):
    md.ingest(make_epochs(), path)
    with pytest.raises(md.InputError, match="holds recordings"):
        simulate()
