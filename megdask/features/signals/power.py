"""The logarithm of a window's mean power."""

import numpy as np

from megdask.features.signals.contract import Signal


def _power(response: np.ndarray) -> np.ndarray:
    return np.einsum("ptsc,ptsc->sc", response, response)[None]


def _logarithm(power: np.ndarray) -> np.ndarray:
    """A flat channel has no power. It gets float32's least, and so stays a constant that models ignore."""
    return np.log(np.maximum(power, np.finfo(np.float32).tiny))


SIGNAL = Signal(
    described="The features were the logarithm of each trial's mean power in the window.",
    wavelets=True,
    bands=True,
    analytic=True,
    at_samples=_power,
    after_window=_logarithm,
    pattern_units="log power",
)
