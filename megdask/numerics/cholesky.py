"""Cholesky's factor and its solves, for kernels.

A factor's rows are padded with zeros, so that they are whole strips: runs of values that fill the SIMD lanes.
Within the strip that holds a row's diagonal, the values before it mirror those above it.
"""

import numpy as np
from scipy.linalg import cho_solve

from megdask.numerics.cache_lines import aligned_zeros
from megdask.numerics.jit import inline, kernel, part
from megdask.numerics.lane_algebra import add_multiple, row_sums
from megdask.numerics.lanes import ROWS, Lanes, as_lanes, lane, lane_count, total

_SMALL = 2**24  # bytes; beyond them a matrix leaves the cache, and LAPACK's blocks pay


def solve_system(system: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The solution for each column of `right`. The factor's transpose has the order that LAPACK wants."""
    return cho_solve((factorise(system)[:, : len(system)].T, True), right, check_finite=False)


@kernel
def factorise(system: np.ndarray) -> np.ndarray:
    """`upper_factor`, for Python."""
    return upper_factor(system)


@kernel
def solve_rows(upper: np.ndarray, rows: np.ndarray) -> np.ndarray:
    solutions = np.empty(rows.shape)
    for k in range(len(rows)):
        solutions[k] = solve(upper, rows[k].copy())
    return solutions


@part
def upper_factor(system: np.ndarray) -> np.ndarray:
    """U with U.T U = `system`, and padding to its right."""
    return shifted_factor(system, np.zeros(len(system)))


@part
def shifted_factor(system: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """`upper_factor` of the system with `shift` added to its diagonal."""
    if system.size * system.itemsize > _SMALL:
        shifted = system.copy()
        for i in range(len(system)):
            shifted[i, i] += shift[i]
        lower = np.linalg.cholesky(shifted)
        return _padded(np.ascontiguousarray(lower.T + np.tril(lower, -1)))[: len(system)]
    size, upper, width = len(system), _padded(system), lane_count(system)
    for i in range(size):
        upper[i, i] += shift[i]
    strips, last = _strips(upper), -(-size // width)
    for top in range(0, size, ROWS):
        first = top // width
        _eliminate(upper, strips, top, first, last)
        for i in range(top, min(top + ROWS, size)):
            row = strips[i, first:last]
            for k in range(top, i):
                add_multiple(row, -upper[k, i], strips[k, first:last])
            if not upper[i, i] > 0:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            inverse = 1 / np.sqrt(upper[i, i])
            for strip in range(len(row)):
                row[strip] *= inverse
            for j in range(first * width, i):
                upper[i, j] = upper[j, i]
    return upper[:size]


@part
def _padded(matrix: np.ndarray) -> np.ndarray:
    """The upper triangle. With an odd number of strips in a row, a column's do not collide in the cache."""
    size, width = len(matrix), lane_count(matrix)
    rows, columns = size + -size % ROWS, (-(-size // width) | 1) * width
    padded = aligned_zeros(rows, columns, matrix.dtype)
    for i in range(size):
        source, target = matrix[i, i & -width :], padded[i, i & -width :]
        for j in range(len(source)):
            target[j] = source[j]
    return padded


@inline
def _strips(padded: np.ndarray) -> Lanes:
    return as_lanes(padded.reshape(len(padded), -1, lane_count(padded)))


@part
def _eliminate(upper: np.ndarray, strips: Lanes, top: int, first: int, last: int) -> None:
    """Take all finished rows out of some strips of the next ROWS."""
    multiples, zero = upper[:top].T, strips[0, 0] - strips[0, 0]
    for strip in range(first, last):
        for i, taken in enumerate(row_sums(multiples, top, strips[:top, strip], zero)):
            if i < ROWS:
                strips[top + i, strip] -= taken


@part
def solve(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve U.T U x = right, in the precision of U and in units of the largest value."""
    size, unit = len(right), 1e-300
    for i in range(size):
        unit = max(unit, abs(right[i]))
    room = aligned_zeros(3, upper.shape[1], upper.dtype)
    x, half, inverses = room[0], room[1], room[2]
    for i in range(size):
        x[i], inverses[i] = right[i] / unit, 1 / upper[i, i]
    _forward(upper, inverses, _strips(room)[0], half)
    _backward(upper, inverses, half, _strips(room)[1], x, _strips(room)[0])
    solution = np.empty_like(right)
    for i in range(size):
        solution[i] = x[i] * unit
    return solution


@part
def _forward(upper: np.ndarray, inverses: np.ndarray, right: Lanes, out: np.ndarray) -> None:
    """U.T out = right. `inverses` are those of the diagonal."""
    strips, width = _strips(upper), lane_count(upper)
    for top in range(0, len(upper), width):
        column = strips[:, top // width]
        a = right[top // width]
        b = c = d = a - a
        for k in range(0, top, 4):
            a, b = a - out[k] * column[k], b - out[k + 1] * column[k + 1]
            c, d = c - out[k + 2] * column[k + 2], d - out[k + 3] * column[k + 3]
        rest = a + b + c + d
        for place in range(width):
            i = top + place
            if i < len(upper):
                value = lane(rest, place)
                out[i], rest = value * inverses[i], rest - value * (inverses[i] * column[i])


@part
def _backward(
    upper: np.ndarray,
    inverses: np.ndarray,
    right: np.ndarray,
    right_strips: Lanes,
    out: np.ndarray,
    out_strips: Lanes,
) -> None:
    """U out = right, which is used up."""
    strips, width = _strips(upper), lane_count(upper)
    last = -(-len(upper) // width)
    for strip in range(last - 1, -1, -1):
        top = strip * width
        for i in range(top, top + width if strip + 1 < last else top, 2):
            one, other = strips[i, strip + 1 : last], strips[i + 1, strip + 1 : last]
            known = out_strips[strip + 1 : last]
            a, b = one[0] * known[0], other[0] * known[0]
            for later in range(1, len(known)):
                a, b = a + one[later] * known[later], b + other[later] * known[later]
            right[i], right[i + 1] = right[i] - total(a), right[i + 1] - total(b)
        rest = right_strips[strip]
        for place in range(width - 1, -1, -1):
            i = top + place
            if i < len(upper):
                value = lane(rest, place)
                out[i], rest = value * inverses[i], rest - value * (inverses[i] * strips[i, strip])


@part
def dot(one: np.ndarray, other: np.ndarray) -> float:
    """Without the cost of a call to BLAS, and summed in float64."""
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@inline
def subtract(target: np.ndarray, multiple: float, values: np.ndarray) -> None:
    """`target -= multiple * values`, without a temporary array."""
    for i in range(len(target)):
        target[i] -= multiple * values[i]
