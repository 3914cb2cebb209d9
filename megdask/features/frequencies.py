"""The wavelets or bands of an analysis: their filters, their coordinates, and where the padding reaches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from megdask.errors import InputError
from megdask.features.windows import Windows
from megdask.numerics.filters import BandPass, Filter, Wavelets
from megdask.spec.signal import SignalKeys
from megdask.study.store import Study, Subject

_MORLET_SPAN = 10 / (2 * math.pi)  # MNE's wavelet spans ten standard deviations: this many times its cycles
_FEWEST_TAPER_SAMPLES = 5  # under twice the time-bandwidth product there are no tapers
_LOWEST_EDGE = 0.01  # Hz; the filter of a lower one takes over five minutes of samples


@dataclass(frozen=True)
class Wavelet:
    frequency: float
    cycles: float
    taper: str

    def filter(self, sfreq: float, analytic: bool) -> Filter:
        """As MNE's `tfr_array_morlet` or `tfr_array_multitaper`."""
        design = _morlet if self.taper == "morlet" else _multitaper
        return design(sfreq, self.frequency, self.cycles)

    @property
    def highest(self) -> float:
        return self.frequency

    @property
    def seconds(self) -> float:
        return self.cycles / self.frequency * (_MORLET_SPAN if self.taper == "morlet" else 1)

    def length(self, sfreq: float) -> int:
        """In samples, without making a wavelet that may be absurdly long."""
        samples = self.seconds * sfreq
        return 2 * math.ceil(samples / 2) - 1 if self.taper == "morlet" else math.ceil(samples - 1e-9)

    def check(self, subject: Subject) -> None:
        _check_nyquist(self.frequency, subject)
        length = self.length(subject.sfreq)
        if length > len(subject.times):
            raise self._too_long(subject)
        if self.taper == "multitaper" and length < _FEWEST_TAPER_SAMPLES:
            raise InputError(
                f"At {self.frequency:g} Hz, {self.cycles:g} cycles are under {_FEWEST_TAPER_SAMPLES} samples "
                f"of subject {subject.name!r}, too few for 'taper: multitaper'. Give more 'cycles'."
            )

    def _too_long(self, subject: Subject) -> InputError:
        epoch = (len(subject.times) - 1) / subject.sfreq
        excess = self.seconds / epoch
        lowest = math.ceil(100 * self.frequency * excess) / 100
        most = math.floor(100 * self.cycles / excess) / 100
        return InputError(
            f"The wavelet of {self.frequency:g} Hz and {self.cycles:g} cycles lasts {self.seconds:.3g} s, "
            f"longer than the epoch of subject {subject.name!r} ({epoch:.3g} s). "
            f"With 'cycles: {self.cycles:g}' the lowest frequency that fits is {lowest:g} Hz; "
            f"{self.frequency:g} Hz fits with 'cycles: {most:g}'. Or ingest longer epochs."
        )


@dataclass(frozen=True)
class Band:
    name: str
    low: float
    high: float

    @property
    def highest(self) -> float:
        return self.high

    def filter(self, sfreq: float, analytic: bool) -> Filter:
        """MNE's default filter. A band from 0 Hz is a low-pass."""
        return BandPass(_band_pass(sfreq, self.low, self.high), analytic)

    def check(self, subject: Subject) -> None:
        _check_nyquist(self.high, subject)
        if (self.low or self.high) < _LOWEST_EDGE:
            raise InputError(
                f"The band {self.name!r} has an edge under {_LOWEST_EDGE} Hz. Raise it, or start at 0."
            )


def frequencies_of(spec: SignalKeys) -> list[Wavelet] | list[Band]:
    """From low to high, so that neighbours in a cluster are neighbours in frequency."""
    if isinstance(spec.frequencies, list):
        pairs = sorted(zip(spec.frequencies, spec.wavelet_cycles, strict=True))
        return [Wavelet(frequency, cycles, spec.taper) for frequency, cycles in pairs]
    bands = [Band(name, *edges) for name, edges in (spec.frequencies or {}).items()]
    return sorted(bands, key=lambda band: (band.low, band.high, band.name))


def frequency_coordinates(spec: SignalKeys) -> dict[str, Any]:
    """The dimension `frequency`, unless there are no frequencies or they are joined."""
    if not spec.frequencies or spec.join_frequencies:
        return {}
    if isinstance(spec.frequencies, list):
        return {"frequency": ("frequency", np.sort(spec.frequencies), {"units": "Hz"})}
    bands = [band for band in frequencies_of(spec) if isinstance(band, Band)]
    return {
        "frequency": np.array([band.name for band in bands]),
        "frequency_low": ("frequency", np.array([band.low for band in bands]), {"units": "Hz"}),
        "frequency_high": ("frequency", np.array([band.high for band in bands]), {"units": "Hz"}),
    }


def edge_coordinates(
    spec: SignalKeys, study: Study, sides: Sequence[Mapping[str, Windows]], generalize: bool = False
) -> dict[str, Any]:
    """`near_edge`: the windows that the padding reaches, in any trial of any subject.

    `sides` has each subject's windows, and then those of a test side. With `generalize`, the test times have
    `test_near_edge`.
    """
    if not spec.frequencies:
        return {}
    reached = [_near_edge(spec, study, windows) for windows in sides]
    dims: tuple[str, ...] = ("frequency",)
    if spec.join_frequencies:
        reached, dims = [side.max(axis=0) for side in reached], ()
    if generalize:
        return {
            "near_edge": ((*dims, "time"), reached[0]),
            "test_near_edge": ((*dims, "test_time"), reached[-1]),
        }
    return {"near_edge": ((*dims, "time"), reached[0] | reached[-1])}


def _near_edge(spec: SignalKeys, study: Study, windows: Mapping[str, Windows]) -> np.ndarray:
    """(frequency, window)"""
    reached = []
    for name, placed in windows.items():
        subject = study.subjects[name]
        filters = [frequency.filter(subject.sfreq, False) for frequency in frequencies_of(spec)]
        lengths = np.array([filter_.kernels.shape[1] for filter_ in filters])[:, None]
        before = placed.origins.min() + placed.starts
        after = len(subject.times) - (placed.origins.max() + placed.starts + placed.width)
        reached.append((before < lengths // 2) | (after < (lengths - 1) // 2))
    return np.any(reached, axis=0)


def long_filter_notes(spec: SignalKeys, subjects: Sequence[Subject]) -> list[str]:
    """MNE also applies a band's filter that is longer than the epoch, with a warning."""
    notes = {}
    for subject in subjects:
        for band in frequencies_of(spec):
            length = band.filter(subject.sfreq, False).kernels.shape[1]
            if isinstance(band, Band) and length > len(subject.times):
                notes[band.name] = (
                    f"The filter of the band {band.name!r} lasts {length / subject.sfreq:.3g} s, longer than "
                    "the epoch, so the padding reaches every window."
                )
    return list(notes.values())


def _check_nyquist(frequency: float, subject: Subject) -> None:
    if frequency >= subject.sfreq / 2:
        raise InputError(
            f"{frequency:g} Hz is not below the Nyquist frequency of subject {subject.name!r}, "
            f"{subject.sfreq / 2:g} Hz: half the sampling rate. Lower 'frequencies'."
        )


@lru_cache(maxsize=1024)
def _morlet(sfreq: float, frequency: float, cycles: float) -> Wavelets:
    from mne.time_frequency import morlet

    return Wavelets(morlet(sfreq, frequency, cycles, zero_mean=True)[None])


@lru_cache(maxsize=1024)
def _multitaper(sfreq: float, frequency: float, cycles: float) -> Wavelets:
    """MNE gives out these wavelets only as a response, so they are taken from that to an impulse."""
    from mne.time_frequency import tfr_array_multitaper

    length = len(np.arange(0, cycles / frequency, 1 / sfreq))
    impulse = np.eye(1, length, (length - 1) // 2)[None]
    responses, weights = tfr_array_multitaper(
        impulse, float(sfreq), [frequency], float(cycles), return_weights=True, verbose="warning"
    )
    return Wavelets(responses[0, 0, :, 0] * weights * np.sqrt(2 / np.sum(weights**2)))


@lru_cache(maxsize=1024)
def _band_pass(sfreq: float, low: float, high: float) -> np.ndarray:
    from mne.filter import create_filter

    return create_filter(None, sfreq, low or None, high, verbose="warning")[None]
