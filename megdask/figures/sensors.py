"""Activation patterns on the sensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from megdask.errors import InputError, unknown
from megdask.figures import canvas, head
from megdask.figures.scores import around, nearest, only, peak_time, variable


def patterns(
    result: xr.Dataset,
    times: float | Sequence[float] | None = None,
    *,
    label: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draw activation patterns on the head, for each sensor type, averaged over subjects.

    Sensors at one place, such as a pair of planar gradiometers, are combined by their root mean square.

    Parameters
    ----------
    result : xarray.Dataset
        A decoding with `patterns: true`.
    times : float or list of float, optional
        Window centres in seconds; by default where the score peaks.
    label : str, optional
        Draw this class's signed pattern. By default that of the second of two classes, or of a regression;
        of more classes, the patterns' size: their root mean square over classes.
    ax : Axes or array of Axes, optional
        One subplot to divide, or axes for each sensor type and time.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=48, sfreq=10)
    >>> result = md.decode(study, target="verb", times=[1, 2], patterns=True)
    >>> md.figures.patterns(result, [1.2, 1.7]).axes[0].get_title()
    '1.2 s'
    """
    pattern = variable(result, "pattern", "'patterns: true'")
    if label is None and "label" in pattern.coords and pattern.label.size <= 2:
        label = np.atleast_1d(pattern.label)[-1].item()
    chosen = np.atleast_1d(peak_time(result) if times is None else times)
    maps = only(
        _over_subjects(xr.concat([nearest(pattern, time) for time in chosen], "time"), label),
        "time",
        "channel",
    )
    types = _placed_types(maps.dropna("channel"))
    shape = (1, len(types)) if len(chosen) == 1 else (len(types), len(chosen))
    axes = canvas.panels(
        ax, *shape, (max(1.7 * shape[1] + 1, 2.7 * (shape[0] == 1) * len(types)), 2 * shape[0])
    )
    for row, (kind, type_maps) in zip(axes.reshape(len(types), -1), types.items(), strict=True):
        _draw_type(row, kind, type_maps, label)
    return axes[0, 0].figure


def _over_subjects(pattern: xr.DataArray, label: str | None) -> xr.DataArray:
    if label is not None and label not in pattern.label.values:
        raise unknown("label", label, pattern.label.values)
    pattern = pattern.astype(float)  # the square of a femtotesla is near float32's limit
    if "label" in pattern.dims:
        pattern = (pattern**2).mean("label") ** 0.5 if label is None else pattern.sel(label=label)
    return pattern.mean("subject") if "subject" in pattern.dims else pattern


def _placed_types(maps: xr.DataArray) -> dict[str, xr.DataArray]:
    places = head.positions(maps)
    maps = maps.isel(channel=np.isfinite(places).all(1) & places.any(1))
    types = {
        str(kind): maps.isel(channel=(maps.channel_type == kind).values)
        for kind in np.unique(maps.channel_type)
    }
    types = {
        kind: part
        for kind, part in types.items()
        if len(np.unique(head.positions(part), axis=0)) >= head.FEWEST
    }
    if not types:
        raise InputError(
            f"A sensor map needs finished patterns at {head.FEWEST} or more sensors of one type with "
            "positions. Set a montage before ingesting."
        )
    return types


def display_unit(kind: str) -> tuple[float, str]:
    """The factor from SI to a sensor type's customary unit, and that unit."""
    from mne.defaults import DEFAULTS

    return DEFAULTS["scalings"].get(kind, 1), DEFAULTS["units"].get(kind, "SI units")


def _draw_type(axes: np.ndarray, kind: str, maps: xr.DataArray, label: str | None) -> None:
    signed = "label" in maps.coords
    factor, unit = display_unit(kind)
    places, group = np.unique(head.positions(maps), axis=0, return_inverse=True)
    values = factor * maps.values
    if len(places) < len(group):
        signed = False
        values = np.sqrt([np.bincount(group, row**2) / np.bincount(group) for row in values])
    else:
        values = values[:, np.argsort(group)]
    scale = around(0, values) if signed else Normalize(0, values.max() or 1)
    colours = ScalarMappable(scale, canvas.DIVERGING if signed else "Reds")
    for ax, row, time in zip(axes, values, maps.time.values, strict=True):
        head.draw_head(ax, row, head.flattened(places), colours)
        ax.set_title(f"{time:.4g} s", fontsize="medium")
    name = f"{kind} pattern ({unit})" + (f"\nof {canvas.literal(label, 16)}" if signed else "")
    ax.figure.colorbar(colours, cax=ax.inset_axes((1.05, 0.1, 0.06, 0.8)), label=name)
