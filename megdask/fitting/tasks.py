"""What the tasks of a decoding compute. Each function takes one subject, pair and ROI."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from megdask.fitting.data import Data
from megdask.fitting.decoder import Decoder, Step
from megdask.numerics.fold import Fold, FoldWithout
from megdask.numerics.metrics import Tally, Truth, per_class
from megdask.plan.stages import Region, Variable, Workspace

CELL = ("subject", "pair", "roi")
Parts = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task:
    """A stage's `compute`. `whole` has the sizes of the dimensions that it could cut but does not.

    `function` gives each variable without the dimensions of `CELL`; where it has fewer samples or folds than
    another subject's, the rest is NaN.
    """

    decoder: Decoder
    function: Callable[[Decoder, Data, Region, Mapping[str, Variable]], Parts]
    writes: Mapping[str, Variable]
    sizes: Mapping[str, int]
    whole: Mapping[str, int]

    def __call__(self, workspace: Workspace, region: Region) -> Parts:
        region = {**{dim: slice(0, size) for dim, size in self.whole.items()}, **region}
        lengths = {**self.sizes, **{dim: part.stop - part.start for dim, part in region.items()}}
        cell = [dim for dim in CELL if dim in region]
        results = {
            name: np.full([lengths[dim] for dim in variable.dims], np.nan, variable.dtype)
            for name, variable in self.writes.items()
        }
        places = np.ndindex(*(lengths[dim] for dim in cell))
        for place, data in zip(places, self.decoder.cells(workspace, region), strict=True):
            parts = self.function(self.decoder, data, region, self.writes)
            for name, variable in self.writes.items():
                own = np.moveaxis(
                    results[name], [variable.dims.index(dim) for dim in cell], range(len(cell))
                )[place]
                part = parts[name].reshape(
                    parts[name].shape[: own.ndim]
                )  # no last axis for an absent test time
                own[tuple(map(slice, part.shape))] = part
        return results


class _Scores:
    """Metrics averaged over the rounds: (labelling, metric, window, test time); confusions likewise."""

    def __init__(self, metrics: tuple[str, ...], data: Data, labellings: int) -> None:
        self.metrics, self._data, self._labellings = metrics, data, labellings
        self._means: Parts = {}

    def tallies(self, truth: Truth) -> list[Tally]:
        return [Tally(metric, truth, self._data.windows) for metric in self.metrics]

    def add(self, tallies: list[Tally], lanes: np.ndarray) -> None:
        for metric, tally in zip(self.metrics, tallies, strict=True):
            scores = tally.scores() / self._data.problem.design.scheme.repeats
            if metric not in self._means:
                self._means[metric] = np.zeros((self._labellings, *scores.shape[1:]))
            self._means[metric][lanes] += scores

    def of(self, *metrics: str) -> np.ndarray:
        return np.stack([self._means[metric] for metric in metrics], axis=1)


def _fit(step: Step, fold: Fold, tallies: list[Tally]) -> tuple[np.ndarray, np.ndarray]:
    """Fit and score. The decisions are (test time, row, output, labelling)."""
    decisions, chosen = step.training.fit(fold)
    decisions = decisions.reshape(-1, len(step.split.test), *decisions.shape[1:])
    for tally in tallies:
        tally.add(step.window, decisions, step.truth, step.lanes)
    return decisions, chosen


def permute(decoder: Decoder, data: Data, region: Region, writes: Mapping[str, Variable]) -> Parts:
    """The null."""
    which = range(region["permutation"].start, region["permutation"].stop)
    extra = ("confusion",) if "confusion_null" in writes else ()
    scores = _Scores(decoder.metrics + extra, data, len(which))
    for round_ in decoder.rounds(data, which):
        tallies = scores.tallies(round_.truth)
        for step in round_.steps:
            _fit(step, step.fold, tallies)
        scores.add(tallies, round_.lanes)
    return {"null": scores.of(*decoder.metrics)} | (
        {"confusion_null": scores.of(*extra)[:, 0]} if extra else {}
    )


def observe(decoder: Decoder, data: Data, region: Region, writes: Mapping[str, Variable]) -> Parts:
    """The scores of the true labels, and what each window's model says of its own window."""
    scores = _Scores(decoder.metrics + (("confusion",) if "confusion_score" in writes else ()), data, 1)
    own = _Scores(("confusion",) if "confusion" in writes else (), data, 1)
    scheme, windows = data.problem.design.scheme, data.windows
    decision = np.empty(
        (scheme.repeats, len(data.problem.test.rows), max(decoder.classes, 1), windows), np.float32
    )
    selected = np.full((scheme.repeats, scheme.partition.folds.max() + 1, windows), np.nan)
    for round_ in decoder.rounds(data, None):
        tallies, own_tallies = scores.tallies(round_.truth), own.tallies(round_.truth)
        for step in round_.steps:
            decisions, chosen = _fit(step, step.fold, tallies)
            selected[round_.repeat, step.split.fold, step.window] = chosen[0]
            if "decision" in writes:
                diagonal = decisions[region["time"].start + step.window if data.generalize else 0]
                values = per_class(diagonal) if decoder.classes else diagonal
                decision[round_.repeat, step.split.test, :, step.window] = values[:, :, 0]
                for tally in own_tallies:
                    tally.add(step.window, diagonal[None], step.truth, step.lanes)
        scores.add(tallies, round_.lanes)
        own.add(own_tallies, round_.lanes)
    repeats = slice(None) if scheme.repeats > 1 else 0
    parts = {
        "score": scores.of(*decoder.metrics)[0],
        "decision": decision[repeats],
        "selected": selected[repeats],
    }
    for name, source in (("confusion_score", scores), ("confusion", own)):
        if name in writes:
            parts[name] = source.of("confusion")[0, 0]
    return parts


def leave_subjects_out(decoder: Decoder, data: Data, region: Region, _: Mapping[str, Variable]) -> Parts:
    """The scores without each subject."""
    columns = data.problem.train.columns(data.roi)[region["left_out"]]
    scores = [_Scores(decoder.metrics, data, 1) for _ in columns]
    for round_ in decoder.rounds(data, None):
        tallies = [own.tallies(round_.truth) for own in scores]
        for step in round_.steps:
            for features, own_tallies in zip(columns, tallies, strict=True):
                _fit(step, FoldWithout(step.fold, features), own_tallies)
        for own, own_tallies in zip(scores, tallies, strict=True):
            own.add(own_tallies, round_.lanes)
    return {"subject_fold_score": np.concatenate([own.of(*decoder.metrics) for own in scores])}
