"""The Mantel test's null: the models' rows and columns are permuted together."""

import numpy as np

from megdask.numerics.rsa.compare import encode, similarity
from megdask.numerics.rsa.distances import square_form

BATCH = 2**22
"""About this many numbers are held for each batch of permutations."""


def mantel_null(rdms: np.ndarray, models: np.ndarray, permutations: np.ndarray, method: str) -> np.ndarray:
    """(permutation, model, rdm) scores. Ranks move with their entries, so everything is ranked only once."""
    stimuli = permutations.shape[1]
    first, second = np.triu_indices(stimuli, 1)
    encoded, squares = encode(rdms, method), square_form(encode(models, method))
    null = np.empty((len(permutations), len(models), len(rdms)), np.float32)
    step = min(max(1, BATCH // len(first)), 512)
    for batch in (slice(start, start + step) for start in range(0, len(permutations), step)):
        entries = permutations[batch][:, first] * stimuli + permutations[batch][:, second]
        for model, square in enumerate(squares):
            null[batch, model] = similarity(encoded, square.take(entries), method).T
    return null
