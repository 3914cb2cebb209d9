"""Apply a decoding's stored weights to other recordings."""

from typing import Any

import numpy as np
import xarray as xr

from megdask.design.selection import numbers
from megdask.errors import InputError, listing, unknown
from megdask.features.reduce import excerpts
from megdask.study.given import as_study
from megdask.study.names import with_subject
from megdask.study.store import Subject


def predict(result: xr.Dataset, recordings: Any, subject: str | None = None) -> xr.Dataset:
    """Apply each window's model, fitted to all samples, to every trial of some recordings.

    Parameters
    ----------
    result : xarray.Dataset
        A decoding of separate subjects with ``weights=True``.
    recordings : Study, path, mne.Epochs, or mapping of subject to mne.Epochs
        With the model's channels, times and any column that `align` named, processed like the training data.
    subject : str, optional
        Whose model to use for all recordings. By default each subject's own, or the only one.

    Returns
    -------
    xarray.Dataset
        `decision` (subject, trial, label, time) and `prediction` (subject, trial, time): the class, or the
        number in a regression. Subjects with fewer trials than others are padded with NaN and "".

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.decode(study, target="voice", times=[0, 1], weights=True)
    >>> md.predict(result, study).decision.dims
    ('subject', 'trial', 'label', 'time')
    """
    _check_result(result)
    with as_study(recordings) as study:
        models = {name: _model_for(result, subject or name, subject is None) for name in study.subjects}
        decisions = [_decisions(model, study.subjects[name]) for name, model in models.items()]
    decision = xr.concat(decisions, "subject", join="outer").assign_coords(subject=list(models))
    if result.sizes["label"] == 1:
        return xr.Dataset({"decision": decision, "prediction": decision.squeeze("label", drop=True)})
    best = decision.label[decision.fillna(-np.inf).argmax("label")].drop_vars("label")
    return xr.Dataset({"decision": decision, "prediction": best.where(decision.notnull().any("label"), "")})


def _check_result(result: xr.Dataset) -> None:
    if not isinstance(result, xr.Dataset) or "weight" not in result:
        raise InputError("This result has no weights. Decode with 'weights: true'.")
    if result.attrs.get("sweep"):
        raise InputError("A sweep has a model for each combination. Decode the chosen one without 'sweep'.")
    if result.attrs["spec"]["subjects"] != "separate":
        raise InputError("This model needs all its subjects at once. Decode with 'subjects: separate'.")
    if result.attrs["spec"]["words"]:
        raise InputError("A model of 'words' has no one window per trial. Decode a 'target', with 'align'.")
    if result["intercept"].isnull().any():
        raise InputError("This result's weights are unfinished. Run its job to the end.")


def _model_for(result: xr.Dataset, name: str, or_only: bool) -> xr.Dataset:
    models = result[["weight", "intercept"]]
    models = models.expand_dims([dim for dim in ("subject", "time") if dim not in models.dims])
    if name in models["subject"]:
        return models.sel(subject=name, drop=True).dropna("channel", how="all")
    if or_only and models.sizes["subject"] == 1:
        return models.isel(subject=0, drop=True).dropna("channel", how="all")
    raise InputError(f"{unknown('subject', name, models['subject'].values)} Name a model with subject=.")


def _decisions(model: xr.Dataset, subject: Subject) -> xr.DataArray:
    spec = model.attrs["spec"]
    width = round((spec["window"]["width"] or 0) * subject.sfreq) or 1
    if "window_sample" in model.dims:
        weight = model["weight"].dropna("window_sample", how="all")
    else:
        weight = model["weight"].expand_dims(window_sample=width) / width
    if weight.sizes["window_sample"] != width:
        raise InputError(f"Subject {subject.name!r} has another sampling rate than the model. Resample it.")
    weights = weight.transpose("label", "channel", "time", "window_sample").values
    starts = _starts(subject, model["time"].values, width, spec["align"])
    trials, first = np.arange(len(starts)), starts.min(axis=1)
    length = int((starts.max(axis=1) - first).max()) + width
    decisions = np.empty((len(trials), *weights.shape[::2]))
    for trial, values in excerpts(subject.recording, trials, first, length, _channels(model, subject)):
        windows = values[:, (starts[trial] - first[trial])[:, None] + np.arange(width)]
        decisions[trial] = np.einsum("lcws,cws->lw", weights, windows)
    coords = {"trial": trials, "label": model["label"].values, "time": model["time"].variable}
    return xr.DataArray(
        decisions + model["intercept"].transpose("label", "time").values, coords, list(coords)
    )


def _channels(model: xr.Dataset, subject: Subject) -> np.ndarray:
    names, table = model["channel"].values, subject.channels
    if lacking := [name for name in names if name not in table.index[~table["bad"] & table["finite"]]]:
        raise InputError(
            f"The model uses {listing(lacking, 5)}, which subject {subject.name!r} lacks or has as bad. "
            "Interpolate them, or decode without them by 'channels'."
        )
    return table.index.get_indexer(names)


def _starts(subject: Subject, centres: np.ndarray, width: int, align: str | None) -> np.ndarray:
    """(trial, window): the first sample."""
    zeros = np.full(len(subject.trials), -subject.times[0] * subject.sfreq)
    if align:
        zeros = np.rint(zeros + numbers(with_subject(subject.trials, subject.name), align) * subject.sfreq)
    starts = np.rint(zeros[:, None] + centres * subject.sfreq - (width - 1) / 2).astype(int)
    if starts.min() < 0 or starts.max() + width > len(subject.times):
        raise InputError(
            f"The trials of subject {subject.name!r} do not cover the model's windows, {centres.min():g} to "
            f"{centres.max():g} s. Select fewer, as in result.sel(time=slice(0, 0.5))."
        )
    return starts
