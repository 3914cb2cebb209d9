"""What all figures share: their axes, colours, legends and the treatment of labels."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from megdask.errors import InputError, unknown

Onsets = Sequence[float] | Mapping[str, float]
Colours = Any
"""One of Matplotlib's colours, a list of them, {line's name: colour}, or None."""

WIDTH = 5.4
"""Inches: a journal's column and a half, and still legible on a phone."""
# Okabe and Ito's colours, and ColorBrewer's red-blue, stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
DIVERGING, SEQUENTIAL, GREY = "RdBu_r", "viridis", "#666666"
_offscreen = ContextVar("offscreen", default=False)


@contextmanager
def offscreen() -> Iterator[None]:
    """New figures stay out of pyplot, so that they open no window and need no closing."""
    token = _offscreen.set(True)
    try:
        yield
    finally:
        _offscreen.reset(token)


def panels(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> np.ndarray:
    """A (row, column) array of axes: the given ones, the parts of a single one, or a new figure's."""
    if ax is None:
        return _figure(figsize=size, layout="constrained").subplots(rows, columns, squeeze=False)
    if np.size(ax) == rows * columns:
        return np.reshape(ax, (rows, columns))
    if not isinstance(ax, Axes) or (place := ax.get_subplotspec()) is None:
        raise InputError(f"This figure has {rows} by {columns} panels. Give that many axes, or one subplot.")
    parts = place.subgridspec(rows, columns).subplots(squeeze=False)
    ax.remove()
    return parts


def panel(ax: Axes | None, height: float, width: float = WIDTH) -> Axes:
    return panels(ax, 1, 1, (width, height))[0, 0]


def _figure(**settings: Any) -> Figure:
    if _offscreen.get():
        return Figure(**settings)
    from matplotlib import pyplot

    return pyplot.figure(**settings)


def literal(label: object, width: int = 60, lines: int = 1) -> str:
    """A label as typed: dollar signs start no formula."""
    text = shortened("".join(char if char.isprintable() else " " for char in str(label)), width * lines)
    return (textwrap.fill(text, width) if lines > 1 else text).replace("$", r"\$")


def shortened(text: str, most: int) -> str:
    """A text that does not fit loses its middle."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def line_style(number: int) -> dict[str, Any]:
    turn, colour = divmod(number, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": ("-", "--", "-.", ":")[turn % 4]}


def line_styles(names: Sequence[str], colours: Colours) -> list[dict[str, Any]]:
    """A style for each line. Lines that `colours` does not reach keep their default."""
    if not isinstance(colours, Mapping):
        listed = [colours] if is_color_like(colours) else list(colours or ())
        colours = dict(zip(names, listed, strict=False))
    for name, colour in colours.items():
        if name not in names:
            raise unknown("line in `colours`", name, names)
        if not is_color_like(colour):
            raise InputError(f"{colour!r:.40} is no colour. Give one of Matplotlib's, such as 'teal'.")
    return [
        {"color": colours[name], "linestyle": "-"} if name in colours else line_style(number)
        for number, name in enumerate(names)
    ]


def legend(ax: Axes, entries: Mapping[str, Any]) -> None:
    """Above the axes, where it hides no data."""
    labels = [literal(label, 56, 2) for label in entries]
    fit_one_row = sum(len(label) + 6 for label in labels) <= 72
    columns = len(labels) if fit_one_row else max(1, 70 // (max(map(len, labels)) + 6))
    place: dict[str, Any] = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "borderaxespad": 0.2,
        "borderpad": 0,
    }
    look: dict[str, Any] = {"frameon": False, "fontsize": "small", "handlelength": 1.5, "columnspacing": 1.2}
    ax.legend(list(entries.values()), labels, ncols=columns, **place, **look)


def legend_height(labels: Sequence[str]) -> float:
    """About the inches that `legend` takes."""
    longest = max(map(len, labels), default=0)
    columns = max(1, min(4, 66 // (max(longest, 18) + 6)))
    return 0.17 * math.ceil(len(labels) / columns) * (2 if longest > 56 else 1)


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def colour_bar(ax: Axes, image: Any, label: str, **settings: Any) -> Any:
    """As tall as the axes, whatever their aspect."""
    return ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=label, **settings)


def label_ticks(axis: Axis, labels: Sequence[object], most: int = 36, width: int = 32) -> None:
    """Name the cells 0, 1, ..., or every few of them where there are too many to read."""
    places = range(0, len(labels), math.ceil(len(labels) / most))
    texts = [literal(labels[place], width) for place in places]
    crowded = axis is axis.axes.xaxis and is_crowded(texts)
    size = "x-small" if len(texts) > 16 else "small"
    axis.set_ticks(places, texts, rotation=90 * crowded, fontsize=size)
    axis.set_tick_params(length=0)


def is_crowded(labels: Sequence[object]) -> bool:
    """Whether labels must stand upright to fit side by side."""
    return len(labels) * (max(len(str(label)) for label in labels) + 1) > 36


def edges(centres: np.ndarray) -> np.ndarray:
    """The borders between windows."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.005, 0.005])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def mark_onsets(ax: Axes, onsets: Onsets, rows: bool = False) -> None:
    """Vertical lines, named where `onsets` is a mapping; with `rows`, horizontal ones too."""
    named = onsets.items() if isinstance(onsets, Mapping) else (("", time) for time in onsets)
    look: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "zorder": 1.5}
    for name, time in named:
        if rows and min(ax.get_ylim()) <= time <= max(ax.get_ylim()):
            ax.axhline(time, **look)
        if ax.get_xlim()[0] <= time <= ax.get_xlim()[1]:
            ax.axvline(time, **look)
            if name and not rows:
                font = {"rotation": 90, "ha": "left", "va": "top", "fontsize": "x-small", "color": GREY}
                place = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points"}
                ax.annotate(literal(name, 24), (time, 1), (2, -2), **place, **font)  # type: ignore[arg-type]
