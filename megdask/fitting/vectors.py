"""What a problem whose labels are vectors must satisfy."""

from collections.abc import Sequence

import numpy as np

from megdask.errors import InputError
from megdask.fitting.problem import Problem


def check_vectors(problem: Problem, metrics: Sequence[str], whose: str, what: str) -> None:
    """`what` names the vectors for the user: "predictors" or "target"."""
    design, vectors = problem.design, problem.vectors
    assert vectors is not None
    if not np.ptp(vectors, axis=0).any():
        raise InputError(f"All trials of {whose} have the same {what}. Widen 'where', or change {what!r}.")
    matching = [metric for metric in metrics if metric in ("two_vs_two", "retrieval")]
    for split in design.splits(design.scheme.partition):
        if len(split.train) < 2:
            raise InputError(f"A fold of {whose} leaves under two samples to train on. Change 'cv'.")
        if matching and len(np.unique(design.test.cases[split.test])) < 2:
            raise InputError(
                f"{matching[0]!r} compares stimuli that were held out together, but a fold of {whose} has "
                f"only one of its {len(np.unique(design.test.cases))}. Use fewer folds, of two or more."
            )
