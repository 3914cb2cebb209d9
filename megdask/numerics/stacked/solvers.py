"""The stacked kernels with the arguments of `contract.Decide`. Each also gives the lanes it left unsolved."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from megdask.numerics.lanes import WIDTH, batched, unbatched
from megdask.numerics.margin.losses import HINGE, LOGISTIC, SQUARED
from megdask.numerics.models.contract import Shape
from megdask.numerics.stacked import discriminant, linear
from megdask.numerics.stacked.stack import Stack

Solved = tuple[np.ndarray, np.ndarray]


def _run(
    kernel: Callable[..., Solved], stack: Stack, labels: np.ndarray, classes: int, penalties: np.ndarray
) -> Solved:
    """The kernel also gets each lane's member. It gets and gives arrays that end in (batch, WIDTH)."""
    order, members = _lane_order(len(stack.rows), labels.shape[1] // len(stack.rows))
    if order is not None:
        labels, penalties = labels.take(order, 1), penalties.take(order, 1)
    found = kernel(stack, batched(members, np.intp), batched(labels), classes, batched(penalties))
    decisions, solved = (unbatched(each, len(members)) for each in found)
    if order is not None:
        decisions, solved = (each.take(np.argsort(order), -1) for each in (decisions, solved))
    return decisions, solved == 0


@lru_cache(maxsize=4)
def _lane_order(members: int, labellings: int) -> tuple[np.ndarray | None, np.ndarray]:
    """An order in which one reading of a batch's samples serves the batches that follow, and its members.

    WIDTH members at a time take each labelling in turn. Those left over each fill batches of their own.
    """
    lanes, whole = np.arange(members * labellings), members - members % WIDTH
    if labellings == 1 or not whole:
        return None, lanes // labellings
    in_turn = lanes[: whole * labellings].reshape(-1, WIDTH, labellings).swapaxes(1, 2)
    order = np.append(in_turn, lanes[whole * labellings :])
    return order, order // labellings


logistic = partial(_run, partial(linear.fit, loss=LOGISTIC))
svm = partial(_run, partial(linear.fit, loss=HINGE))
lda = partial(_run, discriminant.fit)


def ridge(stack: Stack, labels: np.ndarray, classes: int, penalties: np.ndarray) -> Solved:
    """A target is standardised first, so that its offset and unit cost float32 no precision."""
    kernel = partial(linear.fit, loss=SQUARED)
    if classes:
        return _run(kernel, stack, labels, classes, penalties)
    mean, unit = labels.mean(0), labels.std(0) + np.finfo(float).tiny
    decisions, unsolved = _run(kernel, stack, (labels - mean) / unit, classes, penalties)
    return (decisions * unit + mean).astype(np.float32), unsolved


def seconds(shape: Shape) -> float:
    """Of one member under its labellings, on one core."""
    size = min(shape.samples, shape.features)
    reading = (shape.samples + shape.rows) * shape.features * (6e-10 + 2e-11 * size * (size < shape.features))
    solving = shape.outputs * shape.steps * (3e-7 + shape.samples * (5e-9 + 4e-11 * size**2))
    return reading + shape.labellings * solving
