"""The log power of common spatial patterns. Their filters see labels, so they are part of the model.

Each permutation, and each inner fold of a nested search, therefore fits its own.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from megdask.features.signals.contract import SENSOR_UNITS, Block, Signal
from megdask.numerics.covariances import eigen_seconds, matrix_batches, trial_covariances
from megdask.numerics.csp import SpatialFilters, log_power
from megdask.numerics.fold import Fold, ScaledFold, TestRows
from megdask.numerics.models.contract import Model, Shape

_SWEEPS_IN_EIGENDECOMPOSITIONS = 20  # the joint diagonalisation of one class


def _with_filters(model: Model, blocks: Sequence[Block], components: int) -> Model:
    decide = partial(_decide, model, blocks, components)
    return Model(decide, partial(_seconds, model, len(blocks), components), linear=False)


def _patterns(samples: np.ndarray, labels: np.ndarray, block: Block, components: int) -> np.ndarray:
    spatial = SpatialFilters(samples[:, block.columns], block.types)
    return spatial.patterns(spatial.fit(labels[:, None], components)[0])


def _decide(
    model: Model,
    blocks: Sequence[Block],
    components: int,
    fold: Fold,
    labels: np.ndarray,
    classes: int,
    penalties: np.ndarray,
) -> np.ndarray:
    """See `contract.Decide`."""
    both = np.concatenate([fold.train, fold.test])
    spatial = [SpatialFilters(fold.train[:, block.columns], block.types) for block in blocks]
    train, decisions = np.arange(len(labels)), []
    for batch in matrix_batches(labels.shape[1], max(len(block.types) for block in blocks)):
        powers = [
            log_power(both[:, block.columns], filters.fit(labels[:, batch], components))
            for block, filters in zip(blocks, spatial, strict=True)
        ]
        for index, features in enumerate(np.ascontiguousarray(np.concatenate(powers, axis=2)), batch.start):
            scaled = ScaledFold(features, train, TestRows(features[len(train) :]), exact=True)
            decisions.append(
                model.decide(scaled, labels.take([index], 1), classes, penalties.take([index], 1))
            )
    return np.concatenate(decisions, axis=-1)


def _seconds(model: Model, blocks: int, components: int, shape: Shape) -> float:
    decompositions = 1 if shape.outputs == 1 else shape.outputs * _SWEEPS_IN_EIGENDECOMPOSITIONS
    filters = blocks * decompositions * eigen_seconds(shape.features // blocks)
    powers = 5e-11 * components * shape.features * (shape.samples + shape.rows)
    fit = model.seconds(shape._replace(features=blocks * components, labellings=1))
    return shape.labellings * (filters + powers + fit)


SIGNAL = Signal(
    described=(
        "The features were the log power of common spatial patterns, fitted within the data's rank to each "
        "training fold under each labelling."
    ),
    bands=True,
    broadband=True,
    matrices=partial(trial_covariances, centre=False),
    before_model=_with_filters,
    components=4,
    component_patterns=_patterns,
    pattern_units=SENSOR_UNITS,
)
