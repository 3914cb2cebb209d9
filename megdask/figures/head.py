"""Values at the sensors, drawn on a flattened head."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from megdask.figures import canvas

FEWEST = 3
"""Sensor positions that make a map."""
_HEAD = 0.095
"""The radius of MNE's head outline, in metres."""
_SURFACE = 16
"""The fewest places between which a map is interpolated."""


def positions(maps: xr.DataArray | xr.Dataset, dim: str = "channel") -> np.ndarray:
    """(sensor, xyz), rounded so that sensors at one place are equal."""
    return np.column_stack([maps[f"{dim}_{axis}"].values for axis in "xyz"]).round(4)


def mappable_types(places: np.ndarray, types: np.ndarray) -> dict[str, np.ndarray]:
    """The types that have enough positions for a map, each with a mask of its sensors that have one."""
    placed = np.isfinite(places).all(1) & places.any(1)
    masks = {str(kind): placed & (types == kind) for kind in np.unique(types)}
    return {kind: mask for kind, mask in masks.items() if len(np.unique(places[mask], axis=0)) >= FEWEST}


def flattened(places: np.ndarray) -> np.ndarray:
    """Azimuthal equidistant projection from the vertex, shrunk where it would leave the head."""
    x, y, z = places.T
    radii = np.arctan2(np.hypot(x, y), z) / (np.pi / 2)
    radii, angles = _HEAD * radii / max(1, radii.max()), np.arctan2(y, x)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def draw_head(ax: Axes, values: np.ndarray, points: np.ndarray, colours: ScalarMappable) -> None:
    """A cubic surface would overshoot the colours. Few sensors are discs: they say nothing of the rest."""
    from mne.viz import plot_topomap

    look = {"cmap": colours.cmap, "vlim": colours.get_clim(), "contours": 0, "image_interp": "linear"}
    surface = len(points) >= _SURFACE
    image, _ = plot_topomap(values, points, axes=ax, sphere=_HEAD, sensors=surface, show=False, **look)
    if not surface:
        image.remove()
        x, y = points.T
        ax.scatter(x, y, 90, colours.to_rgba(values), edgecolors=canvas.GREY, zorder=3, clip_on=False)
