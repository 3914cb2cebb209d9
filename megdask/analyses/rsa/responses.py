"""One subject's trials, as the features between which distances are taken."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from megdask.analyses.rsa import scaling
from megdask.analyses.rsa.repetitions import Repetitions, arrange, needs_single_trials
from megdask.errors import InputError
from megdask.features.measure import measure
from megdask.features.places import Places, Space
from megdask.features.reader import Reader
from megdask.features.reduce import reduce_trials
from megdask.features.signals import SIGNALS
from megdask.features.windows import Windows
from megdask.numerics.covariances import TangentSpace
from megdask.numerics.models.contract import Shape
from megdask.plan.cells import frequency_of
from megdask.plan.stages import Cost, Preparation, Region, Workspace
from megdask.spec.rsa import RsaSpec
from megdask.study.store import Subject

Load = Callable[[slice], Iterable[np.ndarray]]
"""Some windows of a cell -> the (trial, feature) values of each."""

_FEWEST_FEATURES = {"correlation": 3, "cosine": 2}


@dataclass(frozen=True)
class Responses:
    """One subject's measured trials.

    Attributes
    ----------
    scalings
        One for each cell of the dimension `frequency`, or just one.
    features
        The size of the largest place, in one window and at one frequency.
    lacking
        The places at which it has no RDM.
    """

    reader: Reader
    scalings: tuple[scaling.Unscaled, ...]
    repetitions: Repetitions
    features: int
    lacking: frozenset[str | None]

    def loader(self, workspace: Workspace, cell: Region, place: str | None) -> Load:
        frequency = frequency_of(cell)
        reader = self.reader.at(frequency)
        if SIGNALS[reader.signal].matrices:
            return partial(_tangent_vectors, reader, workspace, place)
        project = self.scalings[frequency or 0].projection(workspace, place)

        def load(windows: slice) -> np.ndarray:
            values = np.ascontiguousarray(project(reader.reduced.load(workspace, windows)))
            return values.reshape(*values.shape[:2], -1)

        return load

    @property
    def values(self) -> int:
        """How many numbers a window takes while it is loaded."""
        reduced = self.reader.reduced
        return reduced.rows * max(self.features, reduced.channels * reduced.width // len(self.scalings))

    @property
    def cost(self) -> Cost:
        """Of loading one window."""
        rows, channels = self.reader.reduced.rows, self.reader.reduced.channels
        seconds = 2e-5 + 1e-9 * self.values
        if transforming := SIGNALS[self.reader.signal].seconds:
            seconds += transforming(Shape(rows, self.features, rows=0, outputs=1, labellings=1, steps=1))
        if self.reader.space.sources is not None or isinstance(self.scalings[0], scaling.Whitened):
            seconds += 5e-11 * rows * self.features * channels
        return Cost(seconds, 24 * self.values)


def _tangent_vectors(
    reader: Reader, workspace: Workspace, place: str | None, windows: slice
) -> Iterator[np.ndarray]:
    """Each trial's covariance, in the tangent space at the Riemannian mean of all trials in that window."""
    for matrices in reader.load(workspace, windows, place):
        spaces = (
            TangentSpace(matrices[:, band.columns], band.types, band.samples) for band in reader.blocks(place)
        )
        yield np.hstack([space.vectors for space in spaces], dtype=np.float32)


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
    return Responses(reader, tuple(scalings), repetitions, max(sizes.values()), lacking), inputs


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
