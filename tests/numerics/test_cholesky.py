import numba
import numpy as np
import pytest
import scipy.linalg
from hypothesis import example, given, settings
from hypothesis import strategies as st

from megdask.numerics.cholesky import solve, upper_factor


@numba.njit
def factor_and_solve(system, right):
    upper = upper_factor(system)
    return np.triu(upper[:, : len(system)]), solve(upper, right)


@settings(deadline=None, derandomize=True)
@given(st.integers(1, 90), st.sampled_from([np.float32, np.float64]))
@example(1450, np.float64)
def test_factor_and_solution_equal_scipys(size, dtype):
    rng = np.random.default_rng(size)
    root, right = rng.normal(size=(size, 2 * size)), rng.normal(size=size)
    system = (root @ root.T / size + np.eye(size)).astype(dtype)
    upper, solution = factor_and_solve(system, right)
    exact, tolerance = system.astype(float), 100 * np.finfo(dtype).eps
    np.testing.assert_allclose(upper, scipy.linalg.cholesky(exact), rtol=0, atol=tolerance)
    np.testing.assert_allclose(solution, scipy.linalg.solve(exact, right), rtol=0, atol=tolerance)


@pytest.mark.parametrize("pivot", [0.0, -1.0, np.nan])
def test_a_matrix_without_a_factor_is_refused(pivot):
    with pytest.raises(np.linalg.LinAlgError):
        factor_and_solve(np.diag([1.0] * 8 + [pivot]), np.ones(9))
