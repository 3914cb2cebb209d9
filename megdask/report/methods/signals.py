"""The sentences that say what was measured, and what was fitted to it in each training fold."""

from collections.abc import Iterator

import xarray as xr

from megdask.errors import counted
from megdask.features.frequencies import Band, frequencies_of
from megdask.features.signals import SIGNALS
from megdask.report.materials import listed
from megdask.spec.decode import DecodeSpec
from megdask.spec.signal import SignalKeys

_TAPERS = {"morlet": "Morlet wavelets", "multitaper": "three Slepian tapers (time-bandwidth product 4)"}


def signal(spec: object, result: xr.Dataset) -> Iterator[str]:
    if not isinstance(spec, SignalKeys):
        return
    if spec.frequencies:
        yield _filters(spec)
    if described := SIGNALS[spec.signal].described:
        yield described
    if spec.join_frequencies:
        yield "All frequencies were features of one model."
    if "near_edge" in result.coords and (near_edge := result.near_edge == 1).any():
        cells = "time-frequency cells" if "frequency" in near_edge.dims else "windows"
        yield f"The padding of the epochs reached {int(near_edge.sum()):,} of {near_edge.size:,} {cells}."


def _filters(spec: SignalKeys) -> str:
    if isinstance(spec.frequencies, list):
        frequencies, cycles = zip(
            *sorted(zip(spec.frequencies, spec.wavelet_cycles, strict=True)), strict=True
        )
        cycles = cycles if len(set(cycles)) > 1 else cycles[:1]
        return (
            f"Whole epochs were convolved with {_TAPERS[spec.taper]} at {_numbers(frequencies)} Hz, of "
            f"{_numbers(cycles)} cycles."
        )
    bands = [band for band in frequencies_of(spec) if isinstance(band, Band)]
    named = listed(f"{band.name} ({band.low:g} to {band.high:g} Hz)" for band in bands)
    hilbert = ", and Hilbert-transformed" * SIGNALS[spec.signal].analytic
    return f"Whole epochs were filtered to {named} with MNE's default zero-phase FIR filter{hilbert}."


def _numbers(values: tuple[float, ...]) -> str:
    return listed(f"{value:.4g}" for value in values)


def confounds_removed(confounds: list[str] | None, permutations: int) -> Iterator[str]:
    if confounds:
        yield (
            f"Each feature was regressed on {listed(confounds)} in the training data, and that fit was "
            "subtracted from the training and the test data."
        )
    if confounds and permutations:
        yield "Where labels were shuffled, they stayed within strata of the confounds."


def chain(spec: DecodeSpec, result: xr.Dataset) -> Iterator[str]:
    """What a decoding fits in each training fold, in its order."""
    filters = SIGNALS[spec.signal].components
    if filters:
        yield f"Each fold kept the best {counted(int(spec.components or filters), 'filter')}."
    yield from confounds_removed(spec.confounds, spec.permutations)
    if result.attrs.get("unscaled_epochs"):
        yield "The model was given unscaled windows, as trials by channels by samples."
        return
    yield "Features were z-scored from the training data alone."
    if spec.whiten:
        yield "They were then whitened by the training data's Ledoit-Wolf covariance, averaged over windows."
    if spec.components and not filters:
        first = f"first {counted(int(spec.components), 'principal component')}"
        enough = f"principal components that explain {100 * spec.components:g}% of the variance"
        yield f"The model saw the training data's {first if spec.components >= 1 else enough}."
