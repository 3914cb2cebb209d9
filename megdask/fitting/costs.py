"""Estimates of a decoding's time and memory, for cutting it into tasks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from megdask.features.chain import Chain
from megdask.fitting.decoder import Decoder, load_model
from megdask.fitting.stacks import LANES
from megdask.numerics.classes import MANY_CLASSES
from megdask.numerics.lanes import WIDTH
from megdask.numerics.margin.sketched import is_large_and_tall
from megdask.numerics.models.contract import Model, Shape, count_outputs
from megdask.numerics.stacked import solvers as stacked
from megdask.plan.axes import separate_dims
from megdask.plan.stages import Cost

# Seconds to read a byte, and of the calls from Python that each split and each cell need.
_BYTE, _SPLIT, _CELL = 1e-9, 5e-4, 5e-5
_LABEL_BYTES = 24  # a sample's label and weight in one lane, in all their copies


@dataclass(frozen=True)
class Workload:
    """The size of a decoding's largest problem. With `stored`, its Gram matrices are read, not formed.

    `decisions` tells whether they are kept, and `stacked` whether tiny problems are fitted many at a time.
    """

    model: Model
    samples: int
    held_out: int
    features: int
    read: int
    folds: int
    repeats: int
    inner_folds: int
    steps: int
    penalty: float
    classes: int
    metrics: tuple[str, ...]
    chain: Chain
    shares_folds: bool
    stored: bool = False
    decisions: bool = False
    stacked: bool = False

    @classmethod
    def of(cls, decoder: Decoder, classes: int) -> Self:
        problem = max(decoder.problems, key=lambda problem: problem.train.samples)
        problem = problem.at(None, 0 if decoder.by_frequency else None)
        largest = max(
            (problem.train.at(place) for place in decoder.places.names or [None]),
            key=lambda features: features.size,
        )
        share = 1 if decoder.pairs is None else 2 / classes
        partition, steps = problem.design.scheme.partition, len(decoder.model.penalties)
        return cls(
            model=problem.chain.model(load_model(decoder.model), largest),
            samples=math.ceil(share * problem.train.samples),
            held_out=math.ceil(share * problem.test.samples),
            features=largest.size,
            read=max(
                reader.reduced.rows * reader.reduced.channels * reader.reduced.width
                for reader in problem.train.readers
            ),
            folds=min(partition.folds.max() + 1, math.ceil(share * problem.test.samples)),
            repeats=problem.design.scheme.repeats,
            inner_folds=partition.inner_folds if steps > 1 else 0,
            steps=steps,
            penalty=decoder.model.penalties[-1],
            classes=problem.outputs(decoder.classes),
            metrics=decoder.metrics,
            chain=problem.chain,
            shares_folds=decoder.shares_folds,
        )

    @property
    def fits(self) -> int:
        """Models per window and labelling, counting the nested search."""
        return int(self.folds * self.repeats * (1 + self.inner_folds * self.steps))

    def gram_bytes(self, test_times: int) -> int:
        """Of one window's stored Gram matrices."""
        return 8 * self.samples * (self.folds * self.samples + test_times * self.held_out)

    def gram_cost(self, test_times: int, windows: int) -> Cost:
        """Of forming some windows' Gram matrices."""
        values, rows = self.features * self.samples, test_times * self.held_out
        seconds = values * (self.folds * (3e-9 + 2e-11 * self.samples) + 2e-11 * rows)
        held = 4 * min(windows, test_times) * values + 4 * self.features * rows * (1 + 4 / self.folds)
        memory = 20 * values + held + 8 * self.read * test_times + windows * self.gram_bytes(test_times)
        return Cost(windows * seconds + _BYTE * held, memory)

    def cost(self, block: Mapping[str, int]) -> Cost:
        if self.stored:
            return replace(self, features=self.samples, read=0, stored=False).cost(block)
        if self.stacked and "left_out" not in block:
            return self._stacked_cost(block)
        cells = math.prod(block[dim] for dim in separate_dims(block))
        windows, times, labellings = block["time"], block.get("test_time", 1), block.get("permutation", 1)
        lanes = labellings if self.shares_folds else 1
        splits = self.folds * self.repeats * labellings // lanes
        rows = times * math.ceil(self.held_out / self.folds)
        train = self.samples - self.samples // self.folds if self.folds > 1 else self.samples
        shape = Shape(train, self.features, rows, count_outputs(self.classes), lanes, 1, self.penalty)
        products = (
            self.features * train * (3e-9 + 2e-11 * (min(train, self.features) + 2 * min(rows, 2 * lanes)))
        )
        window = products + self.chain.seconds(shape) + block.get("left_out", 1) * self._fit_seconds(shape)
        held = (
            self.chain.value_bytes
            * self.features
            * (windows * self.samples + max(windows, times) * self.held_out)
        )
        read = 4 * self.read * (windows + max(windows, times))
        seconds = cells * (
            _BYTE * (held + read) + splits * (_SPLIT + 2e-9 * rows * self.features + windows * window)
        )
        return Cost(seconds, held + read + self._working_bytes(shape) + self._score_bytes(block, cells))

    def _stacked_cost(self, block: Mapping[str, int]) -> Cost:
        cells = math.prod(block[dim] for dim in separate_dims(block))
        recordings = block.get("subject", 1) * block.get("frequency", 1)
        labellings, rows = block.get("permutation", 1), math.ceil(self.held_out / self.folds)
        train, outputs = max(self.samples - rows, rows), count_outputs(self.classes)
        shape = Shape(train, self.features, rows, outputs, labellings, 1)
        search = shape._replace(samples=train - train // max(self.inner_folds, 1), steps=self.steps)
        fit = stacked.seconds(shape) + self.inner_folds * stacked.seconds(search)
        splits, read = self.folds * self.repeats, 4 * self.read * block["time"]
        seconds = recordings * (_BYTE * read + splits * _SPLIT) + cells * (
            _CELL + splits * block["time"] * fit
        )
        working = max(WIDTH * labellings, LANES) * self.samples * (_LABEL_BYTES + 8 * outputs * self.steps)
        return Cost(seconds, 3 * read + working + self._score_bytes(block, cells))

    def _fit_seconds(self, shape: Shape) -> float:
        inner = shape.samples // max(self.inner_folds, 1)
        search = shape._replace(samples=shape.samples - inner, rows=inner, steps=self.steps)
        pairs = 2e-11 * min(self.held_out / self.folds, 400) * ("auc" in self.metrics)
        scoring = shape.rows * shape.outputs * max(shape.labellings, 16) * (5e-10 * len(self.metrics) + pairs)
        return 1e-4 + scoring + self.model.seconds(shape) + self.inner_folds * self.model.seconds(search)

    def _working_bytes(self, shape: Shape) -> float:
        size = min(shape.samples, shape.features)
        matrices = 12 * shape.features * (shape.samples + shape.rows) + 8 * size * (
            4 * shape.samples + 3 * shape.rows
        )
        # Many classes of a tall fold are fitted from their means, or a batch at a time.
        by_class = shape.outputs >= MANY_CLASSES and is_large_and_tall(shape.samples, shape.features)
        per_sample = 3 + 4 * self.steps * bool(self.inner_folds) if by_class else 12 * self.steps + 30
        return matrices + shape.outputs * shape.labellings * (12 * shape.rows + per_sample * shape.samples)

    def _score_bytes(self, block: Mapping[str, int], cells: int) -> float:
        scores = math.prod(block.get(dim, 1) for dim in ("time", "test_time", "permutation", "left_out"))
        sums = (
            len(self.metrics)
            + 2 * self.classes * ("f1" in self.metrics)
            + self.classes**2 * ("confusion" in self.metrics)
        )
        decisions = self.decisions * block["time"] * self.repeats * self.held_out * self.classes
        return scores * sums * (40 + 4 * cells) + 8 * cells * decisions
