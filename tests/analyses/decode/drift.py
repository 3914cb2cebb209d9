"""Labels that follow the order of a recording, and noise that drifts.

`python -m tests.analyses.decode.drift [word]` prints the false positives and the power of the whole grid, or
of the cases with that word in their name.
"""

import itertools
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import zscore

import megdask as md
from megdask.design.assembly import assemble
from megdask.design.options import Options, Target
from megdask.design.segments import Names, Segments
from megdask.spec.design import CrossValidatedSpec
from tests.analyses.decode.designs import decoded, study_of

CHANNELS, NOISE_WINDOWS, EFFECT_WINDOWS = 12, 25, 3
LONG_TESTS, PERMUTATIONS = 2000, 39


def autoregressive(rng, correlation, *shape):
    """Of variance 1, along the first axis."""
    steps = rng.normal(size=shape)
    steps[0] /= np.sqrt(1 - correlation**2)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], steps, axis=0)


def fixed(length, classes, rng, trials):
    return (np.arange(trials) // length + rng.integers(classes)) % classes


def shuffled(length, classes, rng, trials):
    return rng.permutation(np.arange(-(-trials // length)) % classes).repeat(length)[:trials]


def markov(length, classes, rng, trials):
    return np.cumsum((rng.random(trials) < 1 / length) * rng.integers(1, classes, trials)) % classes


def swapped_shares(length, rng, trials):
    """80/20, then 20/80."""
    rare = np.arange(trials // length // 2) < round(0.1 * trials / length)
    return np.append(rng.permutation(rare), ~rng.permutation(rare)).repeat(length).astype(int)


def other_classes_later(length, rng, trials):
    return np.append(shuffled(length, 2, rng, trials // 2), 2 + shuffled(length, 2, rng, trials // 2))


def numeric(correlation, rng, trials):
    return autoregressive(rng, correlation, trials)


def trend(rng, trials):
    return (np.linspace(-1.5, 1.5, trials) + rng.normal(size=trials)) / 1.3


class Case(NamedTuple):
    """With `stimuli`, each class has that many, with responses of their own."""

    name: str
    labels: object
    trials: int
    drift: float
    keys: dict
    stimuli: int = 0


def case(labels, *arguments, trials, drift, stimuli=0, **keys):
    regression = labels in (numeric, trend)
    name = f"{labels.__name__}{list(arguments)}, {trials} trials, drift {drift}"
    name += f", {stimuli} stimuli a class" * bool(stimuli) + "".join(f", {k} {v}" for k, v in keys.items())
    keys = {"model": "ridge", "metrics": ["r", "r2"] if regression else ["accuracy", "auc"]} | keys
    return Case(name, partial(labels, *arguments), trials, drift, keys, stimuli)


def recording(case, rng):
    """The first windows are noise, and the last have an effect that the same drift hides."""
    y = case.labels(rng, case.trials)
    data = autoregressive(rng, case.drift, len(y), CHANNELS, NOISE_WINDOWS + EFFECT_WINDOWS)
    table = pd.DataFrame({"y": y, "run": np.arange(len(y)) * 4 // len(y)})
    if case.stimuli:
        index = y * case.stimuli + table.groupby("y")["y"].transform(
            lambda each: rng.permutation(len(each)) % case.stimuli
        )
        table["stimulus"] = index
        data += 0.3 * rng.normal(size=(index.max() + 1, *data.shape[1:]))[index]
    coded = y[:, None] if y.dtype.kind == "f" else y[:, None] == np.unique(y)
    patterns = rng.normal(size=(coded.shape[1], CHANNELS, EFFECT_WINDOWS))
    data[..., NOISE_WINDOWS:] += 0.6 * np.tensordot(coded, patterns, 1)
    return data, table


def p_values(case, folder, seed):
    """(metric, window) of one design."""
    study = study_of(folder, {"a": recording(case, np.random.default_rng([seed, case.trials]))})
    return decoded(study, permutations=PERMUTATIONS, seed=seed, **case.keys)["p"].values[:, 0]


def quick_p_values(case, _, seed):
    """The same for plain ridge, ten times sooner: the design is megdask's, and the fits are NumPy's."""
    data, table = recording(case, np.random.default_rng([seed, case.trials]))
    design = layout_of(table["y"].to_numpy(), seed=seed).assemblies[0].design
    labels = np.hstack([design.labellings(which)[0] for which in (None, range(PERMUTATIONS))])
    folds = design.folds(design.scheme.partition)[0]
    if labels.dtype.kind != "f" and not pd.crosstab(folds, labels[:, 0]).all(axis=None):
        raise md.InputError("AUC needs every class in each test fold.")
    scores = sum(_fold_scores(data.transpose(2, 0, 1), labels, folds == fold) for fold in np.unique(folds))
    return (scores >= scores[..., :1] - 1e-9).mean(-1)


def _fold_scores(windows, labels, test):
    """(metric, window, labelling) values whose sums over the folds rank as the scores do."""
    numeric = labels.dtype.kind == "f"
    coded = labels[..., None] if numeric else 2.0 * (labels[..., None] == np.unique(labels)) - 1
    scaled = (windows - windows[:, ~test].mean(1, keepdims=True)) / windows[:, ~test].std(1, keepdims=True)
    train, targets = scaled[:, ~test], coded[~test].reshape(np.sum(~test), -1)
    weights = np.linalg.inv(train.mT @ train + np.eye(CHANNELS)) @ (train.mT @ targets)
    found = (scaled[:, test] @ weights + targets.mean(0)).reshape(len(windows), *coded[test].shape)
    if numeric:
        found, truth = found[..., 0], labels[test]
        return np.array([(zscore(found, 1) * zscore(truth)).mean(1), -((found - truth) ** 2).sum(1)])
    positive = coded[test] > 0
    count, ranks = positive.sum(0), (found.argsort(1).argsort(1) * positive).sum(1)
    auc = (ranks - count * (count - 1) / 2) / (count * (len(positive) - count))
    return np.array([(found.argmax(-1) == labels[test]).sum(1), auc.mean(-1)])


def layout_of(labels, stimuli=None, groups=None, **keys):
    """Of one subject, without a study."""
    trials, zeros, numeric = np.arange(len(labels)), np.zeros(len(labels), int), labels.dtype.kind == "f"
    classes = [] if numeric else [str(label) for label in range(labels.max() + 1)]
    names = Names(np.array(["a"]), None if stimuli is None else trials.astype(str), zeros[:1], classes)
    stimuli = trials if stimuli is None else stimuli
    segments = Segments(zeros, zeros, trials, zeros, zeros, stimuli, labels, *[zeros] * 5, names)
    spec = CrossValidatedSpec.parse({"kind": "decode", "permutations": 9} | keys)
    return assemble(segments, Options(spec, Target("y", numeric=numeric), average_groups=groups), [])


# Run length -> trials, with two classes and with four. Drifts are dealt in turn.
SIZES = {2: (40, 40), 3: (48, 60), 4: (48, 80), 8: (80, 160), 15: (160, 300), 30: (300, 400), 60: (400, None)}
DRIFTS = itertools.cycle([0.9, 0.7, 0.98, 0.5, 0.95])
GRID = [
    case(shuffled, 1, 2, trials=40, drift=0.98),
    case(shuffled, 1, 2, trials=200, drift=0.5),
    case(shuffled, 1, 4, trials=120, drift=0.9),
    *(
        case(labels, length, classes, trials=trials, drift=next(DRIFTS))
        for length, sizes in SIZES.items()
        for classes, trials in zip((2, 4), sizes, strict=True)
        for labels in (fixed, shuffled, markov)
        if trials
    ),
    case(fixed, 7, 2, trials=42, drift=0.98),
    case(markov, 2.5, 2, trials=48, drift=0.9),
    case(markov, 2.2, 2, trials=400, drift=0.98),
    case(markov, 1.6, 4, trials=60, drift=0.95),
    case(swapped_shares, 1, trials=40, drift=0.95),
    case(swapped_shares, 1, trials=300, drift=0.98),
    case(swapped_shares, 4, trials=200, drift=0.9),
    case(other_classes_later, 1, trials=80, drift=0.98),
    case(other_classes_later, 6, trials=240, drift=0.9),
    case(numeric, 0, trials=40, drift=0.9),
    case(numeric, 0.2, trials=100, drift=0.98),
    case(numeric, 0.4, trials=40, drift=0.9),
    case(numeric, 0.7, trials=120, drift=0.5),
    case(numeric, 0.9, trials=60, drift=0.98),
    case(numeric, 0.95, trials=400, drift=0.9),
    case(trend, trials=100, drift=0.98),
    case(shuffled, 2, 2, trials=48, drift=0.9, stimuli=12),
    case(shuffled, 4, 2, trials=96, drift=0.9, cv={"column": "run"}, metrics=["accuracy"]),
    case(fixed, 4, 2, trials=48, drift=0.9, cv={"folds": 3, "repeats": 2}, metrics=["accuracy"]),
    case(shuffled, 2, 2, trials=40, drift=0.9, cv="leave-one-out", metrics=["accuracy"]),
    case(fixed, 4, 2, trials=60, drift=0.9, average_groups=2),
    case(fixed, 12, 2, trials=120, drift=0.9, average_groups=3),
    case(numeric, 0.7, trials=100, drift=0.9, cv={"repeats": 2}),
    case(fixed, 4, 2, trials=48, drift=0.7, model="logistic"),
    case(swapped_shares, 1, trials=60, drift=0.98, model="logistic"),
    case(markov, 4, 2, trials=60, drift=0.95, model="logistic_l1"),
    case(shuffled, 2, 2, trials=48, drift=0.9, model="svm"),
    case(swapped_shares, 1, trials=60, drift=0.9, model="svm_l1"),
    case(markov, 3, 4, trials=80, drift=0.9, model="lda"),
    case(shuffled, 4, 2, trials=60, drift=0.98, model="naive_bayes"),
]


def measure(case, tests=LONG_TESTS):
    """In words, the shares of p at or below 0.05 for each metric, and the designs that were refused."""
    plain = case.keys["model"] == "ridge" and len(case.keys) == 2 and not case.stimuli
    draw, found, seed = quick_p_values if plain else p_values, [], 0
    with tempfile.TemporaryDirectory() as folder:
        while len(found) * NOISE_WINDOWS < tests and seed < 10 * tests / NOISE_WINDOWS:
            with suppress(md.InputError):
                found.append(draw(case, folder, seed := seed + 1) <= 0.05 + 1e-7)
    if not found:
        return "always refused"
    parts = np.split(np.array(found), [NOISE_WINDOWS], axis=2)
    noise, effect = (" ".join(f"{rate:6.1%}" for rate in part.mean((0, 2))) for part in parts)
    return f"noise {noise:14} power {effect:14} refused {seed - len(found):3} of {seed:3}"


if __name__ == "__main__":
    for each in GRID:
        if not sys.argv[1:] or any(word in each.name for word in sys.argv[1:]):
            print(f"{measure(each)}  {each.name}", flush=True)
    print(f"{time.process_time():.0f} s")
