"""A check in float64 of logistic duals that were found from float32 products."""

import numpy as np

from megdask.numerics.jit import kernel

_SLACK = 1e-4  # of the range of the decisions


def is_optimal(train: np.ndarray, positive: np.ndarray, penalties: np.ndarray, solutions: np.ndarray) -> bool:
    """Whether each (sample, problem) dual is what a decision very near its own calls for."""
    duals = solutions[:-1]
    return _matches(duals, train @ (train.T @ duals) + solutions[-1], positive, penalties, train.shape[1])


@kernel
def _matches(
    duals: np.ndarray, decisions: np.ndarray, positive: np.ndarray, penalties: np.ndarray, features: int
) -> bool:
    samples = len(duals)
    for k in range(duals.shape[1]):
        count, slack = positive[:, k].sum(), _SLACK * (decisions[:, k].max() - decisions[:, k].min())
        excess = 0.0
        for i in range(samples):
            sign, members = (1, count) if positive[i, k] else (-1, samples - count)
            cost, odds = penalties[k] * samples / (2 * members), np.exp(sign * decisions[i, k])
            least, most = cost / (1 + odds * np.exp(slack)), cost / (1 + odds / np.exp(slack))
            excess += max(least - sign * duals[i, k], sign * duals[i, k] - most, 0.0)
        # A dual moves a decision by at most its change times a sample's squared length.
        if not excess * features <= slack:
            return False
    return True
