"""What the solvers share: the losses in either precision, a sample of the Hessian, and the line search."""

from typing import Any

import numpy as np

from megdask.numerics.jit import inline, part

LOGISTIC, HINGE, SQUARED = range(3)
_REFINEMENTS = 5
_F = np.float32
_ZERO, _ONE, _TWO = _F(0), _F(1), _F(2)


@inline
def next_step(step: Any, slope: Any, curvature: Any, low: Any, high: Any) -> tuple[Any, Any, Any]:
    """A Newton step on the slope, kept within (low, high), and the new bracket. In either precision."""
    low, high = (step, high) if slope < 0 else (low, step)
    newton = step - slope / curvature
    if high == np.inf:
        # Newton's step falls short on an exponential tail, so go at least half as far again.
        return min(max(newton, np.float32(1.5) * step), np.float32(8) * step), low, high
    return (newton if low < newton < high else np.float32(0.5) * (low + high)), low, high


@inline
def derivatives(decision: Any, signed: Any, hinge: bool) -> tuple[Any, Any]:
    """A sample's pull on its decision, and its curvature. `signed` is its cost, with its class's sign."""
    margin = decision if signed > 0 else -decision
    if hinge:
        first, second = _TWO * max(_ONE - margin, _ZERO), _TWO if margin < 1 else _ZERO
    else:
        odds = _exp(margin)
        first = _ONE / (_ONE + odds)
        second = first * (odds * first)
    return signed * first, abs(signed) * second


@inline
def _exp(x: Any) -> np.float32:
    """exp in float32 as 2^n times a polynomial, since a call to the C library would not vectorise."""
    x = min(max(x, _F(-40)), _F(40)) * _F(1.4426950408889634)
    n = np.floor(x + _F(0.5))
    r = (x - n) * _F(0.6931471805599453)
    series = _ONE + r * (
        _ONE + r * (_F(1 / 2) + r * (_F(1 / 6) + r * (_F(1 / 24) + r * (_F(1 / 120) + r * _F(1 / 720)))))
    )
    return series * np.int32((np.int32(n) + np.int32(127)) << np.int32(23)).view(np.float32)


@inline
def double_derivatives(margin: float, hinge: bool) -> tuple[float, float]:
    """The loss's downward slope and its curvature, in float64 and however far out in the tail."""
    if hinge:
        return 2 * max(1 - margin, 0.0), 2.0 * (margin < 1)
    tail = _decay(abs(margin))
    share = 1 / (1 + tail)
    return (tail if margin > 0 else 1.0) * share, tail * share * share


@inline
def _decay(x: float) -> float:
    """exp(-x) in float64, in the manner of `_exp`."""
    x = min(x, 700.0) * -np.log2(np.e)
    n = np.floor(x + 0.5)
    r, series = (x - n) * np.log(2), 1.0
    for order in range(12, 0, -1):
        series = 1 + r * series / order
    return series * np.int64((np.int64(np.int32(n)) + 1023) << 52).view(np.float64)


@part
def draw_by_curvature(design: np.ndarray, curvature: np.ndarray, rows: int) -> np.ndarray:
    """The loss's Hessian's root. Beyond `rows` samples, each one's chance goes with its curvature."""
    samples, size = design.shape
    least = _certain_from(curvature, rows) if samples > rows else 0.0
    drawn, count, due = np.empty((min(samples, rows + 2), size), design.dtype), 0, 0.5
    for i in range(samples):
        weight = max(curvature[i], least)
        due += curvature[i] / weight if weight > 0 else 0.0
        if due >= 1 and count < len(drawn):
            root = design.dtype.type(np.sqrt(weight))
            for j in range(size):
                drawn[count, j] = design[i, j] * root
            count, due = count + 1, due - 1
    return drawn[:count]


@part
def _certain_from(curvature: np.ndarray, rows: int) -> float:
    """The curvature from which a sample is always drawn, if nearly `rows` are to be."""
    least = np.inf
    for _ in range(_REFINEMENTS):
        certain, rest, bound = 0, curvature.dtype.type(0), curvature.dtype.type(least)
        for i in range(len(curvature)):
            value = curvature[i]
            certain += value > bound
            rest += value if value <= bound else _ZERO
        least = rest / max(rows - certain, 1)
    return least
