"""One subject's trials, as the features between which distances are taken."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from megdask.analyses.rsa import scaling
from megdask.analyses.rsa.repetitions import Repetitions
from megdask.features.reader import Reader
from megdask.features.reduce import Reduction
from megdask.features.signals import SIGNALS
from megdask.numerics.covariances import TangentSpace
from megdask.numerics.models.contract import Shape
from megdask.numerics.slices import in_steps
from megdask.plan.cells import frequency_of
from megdask.plan.stages import Cost, Region, Workspace

Load = Callable[[slice], Iterable[np.ndarray]]
"""Some windows of a cell -> their (window, trial, feature) values, in pieces that stay in the cache."""

_PIECE = 2**17  # numbers: of the trials, and of their means and those means' products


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
    unstored
        The reduction that each task carries out for itself, if there is no file for `reader`.
    """

    reader: Reader
    scalings: tuple[scaling.Unscaled, ...]
    repetitions: Repetitions
    features: int
    lacking: frozenset[str | None]
    unstored: Reduction | None = None

    def loader(self, workspace: Workspace, cell: Region, place: str | None, room: np.ndarray) -> Load:
        """An unstored reduction takes `room`, so its pieces last until the next load of any subject."""
        if self.unstored:
            return partial(self._from_recording, self.unstored, room, workspace, place)
        frequency = frequency_of(cell)
        reader = self.reader.at(frequency)
        if SIGNALS[reader.signal].matrices:
            return partial(_tangent_vectors, reader, workspace, place)
        project = self.scalings[frequency or 0].projection(workspace, place)
        return lambda windows: self._pieces(reader.reduced.load(workspace, windows), project)

    def _from_recording(
        self, reduction: Reduction, room: np.ndarray, workspace: Workspace, place: str | None, windows: slice
    ) -> Iterator[np.ndarray]:
        (scale,), (means, variances) = self.scalings, reduction.compute(windows, room)
        if isinstance(scale, scaling.ByType) and variances is not None:
            return self._pieces(means, scale.given(variances, place))
        return self._pieces(means, scale.projection(workspace, place))

    def _pieces(self, windows: np.ndarray, project: scaling.Projection) -> Iterator[np.ndarray]:
        stimuli, subsets, _ = self.repetitions.members.shape
        step = 1 + _PIECE // (self.values + subsets * stimuli * (stimuli + self.features))
        for piece in in_steps(len(windows), step):
            values = np.ascontiguousarray(project(windows[piece]))
            yield values.reshape(*values.shape[:2], -1)

    @property
    def values(self) -> int:
        """How many numbers a window takes while it is loaded."""
        reduced = self.reader.reduced
        return reduced.rows * max(self.features, reduced.channels * reduced.width // len(self.scalings))

    @property
    def task_seconds(self) -> float:
        """What each task pays, however few its windows: another machine reads and checks whole chunks."""
        return 4e-9 * math.prod(self.unstored.recording.shape) if self.unstored else 0.0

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
        yield np.hstack([space.vectors for space in spaces], dtype=np.float32)[None]
