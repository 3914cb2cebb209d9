"""Few samples have few binary labellings, and permutations draw them again and again."""

from functools import lru_cache

import numpy as np

from megdask.numerics.jit import kernel

MOST_SAMPLES = 64  # whose labelling is one integer


def distinct_problems(positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (sample, problem) labellings: the problems that are distinct, and which of those each one equals."""
    return _distinct(np.packbits(positive).tobytes(), positive.shape)


@lru_cache(maxsize=32)  # all windows of a fold have the same labellings
def _distinct(packed: bytes, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    positive = np.unpackbits(np.frombuffer(packed, np.uint8), count=shape[0] * shape[1]).reshape(shape)
    bits = np.uint64(1) << np.arange(len(positive), dtype=np.uint64)
    _, first, copies_of = np.unique(bits @ positive, return_index=True, return_inverse=True)
    return first, copies_of.astype(np.uint32)


@kernel
def copy_out(decisions: np.ndarray, copies_of: np.ndarray) -> np.ndarray:
    """`decisions.take(copies_of, 2)`, in half the time."""
    copies = np.empty((*decisions.shape[:2], len(copies_of)), decisions.dtype)
    for step, row in np.ndindex(decisions.shape[:2]):
        source, target = decisions[step, row], copies[step, row]
        for problem in range(len(copies_of)):
            target[problem] = source[copies_of[problem]]
    return copies
