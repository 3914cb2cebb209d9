"""Power beside MNE's wavelets, CSP beside MNE's, and tangent spaces beside pyRiemann's.

The peer's band-pass filter is left out of its time, and is part of megdask's. The disagreement covers the
true labels' decisions and, with permutations, the first permutation's score.
"""

from functools import partial

import numpy as np
from mne.decoding import CSP
from mne.time_frequency import tfr_array_morlet
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.harness import Row, measured, peak_gib, ratio
from benchmarks.peer import estimators_for, fit_seconds, simulated, steady
from tests.analyses.decode.designs import problems_of
from tests.references import signals as slow
from tests.references.decoding import disagreement

TRIALS, CHANNELS, SAMPLES, SFREQ, FOLDS = 300, 64, 300, 250, 5
FREQUENCIES, WIDTH, BAND = np.arange(8, 38, 2), 5, (8, 30)
KEYS = {"target": "y", "metrics": "auc", "cv": FOLDS}
POWER = {
    "signal": "power",
    "frequencies": FREQUENCIES,
    "window": {"width": WIDTH / SFREQ, "stride": WIDTH / SFREQ},
}
IN_BAND = {"frequencies": {"mu and beta": BAND}, "window": {"width": SAMPLES / SFREQ}}


def recording(folder):
    """The study, its data, and its labels. A few channels have 2% more amplitude in one class."""
    data, y = simulated(TRIALS, CHANNELS, SAMPLES, strength=0)
    data[y == 1, : CHANNELS // 8] *= 1.02
    return md.ingest({"a": md.from_array(data, {"y": y}, SFREQ)}, folder / "study.zarr"), data, y


def power(folder):
    yield power_row(*recording(folder))


def csp(folder):
    yield matrix_row(*recording(folder), "csp", [CSP(4)], 100, must=50, goal=300)


def covariance(folder):
    recorded, steps = recording(folder), [Covariances("oas"), TangentSpace()]
    yield matrix_row(*recorded, "covariance", steps, 0, must=2, goal=5)
    yield matrix_row(*recorded, "covariance", steps, 1000, must=500, goal=2000)


def memory(folder):
    peak = peak_gib(all_signals, recording(folder)[0].path)
    yield Row("power, `csp` and `covariance`: peak memory", peak, "GiB", must=2, at_most=True)


CASES = {"power": power, "csp": csp, "covariance": covariance, "memory": memory}


def all_signals(study):
    md.decode(study, **KEYS, **POWER, workers=1)
    md.decode(study, **KEYS, **IN_BAND, signal="csp", permutations=100, workers=1)
    md.decode(study, **KEYS, **IN_BAND, signal="covariance", permutations=1000, workers=1)


def decoded(study, **keys):
    return measured(partial(md.decode, study, **keys, workers=1))


def power_row(study, data, y):
    ours, result = decoded(study, **KEYS, **POWER)
    sample = data[: TRIALS // 10].astype(float)
    transform = steady(lambda: tfr_array_morlet(sample, SFREQ, FREQUENCIES, FREQUENCIES / 2, output="power"))[
        0
    ]
    features = slow.features("power", slow.spectrum(data, SFREQ, FREQUENCIES[-1], "power"), WIDTH, WIDTH)
    fit = fit_seconds(
        estimators_for("logistic", 1.0, 2, CHANNELS), features.transpose(1, 2, 0), y, False, "roc_auc"
    )
    expected = slow.held_out(slow.then_logistic(), features[-1], y, result["fold"].values[0])
    error = disagreement(result["decision"].isel(subject=0, frequency=-1, time=-1).values, expected)
    peer = 10 * transform + fit * FOLDS * len(features) * len(FREQUENCIES)
    return ratio("power, 15 frequencies x 60 windows", peer, ours, error=error, must=12, goal=40)


def matrix_row(study, data, y, signal, steps, permutations, **targets):
    keys = KEYS | IN_BAND | {"signal": signal, "permutations": permutations}
    ours, result = decoded(study, **keys)
    folds, filtered = result["fold"].values[0], slow.band_passed(data, SFREQ, BAND)
    expected = slow.held_out(slow.then_logistic(*steps), filtered, y, folds)
    error, labels = disagreement(result["decision"].squeeze().values, expected), y
    if permutations:
        labels = problems_of(study, **keys)[0].design.labellings(range(1))[0][:, 0]
        decisions = slow.held_out(slow.then_logistic(*steps), filtered, labels, folds)[:, 1]
        score = np.mean(
            [roc_auc_score(labels[folds == fold], decisions[folds == fold]) for fold in range(FOLDS)]
        )
        error = max(error, abs(score - result["null"].values.ravel()[0]))
    peer = pipeline_seconds(steps, filtered, labels, folds == 0) * FOLDS * (permutations + 1)
    name = f"`{signal}`, {permutations:,} permutations" if permutations else f"`{signal}`"
    return ratio(name, peer, ours, error=error, **targets)


def pipeline_seconds(steps, filtered, labels, test):
    """Of one fold, with the fastest solver."""
    transform = make_pipeline(*steps, StandardScaler())
    seconds, (train, held_out) = steady(
        lambda: (transform.fit_transform(filtered[~test], labels[~test]), transform.transform(filtered[test]))
    )

    def fit(estimator):
        return estimator.fit(train, labels[~test]).decision_function(held_out)

    return seconds + min(
        steady(partial(fit, each))[0] for each in estimators_for("logistic", 1.0, 2, train.shape[1])
    )
