"""A Markov chain of states over a sentence's words. `density` is a log density, (sentence, word, state)."""

from typing import NamedTuple

import numpy as np


class Chain(NamedTuple):
    """Probabilities of the first state, and of each state (column) after each state (row)."""

    initial: np.ndarray
    transition: np.ndarray

    def logs(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(divide="ignore"):
            return np.log(self.initial), np.log(self.transition)


def count_steps(states: np.ndarray, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """How often each state comes first, and each follows each, in `states` (sentence, word)."""
    steps = np.bincount((states[:, :-1] * n_states + states[:, 1:]).ravel(), minlength=n_states**2)
    return np.bincount(states[:, 0], minlength=n_states), steps.reshape(n_states, n_states)


def chain_from_counts(first: np.ndarray, steps: np.ndarray) -> Chain:
    """The maximum-likelihood chain, batched. A state that nothing follows leads to all states alike."""
    steps = np.where(steps.any(axis=-1, keepdims=True), steps, 1)
    return Chain(first / first.sum(axis=-1, keepdims=True), steps / steps.sum(axis=-1, keepdims=True))


def forward(density: np.ndarray, chain: Chain) -> np.ndarray:
    """log p(words up to this one, its state), (sentence, word, state)."""
    initial, transition = chain.logs()
    joint = np.empty_like(density)
    joint[:, 0] = initial + density[:, 0]
    for word in range(1, density.shape[1]):
        joint[:, word] = (
            np.logaddexp.reduce(joint[:, word - 1, :, None] + transition, axis=1) + density[:, word]
        )
    return joint


def log_likelihood(joint: np.ndarray) -> np.ndarray:
    """Each sentence's log likelihood, from the result of `forward`."""
    return np.logaddexp.reduce(joint[:, -1], axis=-1)


def viterbi(density: np.ndarray, chain: Chain) -> np.ndarray:
    """The most likely states (sentence, word), under one chain or a chain for each sentence."""
    initial, transition = chain.logs()
    best, came_from = initial + density[:, 0], []
    for word in range(1, density.shape[1]):
        paths = best[:, :, None] + transition
        came_from.append(paths.argmax(axis=1))
        best = paths.max(axis=1) + density[:, word]
    states = [best.argmax(axis=1)]
    for before in reversed(came_from):
        states.append(before[np.arange(len(before)), states[-1]])
    return np.stack(states[::-1], axis=1)


def sample_states(joint: np.ndarray, chain: Chain, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """States drawn from their posterior, last word first, and the log probability of that draw."""
    transition = chain.logs()[1]
    sentences, words, _ = joint.shape
    states, log_probability = np.empty((sentences, words), int), 0.0
    for word in reversed(range(words)):
        odds = joint[:, word] + (transition[:, states[:, word + 1]].T if word + 1 < words else 0)
        odds -= odds.max(axis=1, keepdims=True)
        states[:, word] = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
        log_probability += np.sum(
            odds[np.arange(sentences), states[:, word]] - np.logaddexp.reduce(odds, axis=1)
        )
    return states, log_probability
