"""Each model's correlation given all the others. `unexplained.py` has its test."""

import numpy as np

from megdask.numerics.rsa.compare import encode
from megdask.numerics.rsa.distances import reciprocal

NOTHING = 1e-6
"""Of a vector's length: what rounding leaves of a perfect fit."""


def partial_correlations(rdms: np.ndarray, models: np.ndarray, method: str) -> np.ndarray:
    """(model, rdm): the correlation of the residuals from a regression on the other models."""
    rdms, models = encode(rdms, method), encode(models, method)
    bases = (orthonormal(np.delete(models, index, axis=0)) for index in range(len(models)))
    return np.array(
        [
            unit_residuals(rdms, basis) @ unit_residuals(model, basis)
            for model, basis in zip(models, bases, strict=True)
        ]
    )


def collinear(models: np.ndarray, method: str) -> np.ndarray:
    """Which models are a linear combination of the others."""
    models = encode(models, method)
    bases = (orthonormal(np.delete(models, index, axis=0)) for index in range(len(models)))
    return np.array(
        [not unit_residuals(model, basis).any() for model, basis in zip(models, bases, strict=True)]
    )


def orthonormal(regressors: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the span of `regressors`, none of which is longer than 1."""
    squares, mixtures = np.linalg.eigh(regressors @ regressors.T)
    spanning = squares > NOTHING**2
    rough = mixtures[:, spanning].T @ regressors
    rough /= np.sqrt(squares[spanning])[:, None]
    # Products lose half of the digits, and a second pass restores them. An SVD of long rows is far slower.
    return np.linalg.inv(np.linalg.cholesky(rough @ rough.T)) @ rough


def unit_residuals(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Residuals scaled to length 1, or 0 where nothing is left. No vector is longer than 1."""
    left = vectors - vectors @ basis.T @ basis
    lengths = np.linalg.norm(left, axis=-1, keepdims=True)
    return left * reciprocal(lengths * (lengths > NOTHING))
