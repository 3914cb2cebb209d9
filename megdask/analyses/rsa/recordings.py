"""From the subjects' trials to their RDMs, one window at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from megdask.analyses.rsa.repetitions import Repetitions
from megdask.analyses.rsa.scaling import Unscaled
from megdask.features.reduce import Reduced
from megdask.numerics.rsa.distances import subset_rdms
from megdask.numerics.rsa.halves import Halves, suits_gram
from megdask.plan.stages import Cost, Workspace

_READ = 2**18  # numbers: small windows are read several at once, as long as they stay in the cache


@dataclass(frozen=True)
class Responses:
    """One subject's reduced trials. `features` is the size of its largest ROI in one window."""

    reduced: Reduced
    scaling: Unscaled
    repetitions: Repetitions
    features: int


@dataclass(frozen=True)
class Recordings:
    """`splits` has equally many splits of each subject's repetitions, or is empty without that ceiling."""

    subjects: tuple[Responses, ...]
    splits: tuple[np.ndarray, ...]
    rois: tuple[str | None, ...]
    distance: str

    @property
    def halves(self) -> int:
        return 2 * len(self.splits[0]) if self.splits else 0

    def rdms(self, workspace: Workspace, roi: int, windows: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Per window, the RDMs (subject, pair), and the half-data RDMs summed over subjects (half, pair).

        The latter are hundreds of times as large as the mean RDM, so they are never stored.
        """
        projections = [subject.scaling.projection(workspace, self.rois[roi]) for subject in self.subjects]
        halves = [
            Halves(subject.repetitions.halved, splits, self.distance)
            for subject, splits in zip(self.subjects, self.splits, strict=False)
        ]
        largest = max(
            subject.reduced.rows * max(subject.features, subject.reduced.channels * subject.reduced.width)
            for subject in self.subjects
        )
        step = 1 + _READ // (largest + self._pairs * self.halves)
        for start in range(windows.start, windows.stop, step):
            count = min(step, windows.stop - start)
            rdms = np.empty((count, len(self.subjects), self._pairs))
            totals = np.zeros((count, self._pairs, self.halves), halves[0].dtype if halves else float)
            for index, subject in enumerate(self.subjects):
                values = projections[index](subject.reduced.load(workspace, slice(start, start + count)))
                slots, members = subject.repetitions.slots, subject.repetitions.members
                for window, trials in enumerate(np.ascontiguousarray(values).reshape(*values.shape[:2], -1)):
                    rdms[window, index] = subset_rdms(trials, slots, members, self.distance).mean(0)
                    if halves:
                        halves[index].add_rdms(trials, totals[window])
            yield from zip(rdms, totals.swapaxes(1, 2), strict=True)

    @property
    def _pairs(self) -> int:
        stimuli = len(self.subjects[0].repetitions.slots)
        return stimuli * (stimuli - 1) // 2

    @property
    def cost(self) -> Cost:
        """Of one window in one ROI."""
        costs = [self._cost(subject) for subject in self.subjects]
        return Cost(sum(cost.seconds for cost in costs), max(cost.memory for cost in costs))

    def _cost(self, subject: Responses) -> Cost:
        stimuli, subsets, repetitions = subject.repetitions.members.shape
        rows, features = stimuli * repetitions, subject.features
        gram = rows**2 if self.splits and suits_gram(stimuli, repetitions) else 0
        means = subsets + (0 if gram else self.halves)
        projected = 0 if subject.scaling.space.sources is None else subject.reduced.channels
        products = features * (
            gram + means * 2 * stimuli * (stimuli + 2 * repetitions) + 4 * rows * projected
        )
        seconds = 1e-4 + 1e-9 * rows * features + 1.5e-11 * products + 2e-9 * self._pairs * (self.halves + 5)
        held = (
            12 * gram + 30 * self._pairs * self.halves + 30 * min(means, 16) * stimuli * (stimuli + features)
        )
        return Cost(seconds, held + 24 * rows * features)
