"""FieldTrip's raw and timelock structures: one continuous piece, trials, or trials kept by `keeptrials`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import mne
import numpy as np
import pandas as pd
from pymatreader import read_mat
from scipy.io import whosmat

from megdask.errors import InputError, unknown
from megdask.study.readers.events import event_frame
from megdask.study.readers.fieldtrip_sensors import make_info, scales_to_si
from megdask.study.readers.matlab import as_list, scalar
from megdask.study.readers.notes import note
from megdask.study.readers.opened import Opened
from megdask.study.tables import read_table

_TIME_TOLERANCE = 0.01
"""In samples."""
_MATLAB_OBJECT = str(0xDD000000)
"""The first of the numbers that stand in a file for an object, such as a table."""


def read_fieldtrip(path: Path, variable: str | None, units: Mapping[str, str]) -> Opened:
    """MNE's reader is not used: it takes reference sensors for data, ignores units, and rounds labels."""
    name = _variable(path, variable)
    structure = read_mat(path, [name], ignore_fields=["previous", "orig"])[name]
    _check_structure(structure, f"{path}: {name!r}")
    data, times = _samples(structure, path)
    info = make_info(structure, _sfreq(structure, times, path))
    data *= scales_to_si(structure, info, data[0], units)[:, None]
    if len(data) == 1:
        return Opened(mne.io.RawArray(data[0], info), event_frame([]))
    return Opened(mne.EpochsArray(data, info, tmin=times[0]), _trialinfo(structure, len(data)))


def _variable(path: Path, variable: str | None) -> str:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            names = [name for name in file if not name.startswith("#")]
    else:
        names = [name for name, *_ in whosmat(path)]
    candidates = [name for name in names if not name.startswith("cfg")]
    name = variable or (candidates[0] if len(candidates) == 1 else "data")
    if name not in names:
        raise InputError(f"{path}: {unknown('variable', name, names)} Name FieldTrip's in `variable`.")
    return name


def _check_structure(structure: Any, source: str) -> None:
    if not isinstance(structure, dict) or "label" not in structure:
        raise InputError(f"{source} is not one FieldTrip structure. Save each recording as a variable.")
    if "freq" in structure:
        raise InputError(f"{source} holds spectra. Give the trials from before ft_freqanalysis.")
    if "trial" not in structure or "time" not in structure:
        raise InputError(
            f"{source} holds no single trials. Save them, or average with cfg.keeptrials = 'yes'."
        )
    if any(isinstance(structure.get(key), dict) and "pnt" in structure[key] for key in ("grad", "elec")):
        raise InputError(
            f"{source} is from an old version of FieldTrip. Pass it through ft_selectdata, and save it again."
        )


def _samples(structure: dict, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """(trial, channel, time), and the times. Reading drops every dimension of length one."""
    time, trial = structure["time"], structure["trial"]
    axes = time if isinstance(time, list) else np.atleast_2d(time)
    times = np.ravel(axes[0]).astype(float)
    slack = _TIME_TOLERANCE * np.ptp(times) / len(times)
    if any(np.size(axis) != len(times) or not np.allclose(axis, times, 0, slack) for axis in axes):
        raise InputError(
            f"{path} has trials of non-uniform times. Cut all trials to the same times in FieldTrip "
            "(ft_redefinetrial), and save it again."
        )
    if structure.get("dimord", "chan_time") not in ("chan_time", "rpt_chan_time"):
        raise InputError(f"{path} has the dimensions {structure['dimord']}. Give rpt_chan_time.")
    data = np.array(trial)
    if data.dtype.kind not in "iuf":
        raise InputError(f"{path} holds complex samples. Give the trials from before the transform.")
    return data.astype(float, copy=False).reshape(-1, len(as_list(structure["label"])), len(times)), times


def _sfreq(structure: dict, times: np.ndarray, path: Path) -> float:
    """FieldTrip goes by the times, as `fsample` may be absent or left over from before resampling."""
    if len(times) < 2:
        raise InputError(f"{path} has trials of one sample. Give trials that span some time.")
    by_times = (len(times) - 1) / np.ptp(times)
    stated = float(np.ravel(structure.get("fsample", by_times))[0])
    if "fsample" in structure and np.isclose(stated, by_times, 1e-3):
        return stated
    if "fsample" in structure:
        note(f"Its `fsample` is {stated:g} Hz, but its times give {by_times:g} Hz, which was used.")
    return float(f"{by_times:.7g}")


def _trialinfo(structure: dict, trials: int) -> pd.DataFrame:
    """The columns `trialinfo1`, `trialinfo2`, ..., of which the first is the condition."""
    fields = _as_table(structure.get("trialinfo", []))
    if fields.empty:
        note("It has no `trialinfo` matrix, so its trials have no condition. Label them with `trials`.")
    elif len(fields) != trials:  # FieldTrip discards such a one too
        note(
            f"Its `trialinfo` has {len(fields)} rows for {trials} trials, so it was not used, and the trials "
            "have no condition. Label them with `trials`."
        )
    else:
        fields = read_table(fields)
        return event_frame(fields.iloc[:, 0], fields=fields)
    return event_frame([None] * trials)


def _as_table(trialinfo: Any) -> pd.DataFrame:
    """From a matrix, a cell array or structs. Only MATLAB can read its own tables."""
    if isinstance(trialinfo, dict):
        columns = {name: np.ravel(np.array(values, object)) for name, values in trialinfo.items()}
        return pd.DataFrame(columns if len(set(map(len, columns.values()))) == 1 else {})
    rows = (
        np.atleast_1d(trialinfo)
        if isinstance(trialinfo, np.ndarray)
        else np.array(trialinfo, object, ndmin=1)
    )
    if not rows.size or rows.dtype.names or rows.ndim > 2 or str(rows.flat[0]) == _MATLAB_OBJECT:
        return pd.DataFrame()
    if isinstance(rows.flat[0], dict):
        table = pd.DataFrame(list(rows.flat))
    else:
        table = pd.DataFrame(rows).rename(columns=lambda index: f"trialinfo{index + 1}")
    return table.map(scalar) if rows.dtype == object else table
