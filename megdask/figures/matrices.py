"""Labelled matrices: confusions, RDMs, state sequences, transitions and connectivity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from megdask.errors import unknown
from megdask.figures import canvas
from megdask.figures.names import score_name
from megdask.figures.scales import around
from megdask.figures.scores import any_diagonal, at_time, only, scores, variable, without_null
from megdask.numerics.peaks import peak_positions
from megdask.results.curves import need
from megdask.results.subjects import of_selected_subjects
from megdask.results.sweeps import spec_of

_WRITTEN = 8
"""Up to this many columns, each cell's number is written in it."""


def confusion(result: xr.Dataset, *, time: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of one window, averaged over subjects.

    Parameters
    ----------
    result : xarray.Dataset
    time : float, optional
        In seconds; by default where the score peaks.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.figures.confusion(md.decode(study, target="verb"), time=1.2).get_title()
    '1.2 s'
    """
    shares = at_time(result, variable(result, "confusion", "a classifier without 'pairwise'"), time)
    shares = only(_mean(shares, "subject"), "true_label", "label")
    labels = shares.true_label.values, shares.label.values
    ax = _draw(ax, 100 * shares.values, *labels, "Share of the true class (%)", "{:.0f}", vmin=0, vmax=100)
    ax.set(xlabel="Predicted class", ylabel="True class", title=_when(shares))
    return ax


def rdm(
    result: xr.Dataset, *, time: float | None = None, model: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one window's RDM, averaged over subjects; or a model's; or the scores of a pairwise decoding.

    Parameters
    ----------
    result : xarray.Dataset
    time : float, optional
        In seconds; by default where the score peaks, or the mean score of the pairs of classes.
    model : str, optional
        Draw this model's RDM in place of the recordings'.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.figures.rdm(md.rsa(study, models={"voice": "voice"}), model="voice").get_title()
    'voice'
    """
    need(result, "stimulus_a", "an RSA, or 'pairwise: true'")
    distances, name = _distances(result, model)
    distances = only(_best_test_time(at_time(result, distances, time)), "pair")
    first, second = distances.stimulus_a.values, distances.stimulus_b.values
    labels = pd.Index(np.concatenate([first, second])).unique()
    square = np.full((len(labels), len(labels)), np.nan)
    rows, columns = labels.get_indexer(first), labels.get_indexer(second)
    square[rows, columns] = square[columns, rows] = distances.values
    ax = _draw(ax, square, labels, labels, name)
    side = "Stimulus" if result.attrs.get("kind") == "rsa" else "Class"
    ax.set(xlabel=side, ylabel=side, title=_when(distances) if model is None else canvas.literal(model, 36))
    return ax


def _distances(result: xr.Dataset, model: str | None) -> tuple[xr.DataArray, str]:
    if model is not None:
        if model not in (models := need(result, "model_rdm", "an RSA")).model.values:
            raise unknown("model", model, models.model.values)
        return models.sel(model=model), "Model distance"
    result = of_selected_subjects(result)
    name = f"{spec_of(result).get('distance', '')} distance".strip().capitalize()
    if "rdm" in result and ("mean_rdm" not in result or "subject" not in result.dims):
        return _mean(variable(result, "rdm", "an RSA"), "subject"), name
    if "mean_rdm" in result:
        stored = variable(result, "mean_rdm", "an RSA")
        return (stored, name) if stored.notnull().any() else _distances(result.drop_vars("mean_rdm"), None)
    if result.attrs.get("kind") == "rsa":
        need(result, "rdm", "'subject_rdms: true'")
    return scores(without_null(result), any_diagonal).score, score_name(result)


def _best_test_time(pairs: xr.DataArray) -> xr.DataArray:
    if "test_time" not in pairs.dims:
        return pairs
    mean = only(pairs, "pair", "test_time").mean("pair")
    return pairs.isel(test_time=int(peak_positions(mean.values)))


def states(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw the decoded state of each word of each sentence, for one subject and number of states.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", design="pilot", subjects=1, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.sequence(study, word_onsets=[0, 0.5, 1], word_duration=0.5, n_states=3, target="voice")
    >>> md.figures.states(result).get_xlabel()
    'Word'
    """
    state = only(need(result, "state", "a sequence analysis"), "stimulus", "word")
    names = result.from_state.values[: int(result.get("n_states", result.sizes["from_state"]))]
    few = len(names) <= len(canvas.COLOURS)
    colours = (
        ListedColormap(canvas.COLOURS[: len(names)]) if few else colormaps["cividis"].resampled(len(names))
    )
    ax = canvas.panel(ax, 1.2 + 0.115 * np.clip(state.sizes["stimulus"], 16, 36), 4.4)
    image = ax.imshow(
        state, cmap=colours, vmin=-0.5, vmax=len(names) - 0.5, aspect="auto", interpolation="none"
    )
    canvas.label_ticks(canvas.colour_bar(ax, image, "State").ax.yaxis, names, 16)
    if not few and state.size <= 400:
        _write(ax, image, state.values, "{}", "x-small")
    canvas.label_ticks(ax.xaxis, state.word.values, 12)
    canvas.label_ticks(ax.yaxis, state.stimulus.values)
    ax.set(xlabel="Word", ylabel="Sentence")
    return ax


def transitions(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw the probability of each state after each, for one subject and number of states.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", design="pilot", subjects=1, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.sequence(study, word_onsets=[0, 0.5, 1], word_duration=0.5, n_states=3, target="voice")
    >>> md.figures.transitions(result).get_xlabel()
    'Next state'
    """
    chain = only(need(result, "transition", "'model: hmm'"), "from_state", "to_state")
    used = slice(int(result.get("n_states", len(chain))))
    labels = chain.from_state.values[used]
    ax = _draw(ax, chain.values[used, used], labels, labels, "Probability", "{:.2f}", vmin=0, vmax=1)
    ax.set(xlabel="Next state", ylabel="State")
    return ax


def connectivity(result: xr.Dataset, feature: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw one subject's connectivity between channels, averaged over the selected sentences and words.

    Parameters
    ----------
    result : xarray.Dataset
        A sequence analysis with `connectivity: true`.
    feature : "xcorr" or "cgp", optional
        By default the first of them that the result has.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", design="pilot", subjects=1, repetitions=2, sensors=12, sfreq=20)
    >>> keys = {"word_onsets": [0, 0.5], "word_duration": 0.5, "n_states": 2, "target": "voice"}
    >>> result = md.sequence(study, **keys, features="xcorr", connectivity=True)
    >>> md.figures.connectivity(result.sel(word=2)).get_xlabel()
    'From channel'
    """
    feature = feature or ("xcorr" if "xcorr" in result else "cgp")
    matrix = _mean(need(result, feature, "that feature and 'connectivity: true'"), "stimulus", "word")
    matrix = only(matrix, "to_channel", "from_channel")
    name, values = "Pearson r" if feature == "xcorr" else "Causal weight (unit variance)", matrix.values
    labels = matrix.to_channel.values, matrix.from_channel.values
    ax = _draw(ax, values, *labels, name, cmap=canvas.DIVERGING, norm=around(0, values))
    ax.set(xlabel="From channel", ylabel="To channel")
    return ax


def _mean(array: xr.DataArray, *dims: str) -> xr.DataArray:
    return array.mean([dim for dim in dims if dim in array.dims], skipna=False)


def _when(array: xr.DataArray) -> str:
    forms = {"time": "{:.4g} s", "test_time": "tested at {:.4g} s"}
    return ", ".join(form.format(float(array[dim])) for dim, form in forms.items() if dim in array.coords)


def _draw(
    ax: Axes | None,
    values: np.ndarray,
    rows: Sequence | Any,
    columns: Sequence | Any,
    name: str,
    number: str = "",
    **colours: Any,
) -> Axes:
    # The layout of a square is only sure to keep its labels inside where it has width to spare.
    margin = 0.075 * min(max(len(str(label)) for label in columns), 20)
    ax = canvas.panel(ax, 3.6 + margin * canvas.is_crowded(columns), 4.8 + margin)
    colours.setdefault("cmap", canvas.SEQUENTIAL)
    image = ax.imshow(values, interpolation="none", **colours)
    canvas.colour_bar(ax, image, name)
    canvas.label_ticks(ax.xaxis, columns, 32 if len(columns) <= 32 else 16, 20)
    canvas.label_ticks(ax.yaxis, rows, 32 if len(rows) <= 32 else 16, 20)
    if number and len(columns) <= _WRITTEN:
        _write(ax, image, values, number, "small")
    return ax


def _write(ax: Axes, image: Any, values: np.ndarray, number: str, size: str) -> None:
    for row, column in np.argwhere(np.isfinite(values)):
        ink = "white" if image.norm(values[row, column]) < 0.6 else "black"
        text = number.format(values[row, column])
        ax.text(column, row, text, color=ink, ha="center", va="center", fontsize=size)
