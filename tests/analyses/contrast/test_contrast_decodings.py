"""Contrasts of real decodings on noise. Windows are independent, so each is a test."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import megdask as md
from tests.analyses.decode.designs import study_of
from tests.noise import assert_holds_level

WINDOWS = int(os.environ.get("MEGDASK_NOISE_TESTS", 100))
SUBJECTS, CHANNELS, STIMULI = 8, 4, 24
KEYS = {"target": "y", "model": "ridge", "metrics": ["auc"], "workers": 1}


def shared_stimuli(rng, effect):
    """Each stimulus has a response of its own, which all subjects show. The first side has the effect."""
    table = pd.DataFrame({"stimulus": range(2 * STIMULI), "side": np.repeat([0, 1], STIMULI)})
    table["y"] = table.stimulus % 2
    responses = rng.normal(size=(2 * STIMULI, CHANNELS, WINDOWS))
    responses += effect * (table.y * (table.side == 0)).to_numpy()[:, None, None]
    for _ in range(SUBJECTS):
        order = rng.permutation(len(table))
        yield (responses + rng.normal(size=responses.shape))[order], table.iloc[order].reset_index(drop=True)


def drift(runs, rng, effect):
    """Each side's classes come in runs of a length, or with 0 at random, in noise that drifts."""
    for _ in range(SUBJECTS):
        y = np.concatenate([np.arange(96) // run % 2 if run else rng.permutation(96) % 2 for run in runs])
        table = pd.DataFrame({"y": y, "side": np.repeat([0, 1], 96)})
        data = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(192, CHANNELS, WINDOWS)), axis=0)
        yield data + effect * (y * (table.side == 0)).to_numpy()[:, None, None], table


def sides(folder, make, effect, **keys):
    recordings = {
        f"{number:02}": (data.astype("f4"), table.assign(y=table.y.astype(str)))
        for number, (data, table) in enumerate(make(np.random.default_rng(0), effect))
    }
    study = study_of(folder, recordings, **({"stimulus": "stimulus"} if make is shared_stimuli else {}))
    return [md.decode(study, **KEYS, **keys, where={"side": side}) for side in (0, 1)]


def test_shared_stimuli_with_responses_of_their_own(tmp_path):
    a, b = sides(tmp_path, shared_stimuli, 0, permutations=39)
    assert_holds_level(md.contrast(a, b).p, "decodings of shared stimuli", at_least=0.01)
    flipped = float((md.contrast(a, b, stimuli="fixed").p <= 0.05).mean())
    power = float((md.contrast(*sides(tmp_path, shared_stimuli, 2, permutations=39)).p <= 0.05).mean())
    print(f"with the stimuli taken as fixed: {flipped:.1%}; power {power:.0%}")
    assert flipped > 0.1 and power > 0.4


@pytest.mark.parametrize(("runs", "tail"), [((0, 0), "both"), ((4, 4), "both"), ((4, 0), "greater")])
def test_drift(tmp_path, runs, tail):
    a, b = sides(tmp_path, partial(drift, runs), 0)
    assert_holds_level(md.contrast(a, b, tail=tail).p, f"decodings under drift, runs of {runs}", at_least=0)
    power = float((md.contrast(*sides(tmp_path, partial(drift, runs), 1), tail=tail).p <= 0.05).mean())
    print(f"power {power:.0%}")
    assert power > 0.4
    for unlike in [(a, b), (a,), (b, a)] if tail == "greater" else ():
        with pytest.raises(md.InputError, match="runs on only one side"):
            md.contrast(*unlike)
