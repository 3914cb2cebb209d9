"""Where the true class stands among (time, row, output, labelling) decisions. Labellings are SIMD lanes."""

import numpy as np

from megdask.numerics.jit import inline, kernel, part

_FEW_OUTPUTS = 8
_F = np.float32


@kernel
def rank_credit(decisions: np.ndarray, truth: np.ndarray, weights: np.ndarray, top: bool) -> np.ndarray:
    """(time, labelling) weighted sums of rank accuracy, or with `top` of being first. Ties share credit."""
    times, rows, outputs, lanes = decisions.shape
    totals = np.zeros((times, lanes))
    true, below, tied = np.empty(lanes, _F), np.empty(lanes, _F), np.empty(lanes, _F)
    for t in range(times):
        for i in range(rows):
            if outputs == 1:
                for k in range(lanes):
                    value = decisions[t, i, 0, k] if truth[i, k] else -decisions[t, i, 0, k]
                    totals[t, k] += weights[i, k] * (_F(value > 0) + _F(0.5) * _F(value == 0))
                continue
            _pick(decisions[t, i], truth[i], true)
            below[:], tied[:] = 0, 0
            if lanes == 1:  # the outputs take the place of the lanes
                below[0], tied[0] = _below_and_tied(decisions[t, i].ravel(), true[0])
            for c in range(outputs if lanes > 1 else 0):
                for k in range(lanes):
                    below[k] += _F(decisions[t, i, c, k] < true[k])
                    tied[k] += _F(decisions[t, i, c, k] == true[k])
            for k in range(lanes):
                first = _F(below[k] + tied[k] == _F(outputs)) / tied[k]
                rank = (below[k] + _F(0.5) * (tied[k] - _F(1))) / _F(outputs - 1)
                totals[t, k] += weights[i, k] * (first if top else rank)
    return totals


@inline
def _pick(decisions: np.ndarray, truth: np.ndarray, true: np.ndarray) -> None:
    """Each lane's decision for its true class. Among few, choosing vectorises where looking up does not."""
    if len(decisions) > _FEW_OUTPUTS:
        for k in range(len(true)):
            true[k] = decisions[truth[k], k]
        return
    for c in range(len(decisions)):
        for k in range(len(true)):
            value, earlier = decisions[c, k], true[k]
            true[k] = value if np.int32(truth[k]) == np.int32(c) else earlier


@part
def _below_and_tied(values: np.ndarray, level: float) -> tuple[np.float32, np.float32]:
    below = tied = _F(0)
    for c in range(len(values)):
        below, tied = below + _F(values[c] < level), tied + _F(values[c] == level)
    return below, tied


@kernel
def confusions(decisions: np.ndarray, truth: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """(true class, chosen class, time, labelling) weighted counts. Classes that tie share the sample."""
    times, rows, outputs, lanes = decisions.shape
    counts = np.zeros((classes, max(outputs, 2), times, lanes))
    best, tied = np.empty(lanes, _F), np.empty(lanes, _F)
    for t in range(times):
        for i in range(rows):
            if outputs == 1:
                for k in range(lanes):
                    second = (decisions[t, i, 0, k] > 0) + 0.5 * (decisions[t, i, 0, k] == 0)
                    counts[truth[i, k], 0, t, k] += weights[i] * (1 - second)
                    counts[truth[i, k], 1, t, k] += weights[i] * second
                continue
            for c in range(outputs):
                for k in range(lanes):
                    value = decisions[t, i, c, k]
                    ahead = c == 0 or value > best[k]
                    best[k], tied[k] = (
                        value if ahead else best[k],
                        _F(1) if ahead else tied[k] + _F(value == best[k]),
                    )
            for c in range(outputs):
                for k in range(lanes):
                    if decisions[t, i, c, k] == best[k]:
                        counts[truth[i, k], c, t, k] += weights[i] / tied[k]
    return counts


def rank_sums(decisions: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(time, labelling) sums of shares[i, output] * weights[j] * sign(decision i - decision j)."""
    if decisions.shape[3] >= 8 and decisions.shape[1] <= 400:
        return _by_pairs(decisions, weights.astype(_F), shares)
    values = np.ascontiguousarray(np.moveaxis(decisions, 1, 3))
    return _by_order(values, values.argsort(), weights, shares)


@kernel
def _by_pairs(decisions: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    times, rows, outputs, lanes = decisions.shape
    totals, lead = np.zeros((times, lanes)), np.empty(lanes, _F)
    for t in range(times):
        for c in range(outputs):
            for i in range(rows):
                for k in range(lanes):
                    lead[k] = 0
                for j in range(rows):
                    weight = weights[j]
                    for k in range(lanes):
                        one, other = decisions[t, i, c, k], decisions[t, j, c, k]
                        lead[k] += (weight if one > other else _F(0)) - (weight if one < other else _F(0))
                for k in range(lanes):
                    totals[t, k] += shares[i, c, k] * lead[k]
    return totals


@kernel
def _by_order(values: np.ndarray, order: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    times, outputs, lanes, rows = values.shape
    totals, whole = np.zeros((times, lanes)), weights.sum()
    for t in range(times):
        for c in range(outputs):
            for k in range(lanes):
                below = tied = share = 0.0
                for place in range(rows):
                    i = order[t, c, k, place]
                    tied, share = tied + weights[i], share + shares[i, c, k]
                    if place == rows - 1 or values[t, c, k, order[t, c, k, place + 1]] != values[t, c, k, i]:
                        totals[t, k] += share * (2 * below + tied - whole)
                        below, tied, share = below + tied, 0.0, 0.0
    return totals
