"""Encoding beside himalaya's `RidgeCV`, on simulated recordings.

The peer has float32 data in memory, and the same inner folds. It is timed on one outer fold, and
multiplied up. megdask's time includes reading the study and scoring.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from himalaya.ridge import RidgeCV
from scipy.stats import zscore
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler

import megdask as md
from benchmarks.harness import Row, measured, peak_gib, ratio, timed
from megdask.analyses import plan_analysis
from megdask.spec.encode import EncodeSpec

ALPHAS, PERMUTATIONS = np.logspace(5, -2, 8), 20


def memory_rows(folder, stimuli):
    name = f"encode, 4,096 predictors of {stimuli:,} stimuli x 20,000 trials x 272 channels"
    yield Row(name, peak_gib(large, folder, stimuli), "GiB", must=2, at_most=True)


def simulate(path, stimuli, trials, predictors, channels, windows):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((stimuli, predictors), np.float32)
    table += table[:, :20] @ rng.standard_normal((20, predictors), np.float32) / 4
    shown = rng.permutation(np.arange(trials) % stimuli)
    data = rng.standard_normal((channels, channels), np.float32) @ rng.standard_normal(
        (trials, channels, windows), np.float32
    )
    gains = np.geomspace(0.02, 2, windows, dtype=np.float32)
    data += (table[:, :50] @ rng.standard_normal((50, channels), np.float32))[shown, :, None] * gains
    names = np.array([f"s{number:05}" for number in range(stimuli)])
    study = md.ingest({"01": md.from_array(data, pd.DataFrame({"stimulus": names[shown]}), 100)}, path)
    return study, pd.DataFrame(table, names, copy=False), data, shown


def speed_rows(folder):
    study, table, data, shown = simulate(folder / "study.zarr", 1000, 1000, 300, 306, 30)
    keys = {"predictors": {"features": table}, "model": {"alpha": ALPHAS}}
    warm_up = partial(md.encode, study, **keys, times=[0, 0], permutations=1, workers=1)
    plain, result = measured(partial(md.encode, study, **keys, workers=1), warm_up)
    permuted, tested = measured(
        partial(md.encode, study, **keys, permutations=PERMUTATIONS, workers=1), warm_up
    )
    plan = plan_analysis(EncodeSpec.parse(keys | {"permutations": PERMUTATIONS}), study)
    design = plan.stages[0].compute.compute.func.encodings[0].problem.design
    splits, signal = list(design.splits(design.scheme.partition)), data.reshape(len(data), -1)
    true, moved = table.to_numpy()[shown], table.to_numpy()[design.labellings(range(1))[0][:, 0]]
    peer = len(splits) * timed(lambda: peer_fold(true, signal, splits[0]), 3)[0]

    def error(ours, predictors):
        """The worst of 99% of the targets. Where penalties nearly tie, the peer may choose another."""
        expected = np.mean(
            [peer_fold(predictors.astype(float), signal.astype(float), split) for split in splits], 0
        )
        return float(np.quantile(abs(ours.values.ravel() - expected), 0.99))

    name = "encode, 1,000 stimuli x 300 predictors, 306 channels x 30 windows"
    yield ratio(name, peer, plain, must=2, goal=5, error=error(result.score, true))
    name = f"the same, {PERMUTATIONS} permutations"
    yield ratio(
        name, peer * (1 + PERMUTATIONS), permuted, must=3, goal=10, error=error(tested.null[0], moved)
    )


def peer_fold(predictors, signal, split):
    scaler = StandardScaler().fit(predictors[split.train])
    model = RidgeCV(
        ALPHAS, fit_intercept=True, cv=PredefinedSplit(split.inner), solver_params={"conservative": False}
    )
    model.fit(scaler.transform(predictors[split.train]), signal[split.train])
    predicted = model.predict(scaler.transform(predictors[split.test]))
    return (zscore(predicted) * zscore(signal[split.test])).mean(0)


def large(folder, stimuli):
    """The whole process, which also holds the user's table."""
    study, table, *_ = simulate(Path(folder) / f"{stimuli}.zarr", stimuli, 20_000, 4096, 272, 2)
    md.encode(
        study,
        predictors={"features": table},
        model={"alpha": [1e2, 1e4]},
        cv=2 if stimuli > 5000 else 5,
        workers=1,
    )


CASES = {
    "speed": speed_rows,
    "things": partial(memory_rows, stimuli=1854),
    "memory": partial(memory_rows, stimuli=20_000),
}
