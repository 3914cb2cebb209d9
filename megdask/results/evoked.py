"""Activation patterns as MNE's evoked responses."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from megdask.errors import InputError, unknown
from megdask.study.given import as_study

if TYPE_CHECKING:
    import mne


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
    if (signal := result.attrs.get("spec", {}).get("signal", "amplitude")) != "amplitude":
        raise InputError(
            f"The patterns of 'signal: {signal}' are no evoked response. Use `figures.patterns`."
        )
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
    if len(times) > 2 and not np.allclose(np.diff(times), times[1] - times[0]):
        raise InputError("An evoked response has evenly spaced times. Select a range, as in slice(0, 0.5).")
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
