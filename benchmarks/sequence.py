"""Sequence models beside scikit-learn's diagonal mixture, and the paper's grid, on simulated recordings.

The peer's time per sweep is the difference between fits of more and of fewer EM steps. It is timed in
float32 and in float64, and the targets are held against the faster.
"""

import shutil
import tempfile
import warnings
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import megdask as md
from benchmarks.effects import full_effects
from benchmarks.harness import Row, measured, peak_gib, ratio, timed
from megdask.analyses.sequence.planning import plan
from megdask.numerics.sequence.unsupervised import em_step, gibbs_sweeps
from megdask.spec.sequence import SequenceSpec
from tests.in_memory import Memory
from tests.references.sequence import mixture_from

JOB = Path(__file__).parents[1] / "jobs" / "sentence_models.yaml"
STATES, FLOOR, RESTARTS = 12, 0.1, 20
KEYS = {
    "word_onsets": [0, 0.5, 1, 1.5, 2],
    "word_duration": 0.5,
    "features": ["raw", "xcorr"],
    "model": "mixture",
    "n_states": STATES,
    "target": "voice",
}


def rows():
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size = {"subjects": 1, "repetitions": 15, "sfreq": 500, "times": [0, 2.5], "rejection": 0}
        study = md.simulate(folder / "study.zarr", design="pilot", **size, effects=full_effects("pilot"))
        x = standardised_words(study, folder)
        yield from sweep_rows(x)
        yield analysis_row(study, x)
        yield from grid_rows(folder)


def standardised_words(study, folder):
    """The matrix that megdask fits: 160 words by 170,136 features, less the 306 constant correlations."""
    analysis = plan(SequenceSpec.parse(KEYS), study)
    memory, words = Memory(analysis.labels, folder), analysis.stages[0].inputs[0]
    memory.prepare([words])
    return np.fromfile(memory.path(words.key), np.float32).reshape(160, -1)


def peer_sweep(x, start):
    def seconds(steps):
        peer = mixture_from(x, start, STATES, FLOOR, tol=0, max_iter=steps, init_params="random_from_data")
        return timed(partial(peer.fit, x), 2)[0]

    return (seconds(9) - seconds(1)) / 8


def sweep_rows(x):
    """Every sweep refits all states and scores all words; nothing is carried over from the last."""
    rng = np.random.default_rng(0)
    start, exact = rng.permutation(len(x)) % STATES, x.astype(float)
    single, double = peer_sweep(x, start), peer_sweep(exact, start)
    peer = min(single, double)
    reference = mixture_from(exact, start, STATES, FLOOR, max_iter=1, init_params="random_from_data").fit(
        exact
    )

    em, (weights, likelihood) = timed(partial(em_step, x, np.eye(STATES)[start], FLOOR), 20)
    error = max(
        abs(likelihood / len(x) / reference.lower_bound_ - 1),
        np.abs(weights.mean(axis=0) - reference.weights_).max(),
    )
    sweeps = gibbs_sweeps(x, x.var(axis=0), start.reshape(32, 5), STATES, FLOOR, rng)
    gibbs = timed(lambda: list(islice(sweeps, 5)), 4)[0] / 5
    for name, ours, checked in ("an EM step", em, error), ("a Gibbs sweep of the HMM", gibbs, None):
        detail = f"peer {single * 1e3:.0f} ms (in float64 {double * 1e3:.0f} ms), megdask {ours * 1e3:.1f} ms"
        yield Row(
            f"sequence: {name}", peer / ours, must=5, goal=20, detail=detail, error=checked, tolerance=1e-6
        )


def analysis_row(study, x):
    """`md.sequence` starts from the 480 trials. The peer gets the features, and is timed on 2 restarts."""
    peer = GaussianMixture(STATES, covariance_type="diag", reg_covar=FLOOR, n_init=2, random_state=0)
    ours, result = measured(partial(md.sequence, study, **KEYS, restarts=RESTARTS, workers=1))
    exact = x.astype(float)
    reference = mixture_from(exact, result.state.values, STATES, FLOOR, init_params="random_from_data").fit(
        exact
    )
    error = max(
        abs(result.log_likelihood.item() / len(x) / reference.score(exact) - 1),
        np.mean(reference.predict(exact) != result.state.values.ravel()),
    )
    seconds = timed(partial(peer.fit, x))[0] * RESTARTS / 2
    return ratio(
        f"sequence: a whole mixture analysis, {RESTARTS} restarts",
        seconds,
        ours,
        must=1,
        error=error,
        tolerance=1e-6,
    )


def run_grid(job):
    results = md.run(job, workers=1)
    assert all(result.attrs["complete"] for result in results.values())
    assert (results["unsupervised"].cgp_converged.sel(features="[raw, cgp]") == 1).all()


def grid_rows(folder):
    """One fresh process does all the work, so its peak bounds any worker's."""
    seconds, peak = timed(partial(peak_gib, run_grid, shutil.copy(JOB, folder)))
    detail = "one core, from the trials: figure 4, and 450 fits with 1,000 permutations; CGP of 160 words"
    yield Row("sequence: the paper's whole grid", seconds, "s", detail=detail)
    yield Row("sequence: memory of a worker on that grid", peak, "GiB", must=2, at_most=True)
