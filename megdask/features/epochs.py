"""Features as the (trial, channel, sample) arrays that MNE's and pyRiemann's steps take."""

from dataclasses import replace
from functools import partial

import numpy as np

from megdask.features.reader import Features
from megdask.features.signals.contract import Block
from megdask.numerics.fold import Fold
from megdask.numerics.models.contract import Decide, Model


def on_epochs(model: Model, features: Features) -> Model:
    """Concatenated subjects add channels, and joined frequencies add samples."""
    subjects = [np.hstack([_layout(block) for block in blocks]) for blocks in features.blocks() if blocks]
    return replace(model, decide=partial(_decide, model.decide, np.vstack(subjects)))


def _layout(block: Block) -> np.ndarray:
    """The column of each (channel, sample)."""
    return np.arange(block.columns.start, block.columns.stop).reshape(block.samples, -1).T


def _decide(
    decide: Decide, layout: np.ndarray, fold: Fold, labels: np.ndarray, classes: int, penalties: np.ndarray
) -> np.ndarray:
    return decide(Fold(fold.train.take(layout, 1), fold.test.take(layout, 1)), labels, classes, penalties)
