"""Folds and permutations of numbered things."""

import numpy as np

from megdask.numerics.streams import Seed, lots


def stratified_folds(classes: np.ndarray, folds: int) -> np.ndarray:
    """Each thing's fold: contiguous within its class, as in an unshuffled StratifiedKFold.

    Like there, class codes should rise in order of first appearance.
    """
    order = np.argsort(classes, kind="stable")
    dealt = np.arange(len(classes)) % folds
    result = np.empty(len(classes), int)
    result[order] = dealt[np.lexsort((dealt, classes[order]))]
    return result


def dealt_folds(classes: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """Each thing's fold, dealt in turn so that each class, also within a group, is spread evenly."""
    result = np.empty(len(classes), int)
    result[np.lexsort((groups, classes))] = np.arange(len(classes)) % folds
    return result


def random_folds(classes: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Stratified folds of the things in a random order."""
    order, result = rng.permutation(len(classes)), np.empty(len(classes), int)
    result[order] = stratified_folds(classes[order], folds)
    return result


def shuffles(pools: np.ndarray, seed: Seed, which: range) -> np.ndarray:
    """(permutation, thing) indices that move things within pools. Row i depends on the seed and i alone."""
    keys = pools + lots(seed, which, len(pools)) * (1 - 1e-9)  # so that no sum rounds up to the next pool
    result = np.empty(keys.shape, np.intp)
    result[:, np.argsort(pools, kind="stable")] = np.argsort(keys, axis=1)
    return result


def rotations(rings: np.ndarray, pieces: np.ndarray, seed: Seed, which: range) -> np.ndarray:
    """(permutation, thing) indices that turn each ring, and mirror it half of the time.

    The rings of one piece turn by the same share of their length.
    """
    by_ring, sizes = np.argsort(rings, kind="stable"), np.bincount(rings)
    starts, sizes = (np.cumsum(sizes) - sizes)[rings], sizes[rings]
    places = np.argsort(by_ring) - starts
    mirrored, shares = np.divmod(2 * lots(seed, which, pieces.max() + 1), 1)
    places = np.where(mirrored[:, pieces] > 0, sizes - 1 - places, places)
    return by_ring[starts + (places + (shares[:, pieces] * sizes).astype(np.intp)) % sizes]


def restricted(permutations: np.ndarray, groups: np.ndarray, things: np.ndarray) -> np.ndarray:
    """Where each permutation takes `things` if it skips along its cycles to the next thing of the same group.

    A uniform permutation thereby gives a uniform one of each group, so subjects that lack some stimuli still
    share permutations with the others, as far as they can.
    """
    images, wanted = permutations[:, things], groups[things]
    if (groups == groups[0]).all():
        return images
    rows, columns = np.nonzero(groups[images] != wanted)
    while len(rows):
        images[rows, columns] = further = permutations[rows, images[rows, columns]]
        astray = groups[further] != wanted[columns]
        rows, columns = rows[astray], columns[astray]
    return images
