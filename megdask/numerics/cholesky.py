"""Cholesky's factor and its solves, for kernels."""

import numpy as np

from megdask.numerics.jit import inline, kernel, part

_SMALL = 2**22  # bytes; up to here, LAPACK's packing and numba's copies cost more than they save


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
    """U with U.T U = `system`, which may be overwritten."""
    if system.size * system.itemsize > _SMALL:
        return np.ascontiguousarray(np.linalg.cholesky(system).T)
    size = len(system)
    for top in range(0, size, 4):
        done = top if top + 4 <= size else 0
        for above in range(0, done, 4):
            _eliminate(system, above, top)
        for i in range(top, min(top + 4, size)):
            row = _tail(system[i], i)
            for k in range(done, i):
                subtract(row, system[k, i], _tail(system[k], i))
            if not system[i, i] > 0:
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            root = np.sqrt(system[i, i])
            for j in range(len(row)):
                row[j] /= root
            for j in range(i):
                system[i, j] = 0
    return system


@inline
def _tail(row: np.ndarray, diagonal: int) -> np.ndarray:
    """From a multiple of 16, through the zeros before the diagonal, so that loops vectorise."""
    return row[diagonal & -16 :]


@inline
def _eliminate(upper: np.ndarray, above: int, top: int) -> None:
    """Take four finished rows out of four later ones, with the 16 multipliers in registers."""
    start = top & -16
    p, q, r, s = (
        upper[above, start:],
        upper[above + 1, start:],
        upper[above + 2, start:],
        upper[above + 3, start:],
    )
    a, b, c, d = upper[top, start:], upper[top + 1, start:], upper[top + 2, start:], upper[top + 3, start:]
    at = top - start
    pa, qa, ra, sa = p[at], q[at], r[at], s[at]
    pb, qb, rb, sb = p[at + 1], q[at + 1], r[at + 1], s[at + 1]
    pc, qc, rc, sc = p[at + 2], q[at + 2], r[at + 2], s[at + 2]
    pd, qd, rd, sd = p[at + 3], q[at + 3], r[at + 3], s[at + 3]
    for j in range(len(a)):
        w, x, y, z = p[j], q[j], r[j], s[j]
        a[j] = a[j] - pa * w - qa * x - ra * y - sa * z
        b[j] = b[j] - pb * w - qb * x - rb * y - sb * z
        c[j] = c[j] - pc * w - qc * x - rc * y - sc * z
        d[j] = d[j] - pd * w - qd * x - rd * y - sd * z


@part
def solve(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve U.T U x = right."""
    x, size = right.copy(), len(right)
    for i in range(size):
        value = x[i] / upper[i, i]
        subtract(_tail(x, i), value, _tail(upper[i], i))
        x[i] = value
    for i in range(size - 1, -1, -1):
        value, x[i] = x[i], 0.0
        x[i] = (value - dot(_tail(upper[i], i), _tail(x, i))) / upper[i, i]
    return x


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
