"""The test of each model given all the others, on squared distances, which are linear in the geometries.

Residuals from the other models then have a mean of 0 at any strength of signal. But they are noisiest along
the patterns of that signal, so the stimuli are not exchangeable. They are whitened by the products that the
other models explain before they are permuted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.rsa.compare import unit
from megdask.numerics.rsa.distances import square_form, upper_triangle
from megdask.numerics.rsa.geometry import (
    centred,
    nearest_geometries,
    other_curves,
    products,
    residual_share,
    without_main_effects,
)
from megdask.numerics.rsa.partial import NOTHING, unit_residuals
from megdask.numerics.slices import in_steps

BATCH = 2**20
"""About this many numbers are in the weighted curves of one batch of RDMs."""
STEPS = 3
"""Of weighted least squares; each takes its weights from the fit before."""
MARGIN = 1.25
"""Raises the variance, since it and the weights are estimates. Without it, some noise gave 7%."""


class Whitened(NamedTuple):
    """Per RDM, what the other models leave of it and of the tested model: (rdm, pair) at length 1.

    `inflation` is the variance of their correlation, relative to that under permutations; at least 1.
    """

    data: np.ndarray
    model: np.ndarray
    inflation: np.ndarray


def partial_statistics(rdms: np.ndarray, models: np.ndarray) -> np.ndarray:
    """(model, rdm): what `partial_null` is compared with. NaN for a model that has no test."""
    statistics = np.full((len(models), len(rdms)), np.nan)
    for model, batch, left in _whitened_batches(rdms, models):
        r = np.vecdot(left.data, left.model)
        # This r has the t of the correlation, divided by the root of the inflation.
        shrunk = r / np.sqrt(r**2 + (1 - r**2) * left.inflation)
        statistics[model, batch] = np.minimum(r, shrunk)
    return statistics


def partial_null(rdms: np.ndarray, models: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    """(permutation, model, rdm): the Mantel null of the whitened residuals."""
    null = np.full((len(permutations), len(models), len(rdms)), np.nan, np.float32)
    for model, batch, left in _whitened_batches(rdms, models):
        squares = np.moveaxis(square_form(left.model), 0, -1).copy()
        null[:, model, batch] = _permuted_products(left.data.T.copy(), squares, permutations)
    return null


def _whitened_batches(rdms: np.ndarray, models: np.ndarray) -> Iterator[tuple[int, slice, Whitened]]:
    geometries = nearest_geometries(models)
    for index, model in enumerate(models):
        if (curves := other_curves(models, geometries, index)) is None:
            continue
        step = 1 + BATCH // (2 * len(model) * (len(curves) + 2))
        for batch in in_steps(len(rdms), step):
            yield index, batch, _whiten(unit(rdms[batch]), unit(model), curves)


def _whiten(rdms: np.ndarray, model: np.ndarray, curves: np.ndarray) -> Whitened:
    residuals = without_main_effects(rdms)
    explains_all = ~unit_residuals(residuals, curves).any(-1)
    residuals -= residuals @ curves.T @ curves
    left = products(np.stack(np.broadcast_arrays(residuals, model), axis=1))  # (rdm, data or model, ...)
    data, terms = products(rdms), products(curves)
    for _ in range(STEPS):
        variances, axes = _explained_spectrum(data, left[:, 0])
        left = _weighted_residuals(left, terms, centred((axes / variances[:, None]) @ axes.mT))
    root = centred((axes / np.sqrt(variances[:, None])) @ axes.mT)[:, None]
    left = root @ left @ root
    left[explains_all, 0] = 0
    inflation = np.maximum(_variance_ratio(axes.mT[:, None] @ left @ axes[:, None]), 1)
    share = residual_share(len(model), len(curves))
    pairs = unit(without_main_effects(upper_triangle(left)))
    return Whitened(pairs[:, 0], pairs[:, 1], inflation * MARGIN / share)


def _explained_spectrum(data: np.ndarray, unexplained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances and axes of the explained products. No variance is smaller than its own error."""
    variances, axes = np.linalg.eigh(data - unexplained)
    typical_error = np.median(np.abs(np.linalg.eigvalsh(unexplained)), axis=1)
    floor = np.maximum(np.maximum(typical_error, -variances[:, 0]), NOTHING)
    return variances.clip(0) + floor[:, None], axes


def _weighted_residuals(targets: np.ndarray, terms: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """`targets` (rdm, target, stimulus, stimulus) less their fit by `terms` and by a diagonal.

    The fit minimises trace(P E P E), for each RDM's `precision` P. The diagonal holds the main effects.
    """
    count, weights = len(terms), precision[:, None]
    weighted = np.empty((len(precision), *terms.shape))
    for index, term in enumerate(terms):
        weighted[:, index] = precision @ term @ precision
    diagonals = weighted.diagonal(axis1=-2, axis2=-1)
    normal = np.block([[_flat(weighted) @ _flat(terms).T, diagonals], [diagonals.mT, precision**2]])
    moments = np.hstack([_flat(weighted) @ _flat(targets).mT, np.vecdot(weights @ targets, weights).mT])
    coefficients = np.linalg.solve(normal, moments).mT
    residuals = targets - np.tensordot(coefficients[..., :count], terms, 1)
    stimuli = np.arange(precision.shape[-1])
    residuals[..., stimuli, stimuli] -= coefficients[..., count:]
    return centred(residuals)


def _flat(squares: np.ndarray) -> np.ndarray:
    return squares.reshape(*squares.shape[:-2], squares.shape[-1] ** 2)


def _variance_ratio(on_axes: np.ndarray) -> np.ndarray:
    """How much noisier the data are where the model has its weight than they are on average.

    On the explained axes, entries err independently. The ratio is taken entry by entry, and also smoothed
    over rows and columns; the larger counts.
    """
    data, model = np.moveaxis(unit(_flat(on_axes)).reshape(on_axes.shape), 1, 0)
    r = np.vecdot(_flat(data), _flat(model))
    errors, weights = np.square(data - r[:, None, None] * model), np.square(model)
    by_entry = np.vecdot(_flat(errors), _flat(weights))
    by_axis = np.einsum("ri,rij,rj->r", weights.sum(-1), errors, weights.sum(-1))
    return np.maximum(by_entry, by_axis) * (data.shape[-1] - 1) ** 2


@kernel
def _permuted_products(data: np.ndarray, models: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    """(permutation, rdm), from `data` (pair, rdm) and each RDM's own model (stimulus, stimulus, rdm)."""
    sums = np.zeros((len(permutations), data.shape[1]))
    for index in range(len(permutations)):
        order, total, pair = permutations[index], sums[index], 0
        for a in range(len(order)):
            for b in range(a + 1, len(order)):
                distances, model = data[pair], models[order[a], order[b]]
                for rdm in range(len(total)):
                    total[rdm] += distances[rdm] * model[rdm]
                pair += 1
    return sums
