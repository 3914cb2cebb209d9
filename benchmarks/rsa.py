"""RSA beside rsatoolbox, on simulated recordings at 100 Hz.

The peer has its data in memory, and NumPy scales and windows them. It is timed on one subject and on a sample
of its RDMs, comparisons and permutations, and multiplied up. megdask's time includes reading the study.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import RDMs, calc_rdm, compare

import megdask as md
from benchmarks.harness import Row, peak_gib, ratio, timed
from tests.analyses.rsa.designs import SENTENCE_MODELS
from tests.references import rsa as slow

SUBJECTS, WINDOWS, WIDTH, SPLITS, PERMUTATIONS = 20, 191, 10, 126, 10_000
RECORDING = {"times": (0, 1.99), "rejection": 0, "effects": [{"column": "voice", "times": [0.5, 1.5]}]}
KEYS = {"window": {"width": 0.1, "stride": 0.01}, "workers": 1}


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from speed_rows(md.simulate(Path(folder) / "study.zarr", subjects=SUBJECTS, **RECORDING))
    with tempfile.TemporaryDirectory() as folder:
        yield memory_row(Path(folder) / "study.zarr")


def speed_rows(study):
    keys = KEYS | {"models": SENTENCE_MODELS}
    md.rsa(study, **keys, times=[0, 0.1], permutations=2)  # compiles
    plain, bare = timed(lambda: md.rsa(study, **keys, noise_ceiling=False), 3)
    full, result = timed(lambda: md.rsa(study, **keys, permutations=PERMUTATIONS), 2)
    peer_plain, peer_more = peer_seconds(study.subjects["01"], result)
    subjects = [first_window(subject) for subject in study.subjects.values()]
    yield ratio(
        "RSA, 126 splits and 10,000 permutations",
        peer_plain + peer_more,
        full,
        must=100,
        goal=300,
        error=max(score_error(result, subjects), ceiling_error(result, subjects)),
        tolerance=1e-5,
    )
    error = score_error(bare, subjects)
    yield ratio(
        "RSA, no ceiling or permutations", peer_plain, plain, must=3, goal=10, error=error, tolerance=1e-5
    )


def peer_seconds(subject, result):
    """Without the ceiling and the permutations, and what those add."""
    data, types = subject.recording.read(), subject.channels["type"].to_numpy()
    stimuli = subject.trials["stimulus"].to_numpy(str)
    windowing, windows = timed(lambda: scaled_windows(data, types), 2)
    half = slow.repetition_of(stimuli) < 5

    def per_rdm(kept):
        some = windows[:40]
        return timed(lambda: [toolbox_rdm(trials[kept], stimuli[kept]) for trials in some], 3)[0] / len(some)

    means, models = RDMs(result.mean_rdm.values), RDMs(result.model_rdm.values)
    scoring = timed(lambda: compare(means, models, "spearman"), 5)[0]
    plain = SUBJECTS * (windowing + WINDOWS * per_rdm(slice(None))) + scoring
    # Each split ranks two RDMs per window; a permutation is one more call of `compare` for all windows.
    return plain, 2 * SPLITS * (SUBJECTS * WINDOWS * per_rdm(half) + scoring) + PERMUTATIONS * scoring


def toolbox_rdm(trials, stimuli):
    dataset = Dataset(trials, obs_descriptors={"stimulus": stimuli})
    return calc_rdm(dataset, "correlation", "stimulus").get_vectors()


def scaled_windows(data, types):
    """(window, trial, channel), as one matrix product."""
    variances = data.var(axis=(0, 2))
    spreads = np.sqrt([variances[types == kind].mean() for kind in types])
    lags = np.arange(data.shape[2]) - np.arange(WINDOWS)[:, None]
    boxcars = ((lags >= 0) & (lags < WIDTH)).astype(np.float32) / WIDTH
    return np.tensordot(boxcars, data, (1, 2)) / spreads


def first_window(subject):
    scaled = slow.scale_by_type(subject.recording.read(), subject.channels["type"])
    return scaled[..., :WIDTH].mean(-1), subject.trials["stimulus"].to_numpy(str)


def score_error(result, subjects):
    rdms = np.vstack([toolbox_rdm(*subject) for subject in subjects])
    scores = compare(result.model_rdm.values, rdms.mean(0), "spearman")[:, 0]
    return max(abs(result.rdm.values[:, 0] - rdms).max(), abs(result.score.values[:, 0] - scores).max())


def ceiling_error(result, subjects):
    expected = slow.ceiling(subjects, "correlation", "spearman", result.model_rdm[0], slow.splits(10))
    found = result.isel(time=0, model=0)
    return abs(expected - [found.ceiling_lower, found.ceiling_upper, found.score_half]).max()


def memory_row(path):
    """A task holds the trials of one subject at a time, and takes fewer windows where there are more."""
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"stimulus": np.arange(320), "voice": np.arange(320) % 2, "size": rng.random(320)})
    md.simulate(path, design=design, subjects=2, **RECORDING)
    detail = "2 subjects, 10 repetitions, 191 windows, 126 splits, 1,000 permutations; the whole process"
    return Row("RSA memory, 320 stimuli", peak_gib(many_stimuli, path), "GiB", 2, at_most=True, detail=detail)


def many_stimuli(path):
    models = {"voice": "voice", "size": "size"}
    md.rsa(path, **KEYS, models=models, permutations=1000, output=path.with_name("results.zarr"))
