"""Plan how one subject's chosen trials are measured and scaled."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from megdask.analyses.rsa import scaling
from megdask.analyses.rsa.passes import worth_storing
from megdask.analyses.rsa.repetitions import arrange, needs_single_trials
from megdask.analyses.rsa.responses import Responses
from megdask.errors import InputError
from megdask.features.measure import measure
from megdask.features.places import Places, Space
from megdask.features.reader import Reader
from megdask.features.reduce import Reduction, reduce_trials
from megdask.features.windows import Windows
from megdask.plan.stages import Preparation
from megdask.spec.rsa import RsaSpec
from megdask.study.store import Subject

_FEWEST_FEATURES = {"correlation": 3, "cosine": 2}


@dataclass(frozen=True)
class Chosen:
    """One subject's part. `stimuli` has each trial's, and `stop` is the sample after the last chosen."""

    subject: Subject
    trials: np.ndarray
    stimuli: np.ndarray
    windows: Windows
    stop: int
    space: Space

    @property
    def types(self) -> np.ndarray:
        """A number for each channel's type."""
        return pd.factorize(self.subject.channels["type"].iloc[self.space.channels])[0]


def prepare_responses(spec: RsaSpec, chosen: Chosen, places: Places) -> tuple[Responses, list[Preparation]]:
    single = needs_single_trials(spec, chosen.stimuli)
    rows = np.arange(len(chosen.trials)) if single else chosen.stimuli
    stimuli = chosen.stimuli if single else np.unique(chosen.stimuli)
    scalings: list[scaling.Unscaled]
    if _scales_amplitude(spec, chosen):
        inputs, reader, scalings = _scaled_amplitude(chosen, rows, places)
    else:
        inputs, reader = measure(spec, chosen.subject, chosen.trials, rows, chosen.space, chosen.windows)
        scalings = _scalings(spec, chosen, reader, stimuli, inputs)
    one_cell = reader.at(None if len(scalings) == 1 else 0)
    sizes = {place: one_cell.size(place) for place in places.names or [None]}
    repetitions, lacking = arrange(spec, chosen.subject.name, stimuli), _lacking(spec, chosen.subject, sizes)
    responses = Responses(reader, tuple(scalings), repetitions, max(sizes.values()), lacking)
    if len(sizes) > 1 or worth_storing(spec, responses, math.prod(chosen.subject.recording.shape)):
        return responses, inputs
    others = [preparation for preparation in inputs if preparation.key != reader.reduced.key]
    return replace(responses, unstored=_reduction(chosen, rows, scalings[0])), others


def _reduction(chosen: Chosen, rows: np.ndarray, scale: scaling.Unscaled) -> Reduction:
    measure_until = chosen.stop if isinstance(scale, scaling.ByType) else None
    recording, channels = chosen.subject.recording, chosen.space.channels
    return Reduction(recording, chosen.trials, rows, channels, chosen.windows, measure_until)


def _scales_amplitude(spec: RsaSpec, chosen: Chosen) -> bool:
    """An angle does not change when all its features are divided by one number."""
    angles_only = spec.distance in ("correlation", "cosine") and not spec.partial
    one_type = chosen.space.sources is not None or not chosen.types.any()
    return spec.signal == "amplitude" and spec.scale == "channel_type" and not (angles_only and one_type)


def _scaled_amplitude(
    chosen: Chosen, rows: np.ndarray, places: Places
) -> tuple[list[Preparation], Reader, list[scaling.Unscaled]]:
    """The scale is that of the raw samples, which only the recording has."""
    subject, space, windows = chosen.subject, chosen.space, chosen.windows
    measure_until = None if space.sources else chosen.stop
    reduction, reduced = reduce_trials(subject, chosen.trials, rows, space.channels, windows, measure_until)
    if not space.sources:
        return [reduction], Reader(reduced, space), [scaling.ByType(space, reduced, chosen.types)]
    span = windows.origins + windows.starts[0], chosen.stop - int(windows.starts[0])
    variance = scaling.source_variance(subject.recording, chosen.trials, *span, space, places.names)
    return [reduction, variance], Reader(reduced, space), [scaling.BySources(space, variance.key)]


def _scalings(
    spec: RsaSpec, chosen: Chosen, reader: Reader, stimuli: np.ndarray, inputs: list[Preparation]
) -> list[scaling.Unscaled]:
    """Adds what they read to `inputs`, which has the reduction of each frequency."""
    apart = spec.frequencies and not spec.join_frequencies
    cells = [reader.reduced.at(index) for index in range(len(inputs))] if apart else [reader.reduced]
    scalings = [scaling.Unscaled(reader.space)] * len(cells)
    if spec.scale == "whiten":
        reductions = {reduction.key: reduction for reduction in inputs}
        noises = [
            scaling.noise_covariance([reductions[key] for key in cell.keys], cell, stimuli) for cell in cells
        ]
        scalings = [scaling.Whitened(reader.space, noise.key) for noise in noises]
        inputs += noises
    if spec.signal != "power" or spec.scale == "none":
        return scalings
    types = np.zeros(reader.reduced.channels, int) if chosen.space.sources else chosen.types
    return [scaling.Levelled(reader.space, then, types) for then in scalings]


def _lacking(spec: RsaSpec, subject: Subject, sizes: dict[str | None, int]) -> frozenset[str | None]:
    """The places with too few features for the distance. Only some centres of a searchlight may be such."""
    lacking = [place for place, size in sizes.items() if size < _FEWEST_FEATURES.get(spec.distance, 1)]
    if lacking and (not spec.searchlight or len(lacking) == len(sizes)):
        roi = f" in the ROI {lacking[0]!r}" if lacking[0] else ""
        raise InputError(
            f"Subject {subject.name!r} has too few features{' at every centre' if spec.searchlight else roi} "
            f"({sizes[lacking[0]]}) for a {spec.distance} distance. Use more channels, or "
            "'distance: euclidean'."
        )
    return frozenset(lacking)
