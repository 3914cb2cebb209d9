"""Many logistic problems on one regular Gram matrix K, one per SIMD lane, in float32.

The duals a and decisions f satisfy f = K a + b with sum(a) = 0, and a_i = y_i c_i sigmoid(-y_i f_i). Peaceman
and Rachford's splitting meets the two in turn. In the waves v = f + rho a and z = f - rho a, the first is
z = R v with R = (K - rho) / (K + rho), and the second is one scalar equation per sample, which never
magnifies an error. So each turn shrinks the error by the norm of R, whatever the labels and C.
"""

from typing import Any

import numpy as np

from megdask.numerics.fold import Fold, centred, with_ones
from megdask.numerics.jit import inline, kernel, part
from megdask.numerics.margin.batched import LANES, balance

_TOLERANCE = 2e-4  # of the length of rho a or of f, whichever is less
_STIFFEST = 1e9  # rho C; beyond it, float32 loses the duals beside their costs
_F = np.float32
_ZERO, _ONE, _TWO, _TENTH = _F(0), _F(1), _F(2), _F(0.1)


class Splitting:
    """`rho` is the one that makes `rate`, the norm of R, least."""

    def __init__(self, fold: Fold) -> None:
        self._fold, self._system, samples = fold, centred(fold.gram), fold.shape[0]
        # The constant direction, which belongs to the intercept, gets the mean eigenvalue.
        self._system += np.trace(self._system) / (samples * max(samples - 1, 1))
        least, most = np.sqrt(np.maximum(np.linalg.eigvalsh(self._system)[[0, -1]], 0))
        self.rho, self.rate = least * most, max((most - least) / (most + least), 0.1) if least else 1.0

    def suits(self, penalties: np.ndarray) -> np.ndarray:
        """For which C this beats conjugate gradients, which are quick where C is small."""
        stiffness = self.rho * penalties
        quicker = (self.rate < 0.9) | ((self.rate < 0.98) & (stiffness > 4))
        return quicker & (stiffness < _STIFFEST)

    def solve(self, positive: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(step, row, problem) decisions along each path of C, and the problems left unsolved."""
        rho, rate, eye = self.rho, self.rate, np.eye(len(positive))
        reflection = centred(eye - 2 * rho * np.linalg.inv(self._system + rho * eye)).astype(_F)
        tolerance, turns = _TOLERANCE * (1 - rate) / rate, min(int(15 - 15 / np.log(rate)), 200)
        solutions, unsolved = _solve(reflection, positive, rho * penalties, tolerance, turns)
        test = (self._fold.single_cross - self._fold.gram.mean(0)) / rho
        return with_ones(test - test.mean(1, keepdims=True)).astype(_F) @ solutions, unsolved


@kernel
def _solve(
    reflection: np.ndarray, positive: np.ndarray, penalties: np.ndarray, tolerance: float, turns: int
) -> tuple[np.ndarray, np.ndarray]:
    """(step, coefficient, problem): rho times the duals, then the mean decision. `penalties` are rho C."""
    samples, problems = positive.shape
    solutions, unsolved = np.empty((len(penalties), samples + 1, problems), _F), np.zeros(problems, np.bool_)
    by_sample, by_lane = np.zeros((9, samples, LANES), _F), np.ones((5, LANES), _F)
    signed, dual, mean = by_sample[0], by_sample[1], by_lane[1]
    for first in range(0, problems, LANES):
        used = min(LANES, problems - first)
        present, active = balance(positive, first, used, signed), np.empty(LANES, np.bool_)
        for step in range(len(penalties)):
            for k in range(LANES):
                by_lane[0, k], active[k] = penalties[step, first + min(k, used - 1)], present[k]
            _start(step, present, by_sample, by_lane)
            for _ in range(turns):
                np.dot(reflection, by_sample[2], by_sample[5])
                if not _turn(by_sample, by_lane, active, _F(tolerance**2)):
                    break
            for k in range(used):
                unsolved[first + k] |= active[k]
                solutions[step, samples, first + k] = mean[k] if present[k] else _ZERO
            for i in range(samples):
                row = solutions[step, i, first : first + used]
                for k in range(used):
                    row[k] = np.copysign(dual[i, k], signed[i, k]) if present[k] else _ZERO
    return solutions, unsolved


@part
def _start(step: int, present: np.ndarray, by_sample: np.ndarray, by_lane: np.ndarray) -> None:
    """The duals and waves are nearly linear in `level`, log(1 + rho C / 2), and vanish with it."""
    signed, dual, wave, last_dual, last_wave = (
        by_sample[0],
        by_sample[1],
        by_sample[2],
        by_sample[3],
        by_sample[4],
    )
    penalty, level, last_level, ahead, inverse = by_lane[0], by_lane[2], by_lane[3], by_lane[4], by_sample[6]
    if step == 0:
        level[:], last_level[:] = 0, -1
        for i in range(len(signed)):
            for k in range(LANES):
                signed[i, k] = signed[i, k] if present[k] else _ONE
                dual[i, k], last_dual[i, k] = _ZERO, -abs(signed[i, k])
                wave[i, k], last_wave[i, k] = _ZERO, -_TWO * signed[i, k]
    for k in range(LANES):
        new = _log_ratio(_TWO + penalty[k], _TWO)
        ahead[k] = (new - level[k]) / max(level[k] - last_level[k], _F(0.01) * (new - level[k]) + _F(1e-30))
        level[k], last_level[k] = new, level[k]
    for i in range(len(signed)):
        for k in range(LANES):
            old, old_wave, cost = dual[i, k], wave[i, k], abs(signed[i, k]) * penalty[k]
            guess = old + ahead[k] * (old - last_dual[i, k])
            dual[i, k], last_dual[i, k] = min(max(guess, _TENTH * old), _F(0.9) * cost), old
            wave[i, k], last_wave[i, k] = old_wave + ahead[k] * (old_wave - last_wave[i, k]), old_wave
            inverse[i, k] = _ONE / cost


@part
def _turn(by_sample: np.ndarray, by_lane: np.ndarray, active: np.ndarray, limit: float) -> bool:
    """One Newton step on every sample's equation and on the intercept. False once no lane is `active`."""
    signed, dual, wave, z = by_sample[0], by_sample[1], by_sample[2], by_sample[5]
    inverse, gaps, damping, mean, level = by_sample[6], by_sample[7], by_sample[8], by_lane[1], by_lane[2]
    sums = np.zeros((7, LANES), _F)
    surplus, stiffness, moved, falling, moving = sums[0], sums[1], sums[2], sums[3], sums[4]
    size, extent = sums[5], sums[6]
    for i in range(len(signed)):
        for k in range(LANES):
            sign, current = np.copysign(_ONE, signed[i, k]), dual[i, k]
            share = current * inverse[i, k]
            gap, curvature = (
                sign * z[i, k] + current - _log_ratio(_ONE - share, share),
                current * (_ONE - share),
            )
            damped = _ONE / (_ONE + curvature)
            gaps[i, k], damping[i, k] = gap, damped
            surplus[k] += sign * (current - curvature * damped * gap)
            stiffness[k] += curvature * damped
    for k in range(LANES):
        mean[k], moving[k] = surplus[k] / stiffness[k] if active[k] else mean[k], _F(active[k])
    for i in range(len(signed)):
        for k in range(LANES):
            sign, current = np.copysign(_ONE, signed[i, k]), dual[i, k]
            share, change = current * inverse[i, k], (gaps[i, k] + sign * mean[k]) * damping[i, k]
            # Each dual stays strictly between 0 and its cost.
            fall = min(max(change, _F(0.9) * (share - _TWO)), _F(0.9))
            current = max(current - moving[k] * current * (_ONE - share) * fall, _F(1e-7) * level[k])
            shift = moving[k] * (z[i, k] + _TWO * sign * current - wave[i, k])
            dual[i, k], wave[i, k] = current, wave[i, k] + shift
            moved[k] += shift * shift
            size[k] += current * current
            extent[k] += (z[i, k] + sign * current) * (z[i, k] + sign * current)
            falling[k] += _F(change < _F(-0.3))  # a tiny dual can grow a lot without moving the wave yet
    remaining = 0
    for k in range(LANES):
        active[k] &= not (moved[k] <= limit * min(size[k], extent[k]) and falling[k] == 0)
        remaining += active[k]
    return remaining > 0


@inline
def _log_ratio(above: Any, below: Any) -> np.float32:
    """log(above / below) as a power of 2 and a series, since a call to the C library would not vectorise."""
    bits = _F(below).view(np.int32)
    power = np.int32(np.int32(_F(above).view(np.int32) - bits + np.int32(1 << 22)) >> np.int32(23))
    near = np.int32(bits + np.int32(power << np.int32(23))).view(_F)
    s = (above - near) / (above + near)
    square = s * s
    return _F(power) * _F(0.6931471805599453) + s * (
        _TWO + square * (_F(2 / 3) + square * (_F(2 / 5) + square * _F(2 / 7)))
    )
