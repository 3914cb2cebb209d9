"""Linear algebra with one small matrix in each lane."""

import numpy as np

from megdask.numerics.jit import inline, part
from megdask.numerics.lanes import ROWS, Lanes, full, minimum, no_unrolling, sqrt


@inline
def dot(one: Lanes, other: Lanes) -> Lanes:
    even = odd = full(0)  # two sums, so that neither waits for the other
    for j in range(len(one) // 2):
        even += one[2 * j] * other[2 * j]
        odd += one[2 * j + 1] * other[2 * j + 1]
    return even + odd + (one[-1] * other[len(one) - 1] if len(one) % 2 else full(0))


@inline
def fill(target: Lanes, value: Lanes) -> None:
    for j in range(len(target)):
        target[j] = full(value)


@inline
def add_multiple(target: Lanes, multiple: Lanes, values: Lanes) -> None:
    for j in range(len(target)):
        target[j] += multiple * values[j]


@part
def row_products(matrix: Lanes, weights: Lanes, out: Lanes) -> None:
    """Fill the lower triangle of `out` with that of matrix diag(weights) matrix', in blocks of 4 x 4."""
    rows, columns = out.shape
    for top in range(0, rows, 4):
        for left in range(0, min(top + 1, columns), 4):
            a = b = c = d = (full(0), full(0), full(0), full(0))
            for k in range(matrix.shape[1]):
                down, across, weight = four_rows(matrix, top, k), four_rows(matrix, left, k), weights[k]
                a, b = plus_multiple(a, weight * down[0], across), plus_multiple(b, weight * down[1], across)
                c, d = plus_multiple(c, weight * down[2], across), plus_multiple(d, weight * down[3], across)
            for i, sums in enumerate((a, b, c, d)):
                for j in range(min(4, columns - left) if top + i < rows else 0):
                    out[top + i, left + j] = sums[j]


@inline
def four_rows(matrix: Lanes, top: int, k: int) -> tuple:
    last = len(matrix) - 1
    return (
        matrix[min(top, last), k],
        matrix[min(top + 1, last), k],
        matrix[min(top + 2, last), k],
        matrix[min(top + 3, last), k],
    )


@inline
def plus_multiple(sums: tuple, factor: Lanes, four: tuple) -> tuple:
    return (
        sums[0] + factor * four[0],
        sums[1] + factor * four[1],
        sums[2] + factor * four[2],
        sums[3] + factor * four[3],
    )


@inline
def row_sums(matrix: np.ndarray, top: int, x: Lanes, zero: Lanes) -> tuple:
    """`matrix[top : top + ROWS] @ x` for one matrix in all lanes, filled up to eight values."""
    upper = lower = (zero, zero, zero, zero)
    for k in range(len(x)):
        no_unrolling()
        upper = plus_multiple(upper, x[k], four_rows(matrix, top, k))
        if ROWS > 4:
            lower = plus_multiple(lower, x[k], four_rows(matrix, top + 4, k))
    return upper + lower


@part
def shared_product(matrix: np.ndarray, x: Lanes, out: Lanes) -> None:
    """`out = matrix @ x`, for one float32 matrix in all lanes."""
    for top in range(0, len(matrix), ROWS):
        for i, total in enumerate(row_sums(matrix, top, x, full(0))):
            if i < ROWS and top + i < len(matrix):
                out[top + i] = total


@part
def factor(system: Lanes) -> Lanes:
    """Turn a lower triangle into Cholesky's L, and any rows below it into themselves times inverse(L').

    Gives the least share of a diagonal entry that was left for its pivot. A tiny one is mostly rounding.
    """
    rows, columns = system.shape
    least = full(1)
    for j in range(columns):
        done = system[j, :j]
        pivot = system[j, j] - dot(done, done)
        least = minimum(least, pivot / system[j, j])
        system[j, j] = sqrt(pivot)
        inverse = 1 / system[j, j]
        for i in range(j + 1, rows):
            system[i, j] = (system[i, j] - dot(done, system[i])) * inverse
    return least


@part
def solve(lower: Lanes, x: Lanes) -> None:
    """Turn `x` into inverse(L L') x."""
    for i in range(len(x)):
        x[i] = (x[i] - dot(x[:i], lower[i])) / lower[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= lower[i, i]
        add_multiple(x[:i], 0 - x[i], lower[i])
