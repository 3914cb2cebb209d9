"""How well (time, row, 1, labelling) predictions fit numbers. Each score comes from sums over folds."""

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.truth import Truth

FEWEST_FOR_R = 4  # stimuli in each fold
_ROUNDING = 1e-12  # a variance below this share of the mean square


@kernel
def _weighted_sums(
    decisions: np.ndarray, origin: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(4, time, labelling). For d the prediction less `origin`: d, d^2, d * label, and the squared error."""
    times, rows, _, lanes = decisions.shape
    sums = np.zeros((times, 4, lanes))
    for t in range(times):
        plain, squares, products, errors = sums[t, 0], sums[t, 1], sums[t, 2], sums[t, 3]
        for i in range(rows):
            predicted, true, weight = decisions[t, i, 0], labels[i], weights[i]
            for k in range(lanes):
                deviation, error = np.float64(predicted[k]) - origin[k], predicted[k] - np.float64(true[k])
                plain[k] += weight * deviation
                squares[k] += weight * deviation * deviation
                products[k] += weight * deviation * true[k]
                errors[k] += weight * error * error
    return sums.transpose(1, 0, 2)


def _sums(decisions: np.ndarray, truth: Truth, origin: np.ndarray | float = 0.0) -> np.ndarray:
    # Rounded as the predictions are, so that those of a model that has learnt nothing deviate by exactly 0.
    origins = np.full(decisions.shape[-1], origin, np.float32)
    labels = np.ascontiguousarray(truth.labels, float)
    return _weighted_sums(np.ascontiguousarray(decisions, np.float32), origins, labels, truth.weights)


def moments(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """The weighted sums of the predictions and of their squares."""
    return _sums(decisions, truth)[:2]


def squared_error(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    return _sums(decisions, truth)[3]


def r2(error: np.ndarray, truth: Truth) -> np.ndarray:
    return 1 - error / truth.variance


def unrelated_r2(total: np.ndarray, truth: Truth) -> np.ndarray:
    """From the total of `moments`."""
    mean, square = total
    return -(square - 2 * mean * truth.mean + truth.mean**2) / truth.variance


def r_sums(decisions: np.ndarray, truth: Truth) -> np.ndarray:
    """The fold's moments, its own correlation (NaN if it has too few stimuli or one value), and a count."""
    sums = _sums(decisions, truth, truth.training_mean)[:3]
    within = _correlation(sums / truth.weights.sum(), truth)
    within = within if truth.stimulus_count >= FEWEST_FOR_R else np.full_like(within, np.nan)
    return np.stack([*sums, within, np.ones_like(within)])


def r(total: np.ndarray, truth: Truth) -> np.ndarray:
    """The mean over folds; where one has no correlation, that of all predictions less their training mean.

    With the means left in, a weak model would predict the opposite of each fold's mean.
    """
    sums, (within, folds) = total[:3], total[3:]
    return np.where(np.isnan(within), _correlation(sums, truth), within / folds)


def _correlation(means: np.ndarray, truth: Truth) -> np.ndarray:
    mean, square, product = means
    variance = square - mean**2
    spread = np.sqrt(np.where(variance > _ROUNDING * square, variance, np.inf) * truth.variance)
    return (product - mean * truth.mean) / spread
