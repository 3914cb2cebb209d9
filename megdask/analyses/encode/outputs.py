"""What an encoding gives a score: each channel or source, or with `pool` each place or the whole head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from megdask.analyses.encode.scores import Outputs
from megdask.errors import InputError
from megdask.features.all_sources import source_courses, whole_operator
from megdask.features.places import Places, Space
from megdask.features.positions import adjacent_positions, channel_coordinates, merged_sensors
from megdask.features.reader import Features
from megdask.features.signals import SIGNALS
from megdask.plan.axes import axis
from megdask.spec.encode import EncodeSpec
from megdask.study.store import Subject

_NONE = np.empty(0, int)
_ALL_FEATURES = Outputs((np.zeros(1, int),), 1)


@dataclass(frozen=True)
class OutputAxis:
    """Its dimension if it has one, its coordinates, and each subject's outputs.

    Places are `fitted_apart` where their features are no channels, as with covariances.
    """

    dim: str | None
    coords: dict[str, Any]
    by_subject: Sequence[Outputs]
    fitted_apart: Places = Places()  # noqa: RUF009


def find_outputs(
    spec: EncodeSpec, subjects: Sequence[Subject], places: Places, spaces: Mapping[str, Space]
) -> OutputAxis:
    measured = [source_courses(space.sources) if space.sources else space for space in spaces.values()]
    if SIGNALS[spec.signal].matrices:
        return OutputAxis(None, places.coordinates(), [_ALL_FEATURES] * len(subjects), places)
    if spec.pool and not places.names:
        return OutputAxis(None, {}, [_ALL_FEATURES] * len(subjects))
    if spec.pool:
        by_place = [_outputs([space.groups[name] for name in places.names], space) for space in measured]
        return OutputAxis(places.dim, places.coordinates(), by_place)
    if spaces[subjects[0].name].sources:
        return _each_source(subjects, places, measured)
    return _each_channel(subjects, spaces)


def _outputs(members: Sequence[np.ndarray], space: Space) -> Outputs:
    return Outputs(tuple(members), len(space.channels))


def _each_channel(subjects: Sequence[Subject], spaces: Mapping[str, Space]) -> OutputAxis:
    sensors, by_subject = merged_sensors(subjects, spaces), []
    for subject in subjects:
        space = spaces[subject.name]
        positions = subject.channels.index[space.channels].get_indexer(sensors.index)
        by_subject.append(_outputs([np.array([at]) if at >= 0 else _NONE for at in positions], space))
    adjacent, channels_at = adjacent_positions(sensors, subjects), sensors.groupby("position").groups
    neighbours = (
        [other for near in (position, *adjacent[position]) for other in channels_at[near] if other != name]
        for name, position in sensors["position"].items()
    )
    coords = channel_coordinates(sensors) | axis("channel").list_neighbours(neighbours)
    return OutputAxis("channel", coords, by_subject)


def _each_source(subjects: Sequence[Subject], places: Places, measured: Sequence[Space]) -> OutputAxis:
    sizes = [[len(space.groups[region]) for region in places.names] for space in measured]
    surfaces = {subject.cortex and subject.cortex.source_space for subject in subjects}
    if len(surfaces) > 1 or any(other != sizes[0] for other in sizes):
        raise InputError(
            "The subjects have different source spaces, so single sources cannot be matched. Add 'pool: "
            "true' for a score per region, or choose one subject with 'where'."
        )
    rows = [np.concatenate([space.groups[region] for region in places.names]) for space in measured]
    by_subject = [_outputs(list(each[:, None]), space) for each, space in zip(rows, measured, strict=True)]
    names = [
        f"{region} {number}"
        for region, size in zip(places.names, sizes[0], strict=True)
        for number in range(size)
    ]
    coords = {"source": np.array(names), "source_roi": ("source", np.repeat(places.names, sizes[0]))}
    return OutputAxis("source", coords, by_subject)


@dataclass(frozen=True)
class _EverySource:
    """The operator of no place is that of them all."""

    sources: Any

    @property
    def fingerprint(self) -> str:
        return self.sources.fingerprint

    def operator(self, place: str | None) -> np.ndarray:
        return whole_operator(self.sources) if place is None else self.sources.operator(place)


def of_every_place(features: Features) -> Features:
    """Features that can be read without naming a place, since all places share one fit."""
    (reader,) = features.readers
    if reader.space.sources is None:
        return features
    space = replace(reader.space, sources=_EverySource(reader.space.sources))
    return replace(features, readers=(replace(reader, space=space),))
