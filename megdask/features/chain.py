"""The transforms that are fitted in each training fold.

In their order: the signal's own (a tangent space), confounds, z-scores, whitening, principal components.
None sees a label, so all permutations share them. What does see labels is part of the model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from megdask.features.reader import Features
from megdask.features.signals import SIGNALS
from megdask.features.signals.contract import Block
from megdask.numerics.confounds import ConfoundFit
from megdask.numerics.fold import Fold, ScaledFold, TestRows
from megdask.numerics.models.contract import Decide, Model, Shape
from megdask.numerics.projections import ComponentFold, WhitenedFold, inverse_root, ledoit_wolf
from megdask.plan.reuse import content_digest
from megdask.plan.stages import Workspace

_KEPT_WHITENER_BYTES = 100e6
_READ_VALUES = 2**23

Whiteners = list[tuple[slice, np.ndarray]]


def _bytes_of(whiteners: Whiteners) -> int:
    return sum(matrix.nbytes for _, matrix in whiteners)


@dataclass(frozen=True)
class Chain:
    """Which transforms an analysis has. With `epochs`, the model takes unscaled (trial, channel, sample)."""

    signal: str = "amplitude"
    confounds: bool = False
    whiten: bool = False
    components: float | None = None
    epochs: bool = False

    @property
    def plain(self) -> bool:
        """Whether a fold is just the z-scores of what `Features.load` gives."""
        return self.keeps_columns and not (self.confounds or self.whiten)

    @property
    def keeps_columns(self) -> bool:
        """Whether each subject's features keep their columns, and do not depend on the other subjects."""
        return self.scaled and not (SIGNALS[self.signal].in_fold or self.components)

    @property
    def scaled(self) -> bool:
        return not (self.epochs or SIGNALS[self.signal].before_model)

    @property
    def value_bytes(self) -> int:
        """What a block of windows holds for each value. Matrices are float64, and transforms make copies."""
        return 16 if SIGNALS[self.signal].matrices or self.confounds else 4

    def model(self, model: Model, features: Features) -> Model:
        """The model that takes this chain's folds of these features."""
        if before_model := SIGNALS[self.signal].before_model:
            return before_model(model, _flat(features.blocks()), int(self.components or 1))
        if self.epochs:
            return replace(model, decide=partial(_decide_on_epochs, model.decide, _epoch_layout(features)))
        return model

    def seconds(self, shape: Shape) -> float:
        """A rough estimate for one fold."""
        of_signal, values = SIGNALS[self.signal].seconds, shape.features * (shape.samples + shape.rows)
        size = min(shape.samples, shape.features)
        whitening = 1e-10 * values * min(shape.features, 500) * self.whiten
        components = (5e-11 * values * size + 1e-9 * size**3) * bool(self.components)
        return (
            (of_signal(shape) if of_signal else 0) + 5e-9 * values * (not self.plain) + whitening + components
        )


class ChainedFolds:
    """A block of windows, and its folds. With `test_windows`, each window is tested on all of those."""

    def __init__(
        self,
        chain: Chain,
        train: Features,
        test: Features,
        workspace: Workspace,
        windows: slice,
        test_windows: slice | None = None,
    ) -> None:
        self._chain, self._train, self._test, self._workspace = chain, train, test, workspace
        self._last_whiteners: tuple[np.ndarray, Whiteners] | None = None
        self._generalize = test_windows is not None
        self._train_values = self._test_values = self._train_at_test_times = train.load(workspace, windows)
        if test_windows or test is not train:
            self._test_values = test.load(workspace, test_windows or windows)
        if test_windows and chain.confounds:
            self._train_at_test_times = (
                self._test_values if test is train else train.load(workspace, test_windows)
            )

    def folds(self, train: np.ndarray, test: np.ndarray, exact: bool) -> Iterator[Fold]:
        """Each window's fold of these training and test samples."""
        for samples, rows in self.unscaled(train, test):
            yield self.fold(samples, rows, train, exact)

    def fold(self, samples: np.ndarray, rows: TestRows, train: np.ndarray, exact: bool) -> Fold:
        """The steps after `unscaled`, of whose `train` these are one window's samples."""
        chain = self._chain
        if not chain.scaled:
            return Fold(samples.astype(np.float64, copy=False), rows.double, exact)
        fold: Fold = ScaledFold(samples, np.arange(len(samples)), rows, exact)
        if chain.whiten:
            fold = WhitenedFold(fold, self._whiteners_of(train))
        return ComponentFold(fold, chain.components) if chain.components else fold

    def unscaled(self, train: np.ndarray, test: np.ndarray) -> Iterator[tuple[np.ndarray, TestRows]]:
        """Each window's training samples and test rows, after the signal's transform and the confounds."""
        removal = _Removal(self._train.confounds(), self._test.confounds(), train, test)
        in_fold, columns = SIGNALS[self._chain.signal].in_fold, self._train.columns()
        if self._generalize:
            # A confound's effect changes with time, so each test time loses its own.
            held_out = self._test_values[:, test]
            if self._chain.confounds:
                held_out = removal.from_both(self._train_at_test_times[:, train], held_out, columns)[1]
            rows = TestRows(held_out.reshape(-1, held_out.shape[-1]))
        for window, values in enumerate(self._train_values):
            samples, held_out = (
                values[train],
                rows.raw if self._generalize else self._test_values[window, test],
            )
            if in_fold:
                samples, held_out, columns = self._through_signal(samples, held_out)
            if not self._generalize:
                samples, held_out = removal.from_both(samples, held_out, columns)
                yield samples, TestRows(held_out)
            else:
                yield removal.from_training(samples, columns), TestRows(held_out) if in_fold else rows

    def _through_signal(
        self, train: np.ndarray, test: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[slice]]:
        """Both sides after the signal's transform, and each subject's columns there."""
        in_fold = SIGNALS[self._chain.signal].in_fold
        assert in_fold is not None
        subjects = [
            [in_fold(train[:, block.columns], test[:, block.columns], block) for block in blocks]
            for blocks in self._train.blocks()
        ]
        ends = np.cumsum([0] + [sum(part.shape[1] for part, _ in parts) for parts in subjects])
        train, test = (_side_by_side(side) for side in zip(*_flat(subjects), strict=True))
        return train, test, [slice(*span) for span in pairwise(ends)]

    def _whiteners_of(self, train: np.ndarray) -> Whiteners:
        """Those of the last split stay here, since they may be too large for the worker to keep."""
        if self._last_whiteners is None or self._last_whiteners[0] is not train:
            self._last_whiteners = train, self._whiteners(train)
        return self._last_whiteners[1]

    @cached_property
    def _identity(self) -> str:
        return content_digest(self._train)

    # A whitener reads all windows, and a task has only some, so a worker keeps it for its next tasks.
    @cached(
        LRUCache(_KEPT_WHITENER_BYTES, getsizeof=_bytes_of),
        key=lambda self, train: (self._identity, train.tobytes()),
        lock=Lock(),
    )
    def _whiteners(self, train: np.ndarray) -> Whiteners:
        blocks, windows = _flat(self._train.blocks()), len(self._train.readers[0].reduced.starts)
        sums = [np.zeros((len(block.types),) * 2) for block in blocks]
        for scores in self._z_scores_of_all_windows(train):
            for block, total in zip(blocks, sums, strict=True):
                for sample in np.hsplit(scores[:, block.columns], block.samples):
                    total += ledoit_wolf(sample) / (windows * block.samples)
        return [(block.columns, inverse_root(mean)) for block, mean in zip(blocks, sums, strict=True)]

    def _z_scores_of_all_windows(self, train: np.ndarray) -> Iterator[np.ndarray]:
        features, chain = self._train, replace(self._chain, whiten=False, components=None)
        windows = len(features.readers[0].reduced.starts)
        read = sum(
            reader.reduced.rows * reader.reduced.width * reader.reduced.channels
            for reader in features.readers
        )
        step = max(1, _READ_VALUES // max(read, len(features.rows) * features.size))
        for start in range(0, windows, step):
            block = ChainedFolds(
                chain, features, features, self._workspace, slice(start, min(start + step, windows))
            )
            yield from (fold.train for fold in block.folds(train, train[:1], exact=True))


class _Removal:
    """Takes each subject's confounds, if any, out of its columns of (..., sample, feature) values."""

    def __init__(
        self, of_train: list[np.ndarray], of_test: list[np.ndarray], train: np.ndarray, test: np.ndarray
    ) -> None:
        self._train, self._test = [each[train] for each in of_train], [each[test] for each in of_test]
        self._fits = [ConfoundFit(confounds) for confounds in self._train]

    def from_both(
        self, train: np.ndarray, test: np.ndarray, columns: list[slice]
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self._fits:
            return train, test
        clean_train, clean_test = np.empty(train.shape), np.empty(test.shape)
        for fit, of_train, of_test, part in zip(self._fits, self._train, self._test, columns, strict=True):
            slopes = fit.slopes(train[..., part])
            clean_train[..., part] = fit.remove(slopes, train[..., part], of_train)
            clean_test[..., part] = fit.remove(slopes, test[..., part], of_test)
        return clean_train, clean_test

    def from_training(self, train: np.ndarray, columns: list[slice]) -> np.ndarray:
        parts = zip(self._fits, self._train, columns, strict=False)
        clean = [
            fit.remove(fit.slopes(train[:, part]), train[:, part], confounds)
            for fit, confounds, part in parts
        ]
        return _side_by_side(clean) if clean else train


def _flat(lists: Sequence[list]) -> list:
    return [item for items in lists for item in items]


def _side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _epoch_layout(features: Features) -> np.ndarray:
    """The column of each (channel, sample). Subjects add channels, and joined frequencies add samples."""

    def layout(block: Block) -> np.ndarray:
        return np.arange(block.columns.start, block.columns.stop).reshape(block.samples, -1).T

    return np.vstack(
        [np.hstack([layout(block) for block in blocks]) for blocks in features.blocks() if blocks]
    )


def _decide_on_epochs(
    decide: Decide, layout: np.ndarray, fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray
) -> np.ndarray:
    return decide(Fold(fold.train.take(layout, 1), fold.test.take(layout, 1)), labels, classes, penalties)
