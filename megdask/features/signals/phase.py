"""The cosine and the sine of each taper's phase. The angle itself jumps at pi."""

import numpy as np

from megdask.features.signals.contract import Signal


def _cosines_and_sines(response: np.ndarray) -> np.ndarray:
    magnitude = np.sqrt(np.einsum("ptsc,ptsc->tsc", response, response, dtype=np.float64))
    # A flat channel has no phase, and gets zeros.
    unit = response / np.maximum(magnitude, np.finfo(np.float32).tiny).astype(np.float32)
    return unit.reshape(-1, *unit.shape[2:])


SIGNAL = Signal(
    described="The features were the cosine and the sine of each trial's phase.",
    wavelets=True,
    bands=True,
    analytic=True,
    rotates=True,
    at_samples=_cosines_and_sines,
)
