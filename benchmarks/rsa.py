"""RSA beside rsatoolbox, on simulated recordings at 100 Hz.

The peer has its data in memory, and NumPy scales and windows them. It is timed on one subject and on a sample
of its RDMs, comparisons and permutations, and multiplied up. megdask's time includes reading the study.
"""

from functools import partial

import numpy as np
import pandas as pd
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import RDMs, calc_rdm, compare

import megdask as md
from benchmarks.harness import Row, measured, peak_gib, ratio, timed
from megdask.numerics.resampling import shuffles
from megdask.numerics.streams import Stream
from tests.analyses.rsa.designs import SENTENCE_MODELS
from tests.references import rsa as slow

SUBJECTS, WINDOWS, WIDTH, SPLITS, PERMUTATIONS = 20, 191, 10, 126, 10_000
RECORDING = {"times": (0, 1.99), "rejection": 0, "effects": [{"column": "voice", "times": [0.5, 1.5]}]}
THINGS = {"THINGS-MEG": (1854, 14, 272), "THINGS-EEG2": (1654, 40, 63), "THINGS-EEG2 test": (200, 80, 63)}
KEYS = {"window": {"width": 0.1, "stride": 0.01}, "workers": 1}


def speed(folder):
    study = md.simulate(folder / "study.zarr", subjects=SUBJECTS, **RECORDING)
    keys = KEYS | {"models": SENTENCE_MODELS}
    warm_up = partial(md.rsa, study, **keys, times=[0, 0.1], permutations=2)
    plain, bare = measured(partial(md.rsa, study, **keys, noise_ceiling=False), warm_up)
    full, result = measured(partial(md.rsa, study, **keys, permutations=PERMUTATIONS), warm_up)
    peer_plain, peer_more = peer_seconds(study.subjects["01"], result)
    subjects = [first_window(subject) for subject in study.subjects.values()]
    error = max(score_error(result, subjects), ceiling_error(result, subjects), null_error(result))
    name = "RSA, 126 splits and 10,000 permutations"
    yield ratio(name, peer_plain + peer_more, full, must=150, goal=500, error=error, tolerance=1e-5)
    name, error = "RSA, no ceiling or permutations", score_error(bare, subjects)
    yield ratio(name, peer_plain, plain, must=3, goal=10, error=error, tolerance=1e-5)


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


def null_error(result):
    """Of every model and window, under a fresh sample of the permutations."""
    errors = []
    for index in np.random.default_rng().choice(PERMUTATIONS, 20, replace=False).tolist():
        (order,) = shuffles(np.zeros(32, int), (0, Stream.RSA_PERMUTATIONS), range(index, index + 1))
        models = np.array([slow.permuted(model, order) for model in result.model_rdm.values])
        errors.append(
            abs(result.null[index].values - compare(models, result.mean_rdm.values, "spearman")).max()
        )
    return max(errors)


def memory(folder):
    """A task takes fewer windows where there are more stimuli."""
    path = folder / "study.zarr"
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"stimulus": np.arange(320), "voice": np.arange(320) % 2, "size": rng.random(320)})
    md.simulate(path, design=design, subjects=2, **RECORDING)
    detail = "2 subjects, 10 repetitions, 191 windows, 126 splits, 1,000 permutations; the whole process"
    yield Row("RSA memory, 320 stimuli", peak_gib(many_stimuli, path), "GiB", 2, at_most=True, detail=detail)


def many_stimuli(path):
    models = {"voice": "voice", "size": "size"}
    md.rsa(path, **KEYS, models=models, permutations=1000, output=path.with_name("results.zarr"))


def things(folder):
    """The shapes of one subject of THINGS-MEG and of THINGS-EEG2, with default keys and a few windows."""
    rng = np.random.default_rng()
    for name, (stimuli, repetitions, channels) in THINGS.items():
        shown = rng.permutation(np.arange(stimuli).repeat(repetitions))
        features = rng.normal(size=(stimuli, 2))
        trials = {"stimulus": shown, "category": shown % 27, "size": features[shown, 0]}
        data = rng.standard_normal((len(shown), channels, 2), np.float32)
        data += (features @ rng.normal(size=(2, channels)) / 10)[shown, :, None]
        path = md.ingest({"01": md.from_array(data, trials, 100)}, folder / name / "study.zarr").path
        seconds, peak = timed(partial(peak_gib, default_keys, path))
        detail = f"{len(shown):,} trials x {channels} channels, 2 windows, 100 permutations: {seconds:.0f} s"
        yield Row(f"RSA memory, {name}", peak, "GiB", 2, at_most=True, detail=detail)


def default_keys(path):
    models = {"category": {"columns": "category", "metric": "hamming"}, "size": "size"}
    result = md.rsa(path, models=models, permutations=100, workers=1, output=path.with_name("results.zarr"))
    assert (result.ceiling_lower > 0).all() and (result.p.sel(model="size") < 0.05).all()


CASES = {"speed": speed, "memory": memory, "things": things}
