"""States that are learned from labels, leaving one sentence out. `states` is the true (sentence, word)."""

import numpy as np

from megdask.numerics.sequence.chain import chain_from_counts, viterbi
from megdask.numerics.sequence.emissions import held_out_density


def decode_held_out(
    train: np.ndarray,
    test: np.ndarray,
    states: np.ndarray,
    floor: float,
    hmm: bool,
    position: int | None = None,
) -> np.ndarray:
    """Each sentence's decoded states, from its words in `test` and the others' states and words in `train`.

    Without `hmm` each word takes its most likely state; at `position`, among those that others have there.
    """
    members = np.eye(states.max() + 1)[states]
    density = held_out_density(train, test, members, floor)
    if hmm:
        steps = np.einsum("swi,swj->sij", members[:, :-1], members[:, 1:])
        return viterbi(density, chain_from_counts(_of_others(members[:, 0]), _of_others(steps)))
    if position is not None:
        density[:, position][_of_others(members[:, position]) == 0] = -np.inf
    return density.argmax(axis=-1)


def _of_others(counts: np.ndarray) -> np.ndarray:
    return counts.sum(axis=0) - counts
