"""States that are learned without labels: the mixture by EM, and the HMM by Gibbs sampling."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from megdask.numerics.sequence.chain import (
    Chain,
    chain_from_counts,
    count_steps,
    forward,
    log_likelihood,
    sample_states,
    viterbi,
)
from megdask.numerics.sequence.emissions import fitted_density, sampled_density

# EM has converged when no word's weight in a state moves by more than this.
_SETTLED = 1e-4
# A sampler has frozen when, this many sweeps in a row, any move had a chance below `_NO_CHANCE`.
_FROZEN_SWEEPS = 3
_NO_CHANCE = 1e-12


class Fit(NamedTuple):
    """States (sentence, word), their chain and log likelihood, and the log likelihood at each iteration."""

    states: np.ndarray
    chain: Chain
    log_likelihood: float
    trace: list[float]


class Sweep(NamedTuple):
    """Drawn states, the log probability of that draw, and the log likelihood of the drawn parameters."""

    states: np.ndarray
    log_probability: float
    log_likelihood: float


def principal_components(x: np.ndarray, most: int) -> np.ndarray:
    """The centred words' coordinates on their leading components, (word, component)."""
    tall = x.shape[1] < len(x)
    gram = np.zeros((min(x.shape),) * 2)
    for start in range(0, max(x.shape), 4096):
        part = (x.T if tall else x)[:, start : start + 4096].astype(np.float64)
        gram += part @ part.T
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1][:most].clip(0), vectors[:, ::-1][:, :most]
    return x @ vectors if tall else vectors * np.sqrt(values)


def starting_states(components: np.ndarray, n_states: int, rng: np.random.Generator) -> np.ndarray:
    """Each word's state after k-means, from random centres, on the leading `n_states` components.

    With far more features than words, a word is nearest to any mean that it is part of, so a fit hardly
    leaves its start. From states assigned at random it would find nothing.
    """
    from sklearn.cluster import k_means

    points = components[:, :n_states]
    distinct = len(np.unique(points.round(3), axis=0))
    return k_means(points, min(n_states, distinct), n_init=1, random_state=int(rng.integers(2**31)))[1]


def em_step(x: np.ndarray, weights: np.ndarray, floor: float) -> tuple[np.ndarray, float]:
    """Fit the mixture to `weights` (word, state); return the new weights and the fit's log likelihood."""
    with np.errstate(divide="ignore"):
        joint = fitted_density(x, weights, floor) + np.log(weights.mean(axis=0))
    total = np.logaddexp.reduce(joint, axis=1, keepdims=True)
    return np.exp(joint - total), total.sum()


def fit_mixture(x: np.ndarray, start: np.ndarray, n_states: int, floor: float, iterations: int) -> Fit:
    """EM from the states `start` (sentence, word). Its chain has the same probabilities after every state."""
    weights, trace = np.eye(n_states)[start.ravel()], []
    for _ in range(iterations):
        before = weights
        weights, likelihood = em_step(x, before, floor)
        trace.append(likelihood)
        if np.abs(weights - before).max() < _SETTLED:
            break
    shares = before.mean(axis=0)
    chain = Chain(shares, np.tile(shares, (n_states, 1)))
    return Fit(weights.argmax(axis=1).reshape(start.shape), chain, trace[-1], trace)


def gibbs_sweeps(
    x: np.ndarray,
    spread: np.ndarray,
    states: np.ndarray,
    n_states: int,
    floor: float,
    rng: np.random.Generator,
) -> Iterator[Sweep]:
    """Draw the parameters given the states, then each sentence's states given the parameters, without end.

    `spread` is each feature's variance. The chain's probabilities have flat Dirichlet priors.
    """
    while True:
        first, steps = count_steps(states, n_states)
        chain = chain_from_counts(rng.standard_gamma(first + 1), rng.standard_gamma(steps + 1))
        density = sampled_density(x, np.eye(n_states)[states.ravel()], spread, floor, rng)
        joint = forward(density.reshape(*states.shape, n_states), chain)
        states, log_probability = sample_states(joint, chain, rng)
        yield Sweep(states, log_probability, log_likelihood(joint).sum())


def fit_hmm(
    x: np.ndarray,
    spread: np.ndarray,
    start: np.ndarray,
    n_states: int,
    floor: float,
    iterations: int,
    rng: np.random.Generator,
) -> Fit:
    """Sample from `start`, fit the HMM to the most likely sweep's states, and decode by Viterbi."""
    sweeps: list[Sweep] = []
    still, states = 0, start
    for sweep in islice(gibbs_sweeps(x, spread, start, n_states, floor, rng), iterations):
        sweeps.append(sweep)
        stuck = sweep.log_probability > -_NO_CHANCE and np.array_equal(sweep.states, states)
        still, states = still + 1 if stuck else 0, sweep.states
        if still == _FROZEN_SWEEPS:
            break
    if still < _FROZEN_SWEEPS:
        states = max(sweeps, key=lambda sweep: sweep.log_likelihood).states
    chain = chain_from_counts(*count_steps(states, n_states))
    density = fitted_density(x, np.eye(n_states)[states.ravel()], floor).reshape(*start.shape, n_states)
    likelihood = log_likelihood(forward(density, chain)).sum()
    return Fit(viterbi(density, chain), chain, likelihood, [sweep.log_likelihood for sweep in sweeps])
