"""What a sequence model observes: each word's blocks of features, standardised and joined."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from megdask.analyses.sequence.words import Prepared, Words
from megdask.errors import InputError
from megdask.features.reduce import content_key
from megdask.numerics.sequence.features import fit_scaling
from megdask.plan.stages import Cost, Preparation, Workspace, distinct

MAX_VALUES = 500_000_000


@dataclass(frozen=True)
class Observations:
    """Reads one subject's standardised words. There are at most `features`: constant ones are left out."""

    key: str
    words: int
    features: int

    def load(self, workspace: Workspace) -> np.ndarray:
        """(sentence x word, feature), mapped so that a machine's workers share one copy."""
        return np.asarray(np.memmap(workspace.path(self.key), np.float32, "c")).reshape(self.words, -1)


def standardise(
    features: Sequence[str], train: Prepared, source: Prepared
) -> tuple[Preparation, Observations]:
    """Join the blocks of `source`, each on the scale that it has in `train`."""
    features = sorted(features)
    shapes = [train.words.shape(feature) for feature in features]
    count, length = shapes[0][0] * shapes[0][1], sum(shape[2] * shape[3] for shape in shapes)
    if count * length > MAX_VALUES:
        raise InputError(
            f"{count:,} words of {length:,} features exceed the limit of {MAX_VALUES:,} values per "
            "subject. Choose fewer 'channels' or 'features', or average repetitions by naming 'stimulus'."
        )
    inputs = distinct((*train.inputs, *source.inputs))
    key = content_key(
        "words", features, [part.key for part in inputs], train.words.means.starts, train.words.means.width
    )
    write = partial(_write_observations, features, train.words, source.words)
    cost = Cost(0.005 + 1e-8 * count * length, 6 * count * length)
    preparation = Preparation("standardise", key, write, cost, 4 * count * length, inputs)
    return preparation, Observations(key, count, length)


def _write_observations(
    features: Sequence[str], train: Words, source: Words, workspace: Workspace, path: Path
) -> None:
    def block(words: Words, feature: str) -> np.ndarray:
        return words.load(workspace, feature).reshape(-1, *words.shape(feature)[2:])

    scalings = [fit_scaling(block(train, feature), by_channel=feature == "raw") for feature in features]
    if not any(len(scaling.kept) for scaling in scalings):
        raise InputError(
            "No feature differs between a subject's words. Choose other 'channels' or 'features'."
        )
    with path.open("wb") as file:
        for word in zip(*(block(source, feature) for feature in features), strict=True):
            for scaling, values in zip(scalings, word, strict=True):
                file.write(scaling.apply(values).astype(np.float32).data)
