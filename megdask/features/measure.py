"""From the keys of a signal to the preparations that measure it, and to their reader."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from megdask.errors import InputError, counted
from megdask.features.all_sources import source_courses
from megdask.features.frequencies import frequencies_of, long_filter_notes
from megdask.features.places import Space
from megdask.features.reader import Reader
from megdask.features.reduce import reduce_trials
from megdask.features.signals import SIGNALS, signal_named
from megdask.features.spectral import Filtering
from megdask.features.windows import Windows
from megdask.plan.stages import Preparation
from megdask.spec.signal import SignalKeys
from megdask.study.store import Study, Subject

_FEWEST_MATRIX_SAMPLES = 3


def check_signal(
    spec: SignalKeys, study: Study, sides: Sequence[Mapping[str, Windows]], notes: list[str]
) -> None:
    """Refuse a signal that these subjects' windows cannot give."""
    _check_frequencies(spec)
    subjects = [study.subjects[name] for name in sides[0]]
    for subject in subjects:
        for frequency in frequencies_of(spec):
            frequency.check(subject)
    notes += long_filter_notes(spec, subjects)
    notes += _cancelling_notes(spec, subjects[0].sfreq, sides[0][subjects[0].name])
    narrowest = min(windows.width for side in sides for windows in side.values())
    if SIGNALS[spec.signal].matrices and narrowest < _FEWEST_MATRIX_SAMPLES:
        raise InputError(
            f"'signal: {spec.signal}' takes a covariance over a window, which here is "
            f"{counted(narrowest, 'sample')}. Set 'window.width' and 'window.stride', such as 0.5 and 0.1 s."
        )


def _cancelling_notes(spec: SignalKeys, sfreq: float, windows: Windows) -> list[str]:
    """Over half a cycle a rotating value's mean keeps 64% of its size, and over a whole one nothing."""
    if not (SIGNALS[spec.signal].rotates and windows.average):
        return []
    lowest = sfreq / windows.width / 2
    if max(frequency.highest for frequency in frequencies_of(spec)) <= lowest:
        return []
    return [
        f"A window's mean cancels the {spec.signal} above {lowest:.3g} Hz, as it does the voltage. Remove "
        "'window.width', or set 'window.average: false'."
    ]


def _check_frequencies(spec: SignalKeys) -> None:
    signal = signal_named(spec.signal)
    forms = {"a list in Hz, as in [10, 20]": signal.wavelets, "bands, as in {alpha: [8, 13]}": signal.bands}
    accepted = " or ".join(form for form, taken in forms.items() if taken)
    if spec.frequencies is None:
        if not signal.broadband:
            raise InputError(f"'signal: {spec.signal}' needs 'frequencies': {accepted}.")
    elif not accepted:
        raise InputError(
            f"'signal: {spec.signal}' takes no 'frequencies'. Remove them, or choose 'signal: power'."
        )
    elif not (signal.wavelets if isinstance(spec.frequencies, list) else signal.bands):
        raise InputError(f"'signal: {spec.signal}' takes its 'frequencies' as {accepted}.")


def measure(
    spec: SignalKeys, subject: Subject, trials: np.ndarray, rows: np.ndarray, space: Space, windows: Windows
) -> tuple[list[Preparation], Reader]:
    """Measure each trial, and average those that share a row number.

    `trials`, `rows` and `windows.origins` run in step. Read channels through the reader's `space`, which need
    not be the one given.
    """
    if not SIGNALS[spec.signal].matrices:
        return _measure(spec, subject, trials, rows, space, windows)
    apart, unaveraged = np.arange(len(trials)), replace(windows, average=False)
    preparations, reader = _measure(spec, subject, trials, apart, space, unaveraged)
    types = np.unique(subject.channels["type"].iloc[space.channels], return_inverse=True)[1]
    return preparations, replace(reader, reduced=replace(reader.reduced, types=types), trial_rows=rows)


def _measure(
    spec: SignalKeys, subject: Subject, trials: np.ndarray, rows: np.ndarray, space: Space, windows: Windows
) -> tuple[list[Preparation], Reader]:
    if not spec.frequencies:
        preparation, reduced = reduce_trials(subject, trials, rows, space.channels, windows)
        return [preparation], Reader(reduced, space, signal=spec.signal)
    signal = SIGNALS[spec.signal]
    sources = None if signal.matrices else space.sources
    measured = source_courses(sources) if sources else space
    courses = len(measured.channels)
    filtering = partial(Filtering, subject.recording, trials, rows, space.channels, sources, courses, windows)
    filters = [frequency.filter(subject.sfreq, signal.analytic) for frequency in frequencies_of(spec)]
    prepared = [filtering(spec.signal, filter_).prepare(subject.recording_fingerprint) for filter_ in filters]
    preparations = [preparation for preparation, _ in prepared]
    reduced = replace(prepared[0][1], keys=tuple(preparation.key for preparation in preparations))
    return preparations, Reader(reduced, measured, signal=spec.signal)
