"""Small simulated studies."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

import megdask as md
from megdask.analyses.rsa.planning import plan
from megdask.spec.job import load_job
from megdask.spec.rsa import RsaSpec
from megdask.study.simulation.design import stimulus_table
from tests.in_memory import evaluate
from tests.noise import TESTS

JOBS = Path(__file__).parents[3] / "jobs"
SENTENCE_MODELS = load_job(JOBS / "confirmation_rsa.yaml").analyses[0].specs[0].models
SENTENCES = stimulus_table("confirmation")
CHANNELS = 24
NAMES = list("abcdef")
TYPES = ["mag"] * 3 + ["grad"] * 5
UNITS = np.array([1e-13] * 3 + [1e-11] * 5)[:, None]
MODELS = {"size": "size", "kind": "kind"}


def trial_table(counts, rng):
    codes = rng.permutation(np.arange(len(NAMES)).repeat(counts))
    columns = {"size": np.array([1, 2, 4, 5, 7, 11.5])[codes], "kind": np.array(list("xyxyzz"))[codes]}
    return pd.DataFrame({"stimulus": np.array(NAMES)[codes], **columns, "response": rng.random(len(codes))})


def small_study(path, counts, seed=0):
    """The study, and each subject's float32 trials and stimuli. `counts` has an entry per subject."""
    rng, given, arrays = np.random.default_rng(seed), {}, []
    for subject, count in enumerate(counts):
        table = trial_table(count, rng)
        signal = table["size"].to_numpy()[:, None, None] / 10 * rng.normal(size=(8, 1))
        data = ((1 + subject) * UNITS * (signal + rng.normal(size=(len(table), 8, 8)))).astype(np.float32)
        given[f"s{subject}"] = md.from_array(data, table, 10, channels=list("ABCDEFGH"), types=TYPES)
        arrays.append((data, table["stimulus"].to_numpy(str)))
    return md.ingest(given, path / "study.zarr"), arrays


def recorded(path, counts, points=None, subjects=3, samples=TESTS, correlated=False, seed=0):
    """Noise of size 1, plus the sentences' `points` turned at random in each subject and sample.

    The variances of `correlated` noise fall as 1, 1/2, 1/3, ... over its components.
    """
    rng, given = np.random.default_rng(seed), {}
    variances = 1 / np.arange(1, CHANNELS + 1)
    for subject in range(subjects):
        stimuli = rng.permutation(np.arange(32).repeat(counts))
        data = rng.standard_normal((len(stimuli), CHANNELS, samples), np.float32)
        if correlated:
            data = (
                np.linalg.qr(rng.normal(size=(CHANNELS,) * 2))[0]
                * np.sqrt(variances / variances.mean())
                @ data
            )
        if points is not None:
            axes = np.linalg.qr(rng.normal(size=(samples, CHANNELS, points.shape[1])))[0]
            data += np.sqrt(CHANNELS) * (axes @ points.T).T[stimuli]
        given[str(subject)] = md.from_array(data, SENTENCES.iloc[stimuli].reset_index(drop=True), 1)
    return md.ingest(given, path / f"study{seed}.zarr")


def rsa(study, block=None, **keys):
    return evaluate(plan(RsaSpec.parse({"models": MODELS} | keys), study), block)


def square(rdm, names=NAMES):
    return pd.DataFrame(squareform(rdm), names, names)
