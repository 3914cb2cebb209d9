"""What every kind of analysis says of the trials and windows that it takes."""

import numpy as np
import pandas as pd
import pytest

import megdask as md
from megdask.analyses import plan_analysis
from megdask.design.selection import select_trials
from megdask.report.materials import trials_where
from megdask.spec.sweep import spec_class

WORDS = {"word_onsets": [0, 0.5], "word_duration": 0.5, "n_states": 2}
NAMES = ["boy", "girl", "man", "woman"]
NOUNS = pd.DataFrame(np.add.outer(range(4), range(4)), NAMES, NAMES)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("choosing") / "study.zarr"
    return md.simulate(path, subjects=1, repetitions=2, sensors=12, sfreq=10, rejection=0)


def plan(study, kind, **keys):
    return plan_analysis(spec_class(kind).parse(keys), study)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("decode", {"target": "noun2"}),
        ("rsa", {"stimulus": "noun2", "models": {"noun": NOUNS}}),
        ("sequence", WORDS | {"target": "noun2"}),
    ],
)
def test_trials_without_a_value_are_counted(study, kind, keys):
    notes = plan(study, kind, **keys).labels.attrs["notes"]
    assert "Trials with an empty 'noun2' are left out: 32 of 64." in notes


def test_a_sentences_subject_is_never_taken_for_the_participant(tmp_path):
    trials = {"stimulus": list("abcdefgh") * 2, "subject": ["cat", "dog"] * 8, "verb": list("xxyy") * 4}
    recording = md.from_array(np.random.default_rng(0).normal(size=(16, 4, 2)), trials, 10)
    study = md.ingest({"01": recording}, tmp_path / "study.zarr")
    for kind, keys in [
        ("decode", {"target": "verb", "confounds": "subject"}),
        ("encode", {"predictors": ["verb", "Subject"]}),
        ("rsa", {"models": {"words": ["verb", "subject"]}}),
    ]:
        with pytest.raises(md.InputError, match="Call that one 'subject_in_table'"):
            plan(study, kind, **keys)
    labels = plan(study, "decode", target="subject_in_table", where={"subject": "01"}).labels
    assert labels.label.values.tolist() == ["cat", "dog"] and labels.subject.values.tolist() == ["01"]


def test_a_stride_in_milliseconds_is_refused(study):
    with pytest.raises(md.InputError, match=r"longer than the whole epoch.*20 ms is 0\.02"):
        plan(study, "decode", target="verb", window={"width": 0.1, "stride": 20})
    assert (
        plan(study, "decode", target="verb", times=[0, 0.5], window={"stride": 1}).labels.sizes["time"] == 1
    )


EVENTS = ["aud/left", "aud/right", "vis/left", "vis/right", "left"]


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    table = pd.DataFrame({"condition": EVENTS * 8, "rt": [*np.arange(39) / 10, np.nan]})
    table["key"] = ["1", "2", "3", "none"] * 10
    recording = {
        name: md.from_array(np.random.default_rng(int(name)).normal(size=(40, 2, 1)), table, 10)
        for name in ("03", "04")
    }
    return md.ingest(recording, tmp_path_factory.mktemp("tagged") / "study.zarr")


def chosen(study, where, notes=None):
    spec = spec_class("decode").parse({"target": "condition", "where": where})
    stored = spec.model_dump(mode="json")["where"]
    assert stored == spec.where
    return pd.concat(select_trials(study.subjects.values(), stored, notes=notes).values())


@pytest.mark.parametrize(
    ("where", "column", "values"),
    [
        ({"rt": {"min": 0.2, "max": "0.4"}}, "rt", {0.2, 0.3, 0.4}),
        ({"rt": {"min": 3.6, "not": 3.7}}, "rt", {3.6, 3.8}),
        ({"key": {"max": 2, "not": "none"}}, "key", {"1", "2"}),
        ({"subject": {"not": ["04"]}}, "subject", {"03"}),
        ({"condition": "aud"}, "condition", {"aud/left", "aud/right"}),
        ({"condition": "right/vis"}, "condition", {"vis/right"}),
        ({"condition": "left"}, "condition", {"left"}),
        ({"rt": {"max": 0.3}, "condition": {"not": "left"}}, "condition", set(EVENTS[:4])),
        ({"condition": {"not": ["aud", "right"]}}, "condition", {"vis/left", "left"}),
    ],
)
def test_where_takes_ranges_exclusions_and_tags(tagged, where, column, values):
    assert set(chosen(tagged, where)[column]) == values


def test_a_range_counts_the_trials_without_a_value(tagged):
    notes = []
    assert len(chosen(tagged, {"rt": {"min": 0}}, notes)) == 78
    assert notes == ["Trials with an empty 'rt' are left out: 2 of 80."]
    assert trials_where({"rt": {"min": 0.2, "not": [1]}}).endswith("rt is at least 0.2 and not 1")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"rt": {"min": 200}}, "run from 0 to 3.8"),
        ({"rt": {"min": 2, "max": 1}}, "lies above"),
        ({"rt": {"mni": 2}}, "Did you mean 'min'"),
        ({"rt": {"min": "2 s"}}, "where.rt.min: got '2 s'"),
        ({"rt": {}}, "give 'min', 'max' or 'not'"),
        ({"key": {"min": 2}}, "holds 'none'"),
        ({"subject": {"not": "4"}}, "Unknown value '4'"),
        ({"subject": {"not": ["03", "04"]}}, "matches no trial"),
        ({"condition": "au"}, "Unknown value 'au'"),
    ],
)
def test_where_refuses(tagged, where, message):
    with pytest.raises(md.InputError, match=message):
        chosen(tagged, where)
