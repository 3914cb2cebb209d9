"""Each trial's shrunk covariance, in the tangent space at the training fold's Riemannian mean."""

from functools import partial

import numpy as np

from megdask.features.signals.contract import Block, Signal
from megdask.numerics.covariances import TangentSpace, eigen_seconds, trial_covariances
from megdask.numerics.models.contract import Shape

_TYPICAL_STEPS = 3


def _tangent_vectors(train: np.ndarray, test: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    space = TangentSpace(train, block.types, block.samples)
    return space.vectors, space.transform(test)


def _seconds(shape: Shape) -> float:
    return (_TYPICAL_STEPS * shape.samples + shape.rows) * eigen_seconds(shape.features)


SIGNAL = Signal(
    described=(
        "Each trial's covariance in the window was shrunk (OAS) within the data's rank, and mapped to the "
        "tangent space at the Riemannian mean of the samples that were not held out."
    ),
    bands=True,
    broadband=True,
    matrices=partial(trial_covariances, centre=True),
    in_fold=_tangent_vectors,
    seconds=_seconds,
)
