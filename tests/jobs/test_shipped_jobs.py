"""Every file in jobs/ runs unchanged on a small simulated study, and finds what was planted.

The decoding jobs run to the end of the epoch, so brief sentences in a short epoch keep them cheap.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import megdask as md
from megdask.figures.scores import scores
from megdask.results.curves import diagonal
from megdask.study.simulation.design import stimulus_table

JOBS = Path(__file__).parents[2] / "jobs"
SMALL = {"subjects": 2, "repetitions": 4, "sensors": 24, "sfreq": 60, "rejection": 0}
CHECKS = {}


def checks(*names):
    return lambda check: CHECKS.update(dict.fromkeys(names, check))


@pytest.mark.parametrize("job", sorted(JOBS.glob("*.yaml")), ids=lambda job: job.stem)
def test_job_recovers_what_was_planted(job, tmp_path):
    def run(design, effects, **settings):
        study = md.simulate(tmp_path / "study.zarr", design, effects=effects, **SMALL | settings)
        results = md.run(job, study=study.path, output=tmp_path / "results.zarr", workers=1)
        assert all(results.completeness().values())
        return results

    CHECKS[job.stem](run, job.stem.partition("_")[0])


def brief(design, word=1 / 60):
    """The design's sentences at one word every `word` seconds, not every 0.5."""
    table = stimulus_table(design)
    return table.assign(**table.filter(like="_onset") * 2 * word)


def with_two_verbs(table):
    """Two classes take a quarter of the fits."""
    return table.assign(verb=np.where(table.verb.isin(table.verb.unique()[:2]), "one", "other"))


def effect(column, times, align=None, **rest):
    return {"column": column, "times": times, "align": align, "strength": 1.5} | rest


def after_sentence(span, *columns, **rest):
    return [effect(column, span, "last_word_onset", **rest) for column in columns]


def assert_found(result, span, least=0.8):
    """High where it was planted, and far lower in the windows that do not touch that span."""
    view = diagonal(scores(result.drop_vars("null", errors="ignore")))
    half = (result.attrs["spec"]["window"]["width"] or 0) / 2
    touching = (view.time > span[0] - half - 0.01) & (view.time < span[1] + half + 0.01)
    assert touching.any() and not touching.all()
    peak = view.score.where(touching).max("time")
    assert peak.min() >= least
    assert (peak - view.score.where(~touching).mean("time")).min() > 0.2
    # Eight sentences have too few labellings for a corrected p of 0.05 to be sure.
    if "significant" in view and result.sizes.get("sample") != 8:
        assert (view.significant & touching).any("time").all()


@checks("starter")
def starter(run, _):
    design = pd.DataFrame({"stimulus": list("abcdefghijklmnopqrst"), "condition": ["face", "house"] * 10})
    results = run(design, [effect("condition", (0.2, 0.4))], times=(-0.2, 0.6), sfreq=20)
    assert_found(results["condition"], (0.2, 0.4))


@checks("decoding_methods")
def decoding_methods(run, _):
    span, table = (0.21, 0.25), with_two_verbs(brief("pilot"))
    effects = after_sentence(span, "verb", "voice", "proposition", strength=3)
    results = run(table, effects, times=(0, 0.35), repetitions=10)
    for name in results:
        for result in results.combinations(name):
            assert_found(result, span)


@checks("pilot_during_sentence", "confirmation_during_sentence")
def during_sentence(run, design):
    table, words = brief(design, 0.05), ("noun1", "verb", "noun2")
    results = run(table, [effect(word, (0, 0.04), f"{word}_onset") for word in words], times=(0, 0.4))
    assert len(results) == 6
    for name, result in results.items():
        voice, word = name.split("_")
        onset = table.loc[table.voice == voice, f"{word}_onset"].max()
        assert_found(result, (onset, onset + 0.04))


@checks("pilot_post_sentence", "confirmation_post_sentence")
def post_sentence(run, design):
    span, table = (0.13, 0.17), with_two_verbs(brief(design))
    columns = [name for name in ("verb", "voice", "length", "noun1", "agent", "patient") if name in table]
    effects = after_sentence(span, *columns, strength=2)
    results = run(table, effects, times=(0, 0.27), sensors=48)
    for result in results.values():
        assert_found(result, span)


@checks("pilot_contrasts", "confirmation_contrasts")
def contrasts(run, design):
    """The agent is planted and the patient is not; the verb is planted alike in both voices."""
    table = with_two_verbs(brief(design, 0.1))
    effects = after_sentence((0.1, 0.3), "agent", "verb")
    results = run(table, effects, times=(0.2, 2.65), subjects=8, repetitions=2, sensors=24, sfreq=20)
    cluster = md.clusters(results["roles"]).iloc[0]
    assert cluster.significant and cluster.mass > 0 and cluster.start <= 0.2 <= cluster.stop
    assert not results["voices"].significant.any() and results["active_verb"].group_score.max() > 0.9


@checks("pilot_determiners")
def determiners(run, _):
    words = [
        effect(word, (0.1, 0.3), f"{word}_onset", code="word") for word in ("det1", "noun1", "det2", "noun2")
    ]
    result = run("pilot", words, times=(0, 3.5))["determiners"]
    assert result.sizes["pair"] == 3
    assert_found(result, (0.1, 0.3), 0.9)


@checks("pilot_animacy")
def animacy(run, _):
    nouns = [effect(f"animacy{n}", (0.2, 0.35), f"noun{n}_onset", code="animacy") for n in "12"]
    for result in run("pilot", nouns, times=(0.5, 3.5)).values():
        assert_found(result, (0.2, 0.35), 0.9)


@checks("confirmation_regions")
def regions(run, _):
    span = (0.14, 0.2)
    effects = after_sentence(span, "voice", sensors="right-parietal")
    effects += after_sentence(span, "verb", "agent", "patient", sensors="left-temporal", strength=3)
    results = run(brief("confirmation"), effects, times=(0, 0.3), sensors=96, subjects=3, sources=2)
    for name, result in results.items():
        region = "superiorparietal-rh" if name == "voice" else "superiortemporal-lh"
        assert_found(result.sel(roi=region), span)
        assert result.score.sel(time=slice(0.11, None)).mean("time").idxmax("roi").item() == region


@checks("confirmation_rsa", "rsa_methods")
def rsa(run, _):
    table = brief("confirmation")
    table["form"] = table.voice + " " + table.length
    forms = table.drop_duplicates("form").set_index("form")
    voice, length = (
        forms[name].to_numpy()[:, None] != forms[name].to_numpy() for name in ("voice", "length")
    )
    syntax = pd.DataFrame(np.maximum(voice, length / 2), forms.index, forms.index)
    results = run(table, [effect("form", (0.5, 1), "last_word_onset", geometry=syntax)], times=(0, 2.1))
    for name in results:
        for result in results.combinations(name):
            assert_found(result.sel(model="syntax"), (0.5, 1), 0.5)
            assert scores(result).score.max("time").idxmax("model").item() == "syntax"


@checks("confirmation_encoding")
def encoding(run, design):
    effects = [effect("length", (0.2, 0.6), "last_word_onset"), effect("verb", (1.2, 1.7), "last_word_onset")]
    results = run(brief(design), effects, times=(0, 2.1), sfreq=20, subjects=1, sensors=6)
    for result in results.values():
        unique = result.unique.max([dim for dim in result.unique.dims if dim not in ("predictor", "time")])
        meaning = unique.sel(predictor="meaning")
        assert 1.2 <= (peak := meaning.idxmax("time").item()) <= 1.7
        assert result.unique_significant.sel(predictor="meaning", time=peak).any()
        # The vectors tell a sentence's length too, but get no credit for it.
        assert meaning.sel(time=slice(0.2, 0.6)).max() < meaning.max() / 3


@checks("sentence_models")
def sentence_models(run, _):
    effects = [effect(f"class{n + 1}", (n / 2, n / 2 + 0.45), code="class") for n in range(5)]
    results = run("pilot", effects, times=(0, 2.5), subjects=1, repetitions=15, sensors=8, sfreq=20)
    for name in ("supervised_hmm", "naive_bayes"):
        assert results[name].score.sel(repetitions=15).item() == 1
    learned = results["unsupervised"].sel(metric="accuracy")
    assert learned.significant.any("n_states").all()
    assert learned.score.max("n_states").min() >= 0.9


@checks("rhythms")
def check_rhythms(run, _):
    table, planted = brief("pilot"), after_sentence([0.65, 0.85], "voice", frequency=20, strength=3)
    results = run(table.assign(verb=table.voice), planted, subjects=1, sensors=15, times=[-0.2, 1.4])
    for name, rhythm in ("power", 20), ("where", "beta"), ("covariance", "beta"), ("csp", "beta"):
        score = results[name].score.squeeze()
        peak = score[score.argmax(...)]
        assert peak > 0.9 and 0.6 < peak.time < 0.9
        assert score.sel(frequency=rhythm).max() > 0.9
        assert score.isel(frequency=0).mean() < 0.7
