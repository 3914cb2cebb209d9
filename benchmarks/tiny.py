"""Very many tiny problems: a searchlight's centres, and all pairs of stimuli."""

import mne
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import megdask as md
from benchmarks.harness import ratio, timed
from benchmarks.peer import decoding, estimators_for, fit_seconds, model_keys, simulated, stored
from benchmarks.reference import design_of, fit_split, score_error, window_error

CENTRES, NEIGHBOURS, HEAD_RADIUS = 306, 15, 0.09
STIMULI, TRIALS, GROUP, REPEATS = 92, 30, 6, 20


def searchlight(folder):
    data, y = simulated(300, CENTRES, 100)
    yield _searchlight("searchlight (100 windows)", folder, data, y, 0, must=100, goal=300)
    label = "searchlight, 100 permutations (10 windows)"
    yield _searchlight(label, folder, data[:, :, ::10], y, 100, must=400, goal=1500)


def _with_positions(path, data, y):
    """A study whose channels lie at random on a hemisphere, and their positions."""
    positions, names = np.random.default_rng(0).normal(size=(CENTRES, 3)), [f"e{i}" for i in range(CENTRES)]
    positions[:, 2] = np.abs(positions[:, 2])
    positions *= HEAD_RADIUS / np.linalg.norm(positions, axis=1, keepdims=True)
    epochs = mne.EpochsArray(data, mne.create_info(names, 100, "eeg"), metadata=pd.DataFrame({"y": y}))
    epochs.set_montage(
        mne.channels.make_dig_montage(dict(zip(names, positions, strict=True)), coord_frame="head")
    )
    return md.ingest(epochs, path), positions


def _searchlight(label, folder, data, y, permutations, **targets):
    study, positions = _with_positions(folder / f"{permutations}.zarr", data, y)
    keys = {"target": "y", "metrics": "accuracy", "cv": 5, "permutations": permutations}
    ours, result = decoding(study, keys | {"searchlight": {"neighbours": NEIGHBOURS}})
    errors = []
    for centre in (0, CENTRES // 2, CENTRES - 1):
        nearest = np.linalg.norm(positions - positions[centre], axis=1).argsort()[:NEIGHBOURS]
        cell = result.isel(subject=0, metric=0, time=-1, centre=centre)
        errors.append(
            window_error(cell, "logistic", 1.0, design_of(study, keys), data[:, nearest, -1], "accuracy")
        )
    each = fit_seconds(estimators_for("logistic", 1.0, 2, NEIGHBOURS), data[:, nearest], y, permutations > 0)
    peer = each * 5 * CENTRES * data.shape[2] * (permutations + 1)
    return ratio(label, peer, ours, error=max(errors), **targets)


def pairwise(folder):
    data, y = simulated(STIMULI * TRIALS, 306, 4, STIMULI)
    study = stored(folder, data, y)
    keys = {"target": "y", "metrics": "accuracy", "pairwise": True, "average_groups": GROUP}
    keys["cv"] = {"folds": 5, "repeats": REPEATS}
    design = design_of(study, keys)
    for name, penalty in (("svm", 1.0), ("lda", np.nan)):
        ours, result = decoding(study, keys | {"model": model_keys(name, penalty)}, classes=["0", "1", "2"])
        scores, pairs = result["score"].values[0, 0, :, -1], np.transpose(np.triu_indices(STIMULI, 1))
        error = max(
            _pair_error(scores[k], name, penalty, design.between(*pairs[k]), data[:, :, -1])
            for k in (0, 2000, -1)
        )
        peer = _pair_seconds(name, penalty, data[:, :, -1], y) * 5 * REPEATS * len(pairs) * data.shape[2]
        yield ratio(f"pairwise, {name} (4 windows)", peer, ours, error=error, must=100, goal=500)


def _pair_error(score, name, penalty, design, trials):
    labels, by_repeat = design.labellings(None)[0][:, 0], []
    for *_, partition in design.scheme.partitions(None):
        groups = trials[design.feature_rows()[0]][partition.members].mean(1, dtype=float)
        splits = design.splits(partition)
        by_repeat.append(
            [
                (fit_split(name, [penalty], split, groups, groups, labels), labels[split.test])
                for split in splits
            ]
        )
    return score_error(score, by_repeat, "accuracy")


def _pair_seconds(name, penalty, trials, y):
    """Of the quickest estimator's fit and score, in a plain loop. Averaging the groups is not counted."""
    groups = np.concatenate(
        [trials[y == code].reshape(-1, GROUP, trials.shape[1]).mean(1) for code in (0, 1)]
    )
    labels, test = np.repeat([0, 1], len(groups) // 2), np.arange(len(groups)) % 5 == 0

    def fits(estimator):
        for _ in range(10):
            make_pipeline(StandardScaler(), estimator).fit(groups[~test], labels[~test]).score(
                groups[test], labels[test]
            )

    estimators = [SVC(kernel="linear"), *estimators_for(name, penalty, 2, trials.shape[1])]
    return min(timed(lambda estimator=estimator: fits(estimator), 3)[0] for estimator in estimators) / 10


CASES = {"searchlight": searchlight, "pairwise": pairwise}
