"""A weighted sum of the models, fitted on some stimuli and scored on others."""

import numpy as np

from megdask.numerics.rsa.compare import encode
from megdask.numerics.rsa.distances import reciprocal, square_form, upper_triangle
from megdask.numerics.rsa.mantel import permutation_batches, rdms_among

_CONSTANT = 1e-10  # of a model's sum of squares: what rounding leaves where it is constant within a fold


def standard_weights(rdms: np.ndarray, models: np.ndarray) -> np.ndarray:
    """(model, rdm): least squares with an intercept, of z-scored RDMs on z-scored models."""
    rdms, models = encode(rdms, "pearson"), encode(models, "pearson")
    return np.linalg.solve(models @ models.T, models @ rdms.T)


def held_out_scores(
    rdms: np.ndarray, models: np.ndarray, folds: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """(order, rdm): the mean over folds of the Pearson correlation among the held-out stimuli.

    The weights come from the pairs of the other stimuli, so no stimulus is on both sides. `folds` has each
    stimulus's fold, and each row of `orders` the models' stimuli, as in the Mantel test.
    """
    squares, scores = square_form(encode(models, "pearson")), np.zeros((len(orders), len(rdms)))
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        train_data, test_data = (
            encode(rdms[:, upper_triangle(np.outer(side, side))], "pearson") for side in (train, test)
        )
        for batch in permutation_batches(len(orders), models.size + len(models) * len(rdms)):
            weights = _fit(_centred_models(squares, orders[batch][:, train]), train_data)
            scores[batch] += _score(_centred_models(squares, orders[batch][:, test]), weights, test_data)
    return scores / len(np.unique(folds))


def _centred_models(squares: np.ndarray, stimuli: np.ndarray) -> np.ndarray:
    """(order, model, pair)"""
    models = np.stack([rdms_among(square, np.ascontiguousarray(stimuli)) for square in squares], axis=1)
    models -= models.mean(-1, keepdims=True)
    return models


def _fit(models: np.ndarray, data: np.ndarray) -> np.ndarray:
    """(order, model, rdm). Models that this fold cannot tell apart share their weight."""
    squares, axes = np.linalg.eigh(models @ models.mT)
    inverse = (axes * reciprocal(squares * (squares > _CONSTANT))[:, None]) @ axes.mT
    return inverse @ np.tensordot(models, data, (2, 1))


def _score(models: np.ndarray, weights: np.ndarray, data: np.ndarray) -> np.ndarray:
    squares = (weights * (models @ models.mT @ weights)).sum(1)
    varies = squares > _CONSTANT * np.square(weights).sum(1)
    return (weights * np.tensordot(models, data, (2, 1))).sum(1) * reciprocal(np.sqrt(squares * varies))
