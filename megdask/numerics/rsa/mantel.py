"""The Mantel test's null: the models' rows and columns are permuted together."""

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.rsa.compare import encode, similarity
from megdask.numerics.rsa.distances import square_form
from megdask.numerics.slices import in_steps

BATCH = 2**22
"""About this many numbers are held for each batch of permutations."""
_MOST_AT_ONCE = 512


def mantel_null(rdms: np.ndarray, models: np.ndarray, permutations: np.ndarray, method: str) -> np.ndarray:
    """(permutation, model, rdm) scores. Ranks move with their entries, so everything is ranked only once."""
    encoded = encode(rdms, method)
    null = np.empty((len(permutations), len(models), len(rdms)), np.float32)
    for index, model in enumerate(models):
        square = square_form(encode(model, method))
        for batch in permutation_batches(len(permutations), len(model)):
            null[batch, index] = similarity(encoded, rdms_among(square, permutations[batch]), method).T
    return null


def permutation_batches(permutations: int, numbers: int) -> list[slice]:
    """Ranges of permutations, each of which takes so many numbers."""
    return in_steps(permutations, min(1 + BATCH // numbers, _MOST_AT_ONCE))


@kernel
def rdms_among(square: np.ndarray, stimuli: np.ndarray) -> np.ndarray:
    """(row, pair): the distances among the stimuli in each row of `stimuli`, in that row's order."""
    rows, count = stimuli.shape
    rdms = np.empty((rows, count * (count - 1) // 2), square.dtype)
    for row in range(rows):
        order, pair = stimuli[row].astype(np.uint32), np.uint64(0)
        for a in range(count):
            distances = square[order[a]]
            for b in order[a + 1 :]:
                rdms[row, pair] = distances[b]
                pair += np.uint64(1)
    return rdms
