"""Features that mean the same in all subjects, so that one's rows can follow another's."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from megdask.errors import InputError, counted, listing
from megdask.features.places import Places, Space
from megdask.features.reader import Features
from megdask.features.spaces import select_features
from megdask.numerics.projections import inverse_root
from megdask.plan.stages import Workspace
from megdask.spec.analysis import AnalysisSpec
from megdask.study.handles import Recording
from megdask.study.store import Subject, digest

_RANK = 1e-10  # of the largest variance: what float32 leaves of a direction that a reference or SSS removed


@dataclass(frozen=True)
class StackedFeatures(Features):
    """The readers' rows follow each other, and all have the first one's columns."""

    @property
    def size(self) -> int:
        return self.readers[0].size(self.place)

    def columns(self) -> list[slice]:
        return [slice(0, self.size)]

    def blocks(self) -> list[list]:
        return [self.readers[0].blocks(self.place)]

    def confounds(self) -> list[np.ndarray]:
        parts = [reader.confounds for reader in self.readers if reader.confounds is not None]
        return [np.vstack(parts)[self.rows]] if parts else []

    def load(self, workspace: Workspace, windows: slice) -> np.ndarray:
        values, start = np.empty((windows.stop - windows.start, len(self.rows), self.size), self.dtype), 0
        for reader in self.readers:
            part = reader.load(workspace, windows, self.place)
            first, last = np.searchsorted(self.rows, [start, start + part.shape[1]])
            values[:, first:last] = (
                part if last - first == part.shape[1] else part[:, self.rows[first:last] - start]
            )
            start += part.shape[1]
        return values


def shared_features(
    spec: AnalysisSpec, subjects: Sequence[Subject], notes: list[str]
) -> tuple[Places, dict[str, Space]]:
    """As `select_features`, on the channels that all have, in the first subject's order."""
    places, spaces = select_features(spec, subjects)
    if any(space.sources for space in spaces.values()):
        _check_sources(places, spaces)
        return places, spaces
    read = [set(subject.channels.index[spaces[subject.name].channels]) for subject in subjects]
    if lacking := sorted(set.union(*read) - set.intersection(*read)):
        notes.append(f"Channels that some subject lacks or has marked bad are left out: {listing(lacking)}.")
        places, spaces = select_features(spec.model_copy(update={"channels": _common(read)}), subjects)
    first = spaces[subjects[0].name]
    names = subjects[0].channels.index[first.channels]
    return places, {
        each.name: replace(first, channels=each.channels.index.get_indexer(names)) for each in subjects
    }


def _common(channels: Sequence[set[str]]) -> list[str]:
    if not (common := sorted(set.intersection(*channels))):
        raise InputError(
            "'subjects: across' matches channels by name, but no good channel is in all subjects. Give them "
            "the same names, or leave subjects out with 'where'."
        )
    return common


def _check_sources(places: Places, spaces: Mapping[str, Space]) -> None:
    (first, space), *others = spaces.items()
    for name, other in others:
        if differing := [place for place in places.names if other.size(place) != space.size(place)]:
            raise InputError(
                f"'subjects: across' needs one source space, but subjects {first!r} and {name!r} have other "
                f"sources in {listing(differing, 3)}. Attach operators that are morphed to one template."
            )


def check_no_copies(subjects: Sequence[Subject], trials: Mapping[str, np.ndarray]) -> None:
    """A held-out subject's trials must not be among the training trials under another name."""
    owners: dict[int, str] = {}
    for subject in subjects:
        digests = subject.trial_digests[trials[subject.name]].tolist()
        if copied := [owners[each] for each in digests if each in owners]:
            raise InputError(
                f"Subject {subject.name!r} has exact copies of {counted(len(copied), 'trial')} of subject "
                f"{copied[0]!r}, so a model would be tested on what it was trained on. Leave one out, "
                f"as in 'where: {{subject: {{not: {subject.name!r}}}}}'."
            )
        owners |= dict.fromkeys(digests, subject.name)


@dataclass(frozen=True)
class _Recentred(Recording):
    """Reads `channels` times the inverse square root of their mean covariance in `trials`."""

    trials: tuple[int, ...] = ()
    channels: tuple[int, ...] = ()
    types: tuple[str, ...] = ()

    def read(self, trials: slice = slice(None), times: slice = slice(None)) -> np.ndarray:
        values, channels = np.array(super().read(trials, times)), list(self.channels)
        values[:, channels] = _recentring(self) @ values[:, channels]
        return values


@lru_cache(maxsize=16)
def _recentring(recording: _Recentred) -> np.ndarray:
    """Channel types are first put on one scale, without which the rank could not be told."""
    channels, types = list(recording.channels), np.unique(recording.types, return_inverse=True)[1]
    covariance = np.zeros((len(channels),) * 2)
    for trial in recording.trials:
        values = Recording.read(recording, slice(trial, trial + 1))[0, channels].astype(float)
        values -= values.mean(1, keepdims=True)
        covariance += values @ values.T / (values.shape[1] * len(recording.trials))
    variances = (np.bincount(types, covariance.diagonal()) / np.bincount(types))[types]
    scale = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    return inverse_root(covariance * np.outer(scale, scale), _RANK) * scale


def recentred(
    spec: AnalysisSpec, subjects: Sequence[Subject], trials: Mapping[str, np.ndarray]
) -> dict[str, Subject]:
    """The subjects as they read after `recentre`, which spans all shared channels whatever the places."""
    everywhere = spec.model_copy(update={"rois": None, "searchlight": None})
    spaces, found = shared_features(everywhere, subjects, [])[1], {}
    for subject in subjects:
        if len(subject.times) < 2:
            raise InputError(
                "'recentre' takes each trial's covariance, but epochs have one sample. Remove it."
            )
        channels, chosen = spaces[subject.name].channels, trials[subject.name]
        found[subject.name] = changed = copy.copy(subject)
        changed.recording = _Recentred(
            **vars(subject.recording),
            trials=tuple(chosen.tolist()),
            channels=tuple(channels.tolist()),
            types=tuple(subject.channels["type"].iloc[channels]),
        )
        changed.recording_fingerprint = digest(
            subject.recording_fingerprint, chosen, channels, changed.recording.types
        )
    return found
