"""Each model given all the others: the partial correlation, and the statistic that tests it."""

import numpy as np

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
    return np.hstack([mantel_null(data, own[None], permutations, "pearson") for data, own in residuals])


def partial_statistics(rdms: np.ndarray, models: np.ndarray) -> np.ndarray:
    """(model, rdm): what `partial_null` is compared with."""
    return np.array([_shrunk(*_unexplained(rdms, models, model)) for model in range(len(models))])


def _shrunk(data: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The residuals' correlation r, shrunk where it varies more than permuting would show.

    Another model's signal makes the noise larger for some pairs, and shared by the pairs of a stimulus. The
    variance of r under such dependence is sum over stimuli of (its pairs' terms)^2 - sum of terms^2, against
    (1 - r^2) / pairs for independent noise.
    """
    r = data @ model
    by_stimulus = square_form(model * (data - r[:, None] * model)).sum(-1)
    variance = np.square(by_stimulus).sum(-1) - np.square(data) @ np.square(model)
    return np.minimum(r, r / np.sqrt(np.maximum(len(model) * variance + r**2, 1)))


def _unexplained(rdms: np.ndarray, models: np.ndarray, model: int) -> tuple[np.ndarray, np.ndarray]:
    """What is left of the RDMs and of one model beside the stimuli's main effects and cubics in the others.

    Where that leaves nothing of the model, as when it is a function of another, less is taken out.
    """
    rdms, models = encode(rdms, "pearson"), encode(models, "pearson")
    others = np.delete(models, model, axis=0)
    for degree in (3, 2, 1):
        curves = unit(np.concatenate([others**power for power in range(1, degree + 1)]))
        curves, own = _without_main_effects(curves), _without_main_effects(models[model])
        if (own := _residuals(own, curves)).any():
            return _residuals(_without_main_effects(rdms), curves), own
    return _residuals(rdms, others), _residuals(models[model], others)


def _without_main_effects(rdms: np.ndarray) -> np.ndarray:
    """The residuals from the least-squares fit of d[a, b] = u[a] + u[b]."""
    totals = square_form(rdms).sum(-1)
    stimuli = totals.shape[-1]
    effects = (totals - totals.sum(-1, keepdims=True) / (2 * stimuli - 2)) / (stimuli - 2)
    first, second = np.triu_indices(stimuli, 1)
    return rdms - effects[..., first] - effects[..., second]


def _residuals(vectors: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Residuals scaled to length 1, or 0 where nothing is left. No input is longer than 1."""
    _, weights, directions = np.linalg.svd(regressors, full_matrices=False)
    basis = directions[weights > _NOTHING]
    left = vectors - vectors @ basis.T @ basis
    lengths = np.linalg.norm(left, axis=-1, keepdims=True)
    return left * reciprocal(lengths * (lengths > _NOTHING))
