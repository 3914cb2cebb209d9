"""A check in float64 of logistic duals that were found from float32 products."""

import numpy as np

from megdask.numerics.jit import kernel

_SLACK = 1e-4  # of the range of the decisions


@kernel
def is_optimal(
    duals: np.ndarray, decisions: np.ndarray, positive: np.ndarray, penalties: np.ndarray, features: int
) -> bool:
    """Whether the (sample, problem) duals and the intercepts are what decisions very near theirs call for."""
    samples = len(duals)
    for k in range(duals.shape[1]):
        count, slack = positive[:, k].sum(), _SLACK * (decisions[:, k].max() - decisions[:, k].min())
        excess, pull, curvature, leeway = 0.0, 0.0, 0.0, np.exp(slack)
        for i in range(samples):
            sign, members = (1, count) if positive[i, k] else (-1, samples - count)
            cost, odds = penalties[k] * samples / (2 * members), np.exp(sign * decisions[i, k])
            least, most = cost / (1 + odds * leeway), cost / (1 + odds / leeway)
            excess += max(least - sign * duals[i, k], sign * duals[i, k] - most, 0.0)
            pull, curvature = pull + sign * cost / (1 + odds), curvature + cost * odds / (1 + odds) ** 2
        # A dual moves a decision by at most its change times a sample's squared length.
        if not (excess * features <= slack and abs(pull) <= slack * curvature):
            return False
    return True
