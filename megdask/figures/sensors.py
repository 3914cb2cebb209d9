"""Activation patterns on the sensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from megdask.errors import InputError, unknown
from megdask.features.signals import SIGNALS
from megdask.features.signals.contract import SENSOR_UNITS
from megdask.figures import canvas, head
from megdask.figures.scales import around
from megdask.figures.scores import nearest, only, peak_time, variable
from megdask.results.sweeps import spec_of

_COMPONENTS = 8


def patterns(
    result: xr.Dataset,
    times: float | Sequence[float] | None = None,
    *,
    label: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draw activation patterns on the head, for each sensor type, averaged over subjects.

    Sensors at one place, such as a pair of planar gradiometers, are combined by their root mean square, and
    in log power by their mean. Of `signal: csp`, one subject's components are drawn at one time.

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
    windows = xr.concat(
        [nearest(pattern, time) for time in chosen], "time", coords="minimal", compat="override"
    )
    if "component" in pattern.coords:
        maps, titles = _components(windows)
    else:
        maps = only(_over_subjects(windows, label), "time", "channel")
        titles = [f"{time:.4g} s" for time in maps.time.values]
    types = _placed_types(maps.dropna("channel"))
    shape = (1, len(types)) if len(titles) == 1 else (len(types), len(titles))
    axes = canvas.panels(
        ax, *shape, (max(1.7 * shape[1] + 1, 2.7 * (shape[0] == 1) * len(types)), 2 * shape[0])
    )
    units = SIGNALS[spec_of(result).get("signal", "amplitude")].pattern_units
    for row, (kind, type_maps) in zip(axes.reshape(len(types), -1), types.items(), strict=True):
        _draw_type(row, kind, type_maps, label, None if units == SENSOR_UNITS else units)
        for panel, title in zip(row, titles, strict=True):
            panel.set_title(title, fontsize="medium")
    return axes[0, 0].figure


def _components(pattern: xr.DataArray) -> tuple[xr.DataArray, list[str]]:
    """Their order and signs differ between subjects and windows, so none are averaged."""
    pattern = pattern if "component" in pattern.dims else pattern.expand_dims("component")
    maps = only(pattern.astype(float), "component", "channel").dropna("component", how="all")
    return maps[:_COMPONENTS], [f"CSP {number}" for number in maps.component.values[:_COMPONENTS]]


def _over_subjects(pattern: xr.DataArray, label: str | None) -> xr.DataArray:
    if label is not None and label not in pattern.label.values:
        raise unknown("label", label, pattern.label.values)
    pattern = pattern.astype(float)  # the square of a femtotesla is near float32's limit
    if "label" in pattern.dims:
        pattern = (pattern**2).mean("label") ** 0.5 if label is None else pattern.sel(label=label)
    return pattern.mean("subject") if "subject" in pattern.dims else pattern


def _placed_types(maps: xr.DataArray) -> dict[str, xr.DataArray]:
    types = head.mappable_types(head.positions(maps), maps.channel_type.values)
    if not types:
        raise InputError(
            f"A sensor map needs finished patterns at {head.FEWEST} or more sensors of one type with "
            "positions. Set a montage before ingesting."
        )
    return {kind: maps.isel(channel=mask) for kind, mask in types.items()}


def display_unit(kind: str) -> tuple[float, str]:
    """The factor from SI to a sensor type's customary unit, and that unit."""
    from mne.defaults import DEFAULTS

    return DEFAULTS["scalings"].get(kind, 1), DEFAULTS["units"].get(kind, "SI units")


def _draw_type(axes: np.ndarray, kind: str, maps: xr.DataArray, label: str | None, units: str | None) -> None:
    """Without `units`, the values are in the sensors' own."""
    signed = "label" in maps.coords or "component" in maps.dims
    factor, unit = (1, units) if units else display_unit(kind)
    places, group = np.unique(head.positions(maps), axis=0, return_inverse=True)
    values = factor * maps.values
    if units:
        values = np.array([np.bincount(group, row) / np.bincount(group) for row in values])
    elif len(places) < len(group):
        signed = False
        values = np.sqrt([np.bincount(group, row**2) / np.bincount(group) for row in values])
    else:
        values = values[:, np.argsort(group)]
    scale = around(0, values) if signed else Normalize(0, values.max() or 1)
    colours = ScalarMappable(scale, canvas.DIVERGING if signed else "Reds")
    for ax, row in zip(axes, values, strict=True):
        head.draw_head(ax, row, head.flattened(places), colours)
    name = f"{kind} pattern ({unit})" + (
        f"\nof {canvas.literal(label, 16)}" if signed and label is not None else ""
    )
    ax.figure.colorbar(colours, cax=ax.inset_axes((1.05, 0.1, 0.06, 0.8)), label=name)
