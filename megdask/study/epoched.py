"""One subject's trials on their way into a study, from MNE's epochs or from an array."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.study.sensors import Sensors, from_info, unplaced

if TYPE_CHECKING:
    import mne


@dataclass(frozen=True)
class Epoched:
    """Trials that can be read a few at a time. `read` gives (trial, channel, time) in SI units."""

    read: Callable[[slice], np.ndarray]
    trials: pd.DataFrame
    sensors: Sensors
    times: np.ndarray
    sfreq: float
    files: tuple[Path, ...] = ()


def from_array(
    data: Any,
    trials: Any,
    sfreq: float,
    tmin: float = 0.0,
    channels: Sequence[str] | None = None,
    types: str | Sequence[str] = "eeg",
    bads: Iterable[str] = (),
) -> Epoched:
    """Describe a (trial, channel, time) array as a recording for `ingest`."""
    data = np.asarray(data)
    names = [f"ch{index}" for index in range(data.shape[1])] if channels is None else list(channels)
    sensors = unplaced(names, [types] * len(names) if isinstance(types, str) else list(types), bads)
    table = pd.DataFrame(trials).reset_index(drop=True)
    if len(table) != len(data):
        raise InputError(f"The trial table has {len(table)} rows for {len(data)} trials.")
    return Epoched(data.__getitem__, table, sensors, tmin + np.arange(data.shape[2]) / sfreq, float(sfreq))


def from_epochs(epochs: "mne.BaseEpochs") -> Epoched:
    if not epochs.preload:
        epochs = epochs.copy().drop_bad(verbose="error")
    table = pd.DataFrame(index=range(len(epochs))) if epochs.metadata is None else epochs.metadata
    names = {code: name for name, code in epochs.event_id.items()}
    column = "event" if "condition" in table else "condition"
    table = table.reset_index(drop=True).assign(**{column: [names[code] for code in epochs.events[:, 2]]})

    def read(trials: slice) -> np.ndarray:
        return epochs.get_data(item=trials, copy=False, verbose="error")

    return Epoched(read, table, from_info(epochs.info), epochs.times, float(epochs.info["sfreq"]))
