"""Where the subjects' sensors are, and which are adjacent."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from megdask.features.places import Space
from megdask.study.sensors import Sensors, to_info, unspaced
from megdask.study.store import Subject

XYZ = ["x", "y", "z"]
_MEG = ("mag", "grad")
_SAME_PLACE = 1e-4  # metres
_TEMPLATE_COILS = {3012, 3013, 3014, 3022, 3023, 3024, 4001, 4002, 5001}
"""MNE's codes for the coils of Vectorview, Magnes and CTF."""


def sensor_table(subject: Subject, channels: np.ndarray) -> pd.DataFrame:
    """By name, the type and position of some channels; NaN where it is unknown.

    MEG positions refer to the device. Beside other sensors they are moved to the head, which those refer to.
    """
    table = subject.channels.iloc[channels][["type", *XYZ]].copy()
    table.loc[(table[XYZ] == 0).all(axis=1), XYZ] = np.nan
    meg, to_head = table["type"].isin(_MEG), subject.sensors.device_to_head
    if to_head is not None and not meg.all():
        transform = np.array(to_head)
        table.loc[meg, XYZ] = table.loc[meg, XYZ].to_numpy() @ transform[:3, :3].T + transform[:3, 3]
    return table


def merged_sensors(subjects: Sequence[Subject], spaces: Mapping[str, Space]) -> pd.DataFrame:
    """The sensors that any subject uses, matched by name. `position` names the first one at each place."""
    tables = [sensor_table(subject, spaces[subject.name].channels) for subject in subjects]
    merged = pd.concat(tables)
    merged = merged[~merged.index.duplicated()]
    fullest = max(subjects, key=lambda subject: len(subject.channels))
    recorded = fullest.channels.index.get_indexer(merged.index)
    merged = merged.iloc[np.argsort(np.where(recorded < 0, len(fullest.channels), recorded), kind="stable")]
    together = np.eye(len(merged), dtype=bool)
    for table in tables:
        rows = merged.index.get_indexer(table.index)
        together[np.ix_(rows, rows)] |= distances(table) < _SAME_PLACE
    first = together.argmax(axis=1)
    return merged.assign(position=merged.index[first[first]])


def channel_coordinates(channels: pd.DataFrame) -> dict[str, Any]:
    """The dimension `channel`, with the types and positions of a table that is indexed by name."""
    described = {f"channel_{name}": ("channel", np.array(channels[name].tolist())) for name in ("type", *XYZ)}
    return described | {"channel": np.array(channels.index.tolist())}


def distances(table: pd.DataFrame) -> np.ndarray:
    """Between all rows, in metres."""
    points = table[XYZ].to_numpy()
    return np.linalg.norm(points[:, None] - points, axis=2)


def adjacent_positions(sensors: pd.DataFrame, subjects: Sequence[Subject]) -> dict[str, list[str]]:
    """Each position of `merged_sensors` with its neighbours, as MNE's `find_ch_adjacency` has them.

    MEG sensors are adjacent only to MEG sensors, and so for each other type.
    """
    neighbours: dict[str, dict[str, None]] = {position: {} for position in sensors["position"]}
    placed = sensors.dropna(subset=XYZ)
    for _, system in placed.groupby(placed["type"].mask(placed["type"].isin(_MEG), "meg")):
        positions = system.drop_duplicates("position")
        for first, second in _from_template(system, subjects) or _from_triangles(positions):
            if first != second:
                neighbours[first][second] = neighbours[second][first] = None
    return {position: list(others) for position, others in neighbours.items()}


def _from_template(system: pd.DataFrame, subjects: Sequence[Subject]) -> list[tuple[str, str]]:
    """The links of a MEG system that MNE knows by its coils and names; none if they leave a position out."""
    kind = "mag" if "mag" in set(system["type"]) else system["type"].iloc[0]
    subject = max(subjects, key=lambda subject: (subject.channels["type"] == kind).sum())
    if kind not in _MEG or not _TEMPLATE_COILS & set(subject.sensors.coils or ()):
        return []
    # A bad channel still stands for its position.
    recorded = sensor_table(subject, np.flatnonzero(subject.channels["type"].isin(_MEG)))
    used = recorded.index.intersection(system.index)
    beside = pd.DataFrame(distances(recorded) < _SAME_PLACE, recorded.index, recorded.index)[used]
    nearest_used = beside[beside.any(axis=1)].idxmax(axis=1)
    position_of = {_bare(name): system["position"][other] for name, other in nearest_used.items()}
    position_of |= {_bare(name): position for name, position in system["position"].items()}
    links = [map(position_of.get, map(_bare, link)) for link in _mne_links(subject.info(), kind)]
    found = [(first, second) for first, second in links if first and second]
    return found if {first for first, _ in found} == set(system["position"]) else []


def _bare(channel: object) -> str:
    """CTF adds a serial number, as in "MLC11-2908"."""
    return unspaced(str(channel)).split("-")[0]


def _from_triangles(positions: pd.DataFrame) -> list[tuple[str, str]]:
    """Delaunay's triangles on the flattened head. Too few or aligned sensors make a chain."""
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial import QhullError

    names = list(positions["position"])
    locations = np.pad(positions[XYZ].to_numpy(), [(0, 0), (0, 9)])
    try:
        if len(names) > 2:
            return _mne_links(to_info(Sensors(names, ["eeg"] * len(names), [], locations), 1), "eeg")
    except (QhullError, ValueError):  # ValueError: two sensors lie above each other
        pass
    starts, stops = minimum_spanning_tree(distances(positions)).nonzero()
    return [(names[start], names[stop]) for start, stop in zip(starts, stops, strict=True)]


def _mne_links(info: Any, kind: str) -> list[tuple[str, str]]:
    import mne

    with mne.use_log_level("warning"):
        adjacency, names = mne.channels.find_ch_adjacency(info, kind)
    return [(names[first], names[second]) for first, second in zip(*adjacency.nonzero(), strict=True)]
