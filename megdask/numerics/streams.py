"""Every random choice has a stream of its own, so that no two share numbers under one seed."""

from enum import IntEnum

import numpy as np

Seed = tuple[int, ...]


class Stream(IntEnum):
    """A number is part of the results: never change one, and give a new choice the next free one.

    Kinds of analysis never meet in one result, so the first numbers serve more than one kind. Three
    choices take the bare seed: a latency's resamples, and a sequence model's permutations and, with its
    number of states and the restart, its starts.
    """

    EQUALIZING = 1
    STIMULUS_ORDER = 2
    UNIT_SHUFFLES = 3
    ITEM_SHUFFLES = 4
    REPEATED_FOLDS = 5
    TRIAL_GROUPS = 6
    TRIALS_PER_CLASS = 7
    ALIKE_SHUFFLES = 8
    ROTATIONS = 20
    SHARED_FOLDS = 21
    REGROUPING = 22
    EQUAL_ABSENCE = 23

    RSA_TRIAL_ORDER = 1
    RSA_HALVES = 2
    RSA_PERMUTATIONS = 3
    RSA_FOLDS = 5
    RSA_RESAMPLES = 6

    SIGN_FLIPS = 4
    SUBJECT_ORDERS = 1
    GROUP_ROTATIONS = 2


def generator(seed: Seed, stream: Stream, *parts: int) -> np.random.Generator:
    """`parts` tell apart the uses of one stream, such as subjects or repeats."""
    return np.random.default_rng((*seed, stream, *parts))


def lots(seed: Seed, which: range, count: int) -> np.ndarray:
    """(draw, count) numbers in [0, 1). Row i depends on the seed and i alone, however draws are cut."""
    stream = np.random.PCG64(seed).advance(which.start * int(count))
    return np.random.Generator(stream).random((len(which), count))
