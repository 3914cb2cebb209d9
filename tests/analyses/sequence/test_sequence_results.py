import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import megdask as md
from megdask.analyses.sequence import words
from megdask.study.simulate import planted_networks
from tests.analyses.sequence.sentences import (
    COLUMNS,
    SUPERVISED,
    WORDS,
    design,
    planned,
    recording,
    run,
    study_of,
)
from tests.references import sequence as slow

TABLE = design(16, 4)
ALL = {"features": ["raw", "xcorr", "cgp"], "pairs": "pair"}
MODELS = [
    SUPERVISED | {"repetitions": 2},
    {"n_states": [2, 5], "target": "voice", "restarts": 2, "iterations": 10},
    {"n_states": 5, "target": "voice", "restarts": 2, "model": "mixture"},
]


@pytest.fixture(scope="module")
def data():
    return recording(TABLE, 0, 0.6, samples=12)


@pytest.fixture(scope="module")
def study(tmp_path_factory, data):
    return study_of(tmp_path_factory.mktemp("two"), TABLE, data, recording(TABLE, 1, 0.6, 3, 12))


@pytest.mark.parametrize("model", ["hmm", "mixture"])
def test_supervised_states_equal_the_slow_way_from_the_trials(tmp_path, model):
    data = recording(TABLE, 0, 0.2)
    result = run(study_of(tmp_path, TABLE, data), **SUPERVISED, model=model, repetitions=2)
    trials = data.reshape(4, 16, 4, 5, 5).transpose(0, 1, 3, 2, 4)
    train, test = trials.mean(axis=0), trials[:2].mean(axis=0)
    scale = np.sqrt(train.var(axis=(0, 1)).mean(axis=-1, keepdims=True))
    train, test = ((side / scale).reshape(16, 5, -1) for side in (train, test))
    states = result.true_state.values.astype(int)
    assert (result.from_state.values[states] == TABLE[COLUMNS].to_numpy()[:16]).all()
    assert np.array_equal(result.state[0], slow.held_out_states(train, test, states, 0.1, model == "hmm"))


def test_the_hmm_beats_naive_bayes_and_repetitions_help(tmp_path):
    table = design(32, 6)
    study = study_of(tmp_path, table, *(recording(table, seed, 0.5, channels=1) for seed in range(8)))

    def accuracy(**keys):
        return run(study, **SUPERVISED, **keys).group_score.item()

    hmm = accuracy(repetitions=2)
    assert hmm > accuracy(repetitions=2, model="mixture") + 0.03
    assert hmm > accuracy(repetitions=2, model="mixture", position=3) + 0.05
    assert accuracy() > hmm > accuracy(repetitions=1)
    assert accuracy(model="mixture", position=2) == 0.5


@pytest.mark.parametrize("model", ["hmm", "mixture"])
def test_learned_states_are_the_word_classes(study, model):
    result = md.sequence(
        study,
        **WORDS,
        n_states=[3, 5],
        model=model,
        target="voice",
        permutations=99,
        correction="max",
        workers=1,
    )
    assert result.score.dims == ("metric", "subject", "n_states")
    assert result.state.dims == ("subject", "n_states", "stimulus", "word")
    five = result.sel(n_states=5)
    assert (five.score == 1).all() and five.significant.all() and (result.p_max >= result.p).all()
    table = md.state_table(result, study, COLUMNS)
    assert (table.sel(n_states=5).max("value").sum("state") == 80).all()
    assert table.sum("state").sel(value="det").values.tolist() == [[24, 24], [24, 24]]
    assert md.state_table(five.sel(word=3), study, "voice").max("state").values.tolist() == [[8, 8], [8, 8]]
    np.testing.assert_allclose(result.log_likelihood, result.restart_log_likelihood.max("restart"), rtol=1e-7)
    np.testing.assert_allclose(five.transition.sum("to_state"), 1, rtol=1e-6)
    assert result.transition.sel(n_states=3, from_state=3).isnull().all()
    assert result.trace.isel(iteration=0).notnull().all()


def test_matching_sentences_are_found_by_their_words_in_any_order(tmp_path):
    table, rng = design(12, 1), np.random.default_rng(0)
    patterns = 3 * rng.standard_normal((7, 4, 5))
    order = [[pair + 1, 0, 0, 0, pair + 1] for pair in range(6)] + [
        [0, pair + 1, pair + 1, 0, 0] for pair in range(6)
    ]
    data = np.array([np.hstack(patterns[row]) for row in order]) + recording(table)
    result = run(
        study_of(tmp_path, table, data), n_states=7, pairs="pair", permutations=99, permute_within="voice"
    )
    assert (result.score.item(), result.mean_rank.item()) == (1, 1)
    assert result.p.item() <= 0.02 and result.chance.item() < 0.7


@pytest.mark.parametrize("keys", MODELS)
def test_units_and_a_flat_channel_change_nothing(tmp_path, study, data, keys):
    scaled = np.concatenate(
        [data * [[1e-13], [1e-11], [1e-6], [1e-13]], np.full_like(data[:, :1], 3e-13)], axis=1
    )
    expected = run(study, **keys, **ALL, where={"subject": "01"})
    found = run(study_of(tmp_path, TABLE, scaled), **keys, **ALL)
    xr.testing.assert_equal(found[["state", "score"]], expected[["state", "score"]])


@pytest.mark.parametrize("keys", MODELS)
def test_no_number_depends_on_the_blocks_or_on_later_permutations(study, keys):
    whole = run(study, **keys, pairs="pair", permutations=6)
    xr.testing.assert_identical(run(study, 1, **keys, pairs="pair", permutations=6), whole)
    assert np.array_equal(run(study, **keys, pairs="pair", permutations=3).null, whole.null[:3])
    assert not np.array_equal(run(study, **keys, pairs="pair", permutations=6, seed=1).null, whole.null)


def test_xcorr_is_labelled_and_comes_from_the_mean_of_aligned_trials(tmp_path, study, data):
    keys = {"n_states": 2, "target": "voice", "features": "xcorr", "connectivity": True, "restarts": 1}
    result = run(study, **keys)
    expected = np.corrcoef(data[3::16, :, 12:24].mean(axis=0))
    np.testing.assert_allclose(result.xcorr.sel(subject="01", stimulus="s03", word=2), expected, atol=1e-6)
    assert result.xcorr.sel(subject="02").isnull().all(["stimulus", "word", "to_channel"]).sum() == 1
    shifts = np.arange(len(data)) % 3
    late = np.array(
        [np.pad(trial, [(0, 0), (shift, 2 - shift)]) for trial, shift in zip(data, shifts, strict=True)]
    )
    shifted = md.ingest(md.from_array(late, TABLE.assign(start=shifts / 24), 24), tmp_path / "late.zarr")
    np.testing.assert_allclose(run(shifted, **keys, align="start").xcorr[0], result.xcorr[0], atol=1e-6)


def test_cgp_recovers_the_planted_network(tmp_path):
    settings = {"subjects": 1, "repetitions": 2, "sensors": 24, "sfreq": 1000, "times": [0, 2]}
    study = md.simulate(tmp_path / "s.zarr", design(4, 1), **settings, effects=[], network=True)
    keys = {"word_onsets": 0, "word_duration": 2, "features": "cgp", "sparsity": 0.2, "connectivity": True}
    result = run(study, **keys, n_states=2, target="voice")
    found = result.cgp.isel(subject=0, stimulus=0, word=0).to_pandas()
    planted = planted_networks(study)["all"].loc[found.index, found.columns]
    assert np.array_equal(np.sign(found), np.sign(planted))
    assert (result.cgp_converged == 1).all()
    np.testing.assert_allclose(result.cgp_coefficients.sel(power=0), -0.2, atol=0.06)


def test_a_network_that_differs_by_voice_shows_in_cgp_and_not_in_the_samples(tmp_path):
    settings = {"subjects": 1, "repetitions": 2, "sensors": 12, "sfreq": 400, "times": [0, 1]}
    study = md.simulate(tmp_path / "s.zarr", "pilot", **settings, effects=[], network={"column": "voice"})
    keys = {"word_onsets": [0, 0.5], "n_states": 2, "target": "voice", "model": "mixture"}
    assert run(study, **keys, features="cgp").score.item() == 1
    assert run(study, **keys, features="raw").score.item() < 0.8


def test_cgp_that_does_not_converge_fails_by_name(study, monkeypatch):
    monkeypatch.setattr("megdask.numerics.sequence.cgp.MAX_STEPS", 1)
    with pytest.raises(md.InputError, match=r"did not converge.*Raise 'sparsity'"):
        run(study, **SUPERVISED, features="cgp")


def test_unequal_repetitions_are_evened_out_and_reported(tmp_path, data):
    kept = ~((TABLE.index >= 48) & (TABLE.voice == "passive"))
    study = study_of(tmp_path, TABLE[kept], data[kept])
    keys = {"n_states": 3, "target": "voice", "restarts": 1, "model": "mixture"}
    result = run(study, **keys)
    assert "leave out 8 of 56 trials" in result.notes[0]
    assert result.log_likelihood == run(study, **keys, repetitions=3, equalize=False).log_likelihood
    assert result.log_likelihood != run(study, **keys, equalize=False).log_likelihood
    assert "only 3 trials" in planned(study, **SUPERVISED, repetitions=9).labels.notes[1]


def test_without_a_stimulus_column_each_trial_is_a_sentence(study):
    result = md.sequence(study, **WORDS, **SUPERVISED, stimulus=None, where={"subject": "01"}, workers=1)
    assert result.sizes["stimulus"] == 64 and result.score.item() > 0.9
    assert md.state_table(result, study, COLUMNS).sel(state="by", value="by").item() >= 30


def test_the_papers_job_runs_with_each_word_estimated_once_and_resumes(tmp_path, monkeypatch):
    md.simulate(
        tmp_path / "study.zarr", "pilot", subjects=1, repetitions=3, sensors=16, sfreq=40, times=[0, 2.5]
    )
    job = shutil.copy(Path(__file__).parents[3] / "jobs" / "sentence_models.yaml", tmp_path)
    calls, fit_cgp = [], words.fit_cgp
    monkeypatch.setattr(words, "fit_cgp", lambda *given: calls.append(1) or fit_cgp(*given))
    results = md.run(job, workers=1)
    assert results["supervised_hmm"].score.sel(repetitions=15).item() > 0.9
    assert results["naive_bayes"].sizes["repetitions"] == 15
    accuracy = results["unsupervised"].sel(metric="accuracy", features="raw")
    assert accuracy.significant.any("n_states").all()
    assert results["unsupervised"].mean_rank.shape == (2, 3, 1, 15)
    assert md.run(job, workers=1)["unsupervised"].attrs["complete"]
    assert len(calls) == 160
