"""Small studies of active and passive sentences."""

import numpy as np
import pandas as pd

import megdask as md
from megdask.analyses.sequence.planning import plan
from megdask.spec.sequence import SequenceSpec
from tests.in_memory import evaluate

FORMS = {"active": ["det", "N", "V", "det", "N"], "passive": ["det", "N", "was", "V", "by"]}
COLUMNS = [f"class{word}" for word in range(1, 6)]
WORDS = {"word_onsets": [0, 0.5, 1, 1.5, 2], "word_duration": 0.5}
SUPERVISED = {"state_columns": COLUMNS, "target": "voice"}


def design(sentences=32, repetitions=2):
    half = sentences // 2
    rows = [
        {"stimulus": f"s{i:02}", "voice": voice, "pair": i % half, "half": i % half % 2}
        | dict(zip(COLUMNS, FORMS[voice], strict=True))
        for i, voice in enumerate(np.repeat(list(FORMS), half))
    ]
    return pd.DataFrame(rows * repetitions)


def recording(table, seed=0, strength=0.0, channels=4, samples=5):
    """(trial, channel, time): white noise plus a pattern for each word class."""
    rng = np.random.default_rng(seed)
    patterns = dict(
        zip(["det", "N", "V", "was", "by"], rng.standard_normal((5, channels, samples)), strict=True)
    )
    signal = np.array([np.hstack([patterns[name] for name in row]) for row in table[COLUMNS].to_numpy()])
    return strength * signal + rng.standard_normal(signal.shape)


def study_of(path, table, *recordings, **settings):
    """One subject per recording, with five words in 2.5 s."""
    subjects = {
        f"{i + 1:02}": md.from_array(data, table, data.shape[-1] / 2.5, **settings)
        for i, data in enumerate(recordings)
    }
    return md.ingest(subjects, path / "study.zarr")


def planned(study, **keys):
    return plan(SequenceSpec.parse(WORDS | keys), study)


def run(study, block=None, **keys):
    return evaluate(planned(study, **keys), block)
