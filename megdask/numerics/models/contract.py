"""What a model is. `table.py` lists them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from megdask.errors import InputError
from megdask.numerics.fold import Fold
from megdask.numerics.stacked.stack import Stack

Decide = Callable[[Fold, np.ndarray, int, np.ndarray], np.ndarray]
"""`decide(fold, labels, classes, penalties)` fits on `fold.train` and returns its decisions on `fold.test`.

`labels` is (sample, labelling): class codes from 0, or numbers where `classes` is 0 (regression). A class may
be absent from a labelling; its decisions are then ignored. `penalties` is (step, labelling), from the
strongest to the weakest. A penalty is the model's own key as the user gives it (`C`, `alpha`, `shrinkage`,
`features`), and NaN where none is set. The result is float32 (step, row, output, labelling). There is one
output per class, but only one for regression and for two classes, where it is positive for the second. A
labelling's result does not depend on the others.
"""


class Shape(NamedTuple):
    """The size of one call, and its weakest penalty, for estimates."""

    samples: int
    features: int
    rows: int
    outputs: int
    labellings: int
    steps: int
    penalty: float = float("nan")


@dataclass(frozen=True)
class Model:
    """A batched fit, and a rough estimate of its seconds on one core.

    With `by_gram`, it sees a wide fold only through `gram` and `cross`. `stacked` is `decide` for a stack of
    tiny problems, and also gives the labellings that it leaves to `decide`.
    """

    decide: Decide
    seconds: Callable[[Shape], float]
    linear: bool = True
    by_gram: bool = False
    stacked: Callable[[Stack, np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None

    def decide_stack(
        self, stack: Stack, labels: np.ndarray, classes: int, penalties: np.ndarray
    ) -> np.ndarray:
        assert self.stacked is not None
        decisions, unsolved = self.stacked(stack, labels, classes, penalties)
        by_member = unsolved.reshape(len(stack.rows), -1)
        for member in np.flatnonzero(by_member.any(1)).tolist():
            lanes = member * by_member.shape[1] + np.flatnonzero(by_member[member])
            alone = stack.member(member)
            decisions[..., lanes] = self.decide(
                alone, labels.take(lanes, 1), classes, penalties.take(lanes, 1)
            )
        return decisions


def one_vs_rest(labels: np.ndarray, classes: int) -> np.ndarray:
    """(sample, output, labelling): whether a sample is of the output's class."""
    outputs = [1] if classes == 2 else range(classes)
    return labels[:, None, :] == np.array(outputs, labels.dtype)[:, None]


def count_outputs(classes: int) -> int:
    """Two classes are one problem, and so is a regression."""
    return classes if classes > 2 else 1


def not_converged(model: str, penalty: float) -> InputError:
    """The error for a fit that the float64 solver could not finish."""
    return InputError(
        f"A fit of {model!r} with C = {penalty:g} did not converge, even in float64. Lower 'model.C'."
    )
