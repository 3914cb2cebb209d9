"""Diagonal Gaussian emissions, in log space.

`x` is (word, feature) in float32, centred and of about unit variance. Features are independent given the
state, so each function fits the states and scores the words one run of features at a time: `x` passes through
the cache once. Sums are float32 within a run and float64 across runs.
"""

import numpy as np
from numpy import float32

from megdask.numerics.cache_lines import aligned_zeros, prefetch_block
from megdask.numerics.jit import kernel
from megdask.numerics.sequence.draws import fill_gamma, fill_normal, log

RUN = 512
LOG_2PI = float(np.log(2 * np.pi))
# A smaller share of a state is below the rounding of the state's sums.
NEGLIGIBLE = 1e-12
# The prior of a state's mean and of its variance each count as this many words.
PRIOR_WORDS = 2.0


@kernel
def fitted_density(x: np.ndarray, weights: np.ndarray, floor: float) -> np.ndarray:
    """Log density (word, state) under each state's weighted mean, and weighted variance plus `floor`.

    `weights` is (word, state). A state without any weight has density zero.
    """
    counts = weights.sum(axis=0)
    shares = (weights / np.maximum(counts, 1e-300)).astype(float32)
    total = np.zeros(weights.shape)
    for start in range(0, x.shape[1], RUN):
        mean, square = _sums(x, start, shares)
        _add_density(x, start, mean, _variance(mean, square, floor), total)
    return np.where(counts > 0, total, -np.inf)


@kernel
def sampled_density(
    x: np.ndarray, members: np.ndarray, spread: np.ndarray, floor: float, rng: np.random.Generator
) -> np.ndarray:
    """Log density (word, state) under means and variances from their posterior, given one-hot `members`.

    With k = PRIOR_WORDS, the prior is variance ~ InvGamma(k / 2, k (spread + floor) / 2) and
    mean ~ N(0, variance / k). The floor is a factor exp(-floor / (2 variance)) on each word's density: with
    it, the most likely variance is the sample's plus `floor`, as in `fitted_density`.
    """
    weights, counts = members.astype(float32), members.sum(axis=0)
    total = np.zeros(members.shape)
    for start in range(0, x.shape[1], RUN):
        mean, variance = _sums(x, start, weights)
        for state, count in enumerate(counts):
            precision = _draw(mean[state], variance[state], count, spread[start : start + RUN], floor, rng)
            total[:, state] -= floor * precision / 2
        _add_density(x, start, mean, variance, total)
    return total


@kernel
def held_out_density(train: np.ndarray, test: np.ndarray, members: np.ndarray, floor: float) -> np.ndarray:
    """Log density (sentence, word, state) of each sentence in `test`, under states from the rest of `train`.

    `members` is (sentence, word, state), one-hot. A state that no other sentence has gets density zero.
    """
    sentences, words, states = members.shape
    by_sentence, weights = members.astype(float32), members.reshape(-1, states).astype(float32)
    counts = weights.sum(axis=0) - by_sentence.sum(axis=1)
    total = np.zeros(members.shape)
    for start in range(0, train.shape[1], RUN):
        first, second = _sums(train, start, weights)
        for sentence in range(sentences):
            rows = slice(sentence * words, (sentence + 1) * words)
            mean, square = _sums(train[rows], start, by_sentence[sentence])
            _mean_of_rest(first, mean, counts[sentence])
            _mean_of_rest(second, square, counts[sentence])
            _add_density(test[rows], start, mean, _variance(mean, square, floor), total[sentence])
    return np.where(counts.reshape(sentences, 1, states) > 0, total, -np.inf)


@kernel
def _sums(x: np.ndarray, start: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each state's weighted sum and sum of squares over the run of features at `start`."""
    shape = weights.shape[1], min(RUN, x.shape[1] - start)
    first, second = aligned_zeros(shape[0], shape[1], float32), aligned_zeros(shape[0], shape[1], float32)
    for state in range(shape[0]):
        sums, squares = first[state], second[state]
        words = np.flatnonzero(weights[:, state] > NEGLIGIBLE)
        # Two words at a time keep two streams from memory busy. An odd last word is paired with no weight.
        for i in range(0, len(words), 2):
            p, q = words[i], words[min(i + 1, len(words) - 1)]
            u, v = weights[p, state], weights[q, state] * float32(p != q)
            x0, x1 = x[p, start:], x[q, start:]
            for j in range(shape[1]):
                a, b = x0[j], x1[j]
                sums[j] += u * a + v * b
                squares[j] += u * a * a + v * b * b
    return first, second


@kernel
def _mean_of_rest(whole: np.ndarray, part: np.ndarray, counts: np.ndarray) -> None:
    """Replace the sums of a part with the means of all but that part."""
    for state in range(len(whole)):
        share = float32(1 / max(counts[state], 1))
        for j in range(whole.shape[1]):
            part[state, j] = (whole[state, j] - part[state, j]) * share


@kernel
def _variance(mean: np.ndarray, square: np.ndarray, floor: float) -> np.ndarray:
    """Replace mean squares with floored variances."""
    for state in range(len(mean)):
        for j in range(mean.shape[1]):
            square[state, j] = max(square[state, j] - mean[state, j] ** 2, float32(0)) + float32(floor)
    return square


@kernel
def _draw(
    first: np.ndarray,
    second: np.ndarray,
    count: float,
    spread: np.ndarray,
    floor: float,
    rng: np.random.Generator,
) -> float:
    """Replace one state's sums with a drawn mean and variance, and return the sum of the precisions."""
    n = float32(count + PRIOR_WORDS)
    normal, gamma = np.empty_like(first), np.empty_like(first)
    fill_normal(normal, rng)
    fill_gamma(gamma, n / 2, rng)
    precision = float32(0)
    for j in range(len(first)):
        mean = first[j] / n
        scatter = max(second[j] - first[j] * mean, float32(0)) + float32(PRIOR_WORDS) * spread[j]
        variance = (scatter + n * float32(floor)) / (gamma[j] + gamma[j])
        first[j], second[j] = mean + normal[j] * np.sqrt(variance / n), variance
        precision += float32(1) / variance
    return float(precision)


@kernel
def _add_density(
    x: np.ndarray, start: int, mean: np.ndarray, variance: np.ndarray, total: np.ndarray
) -> None:
    """Add the log density of the run at `start` to `total`. Overwrites `mean` and `variance`."""
    states, length = mean.shape
    shift, scale = mean, variance
    for state in range(states):
        logs = float32(0)
        for j in range(length):
            logs += log(variance[state, j])
            scale[state, j] = float32(1) / np.sqrt(variance[state, j])
            shift[state, j] = mean[state, j] * scale[state, j]
        total[:, state] -= (logs + length * LOG_2PI) / 2
    _subtract_distances(x, start, scale, shift, total)


@kernel
def _subtract_distances(
    x: np.ndarray, start: int, scale: np.ndarray, shift: np.ndarray, total: np.ndarray
) -> None:
    """Subtract half the sum of (x scale - shift)^2. Five words at a time share each load of a state."""
    states, length = scale.shape
    five = aligned_zeros(5, RUN, float32)
    for first in range(0, len(x), 5):
        words = range(first, min(first + 5, len(x)))
        for word in words:
            values = x[word, start:]
            for j in range(length):
                five[word - first, j] = values[j]
        for state in range(states):
            # While this run is scored the next arrives from memory, a share of it with each state.
            prefetch_block(
                x, words, start + RUN + state * RUN // states, start + RUN + (state + 1) * RUN // states
            )
            d0 = d1 = d2 = d3 = d4 = float32(0)
            for j in range(length):
                a, b = scale[state, j], shift[state, j]
                d0 += (five[0, j] * a - b) ** 2
                d1 += (five[1, j] * a - b) ** 2
                d2 += (five[2, j] * a - b) ** 2
                d3 += (five[3, j] * a - b) ** 2
                d4 += (five[4, j] * a - b) ** 2
            for word in words:
                total[word, state] -= (d0, d1, d2, d3, d4)[word - first] / 2
