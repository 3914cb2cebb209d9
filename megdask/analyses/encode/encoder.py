"""What the tasks of an encoding compute, for one subject and frequency."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from megdask.analyses.encode.models import Labelling, Models, Predict, labellings
from megdask.analyses.encode.scores import Outputs, Tallies
from megdask.analyses.encode.targets import Targets
from megdask.design.design import Split
from megdask.features.chain import ChainedFolds
from megdask.features.places import Places
from megdask.fitting.problem import Problem
from megdask.numerics.metrics import METRICS, Metric
from megdask.numerics.multiridge import Grid, MultiRidge
from megdask.numerics.pace import paced
from megdask.numerics.truth import Truth
from megdask.plan.cells import frequency_of
from megdask.plan.stages import Arrays, Region, Workspace

_R2 = [METRICS["r2"]]


@dataclass(frozen=True)
class Encoding:
    """One subject's problem. Its labels name rows of the file `table`: the predictors less their `centre`."""

    problem: Problem
    table: str
    centre: np.ndarray
    outputs: Outputs


@dataclass(frozen=True)
class Encoder:
    """All that a worker needs of an encoding. Without `output_dim`, each variable has its one output alone.

    `places` are fitted one by one, where features belong to a place as a whole. Others share one fit.
    """

    encodings: tuple[Encoding, ...]
    grid: Grid
    metrics: tuple[str, ...]
    places: Places
    output_dim: str | None
    inner_folds: int

    def __call__(
        self, function: Callable[["CellFits"], Arrays], workspace: Workspace, cell: Region
    ) -> Arrays | None:
        encoding = self.encodings[cell["subject"].start]
        frequency = frequency_of(cell)
        problem = encoding.problem.at(self.places.at(cell), frequency)
        if not problem.train.size:
            return None
        parts = function(CellFits(self, encoding, problem, workspace, cell))
        return parts if self.output_dim else {name: part[..., 0, :] for name, part in parts.items()}


class CellFits:
    """Some windows of one cell. Each of its variables ends with (output, window)."""

    def __init__(
        self, encoder: Encoder, encoding: Encoding, problem: Problem, workspace: Workspace, cell: Region
    ) -> None:
        self._encoder, self._encoding, self._design, self._cell = encoder, encoding, problem.design, cell
        self._table = np.load(workspace.path(encoding.table), mmap_mode="r")
        self._models = Models(self._table, encoder.grid, problem.design)
        self._folds = ChainedFolds(problem.chain, problem.train, problem.test, workspace, cell["time"])
        self._windows = cell["time"].stop - cell["time"].start
        self._metrics = [METRICS[name] for name in encoder.metrics]

    def observe(self) -> Arrays:
        """The scores of the true predictors."""
        expected = [metric.expected for metric in self._metrics]
        scores = self._cross_validate(None, self._models.whole, self._metrics + expected)[0]
        return dict(zip(("score", "expected_score"), np.split(scores, 2), strict=True))

    def permute(self) -> Arrays:
        return {"null": self._cross_validate(self._permutations, self._models.whole, self._metrics)}

    def unique(self) -> Arrays:
        whole = self._cross_validate(None, self._models.whole, _R2)[0]
        return {"unique": whole - self._without_each(None)[0]}

    def permute_unique(self) -> Arrays:
        moved = [
            self._cross_validate(self._permutations, partial(self._models.with_residuals_moved, number), _R2)
            for number in self._models.sets
        ]
        # Without the set no predictor moves, so the score changes only if each permutation has other folds.
        which = None if self._design.scheme.shares_folds else self._permutations
        return {"unique_null": np.concatenate(moved, axis=1) - self._without_each(which)}

    def _without_each(self, which: range | None) -> np.ndarray:
        """(labelling, set, output, window)"""
        models = [partial(self._models.without, number) for number in self._models.sets]
        return np.concatenate([self._cross_validate(which, model, _R2) for model in models], axis=1)

    @property
    def _permutations(self) -> range:
        return range(self._cell["permutation"].start, self._cell["permutation"].stop)

    def _cross_validate(
        self, which: range | None, model_of: Callable[[Labelling], Predict], metrics: Sequence[Metric]
    ) -> np.ndarray:
        """(labelling, metric, output, window), averaged over the repeats."""
        design, outputs = self._design, self._encoding.outputs
        models = [model_of(labelling) for labelling in labellings(design, which)]
        scores = np.zeros((len(models), len(metrics), len(outputs.members), self._windows))
        partitions, lanes_in_all = design.scheme.partitions(which), len(models) * design.scheme.repeats
        for _, lanes, partition in paced(partitions, lanes_in_all, lambda drawn: len(drawn[1])):
            tallies, truths, common = {lane: Tallies(metrics, outputs) for lane in lanes}, [], None
            for split in design.splits(partition):
                targets = Targets(self._folds, self._windows, split, design.test, common)
                for lane, tally in paced(tallies.items(), len(tallies)):
                    tally.add(models[lane](split, targets), targets)
                truths.append(targets.truth)
                common = targets.common
            whole = _joined(truths)
            for lane, tally in tallies.items():
                scores[lane] += tally.scores(whole, self._windows)
        return scores / design.scheme.repeats

    def weights(self) -> Arrays:
        """Of one fit to all samples, in the signal's unit per unit of each predictor."""
        design, rows, grid = self._design, self._models.true.train, self._encoder.grid
        inner = design.inner_folds_of_all(self._encoder.inner_folds)
        everything = Split(0, np.arange(len(rows)), np.zeros(1, int), inner)
        targets = Targets(self._folds, self._windows, everything, design.test)
        fit = MultiRidge(self._table, grid).fit(
            rows, targets.train, rows[:1], (inner, design.train.weights), weights=True
        )
        assert fit.weights is not None
        weights = fit.weights * targets.scaling.deviation
        mean = self._encoding.centre + np.bincount(rows, minlength=len(self._table)) @ self._table / len(rows)
        by_target = {
            "weight": weights,
            "intercept": (targets.scaling.mean - mean @ weights)[None],
            "selected": grid.penalties[fit.chosen].T,
        }
        outputs = self._encoding.outputs
        parts = {
            name: np.stack([outputs.means(row.reshape(self._windows, -1)) for row in values])
            for name, values in by_target.items()
        }
        return parts | {"intercept": parts["intercept"][0]}


def _joined(truths: Sequence[Truth]) -> Truth:
    labels, weights = [truth.labels for truth in truths], [truth.weights for truth in truths]
    return Truth.pooled(np.concatenate(labels), np.concatenate(weights), 0)
