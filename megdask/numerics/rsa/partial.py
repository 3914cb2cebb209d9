"""Each model given all the others: the partial correlation, and the statistic that tests it."""

import numpy as np

from megdask.numerics.fold import centred
from megdask.numerics.rsa.compare import encode, unit
from megdask.numerics.rsa.distances import reciprocal, square_form
from megdask.numerics.rsa.mantel import mantel_null

_NOTHING = 1e-6  # of a vector's length: what rounding leaves of a perfect fit


def partial_correlations(rdms: np.ndarray, models: np.ndarray, method: str) -> np.ndarray:
    """(model, rdm): the correlation of the residuals from a regression on the other models."""
    rdms, models = encode(rdms, method), encode(models, method)
    others = (np.delete(models, model, axis=0) for model in range(len(models)))
    return np.array(
        [_residuals(rdms, rest) @ _residuals(model, rest) for model, rest in zip(models, others, strict=True)]
    )


def collinear(models: np.ndarray, method: str) -> np.ndarray:
    """Which models are a linear combination of the others."""
    models = encode(models, method)
    return np.array(
        [not _residuals(models[m], np.delete(models, m, axis=0)).any() for m in range(len(models))]
    )


def partial_null(rdms: np.ndarray, models: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    """(permutation, model, rdm): the Mantel null of the unranked residuals."""
    residuals = (_unexplained(rdms, models, model) for model in range(len(models)))
    return np.hstack([mantel_null(data, own[None], permutations, "pearson") for data, own, _ in residuals])


def partial_statistics(rdms: np.ndarray, models: np.ndarray) -> np.ndarray:
    """(model, rdm): what `partial_null` is compared with."""
    return np.array([_shrunk(*_unexplained(rdms, models, model)) for model in range(len(models))])


def _shrunk(data: np.ndarray, model: np.ndarray, share: float) -> np.ndarray:
    """The residuals' correlation r, shrunk where it varies more than permuting would show.

    Another model's signal makes the noise larger for some pairs, and shared by the pairs of a stimulus. The
    variance of r under such dependence is sum over stimuli of (its pairs' terms)^2 - sum of terms^2, against
    (1 - r^2) / pairs for independent noise. And residuals lie in only a `share` of the space that their
    permutations fill.
    """
    r = data @ model
    by_stimulus = square_form(model * (data - r[:, None] * model)).sum(-1)
    variance = np.square(by_stimulus).sum(-1) - np.square(data) @ np.square(model)
    # That estimate is low and unsteady with few stimuli, so its excess over 1 is raised.
    stimuli = by_stimulus.shape[-1]
    excess = np.maximum(len(model) * variance + r**2 - 1, 0) * (1 + 24 / stimuli)
    return np.minimum(r, r * np.sqrt(share / (1 + excess)))


def _unexplained(rdms: np.ndarray, models: np.ndarray, model: int) -> tuple[np.ndarray, np.ndarray, float]:
    """What is left of the RDMs and of one model beside the stimuli's main effects and curves of the others.

    Less is taken out where the curves would fill half of the space, or leave nothing of the model, as when it
    is a function of another. The number is the share of the space that is left beside all models.
    """
    shapes = [shape for other in np.delete(models, model, axis=0) for shape in _recorded_shapes(other)]
    rdms, models = encode(rdms, "pearson"), encode(models, "pearson")
    others, space = np.delete(models, model, axis=0), models.shape[1] - len(square_form(models[0]))
    powers = [other**power for power in (1, 2, 3) for other in others]
    for curves in (powers + shapes, powers, powers[: 2 * len(others)], powers[: len(others)]):
        basis = _basis(_without_main_effects(unit(np.reshape(curves, (-1, models.shape[1])))))
        if 2 * len(basis) < space and (own := _residuals(_without_main_effects(models[model]), basis)).any():
            return _residuals(_without_main_effects(rdms), basis), own, 1 - (len(basis) + 1) / space
    share = max(1 - len(models) / (models.shape[1] - 1), 0)
    return _residuals(rdms, others), _residuals(models[model], others), share


def _recorded_shapes(model: np.ndarray) -> list[np.ndarray]:
    """The parts of the RDM of noisy patterns with a model's geometry, or the nearest that patterns can have.

    With products G and as much noise as signal, a correlation distance is 1 - (G_ab + a common response)
    / (length_a length_b), and a Euclidean one is sqrt(G_aa + G_bb - 2 G_ab + 2).
    """
    variances, axes = np.linalg.eigh(-centred(square_form(model) ** 2))
    products = (axes * np.maximum(variances, 0)) @ axes.T
    products /= products.diagonal().mean()
    first, second = np.triu_indices(len(products), 1)
    squares, between = products.diagonal() + 1, products[first, second]
    lengths = np.sqrt(squares[first] * squares[second])
    return [between / lengths, 1 / lengths, np.sqrt(squares[first] + squares[second] - 2 * between)]


def _without_main_effects(rdms: np.ndarray) -> np.ndarray:
    """The residuals from the least-squares fit of d[a, b] = u[a] + u[b]."""
    totals = square_form(rdms).sum(-1)
    stimuli = totals.shape[-1]
    effects = (totals - totals.sum(-1, keepdims=True) / (2 * stimuli - 2)) / (stimuli - 2)
    first, second = np.triu_indices(stimuli, 1)
    return rdms - effects[..., first] - effects[..., second]


def _basis(regressors: np.ndarray) -> np.ndarray:
    _, weights, directions = np.linalg.svd(regressors, full_matrices=False)
    return directions[weights > _NOTHING]


def _residuals(vectors: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Residuals scaled to length 1, or 0 where nothing is left. No input is longer than 1."""
    basis = _basis(regressors)
    left = vectors - vectors @ basis.T @ basis
    lengths = np.linalg.norm(left, axis=-1, keepdims=True)
    return left * reciprocal(lengths * (lengths > _NOTHING))
