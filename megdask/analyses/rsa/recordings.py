"""From the subjects' trials to their RDMs."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from typing import Self

import numpy as np

from megdask.analyses.rsa.comparison import RANKING_SECONDS
from megdask.analyses.rsa.responses import Load, Responses
from megdask.features.places import Places
from megdask.numerics.pace import paced
from megdask.numerics.rsa.ceilings import RANKED
from megdask.numerics.rsa.distances import subset_rdms
from megdask.numerics.rsa.halves import Halves, split_batches, suits_gram
from megdask.plan.stages import Cost, Preparation, Region, Workspace

_READ = 2**18  # numbers: small windows are read several at once, as long as they stay in the cache
_HELD = 2**25  # numbers: so many of a window's trials are kept from one batch of halves to the next


@dataclass(frozen=True)
class Recordings:
    """A `Source`. `splits` has equally many splits of each subject's repetitions, for the ceiling."""

    subjects: tuple[Responses, ...]
    splits: tuple[np.ndarray, ...]
    places: Places
    distance: str
    inputs: tuple[Preparation, ...]

    def linear(self) -> Self:
        return self if self.distance == "crossnobis" else replace(self, distance="sqeuclidean")

    def rdms(self, workspace: Workspace, cell: Region) -> np.ndarray:
        subjects, windows = cell["subject"], cell["time"]
        rdms = np.full((subjects.stop - subjects.start, windows.stop - windows.start, self._pairs), np.nan)
        for subject, load in self._loaders(workspace, cell).items():
            step = 1 + _READ // self.subjects[subject].values
            for start in paced(range(windows.start, windows.stop, step)):
                for window, trials in enumerate(load(slice(start, min(start + step, windows.stop))), start):
                    rdms[subject - subjects.start, window - windows.start] = self._rdm(subject, trials)
        return rdms

    def with_halves(
        self, workspace: Workspace, cell: Region
    ) -> Iterator[tuple[np.ndarray, Iterable[np.ndarray]]]:
        """The half-data RDMs are sums over subjects. There are hundreds, so they are never stored."""
        loaders = self._loaders(workspace, cell)
        first, *others = (
            {subject: self._halves(subject, splits) for subject in loaders}
            for splits in split_batches(*self._slots, len(self.splits[0]))
        )
        fits = sum(subject.values for subject in self.subjects) <= _HELD
        for window in paced(range(cell["time"].start, cell["time"].stop)):
            trials_of = lru_cache(len(loaders) if others and fits else 0)(
                partial(_one_window, loaders, window)
            )
            rdms = np.full((len(self.subjects), self._pairs), np.nan)
            halves = self._summed_halves(trials_of, first, rdms) if loaders else rdms[:0]
            yield rdms, chain([halves], map(partial(self._summed_halves, trials_of), paced(others)))

    def _loaders(self, workspace: Workspace, cell: Region) -> dict[int, Load]:
        """Of the cell's subjects who have features there."""
        place = self.places.at(cell)
        return {
            subject: self.subjects[subject].loader(workspace, cell, place)
            for subject in range(cell["subject"].start, cell["subject"].stop)
            if place not in self.subjects[subject].lacking
        }

    def _rdm(self, subject: int, trials: np.ndarray) -> np.ndarray:
        repetitions = self.subjects[subject].repetitions
        return subset_rdms(trials, repetitions.slots, repetitions.members, self.distance).mean(0)

    def _halves(self, subject: int, splits: slice) -> Halves:
        return Halves(self.subjects[subject].repetitions.halved, self.splits[subject], self.distance, splits)

    def _summed_halves(
        self, trials_of: Callable[[int], np.ndarray], batch: dict[int, Halves], rdms: np.ndarray | None = None
    ) -> np.ndarray:
        """Also fills `rdms`, while each subject's trials are in the cache."""
        anyone = next(iter(batch.values()))
        total = np.zeros((self._pairs, anyone.halves.shape[1]), anyone.dtype)
        for subject, halves in batch.items():
            trials = trials_of(subject)
            halves.add_rdms(trials, total)
            if rdms is not None:
                rdms[subject] = self._rdm(subject, trials)
        return total.T.reshape(2, -1, self._pairs)

    @property
    def _slots(self) -> tuple[int, int]:
        """The number of stimuli, and the fewest repetitions that a subject has room for."""
        return min(subject.repetitions.halved.shape for subject in self.subjects)

    @property
    def _pairs(self) -> int:
        return math.comb(self._slots[0], 2)

    def cost(self, halves: bool) -> Cost:
        count = 2 * len(self.splits[0]) if halves else 0
        costs = [self._subject_cost(subject, count) for subject in self.subjects]
        seconds, memory = sum(cost.seconds for cost in costs), max(cost.memory for cost in costs)
        if not halves:
            return Cost(seconds, memory)
        batch = split_batches(*self._slots, count // 2)[0]
        ranked = min(count * self._pairs, RANKED + 2 * self._pairs)
        held = min(sum(subject.values for subject in self.subjects), _HELD)
        memory += 24 * (batch.stop - batch.start) * self._pairs + 48 * ranked + 4 * held
        return Cost(seconds + RANKING_SECONDS * count * self._pairs, memory)

    def _subject_cost(self, subject: Responses, halves: int) -> Cost:
        stimuli, subsets, repetitions = subject.repetitions.members.shape
        rows, features = stimuli * repetitions, subject.features
        gram = rows**2 if halves and suits_gram(stimuli, repetitions, halves // 2) else 0
        averaged = subsets + (0 if gram else halves)
        per_mean = stimuli * (repetitions if self.distance == "crossnobis" else 1)
        products = features * (gram + averaged * 2 * stimuli * (per_mean + 4 * repetitions))
        seconds = 5e-5 + 1.2e-11 * products + self._pairs * (1e-8 * averaged + 1e-9 * halves)
        loading = subject.cost
        return Cost(
            seconds + loading.seconds,
            loading.memory + 12 * gram + 24 * subsets * stimuli * (stimuli + features),
        )


def _one_window(loaders: dict[int, Load], window: int, subject: int) -> np.ndarray:
    (trials,) = loaders[subject](slice(window, window + 1))
    return trials
