"""Squared distances as the products of patterns, and the RDMs that a model's geometry can give."""

import numpy as np

from megdask.numerics.rsa.compare import unit
from megdask.numerics.rsa.distances import count_stimuli, square_form, squared_distances
from megdask.numerics.rsa.partial import orthonormal, unit_residuals


def centred(squares: np.ndarray) -> np.ndarray:
    """(..., stimulus, stimulus) less the means of its rows and columns."""
    squares = squares - squares.mean(-1, keepdims=True)
    squares -= squares.mean(-2, keepdims=True)
    return squares


def products(squared: np.ndarray) -> np.ndarray:
    """(..., pair) squared distances -> the (..., stimulus, stimulus) products of the centred patterns."""
    return centred(square_form(squared / -2))


def without_main_effects(rdms: np.ndarray) -> np.ndarray:
    """The residuals from the least-squares fit of d[a, b] = u[a] + u[b], such as each stimulus's noise."""
    totals = square_form(rdms).sum(-1)
    stimuli = totals.shape[-1]
    effects = (totals - totals.sum(-1, keepdims=True) / (2 * stimuli - 2)) / (stimuli - 2)
    first, second = np.triu_indices(stimuli, 1)
    return rdms - effects[..., first] - effects[..., second]


def free_distances(pairs: int) -> int:
    """The degrees of freedom that the main effects leave."""
    return pairs - count_stimuli(pairs)


def residual_share(pairs: int, curves: int) -> float:
    """Of the space that permutations fill, the share in which residuals from the curves and one model lie.

    Two more degrees of freedom go, since a t of n of them has the variance n / (n - 2).
    """
    return 1 - (curves + 1 + 2) / free_distances(pairs)


def nearest_geometries(models: np.ndarray) -> np.ndarray:
    """The squared distances of each model's classical scaling: no patterns may have the model's own."""
    return np.concatenate([_nearest_geometry(model) for model in models])


def _nearest_geometry(model: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(products(model**2))
    return squared_distances(((axes * variances.clip(0)) @ axes.T)[None])


def other_curves(models: np.ndarray, geometries: np.ndarray, index: int) -> np.ndarray | None:
    """An orthonormal basis of what the other models can add to squared distances, beside main effects.

    A model may stand for the distances or for their squares; the cube, if there is room, allows for bends.
    None where these would fill half of the space or leave nothing of the tested model: there is no test.
    """
    others = np.delete(np.arange(len(models)), index)
    curves = [curve for other in others for curve in (models[other], models[other] ** 2, geometries[other])]
    model = without_main_effects(unit(models[index]))
    for cubes in (models[others] ** 3, ()):
        basis = orthonormal(np.array([without_main_effects(unit(curve)) for curve in (*curves, *cubes)]))
        has_room = 2 * len(basis) < free_distances(len(model)) and residual_share(len(model), len(basis)) > 0
        if has_room and unit_residuals(model, basis).any():
            return basis
    return None


def untestable(models: np.ndarray) -> np.ndarray:
    """Which models have no test given the others."""
    geometries = nearest_geometries(models)
    return np.array([other_curves(models, geometries, index) is None for index in range(len(models))])
