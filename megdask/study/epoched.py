"""One subject's trials on their way into a study, from MNE, NumPy or xarray."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing
from megdask.study.history import History
from megdask.study.sensors import Sensors, unplaced
from megdask.study.tables import read_table

if TYPE_CHECKING:
    import xarray as xr

Numbering = tuple[int, np.ndarray]
"""The length of a list of trials, and the rows in it of the trials that are here."""
UNLISTED = -1
"""The row of a trial that the list lacks."""
_LISTS = 6


@dataclass(frozen=True)
class Epoched:
    """Trials that can be read a few at a time. `read` gives (trial, channel, time) in SI units."""

    read: Callable[[slice], np.ndarray]
    trials: pd.DataFrame
    sensors: Sensors
    times: np.ndarray
    sfreq: float
    files: tuple[Path, ...] = ()
    before_drops: tuple[Numbering, ...] = ()
    """Among the chosen events, all events, and the epochs that were given. Then, without the events that have
    no name, among the stored ones, the chosen ones and all."""
    history: History = field(default_factory=History)

    @property
    def numberings(self) -> tuple[Numbering, ...]:
        kept = len(self.trials), np.arange(len(self.trials))
        return kept, *(self.before_drops or [kept] * _LISTS)


def from_array(
    data: Any,
    trials: Any,
    sfreq: float,
    tmin: float = 0.0,
    channels: Sequence[str] | None = None,
    types: str | Sequence[str] = "eeg",
    bads: Iterable[str] = (),
) -> Epoched:
    """Describe an array as a recording for `ingest`.

    Parameters
    ----------
    data : array, (trial, channel, time)
        In SI units. A memory-mapped array is read a few trials at a time.
    trials : DataFrame, dict of columns, path or None
        One row per trial.
    sfreq : float
    tmin : float, default 0
        The first sample's time in seconds.
    channels : list of str, optional
    types : str or list of str, default "eeg"
        MNE's channel types.
    bads : list of str, optional

    Examples
    --------
    >>> import numpy as np, megdask as md
    >>> data = np.random.default_rng(0).normal(size=(20, 4, 10))
    >>> study = md.ingest(md.from_array(data, {"side": ["left", "right"] * 10}, sfreq=100), "array.zarr")
    >>> study.subjects["01"].recording.shape
    (20, 4, 10)
    """
    data = data if hasattr(data, "dtype") else np.asarray(data)
    if data.dtype.kind == "c":
        raise InputError("The array holds complex samples. Give the trials from before the transform.")
    if data.ndim != 3 or data.dtype.kind not in "iuf":
        raise InputError(
            f"Give real numbers as (trial, channel, time), not {data.dtype} of shape {data.shape}."
        )
    if not (0 < sfreq < np.inf and np.isfinite(tmin)):
        raise InputError(f"sfreq must be positive and tmin finite; got {sfreq} and {tmin}.")
    names = [f"ch{index}" for index in range(data.shape[1])] if channels is None else list(map(str, channels))
    types = [types] * len(names) if isinstance(types, str) else list(map(str, types))
    if not data.shape[1] == len(set(names)) == len(names) == len(types):
        raise InputError(
            f"The array has {data.shape[1]} channels, but {len(set(names))} different names and {len(types)} "
            "types. Its axes must be (trial, channel, time)."
        )
    table = _table(trials, len(data))
    times = tmin + np.arange(data.shape[2]) / sfreq
    return Epoched(
        lambda rows: np.asarray(data[rows]), table, unplaced(names, types, bads), times, float(sfreq)
    )


def _table(trials: Any, count: int) -> pd.DataFrame:
    if trials is None:
        return pd.DataFrame(index=range(count))
    try:
        table = trials if isinstance(trials, str | Path) else pd.DataFrame(trials)
    except ValueError as error:
        raise InputError(f"The trial table is no table: {error}.") from None
    table = read_table(table)
    if len(table) != count:
        given, needed = counted(len(table), "row"), counted(count, "trial")
        raise InputError(f"The trial table has {given} for {needed}. Give one for each.")
    return table


def from_xarray(given: "xr.DataArray | xr.Dataset") -> Epoched:
    """From `data(trial, channel, time)`, whose coordinates along `trial` become the trial table."""
    array = given if hasattr(given, "dtype") else given.get("data")
    if array is None or set(array.dims) != {"trial", "channel", "time"} or "time" not in array.coords:
        raise InputError(
            "An xarray object needs the dimensions trial, channel and time, with times in seconds, and in a "
            f"Dataset the name 'data'. This one has the dimensions {listing(given.dims)}."
        )
    array = array.transpose("trial", "channel", "time")
    times = array["time"].values
    times = times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times.astype(float)
    steps = np.diff(times)
    if not len(steps) or steps.min() <= 0 or np.ptp(steps) > 0.01 * steps.mean():
        raise InputError("The coordinate 'time' must rise in equal steps over two samples or more.")
    columns = {name: _column(c.values) for name, c in array.coords.items() if c.dims == ("trial",)}
    trials = pd.DataFrame(columns, range(len(array)))
    types = list(array.coords["channel_type"].values) if "channel_type" in array.coords else "eeg"
    sfreq, bads = round(1 / steps.mean(), 6), given.attrs.get("bads", ())
    return from_array(array, trials, sfreq, times[0], array["channel"].values.tolist(), types, bads)


def _column(values: np.ndarray) -> np.ndarray | list:
    """pandas does not take NumPy's text of variable length."""
    return values.tolist() if values.dtype.kind == "T" else values
