"""Inflated hemispheres, their regions, and a flat view of them that needs no display."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection

from megdask.errors import InputError
from megdask.figures import canvas

Parcellation = str | os.PathLike[str] | list[Any] | tuple[Any, ...]
SIDES = ("lh", "rh")
_FSAVERAGE5 = 10_242
"""Vertices. They are also the first of fsaverage and fsaverage6, whose parcellations therefore fit."""
_TEMPLATES = (_FSAVERAGE5, 40_962, 163_842)


class Hemisphere(NamedTuple):
    points: np.ndarray
    faces: np.ndarray
    sulci: np.ndarray
    regions: dict[str, np.ndarray]
    """Each region's vertices, by MNE's name for it, such as `insula-lh`."""


def hemisphere(parcellation: Parcellation, atlas: str, side: str) -> Hemisphere:
    """From a FreeSurfer subject's folder, or from `mne.Label`s on fsaverage. `side` is `lh` or `rh`."""
    if not isinstance(parcellation, str | os.PathLike):
        for label in parcellation:
            if not str(label.subject or "fsaverage").startswith("fsaverage"):
                raise InputError(
                    f"The label {label.name!r} lies on {label.subject!r}. Give that subject's folder."
                )
        return _template(side, {label.name: label.vertices for label in parcellation if label.hemi == side})
    from nibabel import freesurfer

    folder = Path(parcellation).expanduser()
    codes, _, names = freesurfer.read_annot(_file(folder / "label" / f"{side}.{atlas}.annot"))
    regions = {f"{name.decode()}-{side}": np.flatnonzero(codes == code) for code, name in enumerate(names)}
    if len(codes) in _TEMPLATES:
        return _template(side, regions)
    return _individual(folder, side, regions)


def is_on_template(size: int, vertices: np.ndarray) -> bool:
    """Whether these vertices of a hemisphere with `size` of them can be drawn on fsaverage5."""
    return size in _TEMPLATES and vertices.max(initial=0) < _FSAVERAGE5


def surface(anatomy: str | os.PathLike[str] | None, side: str, size: int, vertices: np.ndarray) -> Hemisphere:
    """A hemisphere without regions that has these vertices among its `size`."""
    if anatomy is None and is_on_template(size, vertices):
        return _template(side, {})
    if anatomy is None:
        raise InputError(
            "These sources are not vertices of fsaverage5. Give their FreeSurfer folder as `anatomy`."
        )
    brain = _individual(Path(anatomy).expanduser(), side, {})
    if len(brain.points) != size:
        raise InputError(f"The sources do not lie on the surfaces in {anatomy}. Give their own anatomy.")
    return brain


def _individual(folder: Path, side: str, regions: dict[str, np.ndarray]) -> Hemisphere:
    from nibabel import freesurfer

    points, faces = freesurfer.read_geometry(_file(folder / "surf" / f"{side}.inflated"))
    sulci = freesurfer.read_morph_data(_file(folder / "surf" / f"{side}.sulc"))
    return Hemisphere(points, faces, sulci, regions)


def _file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Give a FreeSurfer subject's folder, such as that of fsaverage."
        )
    return path


def _template(side: str, regions: dict[str, np.ndarray]) -> Hemisphere:
    """nilearn's package holds fsaverage5, so nothing is downloaded."""
    from nilearn import datasets, surface

    files, name = datasets.fetch_surf_fsaverage("fsaverage5"), {"lh": "left", "rh": "right"}[side]
    mesh, sulci = surface.load_surf_mesh(files[f"infl_{name}"]), surface.load_surf_data(files[f"sulc_{name}"])
    regions = {region: vertices[vertices < _FSAVERAGE5] for region, vertices in regions.items()}
    return Hemisphere(mesh.coordinates, mesh.faces, sulci, regions)


def brain_panels(ax: Any) -> np.ndarray:
    """A column for each hemisphere: from the side, and below that from the middle."""
    return canvas.panels(ax, 2, 2, (canvas.WIDTH, 3.9))


def draw_brain(axes: np.ndarray, brains: Sequence[Hemisphere], colours: dict[str, Any]) -> None:
    """Both `SIDES`, in their `brain_panels`."""
    for (lateral, medial), brain, title in zip(axes.T, brains, ("Left", "Right"), strict=True):
        _draw_hemisphere(lateral, brain, colours, from_left=title == "Left")
        _draw_hemisphere(medial, brain, colours, from_left=title != "Left")
        lateral.set_title(title, fontsize="medium")


def scale_below(axes: np.ndarray, scale: ScalarMappable, label: str) -> None:
    axes[0, 0].figure.colorbar(scale, ax=axes, location="bottom", shrink=0.6, aspect=25, label=label)


def _draw_hemisphere(ax: Axes, brain: Hemisphere, colours: dict[str, Any], from_left: bool) -> None:
    """Seen along the left-right axis and lit from the front. Regions without a colour show the folds."""
    paint = np.where(brain.sulci > 0, 0.68, 0.85)[:, None].repeat(3, axis=1)
    for region in colours.keys() & brain.regions.keys():
        paint[brain.regions[region]] = colours[region][:3]
    corners = brain.points[brain.faces] * ((-1, -1, 1) if from_left else (1, 1, 1))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = normals[:, 0] / np.linalg.norm(normals, axis=1)
    shown = np.flatnonzero(facing > 0)
    shown = shown[np.argsort(corners[shown, :, 0].mean(1))]
    shades = paint[brain.faces[shown]].mean(1) * (0.6 + 0.4 * facing[shown, None] ** 0.5)
    ax.add_collection(
        PolyCollection(
            corners[shown, :, 1:], facecolors=shades, linewidths=0, antialiased=False, rasterized=True
        )  # type: ignore[arg-type]
    )
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()
