"""Activation patterns (Haufe et al. 2014): cov(X) w = cov(X, Xw), so cov(X) is never formed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from megdask.errors import InputError, unknown
from megdask.fitting.decoder import Decoder
from megdask.numerics.fold import ScaledFold, TestRows
from megdask.numerics.metrics import per_class
from megdask.numerics.resampling import dealt_folds
from megdask.numerics.training import Inner
from megdask.plan.stages import Region, Workspace
from megdask.study.given import as_study

if TYPE_CHECKING:
    import mne


def fit_patterns(
    decoder: Decoder, places: list[np.ndarray], channels: int, workspace: Workspace, region: Region
) -> Mapping[str, np.ndarray]:
    """(subject, label, channel, window). `places` gives each subject's channels among all subjects'."""
    subjects = region.get("subject", slice(0, len(places)))
    windows = region["time"].stop - region["time"].start
    patterns = np.full(
        (len(places[subjects]), max(decoder.classes, 1), channels, windows), np.nan, np.float32
    )
    targets = iter(zip(patterns, places[subjects], strict=True))
    for problem in decoder.problems[region.get("subject", slice(None))]:
        scheme, samples = problem.design.scheme, problem.design.train
        folds = dealt_folds(scheme.classes, scheme.partition.folds, decoder.model.inner_folds)
        inner = Inner(folds[scheme.units[samples.items]], samples.weights)
        training = decoder.training(problem.design.labellings(None)[0], inner)
        covariances = []
        for values in problem.train.load(workspace, region["time"]):
            raw = values.astype(np.float64)
            fold = ScaledFold(values, np.arange(len(values)), TestRows(values), exact=True)
            decisions = training.fit(fold)[0]
            decisions = (per_class(decisions) if decoder.classes else decisions)[:, :, 0]
            covariances.append(decisions.T @ (raw - raw.mean(0)) / (len(raw) - 1))
        for columns, (pattern, place) in zip(problem.train.columns(), targets, strict=False):
            own = np.stack([covariance[:, columns] for covariance in covariances], axis=-1)
            pattern[:, place] = own.reshape(len(own), -1, len(place), windows).mean(1)
    return {"pattern": patterns}


def pattern_evoked(result: xr.Dataset, study: Any, label: str, subject: str | None = None) -> "mne.Evoked":
    """One class's activation pattern over time, in the sensors' units.

    Parameters
    ----------
    result
        A decoding with ``patterns=True``.
    study
        The study, path or epochs that were decoded, as `decode` takes them; they have the sensors' positions.
    label
        The class.
    subject
        Whose pattern; by default the mean over subjects, on the first one's sensors.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, sensors=24, sfreq=20)
    >>> result = md.decode(study, target="voice", times=[0, 1], patterns=True)
    >>> md.pattern_evoked(result, study, "active").data.shape
    (24, 21)
    """
    import mne

    if "pattern" not in result:
        raise InputError("This result has no patterns. Decode with 'patterns: true'.")
    for dim, value in (("label", label), ("subject", subject)):
        if value is not None and value not in result[dim].values:
            raise unknown(dim, value, result[dim].values)
    patterns = result["pattern"].sel(label=label)
    pattern = (patterns.mean("subject") if subject is None else patterns.sel(subject=subject)).dropna(
        "channel"
    )
    info = _sensors(study, subject or str(result["subject"].values[0]))
    names = [name for name in pattern["channel"].values if name in info.ch_names]
    info = mne.pick_info(info, mne.pick_channels(info.ch_names, names, ordered=True))
    times = result["time"].values
    with info._unlock():  # MNE has no public way to say that windows are further apart than samples
        info["sfreq"] = 1 / (times[1] - times[0]) if len(times) > 1 else info["sfreq"]
        info["bads"] = []
    evoked = mne.EvokedArray(pattern.sel(channel=names).values.astype(float), info, comment=str(label))
    return evoked.shift_time(float(times[0]), relative=False)


def _sensors(given: Any, subject: str) -> "mne.Info":
    with as_study(given) as study:
        if subject not in study.subjects:
            raise InputError(
                f"{unknown('subject', subject, study.subjects)} Give the data that were decoded."
            )
        return study.subjects[subject].info()
