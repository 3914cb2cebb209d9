import numpy as np
import pytest

import megdask as md
from megdask.spec.sequence import SequenceSpec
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

TABLE = design(8, 2).assign(trial=np.arange(16), gap=["x", None] * 8)
LEARNED = {"n_states": 3, "target": "voice"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("small"), TABLE, recording(TABLE, 0), recording(TABLE, 1))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"word_onsets": [0, 2.1]}, "Word 2, from 2.1 to 2.6 s, runs past the end of the epoch"),
        ({"word_onsets": [-0.1, 1]}, "Word 1.* starts before the epoch"),
        ({"word_onsets": [1, 0]}, "must increase"),
        ({"word_duration": 0.01}, "0 samples"),
        ({"word_duration": 0.3, "features": "cgp"}, "features need 4"),
        ({"n_states": [2, 41]}, "41 states are more than the 40 words"),
        ({"n_states": [2, 1]}, "n_states.*got 1"),
        ({"n_states": [2, 2]}, "twice"),
        ({"n_states": None}, "either 'state_columns'"),
        ({"state_columns": COLUMNS}, "either 'state_columns'"),
        ({"n_states": None, "state_columns": COLUMNS[:2]}, "each of the 5"),
        ({"n_states": None, "state_columns": ["class1"] * 5}, "2 to 64 states"),
        ({"n_states": None, "state_columns": ["gap"] * 5}, "has no 'gap' in trial 1"),
        ({"n_states": None, "state_columns": COLUMNS, "restarts": 2}, "no 'restarts'"),
        ({"n_states": None, "state_columns": COLUMNS, "model": "mixture", "position": 6}, "only 5 words"),
        ({"position": 3}, "'position' needs"),
        ({"target": None}, "Give 'target'"),
        ({"target": "vioce"}, "Did you mean 'voice'"),
        ({"target": "trial"}, "one value per sentence"),
        ({"target": "class1"}, "two or more classes"),
        (
            {"pairs": "pair", "where": {"stimulus": ["s00", "s01", "s02", "s04", "s05"]}},
            "'s02' has no partner",
        ),
        ({"pairs": "voice"}, "'s00' has 3 partners"),
        ({"where": {"pair": 0}}, "4 to 2,000 sentences"),
        ({"where": {"trial": [0, 1, 4, 5]}, "stimulus": None}, "Give it in 'stimulus'"),
        ({"permute_within": "voice"}, "No label of 'target' can move"),
        ({"pairs": "pair", "permute_within": "pair"}, "No label of 'pairs' can move"),
        ({"times": [0, 1]}, "remove 'times'"),
        ({"window": {"width": 0.1}}, "remove 'times' and 'window'"),
        ({"rois": "neuromag"}, "no 'rois'"),
        ({"correction": "cluster"}, "correction: max"),
        ({"features": "xcor"}, "Did you mean 'xcorr'"),
        ({"connectivity": True}, "add xcorr or cgp"),
        ({"sparsity": 0.5}, "belongs to the feature cgp"),
    ],
)
def test_bad_input_is_refused_while_planning(study, keys, message):
    with pytest.raises(md.InputError, match=message):
        planned(study, **LEARNED | keys)


def test_a_subject_without_a_sentence_is_named(tmp_path):
    data, kept = recording(TABLE), TABLE.stimulus != "s03"
    subjects = {"a": md.from_array(data, TABLE, 10), "b": md.from_array(data[kept], TABLE[kept], 10)}
    with pytest.raises(md.InputError, match="'b' has no trial of the sentences 's03'"):
        planned(md.ingest(subjects, tmp_path / "s.zarr"), **LEARNED)


def test_too_many_features_are_refused(study, monkeypatch):
    monkeypatch.setattr("megdask.analyses.sequence.observations.MAX_VALUES", 799)
    with pytest.raises(md.InputError, match="40 words of 20 features exceed"):
        planned(study, **LEARNED)


def test_a_recording_in_which_nothing_varies_is_refused(tmp_path):
    with pytest.raises(md.InputError, match="No feature differs"):
        run(study_of(tmp_path, TABLE, np.ones((16, 2, 25))), **LEARNED)


def test_the_state_table_checks_its_input(study):
    result = md.sequence(study, **WORDS, **SUPERVISED, workers=1)
    with pytest.raises(md.InputError, match="each of the 5 words"):
        md.state_table(result, study, COLUMNS[:2])
    with pytest.raises(md.InputError, match="run to its end"):
        md.state_table(result.assign_attrs(complete=False), study, COLUMNS)


def test_numbers_may_arrive_as_text():
    spec = SequenceSpec.parse(
        {"word_onsets": "0", "word_duration": "0.5", "n_states": ["2", "3"], "pairs": "1"}
    )
    assert (spec.word_onsets, spec.state_counts, spec.pairs) == ([0], [2, 3], "1")
