"""Class means and variances for many labellings, which the Gaussian models share."""

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.scaling import fill_moments

MANY_CLASSES = 16  # from here on, sums by class are quicker than products with the labels
_BLOCK = 2**16  # values of the samples that stay in the cache while the labellings go by


@kernel
def per_sample(by_class: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(labelling, sample): each sample's class's value, from `by_class` (class, labelling)."""
    values = np.empty(labels.shape[::-1], by_class.dtype)
    for each in range(labels.shape[1]):
        for i in range(len(labels)):
            values[each, i] = by_class[labels[i, each], each]
    return values


@kernel
def _class_totals(labels: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    totals = np.zeros((classes, labels.shape[1]))
    for i in range(len(labels)):
        for each in range(labels.shape[1]):
            totals[labels[i, each], each] += weights[i]
    return totals


def class_totals(labels: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """(class, labelling): the sum of the weights of each class's samples. A regression has no classes."""
    return _class_totals(labels, weights, classes) if classes else np.empty((0, labels.shape[1]))


@kernel
def class_rows(labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows sorted by class (labelling, sample), and where each class starts (labelling, class + 1)."""
    samples, labellings = labels.shape
    rows, starts = np.empty((labellings, samples), np.int32), np.zeros((labellings, classes + 1), np.int32)
    for each in range(labellings):
        for i in range(samples):
            starts[each, labels[i, each] + 1] += 1
        free = np.cumsum(starts[each])
        for code in range(classes + 1):
            starts[each, code] = free[code]
        for i in range(samples):
            rows[each, free[labels[i, each]]] = i
            free[labels[i, each]] += 1
    return rows, starts


@kernel
def class_moments(samples: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances (class, labelling, feature), from `class_rows`. Those of an absent class are 0."""
    shape = (starts.shape[1] - 1, len(rows), samples.shape[1])
    means, variances = np.zeros(shape, samples.dtype), np.zeros(shape, samples.dtype)
    width = max(512, _BLOCK // len(samples) // 64 * 64)
    for left in range(0, shape[2], width):
        for each in range(shape[1]):
            for code in range(shape[0]):
                members = rows[each, starts[each, code] : starts[each, code + 1]]
                if len(members):
                    mean, variance = means[code, each, left : left + width], variances[code, each, left:]
                    fill_moments(samples, members, left, mean, variance)
    return means, variances
