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
_BLOCK_SAMPLES = 24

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
    return _Matrix(by_fft, length)


def _by_fft(filter_: Filter, samples: np.ndarray, courses: np.ndarray) -> np.ndarray:
    response = filter_(courses.astype(np.float64)).take(samples, 2).transpose(1, 2, 0)
    parts = [response.real, response.imag] if np.iscomplexobj(response) else [response]
    return np.array(parts, np.float32)


class _Matrix:
    """A filter's responses to an impulse at each time, in blocks of samples that few times reach.

    It is applied to differences from each course's first value, so that an offset costs float32 no precision.
    """

    def __init__(self, respond: Response, length: int) -> None:
        firsts = range(0, length, _IMPULSES_AT_ONCE)
        impulses = (np.eye(min(_IMPULSES_AT_ONCE, length - first), length, first) for first in firsts)
        matrix = np.concatenate([respond(some) for some in impulses], axis=-1)
        # What is left of a zero is rounding, whose products with teslas would be slow, subnormal numbers.
        matrix[np.abs(matrix) < 1e-12 * np.abs(matrix).max()] = 0
        to_offset, self._shape = respond(np.ones((1, length))), matrix.shape[:-1]
        self._blocks: list[tuple[slice, int, np.ndarray]] = []
        first = length
        for start in reversed(range(0, matrix.shape[2], _BLOCK_SAMPLES)):
            samples = slice(start, start + _BLOCK_SAMPLES)
            reached = np.flatnonzero(matrix[:, :, samples].any((0, 1, 2)))
            first, stop = reached.min(initial=first), reached.max(initial=0) + 1
            weights = np.concatenate([to_offset[:, :, samples], matrix[:, :, samples, first:stop]], axis=-1)
            self._blocks.insert(0, (samples, first, weights))

    def __call__(self, courses: np.ndarray) -> np.ndarray:
        differences = np.empty((courses.shape[1] + 1, len(courses)), np.float32)
        np.subtract(courses.T, courses[:, 0], out=differences[1:])
        response = np.empty((*self._shape, len(courses)), np.float32)
        for samples, first, weights in self._blocks:
            differences[first] = courses[:, 0]  # the time before a block's first, which no later block reads
            np.matmul(weights, differences[first : first + weights.shape[-1]], out=response[:, :, samples])
        return response
