"""Fitting the steps of a round. Small fits are scored several windows at a time, which saves calls."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from megdask.design.design import Split
from megdask.fitting.decoder import Step
from megdask.numerics.fold import Fold
from megdask.numerics.metrics import Tally
from megdask.numerics.truth import Truth

_GATHERED = 2**13  # decisions, from which their scores cost more than the calls


class Fits(NamedTuple):
    """Consecutive windows of one split.

    `decisions` is (window x test time, row, output, labelling), and `penalties` is (window, labelling).
    """

    windows: slice
    split: Split
    truth: Truth
    lanes: np.ndarray
    decisions: np.ndarray
    penalties: np.ndarray

    def count_in(self, tallies: Iterable[Tally]) -> None:
        for tally in tallies:
            tally.add(self.windows, self.decisions, self.truth, self.lanes)


def fit_one(step: Step, fold: Fold) -> Fits:
    decisions, penalties = step.training.fit(fold)
    decisions = decisions.reshape(-1, len(step.split.test), *decisions.shape[1:])
    return Fits(
        slice(step.window, step.window + 1), step.split, step.truth, step.lanes, decisions, penalties[None]
    )


def fit_all(steps: Iterable[Step]) -> Iterator[Fits]:
    waiting: list[Fits] = []
    for step in steps:
        if waiting and step.truth is not waiting[0].truth:
            yield _joined(waiting)
            waiting = []
        waiting.append(fit_one(step, step.fold))
        if len(waiting) * waiting[0].decisions.size >= _GATHERED:
            yield _joined(waiting)
            waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(parts: Sequence[Fits]) -> Fits:
    if len(parts) == 1:
        return parts[0]
    return parts[0]._replace(
        windows=slice(parts[0].windows.start, parts[-1].windows.stop),
        decisions=np.concatenate([part.decisions for part in parts]),
        penalties=np.concatenate([part.penalties for part in parts]),
    )
