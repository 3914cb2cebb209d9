"""Wavelets and band-pass filters, applied to many time courses at once, and padded as in MNE."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

# One product with a matrix beats an FFT of the whole epoch up to about this many wanted samples.
_MOST_MATRIX_SAMPLES = 1000
_MOST_MATRIX_VALUES = 2e7
_IMPULSES_AT_ONCE = 256

Response = Callable[[np.ndarray], np.ndarray]
"""(course, time) -> float32 (part, taper, sample, course). The parts are the real and any imaginary one."""


class Filter(Protocol):
    """A linear filter of whole epochs. `kernels` is (taper, lag), and centred on the sample that it gives."""

    @property
    def kernels(self) -> np.ndarray: ...

    def __call__(self, courses: np.ndarray) -> np.ndarray:
        """(course, time) -> (course, taper, time)"""


@dataclass(frozen=True)
class Wavelets:
    """The epoch is padded with zeros. Power is the sum of the tapers' squared magnitudes."""

    kernels: np.ndarray

    def __call__(self, courses: np.ndarray) -> np.ndarray:
        return _convolve(courses, self.kernels)


@dataclass(frozen=True)
class BandPass:
    """As `Epochs.filter`, which pads with the edge's value; if `analytic`, then as `Epochs.apply_hilbert`."""

    kernels: np.ndarray
    analytic: bool

    def __call__(self, courses: np.ndarray) -> np.ndarray:
        from scipy.fft import next_fast_len
        from scipy.signal import hilbert

        length = courses.shape[1]
        edge = min(self.kernels.shape[1] // 2, length - 1)
        padded = np.pad(courses, [(0, 0), (edge, edge)], "edge")
        filtered = _convolve(padded, self.kernels)[..., edge : edge + length]
        if not self.analytic:
            return filtered
        return hilbert(filtered, next_fast_len(length, real=True))[..., :length]


def _convolve(courses: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    from scipy.signal import fftconvolve

    start = (kernels.shape[1] - 1) // 2
    return fftconvolve(courses[:, None], kernels[None], axes=2)[..., start : start + courses.shape[1]]


def response_at(filter_: Filter, samples: np.ndarray, length: int, courses: int) -> Response:
    """The quickest way to some samples of the response, for this many courses of this length."""
    by_fft = partial(_by_fft, filter_, samples)
    few_samples = len(samples) <= _MOST_MATRIX_SAMPLES
    small = 2 * len(filter_.kernels) * len(samples) * length <= _MOST_MATRIX_VALUES
    if not (few_samples and small and courses > length):
        return by_fft
    # The responses to an impulse at each time are the filter's matrix.
    firsts = range(0, length, _IMPULSES_AT_ONCE)
    columns = [by_fft(np.eye(min(_IMPULSES_AT_ONCE, length - first), length, first)) for first in firsts]
    matrix = np.concatenate(columns, axis=-1)
    matrix[..., :1] = by_fft(np.ones((1, length)))
    # What is left of a zero is rounding, whose products with teslas would be slow, subnormal numbers.
    matrix[np.abs(matrix) < 1e-12 * np.abs(matrix).max()] = 0
    return partial(_by_matrix, matrix)


def _by_fft(filter_: Filter, samples: np.ndarray, courses: np.ndarray) -> np.ndarray:
    response = filter_(courses.astype(np.float64)).take(samples, 2).transpose(1, 2, 0)
    parts = [response.real, response.imag] if np.iscomplexobj(response) else [response]
    return np.array(parts, np.float32)


def _by_matrix(matrix: np.ndarray, courses: np.ndarray) -> np.ndarray:
    """The first column takes a course's first value as its offset, which then costs float32 no precision."""
    differences = courses - courses[:, :1]
    differences[:, 0] = courses[:, 0]
    return (matrix.reshape(-1, matrix.shape[-1]) @ differences.T).reshape(*matrix.shape[:-1], len(courses))
