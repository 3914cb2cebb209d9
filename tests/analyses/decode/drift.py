"""Labels that follow the order of a recording, and noise that drifts.

`python -m tests.analyses.decode.drift [word]` prints the false positives and the power of the whole grid, or
of the cases with that word in their name.
"""

import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import megdask as md
from tests.analyses.decode.designs import decoded, study_of

CHANNELS, NOISE_WINDOWS, EFFECT_WINDOWS = 12, 25, 3
LONG_TESTS = 2000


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
    """(metric, window) of one design. None where it is refused."""
    study = study_of(folder, {"a": recording(case, np.random.default_rng([seed, case.trials]))})
    with suppress(md.InputError):
        return decoded(study, permutations=39, seed=seed, **case.keys)["p"].values[:, 0]


GRID = [
    case(shuffled, 1, 2, trials=40, drift=0.98),
    case(shuffled, 1, 4, trials=120, drift=0.9),
    case(fixed, 2, 2, trials=48, drift=0.95),
    case(fixed, 3, 2, trials=48, drift=0.7),
    case(fixed, 4, 2, trials=48, drift=0.7),
    case(fixed, 4, 4, trials=80, drift=0.5),
    case(fixed, 15, 4, trials=240, drift=0.9),
    case(fixed, 60, 2, trials=400, drift=0.98),
    case(shuffled, 2, 2, trials=40, drift=0.9),
    case(shuffled, 2, 4, trials=40, drift=0.95),
    case(shuffled, 8, 2, trials=120, drift=0.7),
    case(shuffled, 20, 4, trials=400, drift=0.98),
    case(markov, 2.5, 2, trials=48, drift=0.9),
    case(markov, 2.2, 2, trials=400, drift=0.98),
    case(markov, 1.6, 4, trials=60, drift=0.95),
    case(markov, 8, 4, trials=200, drift=0.9),
    case(markov, 30, 2, trials=400, drift=0.5),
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
    *(
        each
        for model in ("logistic", "logistic_l1", "svm", "svm_l1", "lda", "naive_bayes")
        for each in (
            case(fixed, 4, 2, trials=48, drift=0.7, model=model),
            case(markov, 4, 4, trials=80, drift=0.95, model=model),
            case(swapped_shares, 1, trials=100, drift=0.98, model=model),
        )
    ),
]


def measure(case, tests=LONG_TESTS):
    """In words, the shares of p at or below 0.05 for each metric, and the designs that were refused."""
    found, seed = [], 0
    with tempfile.TemporaryDirectory() as folder:
        while len(found) * NOISE_WINDOWS < tests and seed < tests / NOISE_WINDOWS * 3:
            if (p := p_values(case, folder, seed := seed + 1)) is not None:
                found.append(p <= 0.05 + 1e-7)
    if not found:
        return "always refused"
    noise, effect = (
        " ".join(f"{rate:6.1%}" for rate in part.mean((0, 2)))
        for part in np.split(np.array(found), [NOISE_WINDOWS], 2)
    )
    return f"noise {noise:14} power {effect:14} refused {seed - len(found):2} of {seed:3}"


if __name__ == "__main__":
    for each in GRID:
        if not sys.argv[1:] or any(word in each.name for word in sys.argv[1:]):
            print(f"{measure(each)}  {each.name}", flush=True)
    print(f"{time.process_time():.0f} s")
