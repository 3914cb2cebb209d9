"""What a signal is. Each file beside this one defines one, as `SIGNAL`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from megdask.numerics.models.contract import Model, Shape

SENSOR_UNITS = "sensor units"


class Block(NamedTuple):
    """One subject's features at one frequency: `samples` of each channel, or the matrix made of those.

    Samples come before channels. `types` has a code for each channel's type.
    """

    columns: slice
    samples: int
    types: np.ndarray


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


def _real_part(response: np.ndarray) -> np.ndarray:
    return response[0]


@dataclass(frozen=True)
class Signal:
    """The steps from a trial to its features, in their order. A signal gives those that it needs.

    Attributes
    ----------
    described
        Its sentence in a methods paragraph.
    wavelets, bands, broadband
        Whether it takes a list of frequencies, bands, and none.
    analytic
        Whether a band's response has an imaginary part, the Hilbert transform.
    rotates
        Whether its values turn with the oscillation, so that their mean over a cycle is 0.
    at_samples
        A filter's (part, taper, sample, course) response -> (value, sample, course).
    after_window
        What becomes of a window's means. Trials are averaged after it.
    matrices
        In place of a window's means: (trial, sample, channel) -> (trial, entry) packed matrices.
    in_fold
        Without labels: a block's training and test samples -> theirs after a transform fitted on the former.
    before_model
        With labels: `(model, blocks, components)` -> the model that first fits a transform of unscaled folds.
    components, component_patterns
        That transform's default number of components, and for a block of all samples their patterns:
        `(samples, labels, block, components)` -> (component, channel).
    seconds
        A rough estimate of `in_fold` on one core.
    pattern_units
        Of its activation patterns, where it has any.
    """

    described: str = ""
    wavelets: bool = False
    bands: bool = False
    broadband: bool = False
    analytic: bool = False
    rotates: bool = False
    at_samples: Callable[[np.ndarray], np.ndarray] = _real_part
    after_window: Callable[[np.ndarray], np.ndarray] = _unchanged
    matrices: Callable[[np.ndarray], np.ndarray] | None = None
    in_fold: Callable[[np.ndarray, np.ndarray, Block], tuple[np.ndarray, np.ndarray]] | None = None
    before_model: Callable[[Model, Sequence[Block], int], Model] | None = None
    components: int | None = None
    component_patterns: Callable[[np.ndarray, np.ndarray, Block, int], np.ndarray] | None = None
    seconds: Callable[[Shape], float] | None = None
    pattern_units: str | None = None
