"""Many logistic problems on one regular Gram matrix K, one per SIMD lane, in float32.

The duals a and decisions f satisfy f = K a + b with sum(a) = 0, and a_i = y_i c_i sigmoid(-y_i f_i). Peaceman
and Rachford's splitting meets the two in turn. In the waves v = f + rho a and z = f - rho a, the first is
z = R v with R = (K - rho) / (K + rho), and the second is one scalar equation per sample, which never
magnifies an error. So each turn shrinks the error by the norm of R, whatever the labels and C.
"""

import math
from typing import NamedTuple

import numpy as np

from megdask.numerics.fold import Fold
from megdask.numerics.jit import kernel, part
from megdask.numerics.lane_algebra import dot, shared_product
from megdask.numerics.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    as_lanes,
    batched,
    full,
    log_ratio,
    maximum,
    minimum,
    unbatched,
    where,
    zeros,
)
from megdask.numerics.spectrum import centred, inverse, regular, row_means

_TOLERANCE = 2e-4  # of the length of rho a or of f, whichever is less
_STIFFEST = 1e9  # rho C; beyond it, float32 loses the duals beside their costs
_F = np.float32


class Splitting:
    """`rho` is the one that makes `rate`, the norm of R, least."""

    def __init__(self, fold: Fold) -> None:
        self._fold, (least, most) = fold, map(math.sqrt, fold.eigenvalues)
        self.rho, self.rate = least * most, max((most - least) / (most + least), 0.1) if least else 1.0

    def suits(self, penalties: np.ndarray) -> np.ndarray:
        """For which C this beats conjugate gradients, which are quick where C is small."""
        stiffness = self.rho * penalties
        quicker = (self.rate < 0.9) | ((self.rate < 0.98) & (stiffness > 4))
        return quicker & (stiffness < _STIFFEST)

    def solve(self, positive: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(step, row, problem) decisions along each path of C, and the problems left unsolved."""
        rho, rate, gram = self.rho, self.rate, np.ascontiguousarray(self._fold.gram)
        tolerance, turns = _TOLERANCE * (1 - rate) / rate, min(int(15 - 15 / math.log(rate)), 200)
        found = _solve(_reflection(gram, rho), batched(positive), batched(rho * penalties), tolerance, turns)
        solutions, unsolved = (unbatched(each, positive.shape[1]) for each in found)
        return _test_rows(np.ascontiguousarray(self._fold.single_cross), gram, rho) @ solutions, unsolved > 0


@kernel
def _reflection(gram: np.ndarray, rho: float) -> np.ndarray:
    """R, without the constant direction, which belongs to the intercept."""
    system = regular(gram)
    for i in range(len(gram)):
        system[i, i] += rho
    reflection = -2 * rho * inverse(system)
    for i in range(len(gram)):
        reflection[i, i] += 1
    return centred(reflection).astype(_F)


@kernel
def _test_rows(cross: np.ndarray, gram: np.ndarray, rho: float) -> np.ndarray:
    """What multiplies a solution: the products of the centred samples over rho, and 1 for its mean."""
    train_means, test_means = row_means(gram), row_means(cross)
    rows, whole = np.ones((len(cross), len(gram) + 1), _F), train_means.mean()
    for i in range(len(cross)):
        for j in range(len(gram)):
            rows[i, j] = (cross[i, j] - train_means[j] - (test_means[i] - whole)) / rho
    return rows


class _State(NamedTuple):
    """By sample. `weight` balances the classes, `per_cost` is 1 / (rho c_i), and `dual` is rho |a|."""

    sign: Lanes
    weight: Lanes
    per_cost: Lanes
    dual: Lanes
    wave: Lanes
    last_dual: Lanes
    last_wave: Lanes
    z: Lanes
    gap: Lanes
    damping: Lanes


@kernel
def _solve(
    reflection: np.ndarray, positive: np.ndarray, penalties: np.ndarray, tolerance: float, turns: int
) -> tuple[np.ndarray, np.ndarray]:
    """(step, coefficient, batch, lane): rho times the duals, then the mean decision. A penalty is rho C."""
    samples, batches, _ = positive.shape
    solutions, unsolved = (
        np.empty((len(penalties), samples + 1, batches, WIDTH), _F),
        np.zeros((batches, WIDTH), _F),
    )
    sign, weight, per_cost, dual, wave, last_dual, last_wave, z, gap, damping = zeros(10, samples)
    state = _State(sign, weight, per_cost, dual, wave, last_dual, last_wave, z, gap, damping)
    for batch in range(batches):
        present = _label(state, as_lanes(positive)[:, batch])
        level, last_level, mean = full(0), full(-1), full(0)
        for step in range(len(penalties)):
            penalty = as_lanes(penalties)[step, batch]
            # The duals and waves are nearly linear in `level`, and vanish with it.
            rise = log_ratio(2 + penalty, full(2)) - level
            _extrapolate(state, penalty, rise / maximum(level - last_level, 0.01 * rise + 1e-30))
            level, last_level, active = level + rise, level, present
            for _ in range(turns):
                shared_product(reflection, wave, z)
                mean = where(active, _intercept(state), mean)
                active *= 1 - _turn(state, mean, active, 1e-7 * level, tolerance**2)
                if not any_lane(active):
                    break
            as_lanes(unsolved)[batch] += active
            solution = as_lanes(solutions)[step, :, batch]
            for i in range(samples):
                solution[i] = where(present, sign[i] * dual[i], 0)
            solution[samples] = where(present, mean, 0)
    return solutions, unsolved


@part
def _label(state: _State, positive: Lanes) -> Lanes:
    """Start on a batch, and give the lanes that have both classes."""
    samples, count = len(positive), dot(positive, positive)
    present = (count > 0) * (count < samples)
    above, below = where(present, samples / 2 / count, 1), where(present, samples / 2 / (samples - count), 1)
    for i in range(samples):
        state.sign[i], state.weight[i] = 2 * positive[i] - 1, where(positive[i], above, below)
        state.dual[i], state.last_dual[i] = full(0), 0 - state.weight[i]
        state.wave[i], state.last_wave[i] = full(0), -2 * state.sign[i] * state.weight[i]
    return present


@part
def _extrapolate(state: _State, penalty: Lanes, ahead: Lanes) -> None:
    for i in range(len(state.dual)):
        dual, wave, cost = state.dual[i], state.wave[i], state.weight[i] * penalty
        guess = dual + ahead * (dual - state.last_dual[i])
        state.dual[i], state.last_dual[i] = minimum(maximum(guess, 0.1 * dual), 0.9 * cost), dual
        state.wave[i], state.last_wave[i] = wave + ahead * (wave - state.last_wave[i]), wave
        state.per_cost[i] = 1 / cost


@part
def _intercept(state: _State) -> Lanes:
    """Linearise every sample's equation, and give the mean decision under which the duals then sum to 0."""
    signs, duals, per_cost, z, gaps, damping = (
        state.sign,
        state.dual,
        state.per_cost,
        state.z,
        state.gap,
        state.damping,
    )
    surplus = stiffness = full(0)
    for i in range(len(duals)):
        sign, dual = signs[i], duals[i]
        share = dual * per_cost[i]
        gap, curvature = sign * z[i] + dual - log_ratio(1 - share, share), dual * (1 - share)
        damped = 1 / (1 + curvature)
        gaps[i], damping[i] = gap, damped
        surplus += sign * (dual - curvature * damped * gap)
        stiffness += curvature * damped
    return surplus / stiffness


@part
def _turn(state: _State, mean: Lanes, active: Lanes, least: Lanes, limit: float) -> Lanes:
    """One Newton step on every sample's equation. Gives the lanes that have converged."""
    signs, duals, waves, z = state.sign, state.dual, state.wave, state.z
    per_cost, gaps, damping = state.per_cost, state.gap, state.damping
    moved = size = extent = lowest = full(0)
    for i in range(len(duals)):
        sign, dual = signs[i], duals[i]
        share, change = dual * per_cost[i], (gaps[i] + sign * mean) * damping[i]
        # Each dual stays strictly between 0 and its cost.
        fall = minimum(maximum(change, 0.9 * (share - 2)), 0.9)
        dual = maximum(dual - active * dual * (1 - share) * fall, least)
        decision = z[i] + sign * dual
        shift = active * (decision + sign * dual - waves[i])
        duals[i], waves[i] = dual, waves[i] + shift
        moved, size, extent = moved + shift * shift, size + dual * dual, extent + decision * decision
        lowest = minimum(lowest, change)
    # A tiny dual can grow a lot without moving the wave yet.
    return (moved <= limit * minimum(size, extent)) * (lowest >= -0.3)
