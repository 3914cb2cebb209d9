"""From the subjects' trials to their RDMs."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Self

import numpy as np

from megdask.analyses.rsa.comparison import RANKING_SECONDS
from megdask.analyses.rsa.passes import PASS_NUMBERS, windows_per_pass
from megdask.analyses.rsa.responses import Load, Responses
from megdask.features.places import Places
from megdask.numerics.pace import paced
from megdask.numerics.rsa.ceilings import RANKED
from megdask.numerics.rsa.distances import subset_rdms
from megdask.numerics.rsa.halves import Halves, split_batches, suits_gram
from megdask.numerics.slices import in_steps
from megdask.plan.stages import Cost, Preparation, Region, Workspace

_READ = 2**18  # numbers: small windows are read several at once, as long as they stay in the cache
_TERM_SHARE = 0.35  # of a full Gram matrix's time, which the products of the terms take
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
            numbers = PASS_NUMBERS if self.subjects[subject].unstored else _READ
            for some in paced(_cut(windows, 1 + numbers // self.subjects[subject].values)):
                found = np.concatenate([self._rdms(subject, trials) for trials in load(some)])
                rdms[subject - subjects.start, some.start - windows.start : some.stop - windows.start] = found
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
        for windows in paced(_cut(cell["time"], self._summed_together)):
            held, streamed = partial(_held_pieces, loaders, windows), partial(_pieces, loaders, windows)
            pieces_of = cache(held) if others and fits else streamed
            count = windows.stop - windows.start
            rdms = np.full((count, len(self.subjects), self._pairs), np.nan)
            totals = self._summed_halves(pieces_of, first, count, rdms) if loaders else rdms[:, :0]
            # Several batches mean one window at a time.
            later = (self._summed_halves(pieces_of, batch, 1)[0] for batch in paced(others))
            for window in paced(range(count)):
                yield rdms[window], chain([totals[window]], later)

    @property
    def _summed_together(self) -> int:
        """Windows. Few stay in the cache, but a pass over recordings has to serve many."""
        largest = max(subject.values for subject in self.subjects)
        numbers = PASS_NUMBERS if self._any_unstored else _READ
        return windows_per_pass(largest, *self._slots, len(self.splits[0]), numbers)

    @property
    def _any_unstored(self) -> bool:
        return any(subject.unstored for subject in self.subjects)

    def _loaders(self, workspace: Workspace, cell: Region) -> dict[int, Load]:
        """Of the cell's subjects who have features there."""
        place, windows = self.places.at(cell), cell["time"].stop - cell["time"].start
        values = max(subject.values if subject.unstored else 0 for subject in self.subjects)
        room = np.empty(min(windows * values, PASS_NUMBERS + values), np.float32)
        return {
            subject: self.subjects[subject].loader(workspace, cell, place, room)
            for subject in range(cell["subject"].start, cell["subject"].stop)
            if place not in self.subjects[subject].lacking
        }

    def _rdms(self, subject: int, trials: np.ndarray) -> np.ndarray:
        repetitions = self.subjects[subject].repetitions
        rdms = subset_rdms(trials, repetitions.slots, repetitions.members, self.distance)
        return rdms[:, 0] if rdms.shape[1] == 1 else rdms.mean(1)

    def _halves(self, subject: int, splits: slice) -> Halves:
        return Halves(self.subjects[subject].repetitions.halved, self.splits[subject], self.distance, splits)

    def _summed_halves(
        self,
        pieces_of: Callable[[int], Iterable[np.ndarray]],
        batch: dict[int, Halves],
        windows: int,
        rdms: np.ndarray | None = None,
    ) -> np.ndarray:
        """(window, half, split, pair). Also fills `rdms`, while each subject's trials are in the cache."""
        anyone = next(iter(batch.values()))
        totals = np.zeros((windows, self._pairs, anyone.halves.shape[1]), anyone.dtype)
        for subject, halves in paced(batch.items()):
            done = 0
            for piece in pieces_of(subject):
                if rdms is not None:
                    rdms[done : done + len(piece), subject] = self._rdms(subject, piece)
                for trials in piece:
                    halves.add_rdms(trials, totals[done])
                    done += 1
        return totals.swapaxes(1, 2).reshape(windows, 2, -1, self._pairs)

    @property
    def _slots(self) -> tuple[int, int]:
        """The number of stimuli, and the fewest repetitions that a subject has room for."""
        return min(subject.repetitions.halved.shape for subject in self.subjects)

    @property
    def _pairs(self) -> int:
        return math.comb(self._slots[0], 2)

    @property
    def task_seconds(self) -> float:
        return sum(subject.task_seconds for subject in self.subjects)

    def cost(self, halves: bool) -> Cost:
        count = 2 * len(self.splits[0]) if halves else 0
        costs = [self._subject_cost(subject, count) for subject in self.subjects]
        seconds, memory = sum(cost.seconds for cost in costs), max(cost.memory for cost in costs)
        memory += 4 * PASS_NUMBERS * self._any_unstored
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
        products = features * (_TERM_SHARE * gram + averaged * 2 * stimuli * (per_mean + 4 * repetitions))
        seconds = 5e-5 + 1.2e-11 * products + self._pairs * (1e-8 * averaged + 1e-9 * halves)
        loading = subject.cost
        return Cost(
            seconds + loading.seconds,
            loading.memory + 12 * gram + 24 * subsets * stimuli * (stimuli + features),
        )


def _pieces(loaders: dict[int, Load], windows: slice, subject: int) -> Iterable[np.ndarray]:
    return loaders[subject](windows)


def _held_pieces(loaders: dict[int, Load], windows: slice, subject: int) -> list[np.ndarray]:
    return list(_pieces(loaders, windows, subject))


def _cut(windows: slice, step: int) -> list[slice]:
    parts = in_steps(windows.stop - windows.start, step)
    return [slice(windows.start + part.start, windows.start + part.stop) for part in parts]
