"""Folds and permutations of numbered things."""

import numpy as np

from megdask.numerics.streams import lots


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


def shuffles(cells: np.ndarray, seed: tuple[int, ...], which: range) -> np.ndarray:
    """(permutation, thing) indices that move things within cells. Row i depends on the seed and i alone."""
    result = np.empty((len(which), len(cells)), np.intp)
    result[:, np.argsort(cells, kind="stable")] = np.argsort(
        cells + lots(seed, which, len(cells)) * (1 - 1e-9), axis=1
    )
    return result


def restricted(permutations: np.ndarray, kinds: np.ndarray, things: np.ndarray) -> np.ndarray:
    """Where each permutation takes `things` if it skips along its cycles to the next thing of the same kind.

    A uniform permutation thereby gives a uniform one of each kind, so subjects that lack some stimuli still
    share permutations with the others, as far as they can.
    """
    images, wanted = permutations[:, things], kinds[things]
    rows, columns = np.nonzero(kinds[images] != wanted)
    while len(rows):
        images[rows, columns] = further = permutations[rows, images[rows, columns]]
        astray = kinds[further] != wanted[columns]
        rows, columns = rows[astray], columns[astray]
    return images


def in_long_runs(labels: np.ndarray) -> bool:
    """Whether equal labels follow each other far more often than in a random order (a runs test)."""
    counts, count = np.unique(labels, return_counts=True)[1], len(labels)
    same = (counts * (counts - 1)).sum() / max(count * (count - 1), 1)
    expected, changes = (count - 1) * (1 - same), np.count_nonzero(labels[1:] != labels[:-1])
    shares = counts / count
    variance = count * ((shares**2).sum() + (shares**2).sum() ** 2 - 2 * (shares**3).sum())
    return bool(changes < min(0.75 * expected, expected - 4 * np.sqrt(max(variance, 0.25))))
