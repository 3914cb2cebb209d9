"""Every source of an inverse operator, and where on the cortex it lies."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from megdask.study.zarr_io import read_array


class Cortex(NamedTuple):
    """Both hemispheres as one mesh of two parts, the left one first.

    `kernel` is (source, component, sensor). Each source has its `hemisphere`, FreeSurfer's number of its
    `vertex`, and that vertex's row `point` in `points`. `links` are the pairs of adjacent sources.
    """

    kernel: np.ndarray
    hemisphere: np.ndarray
    vertex: np.ndarray
    point: np.ndarray
    points: np.ndarray
    faces: np.ndarray
    links: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"{side}-{vertex}" for side, vertex in zip(self.hemisphere, self.vertex, strict=True)]


CORTEX_DIMS = {
    "kernel": ("every_source", "component", "sensor"),
    **dict.fromkeys(("hemisphere", "vertex", "point"), ("every_source",)),
    "points": ("mesh_point", "xyz"),
    "faces": ("face", "corner"),
    "links": ("link", "end"),
}


@dataclass(frozen=True)
class StoredCortex:
    """A handle on it. Subjects with one `source_space` have the same sources on the same surface."""

    group: Path
    fingerprint: str
    source_space: str

    def read(self, name: str) -> np.ndarray:
        return _read(self, name)

    def load(self) -> Cortex:
        return Cortex(*map(self.read, Cortex._fields))


@lru_cache(maxsize=32)
def _read(stored: StoredCortex, name: str) -> np.ndarray:
    return read_array(stored.group / name)


def from_source_spaces(spaces: Any, kernel: np.ndarray) -> Cortex:
    """`spaces` are MNE's two surfaces, and `kernel` is (source, [component], sensor)."""
    offsets = 0, spaces[0]["np"]
    vertices = [space["vertno"] for space in spaces]
    return Cortex(
        kernel=kernel.reshape(len(kernel), -1, kernel.shape[-1]),
        hemisphere=np.repeat(np.array(["lh", "rh"], object), list(map(len, vertices))),
        vertex=np.concatenate(vertices),
        point=np.concatenate([part + offset for part, offset in zip(vertices, offsets, strict=True)]),
        points=np.concatenate([space["rr"] for space in spaces]),
        faces=np.concatenate([spaces[0]["tris"], spaces[1]["tris"] + offsets[1]]).astype(np.int32),
        links=np.concatenate([_links(spaces[0]), _links(spaces[1]) + len(vertices[0])]),
    )


def edge_lengths(points: np.ndarray, faces: np.ndarray) -> Any:
    """A mesh as a sparse graph, whose shortest paths are distances along the surface."""
    from scipy.sparse import csr_array

    starts, stops = _edges(faces).T
    lengths = np.linalg.norm(points[starts] - points[stops], axis=1)
    return csr_array((np.tile(lengths, 2), (np.r_[starts, stops], np.r_[stops, starts])), (len(points),) * 2)


def _edges(faces: np.ndarray) -> np.ndarray:
    return np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)


def _links(space: Any) -> np.ndarray:
    """Sources that share a triangle, as in MNE. Where they form no mesh, those whose patches touch."""
    from scipy.sparse.csgraph import dijkstra

    source_at = np.full(space["np"], -1)
    source_at[space["vertno"]] = np.arange(len(space["vertno"]))
    faces = space["use_tris"]
    if faces is None:
        faces, graph = space["tris"], edge_lengths(space["rr"], space["tris"])
        nearest = dijkstra(graph, indices=space["vertno"], min_only=True, return_predecessors=True)[2]
        source_at = np.where(nearest >= 0, source_at[nearest.clip(0)], -1)
    links = _edges(source_at[faces])
    return links[(links[:, 0] >= 0) & (links[:, 0] != links[:, 1])]
