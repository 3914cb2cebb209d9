"""The transforms that are fitted in each training fold.

In their order: the signal's own (a tangent space), confounds, z-scores, whitening, principal components.
None sees a label, so all permutations share them. What does see labels is part of the model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from megdask.features.epochs import on_epochs
from megdask.features.reader import Features
from megdask.features.signals import SIGNALS
from megdask.features.whitening import Whitening
from megdask.numerics.confounds import Removal
from megdask.numerics.fold import Fold, ScaledFold, TestRows
from megdask.numerics.models.contract import Model, Shape
from megdask.numerics.projections import ComponentFold, WhitenedFold
from megdask.plan.stages import Workspace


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
            blocks = [block for subject in features.blocks() for block in subject]
            return before_model(model, blocks, int(self.components or 1))
        return on_epochs(model, features) if self.epochs else model

    def seconds(self, shape: Shape) -> float:
        """A rough estimate for one fold."""
        of_signal, values = SIGNALS[self.signal].seconds, shape.features * (shape.samples + shape.rows)
        size = min(shape.samples, shape.features)
        copying = 5e-9 * values * (not self.plain)
        whitening = 1e-10 * values * min(shape.features, 500) * self.whiten
        components = (5e-11 * values * size + 1e-9 * size**3) * bool(self.components)
        return (of_signal(shape) if of_signal else 0) + copying + whitening + components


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
        self._test_windows = test_windows
        self._train_values = self._test_values = train.load(workspace, windows)
        if test_windows or test is not train:
            self._test_values = test.load(workspace, test_windows or windows)
        self._whitening = Whitening(train, partial(_z_scores, chain, train, workspace))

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
            fold = WhitenedFold(fold, self._whitening.of(train))
        return ComponentFold(fold, chain.components) if chain.components else fold

    def unscaled(self, train: np.ndarray, test: np.ndarray) -> Iterator[tuple[np.ndarray, TestRows]]:
        """Each window's training samples and test rows, after the signal's transform and the confounds."""
        removal = Removal(self._train.confounds(), self._test.confounds(), train, test)
        all_times = self._at_all_test_times(removal, train, test) if self._test_windows else None
        for window, values in enumerate(self._train_values):
            samples, columns = values[train], self._train.columns()
            rows = all_times or TestRows(self._test_values[window, test])
            if SIGNALS[self._chain.signal].in_fold:
                samples, rows, columns = self._through_signal(samples, rows)
            if self._chain.confounds:
                slopes = removal.slopes(samples, columns)
                samples = removal.from_training(slopes, samples)
                rows = all_times or TestRows(removal.from_test(slopes, rows.raw))
            yield samples, rows

    def _at_all_test_times(self, removal: Removal, train: np.ndarray, test: np.ndarray) -> TestRows:
        """A confound's effect changes with time, so each test time loses its own."""
        held_out = self._test_values[:, test]
        if self._chain.confounds:
            slopes = removal.slopes(self._train_at_test_times[:, train], self._train.columns())
            held_out = removal.from_test(slopes, held_out)
        return TestRows(held_out.reshape(-1, held_out.shape[-1]))

    @cached_property
    def _train_at_test_times(self) -> np.ndarray:
        assert self._test_windows is not None
        if self._test is self._train:
            return self._test_values
        return self._train.load(self._workspace, self._test_windows)

    def _through_signal(self, train: np.ndarray, test: TestRows) -> tuple[np.ndarray, TestRows, list[slice]]:
        """Both sides after the signal's transform, and each subject's columns there."""
        in_fold = SIGNALS[self._chain.signal].in_fold
        assert in_fold is not None
        parts, ends = [], [0]
        for blocks in self._train.blocks():
            parts += [in_fold(train[:, block.columns], test.raw[:, block.columns], block) for block in blocks]
            ends.append(sum(part.shape[1] for part, _ in parts))
        samples, rows = parts[0] if len(parts) == 1 else map(np.hstack, zip(*parts, strict=True))
        return samples, TestRows(rows), [slice(*span) for span in pairwise(ends)]


def _z_scores(
    chain: Chain, features: Features, workspace: Workspace, train: np.ndarray, windows: slice
) -> Iterator[np.ndarray]:
    unwhitened = ChainedFolds(
        replace(chain, whiten=False, components=None), features, features, workspace, windows
    )
    return (fold.train for fold in unwhitened.folds(train, train[:1], exact=True))
