"""Small studies from arrays, and their plans."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import megdask as md
from megdask.analyses import plan_analysis
from megdask.spec.decode import DecodeSpec
from tests.in_memory import evaluate

SFREQ = 10


def study_of(folder, recordings, **keys):
    """`recordings` maps each subject to its (trial, channel, time) data and its trial table."""
    arrays = {name: md.from_array(data, table, SFREQ) for name, (data, table) in recordings.items()}
    return md.ingest(arrays, Path(tempfile.mkdtemp(dir=folder)) / "study.zarr", **keys)


def repeated(rng, labels, repetitions):
    """A shuffled trial table in which stimulus i has label `y` = labels[i], and repetitions[i] trials."""
    index = rng.permutation(np.repeat(np.arange(len(labels)), repetitions))
    return pd.DataFrame(
        {"stimulus": [f"s{i:03}" for i in index], "index": index, "y": np.asarray(labels)[index]}
    )


def signal(rng, labels, channels, times, strength=0.5):
    """Correlated noise, plus a pattern for each label."""
    noise = np.einsum("ikt,kc->ict", rng.normal(size=(len(labels), 5, times)), rng.normal(size=(5, channels)))
    patterns = rng.normal(size=(np.max(labels) + 1, channels, 1))
    return (noise / 2 + rng.normal(size=noise.shape) + strength * patterns[labels]).astype(np.float32)


def plan_of(study, **keys):
    return plan_analysis(DecodeSpec.parse(keys if "words" in keys else {"target": "y"} | keys), study)


def decoded(study, **keys):
    return evaluate(plan_of(study, **keys))


def problems_of(study, **keys):
    return plan_of(study, **keys).stages[0].compute.compute.decoder.problems
