"""A searchlight's centres, and what each of them takes in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing
from megdask.features.places import Places, Space
from megdask.features.positions import XYZ, adjacent_positions, distances, merged_sensors, sensor_table
from megdask.plan.axes import axis
from megdask.spec.analysis import Searchlight
from megdask.study.cortex import StoredCortex, edge_lengths
from megdask.study.store import Subject

_CENTRE = axis("centre")
_DISTANCES = 2**23  # in memory at once
_FIRST_REACH = 0.01  # metres along the cortex in which the nearest sources are sought first


def over_sensors(
    searchlight: Searchlight, subjects: Sequence[Subject], spaces: Mapping[str, Space]
) -> tuple[Places, dict[str, Space]]:
    """A centre for each position at which some subject has a good channel of `spaces`."""
    tables = {subject.name: _placed(subject, spaces[subject.name]) for subject in subjects}
    sensors = merged_sensors(subjects, spaces)
    centres = sensors.drop_duplicates("position")
    names, nothing = tuple(centres["position"]), np.empty(0, int)
    grouped, lacking = {}, []
    for subject, table in tables.items():
        groups = _sensor_groups(searchlight, table.assign(position=sensors["position"]))
        at_centres = {name: groups.get(name, nothing) for name in names}
        grouped[subject] = replace(spaces[subject], groups=at_centres)
        if len(groups) < len(names):
            lacking.append(f"{subject}: {len(names) - len(groups)}")
    coords = _coordinates(centres[XYZ].to_numpy(), {"type": centres["type"].tolist()})
    coords |= _CENTRE.list_neighbours(map(adjacent_positions(sensors, subjects).__getitem__, names))
    note = f"A subject adds nothing at a centre where it has no good channel ({', '.join(lacking)})."
    return Places(_CENTRE.name, names, coords, (note,) if lacking else ()), grouped


def _placed(subject: Subject, space: Space) -> pd.DataFrame:
    table = sensor_table(subject, space.channels)
    if (unplaced := table[XYZ].isna().any(axis=1)).any():
        raise InputError(
            f"A searchlight needs positions, which subject {subject.name!r} lacks for "
            f"{listing(table.index[unplaced], 5)}. Give a montage (`megdask update STUDY --montage NAME`), "
            "or leave these out of 'channels'."
        )
    return table


def _sensor_groups(searchlight: Searchlight, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each of one subject's positions, with the rows of the channels that it takes in."""
    position_of_channel, names = pd.factorize(table["position"])
    apart = distances(table.drop_duplicates("position"))
    if (searchlight.neighbours or 0) > len(names):
        raise _too_many_neighbours(len(names), "sensor position")
    inside = [_nearest(searchlight, row) for row in apart]
    _check_radius(searchlight, inside, len(names), "sensor position", apart[apart > 0])
    return {
        name: np.flatnonzero(np.isin(position_of_channel, positions))
        for name, positions in zip(names, inside, strict=True)
    }


def _nearest(searchlight: Searchlight, apart: np.ndarray) -> np.ndarray:
    """Which of the things at these distances a centre takes in."""
    if searchlight.radius is not None:
        return np.flatnonzero(apart < searchlight.radius)
    reached = np.flatnonzero(np.isfinite(apart))
    return np.sort(reached[np.argsort(apart[reached], kind="stable")[: searchlight.neighbours]])


def _too_many_neighbours(count: int, noun: str) -> InputError:
    return InputError(f"searchlight.neighbours exceeds the {counted(count, noun)} that there are. Lower it.")


def _check_radius(
    searchlight: Searchlight, inside: Sequence[np.ndarray], count: int, noun: str, apart: np.ndarray
) -> None:
    sizes = set(map(len, inside))
    if searchlight.radius is not None and sizes in ({1}, {count}):
        taken = "only its centre" if sizes == {1} else f"every {noun}"
        span = f", and these lie {apart.min():.3g} to {apart.max():.3g} m apart" if apart.size else ""
        raise InputError(
            f"A searchlight.radius of {searchlight.radius:g} takes in {taken}. It is in metres (4 cm is "
            f"0.04){span}."
        )


def _coordinates(points: np.ndarray, others: Mapping[str, Sequence]) -> dict[str, tuple]:
    columns = {**dict(zip(XYZ, points.T, strict=True)), **others}
    return {f"centre_{name}": (_CENTRE.name, np.array(values)) for name, values in columns.items()}


@dataclass(frozen=True)
class Patches:
    """The operators of a searchlight over sources. `members` has each centre's sources."""

    cortex: StoredCortex
    members: Mapping[str, np.ndarray]

    @property
    def fingerprint(self) -> str:
        return self.cortex.fingerprint

    def operator(self, centre: str) -> np.ndarray:
        kernel = self.cortex.read("kernel")
        return kernel[self.members[centre]].reshape(-1, kernel.shape[-1])


def over_sources(
    searchlight: Searchlight, subjects: Sequence[Subject], spaces: Mapping[str, Space]
) -> tuple[Places, dict[str, Space]]:
    """A centre for each source. `spaces` have the channels of each subject's operator."""
    stored = _one_source_space(subjects)
    first = stored[subjects[0].name]
    cortex = first.load()
    names = cortex.names
    members = dict(zip(names, _source_groups(searchlight, first), strict=True))
    neighbours: list[list[str]] = [[] for _ in names]
    for one, other in cortex.links.tolist():
        neighbours[one].append(names[other])
        neighbours[other].append(names[one])
    coords = _coordinates(cortex.points[cortex.point], {"hemisphere": cortex.hemisphere.tolist()})
    left = int(cortex.point[-1] - cortex.vertex[-1])
    sizes = {"lh_size": left, "rh_size": len(cortex.points) - left}  # tell a figure which surface fits
    coords |= {"centre_vertex": (_CENTRE.name, cortex.vertex, sizes)} | _CENTRE.list_neighbours(neighbours)
    patched = {name: replace(space, sources=Patches(stored[name], members)) for name, space in spaces.items()}
    return Places(_CENTRE.name, tuple(names), coords), patched


def _one_source_space(subjects: Sequence[Subject]) -> dict[str, StoredCortex]:
    stored: dict[str, StoredCortex] = {}
    for subject in subjects:
        if subject.cortex is None:
            raise InputError(
                f"The sources of subject {subject.name!r} were stored without their surface, which a "
                "searchlight needs. Attach its inverse operator (again) with `attach_sources`."
            )
        stored[subject.name] = subject.cortex
        if subject.cortex.source_space != stored[subjects[0].name].source_space:
            raise InputError(
                f"Subjects {subjects[0].name!r} and {subject.name!r} have different source spaces, so their "
                "centres cannot be matched. Make the inverse operators on one template, such as fsaverage, "
                "or analyse each subject alone with 'where: {subject: ...}'."
            )
    return stored


@lru_cache(maxsize=8)
def _source_groups(searchlight: Searchlight, stored: StoredCortex) -> list[np.ndarray]:
    """Each source's patch. The hemispheres' meshes do not touch, so it stays within its own."""
    cortex = stored.load()
    fewest = min(np.unique(cortex.hemisphere, return_counts=True)[1])
    if (searchlight.neighbours or 0) > fewest:
        raise _too_many_neighbours(fewest, "source")
    graph = edge_lengths(cortex.points, cortex.faces)
    # One centre tells that a radius is too large, before all would search their whole hemisphere.
    first_side = int((cortex.hemisphere == cortex.hemisphere[0]).sum())
    if len(probe := _patches(searchlight, graph, cortex.point, cortex.point[:1])[0]) == first_side:
        _check_radius(searchlight, [probe], first_side, "source of a hemisphere", np.empty(0))
    batches = np.array_split(cortex.point, 1 + len(cortex.point) * len(cortex.points) // _DISTANCES)
    groups = [group for batch in batches for group in _patches(searchlight, graph, cortex.point, batch)]
    _check_radius(searchlight, groups, len(groups), "source", np.empty(0))
    return groups


def _patches(
    searchlight: Searchlight, graph: object, sources: np.ndarray, centres: np.ndarray
) -> list[np.ndarray]:
    from scipy.sparse.csgraph import dijkstra

    reach = searchlight.radius or _FIRST_REACH
    while True:
        apart = dijkstra(graph, indices=centres, limit=reach)[:, sources]
        if np.isfinite(apart).sum(axis=1).min() >= (searchlight.neighbours or 0) or reach > 1:
            return [_nearest(searchlight, row) for row in apart]
        reach *= 2
