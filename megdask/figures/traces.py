"""The recordings themselves: averages of trials, sensor by sensor."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from megdask.design.selection import onsets_from, select_trials
from megdask.errors import InputError, counted, listing
from megdask.features.reduce import excerpts
from megdask.features.spaces import select_features
from megdask.features.windows import Windows, place_windows
from megdask.figures import canvas
from megdask.figures.canvas import Onsets
from megdask.figures.names import time_from
from megdask.figures.sensors import display_unit
from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import Subject, open_study

_MAX_PANELS = 60


def evoked(
    study: str | os.PathLike[str],
    *,
    where: Mapping[str, Any] | None = None,
    trials: Sequence[int] | None = None,
    channels: str | Sequence[str] | None = None,
    align: str | None = None,
    times: Sequence[float] | None = None,
    onsets: Onsets = (),
    ax: Any = None,
) -> Figure:
    """Draw every sensor's mean response: a row for each subject, and a column for each number of trials.

    Parameters
    ----------
    study : Study or path
    where, align, times
        As in an analysis. `where` also picks subjects.
    trials : list of int, optional
        Average the first so many of the chosen trials; by default all.
    channels : str or list of str, optional
        A type, or names of one type; by default the type of the first good channel.
    onsets : list of float
        Times to mark, in seconds.
    ax : Axes or array of Axes, optional
        One subplot to divide, or axes for each subject and number of trials.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=4, sensors=12, sfreq=20, rejection=0)
    >>> len(md.figures.evoked(study, where={"stimulus": "s01"}, trials=[1, 2, 4]).axes)
    6
    """
    opened = open_study(study)
    spec = AnalysisSpec.parse(
        {"kind": "", "where": where or {}, "channels": channels, "align": align, "times": times}
    )
    tables = select_trials(opened.subjects.values(), spec.where)
    subjects = [opened.subjects[name] for name in tables]
    counts: list[int | None] = list(trials) if trials else [None]
    _check_counts({name: len(table) for name, table in tables.items()}, counts)
    kind, picks = _one_type(spec, subjects)
    centres, windows = place_windows(opened, tables, onsets_from(tables, spec.align), spec.times, spec.window)
    shape = (len(counts), 1) if len(subjects) == 1 else (len(subjects), len(counts))
    axes = canvas.panels(ax, *shape, (max(canvas.WIDTH, 2.4 * shape[1]), 0.7 + 1.25 * shape[0]))
    factor, unit = display_unit(kind)
    for row, subject in zip(axes.reshape(len(subjects), -1), subjects, strict=True):
        for panel, count in zip(row, counts, strict=True):
            chosen = tables[subject.name].index.to_numpy()[:count]
            mean = _average(subject, chosen, windows[subject.name], picks[subject.name])
            panel.plot(
                centres, factor * mean.T, color=canvas.COLOURS[0], linewidth=0.4, alpha=0.5, rasterized=True
            )
            title = f"{canvas.literal(subject.name, 20)}: {counted(len(chosen), 'trial')}"
            panel.set_title(title, fontsize="small", loc="left")
    _share_axes(axes, f"{kind} ({unit})", time_from(align), onsets)
    return axes[0, 0].figure


def _check_counts(available: Mapping[str, int], counts: Sequence[int | None]) -> None:
    if len(available) * len(counts) > _MAX_PANELS:
        raise InputError(f"More than {_MAX_PANELS} panels cannot be read. Pick subjects with `where`.")
    for name, most in available.items():
        if wrong := [count for count in counts if count is not None and not 1 <= count <= most]:
            raise InputError(
                f"Subject {name!r} has {counted(most, 'such trial')}, so `trials` cannot hold {wrong[0]}."
            )


def _one_type(spec: AnalysisSpec, subjects: list[Subject]) -> tuple[str, dict[str, np.ndarray]]:
    """One axis has one unit."""
    spaces = select_features(spec, subjects)[1]
    types = {
        subject.name: subject.channels["type"].to_numpy()[spaces[subject.name].channels]
        for subject in subjects
    }
    present = list(dict.fromkeys(np.concatenate(list(types.values()))))
    if spec.channels and len(present) > 1:
        raise InputError(f"The types {listing(present)} have different units. Choose `channels` of one type.")
    return present[0], {name: spaces[name].channels[types[name] == present[0]] for name in types}


def _average(subject: Subject, trials: np.ndarray, windows: Windows, channels: np.ndarray) -> np.ndarray:
    starts, offsets = windows.origins[: len(trials)] + windows.starts[0], windows.starts - windows.starts[0]
    total = np.zeros((len(channels), offsets[-1] + 1))
    for _, values in excerpts(subject.recording, trials, starts, total.shape[1], channels):
        total += values
    return total[:, offsets] / len(trials)


def _share_axes(axes: np.ndarray, ylabel: str, xlabel: str, onsets: Onsets) -> None:
    reach = max(abs(limit) for ax in axes.flat for limit in ax.get_ylim())
    for ax in axes.flat:
        ax.set(ylim=(-reach, reach), xlim=ax.dataLim.intervalx)
        ax.tick_params(labelsize="small", labelbottom=ax in axes[-1], labelleft=ax in axes[:, 0])
        canvas.open_frame(ax)
        canvas.mark_onsets(ax, onsets)
    for ax in axes[:, 0]:
        ax.set_ylabel(ylabel, fontsize="small")
    for ax in axes[-1]:
        ax.set_xlabel(xlabel)
