"""What every kind of analysis says of the trials and windows that it takes."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import megdask as md
from megdask.spec.sweep import spec_class

WORDS = {"word_onsets": [0, 0.5], "word_duration": 0.5, "n_states": 2}
NAMES = ["boy", "girl", "man", "woman"]
NOUNS = pd.DataFrame(np.add.outer(range(4), range(4)), NAMES, NAMES)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("choosing") / "study.zarr"
    return md.simulate(path, subjects=1, repetitions=2, sensors=12, sfreq=10, rejection=0)


def plan(study, kind, **keys):
    return import_module(f"megdask.analyses.{kind}.planning").plan(spec_class(kind).parse(keys), study)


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


def test_a_stride_in_milliseconds_is_refused(study):
    with pytest.raises(md.InputError, match=r"longer than the whole epoch.*20 ms is 0\.02"):
        plan(study, "decode", target="verb", window={"width": 0.1, "stride": 20})
    assert (
        plan(study, "decode", target="verb", times=[0, 0.5], window={"stride": 1}).labels.sizes["time"] == 1
    )
