"""The stacked kernels with the arguments of `contract.Decide`. Each also gives the lanes it left unsolved."""

from collections.abc import Callable
from functools import partial

import numpy as np

from megdask.numerics.models.contract import Shape
from megdask.numerics.stacked import discriminant, linear
from megdask.numerics.stacked.lanes import WIDTH
from megdask.numerics.stacked.stack import Stack

Solved = tuple[np.ndarray, np.ndarray]


def _run(
    kernel: Callable[..., Solved], stack: Stack, labels: np.ndarray, classes: int, penalties: np.ndarray
) -> Solved:
    """The kernel also gets each lane's member. It gets and gives arrays that end in (batch, WIDTH)."""
    lanes = labels.shape[1]
    members = _batched(np.arange(lanes) // (lanes // len(stack.rows)), np.intp)
    decisions, solved = kernel(stack, members, _batched(labels), classes, _batched(penalties))
    return decisions.reshape(*decisions.shape[:3], -1)[..., :lanes], solved.ravel()[:lanes] == 0


def _batched(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """The last lane fills up the last batch."""
    lanes = values.shape[-1]
    batched: np.ndarray = np.empty((*values.shape[:-1], lanes + -lanes % WIDTH), dtype)
    batched[..., :lanes], batched[..., lanes:] = values, values[..., -1:]
    return batched.reshape(*values.shape[:-1], -1, WIDTH)


logistic = partial(_run, partial(linear.fit, loss=linear.LOGISTIC))
svm = partial(_run, partial(linear.fit, loss=linear.HINGE))
lda = partial(_run, discriminant.fit)


def ridge(stack: Stack, labels: np.ndarray, classes: int, penalties: np.ndarray) -> Solved:
    """A target is standardised first, so that its offset and unit cost float32 no precision."""
    kernel = partial(linear.fit, loss=linear.SQUARED)
    if classes:
        return _run(kernel, stack, labels, classes, penalties)
    mean, unit = labels.mean(0), labels.std(0) + np.finfo(float).tiny
    decisions, unsolved = _run(kernel, stack, (labels - mean) / unit, classes, penalties)
    return (decisions * unit + mean).astype(np.float32), unsolved


def seconds(shape: Shape) -> float:
    """Of one member under its labellings, on one core. It is read again for each batch of lanes it enters."""
    size = min(shape.samples, shape.features)
    reading = (shape.samples + shape.rows) * shape.features * (6e-10 + 2e-11 * size * (size < shape.features))
    solving = shape.outputs * shape.steps * (3e-7 + shape.samples * (5e-9 + 4e-11 * size**2))
    return min(shape.labellings, 2 * WIDTH) * reading + shape.labellings * solving
