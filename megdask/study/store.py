"""Read a study: a zarr store with one group per subject."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.study import display
from megdask.study.changes import recover
from megdask.study.cortex import StoredCortex
from megdask.study.handles import Recording, Sources, check_unchanged
from megdask.study.history import History, event_table
from megdask.study.sensors import DATA_TYPES, Sensors, to_info
from megdask.study.zarr_io import damaged_study, read_array, read_attrs, root_attrs

if TYPE_CHECKING:
    import mne


def digest(*parts: Any) -> str:
    """A fingerprint of arrays and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        total.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return total.hexdigest()[:32]


class Subject:
    """One subject's recording. Its tables are read on first use."""

    def __init__(self, group: Path) -> None:
        self.group = group
        self.attrs = attrs = read_attrs(group)
        if not attrs:
            raise damaged_study(group / "zarr.json")
        self.name: str = attrs["subject"]
        self.fingerprint: str = attrs["fingerprint"]
        self.sfreq: float = attrs["sfreq"]
        self.recording = Recording(
            group,
            self.fingerprint,
            tuple(attrs["shape"]),
            tuple(attrs["chunks"]),
            tuple(attrs.get("checksums", ())),
        )

    def _read(self, name: str) -> np.ndarray:
        return read_array(self.group / name)

    @cached_property
    def times(self) -> np.ndarray:
        """Each sample's time in seconds."""
        return self._read("time")

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The trial table, in recorded order."""
        check_unchanged(self.group, self.fingerprint)
        columns = {column: self._read(name) for column, name in self.attrs["columns"].items()}
        for column, values in columns.items():
            if values.dtype == object:
                values[values == ""] = None
                columns[column] = pd.Series(values)
        return pd.DataFrame(columns, index=pd.RangeIndex(self.recording.shape[0]))

    @cached_property
    def trial_digests(self) -> np.ndarray:
        """A number per trial that is equal for trials with equal samples."""
        return self._read("trial_digest")

    @cached_property
    def recording_fingerprint(self) -> str:
        """Changes with the samples, times, channel names and trial order, and with no table or position."""
        return digest(self.sfreq, self.times, list(self.sensors.names), self.trial_digests)

    @cached_property
    def history(self) -> History:
        """What ingest did: its steps, the fate of each event, and what it assumed."""
        return History(**self.attrs.get("history", {}))

    @cached_property
    def sensors(self) -> Sensors:
        names, types = self._read("channel").tolist(), self._read("channel_type").tolist()
        placement = self._read("channel_location"), self.attrs["coils"], self.attrs["device_to_head"]
        return Sensors(names, types, self.attrs["bads"], *placement)

    @cached_property
    def channels(self) -> pd.DataFrame:
        """By name: `type`, `bad`, `data` (a type that records the brain), `finite`, `x`, `y`, `z`."""
        names, types, bads, locations = self.sensors[:4]
        columns = {
            "type": types,
            "bad": np.isin(names, bads),
            "data": np.isin(types, DATA_TYPES),
            "finite": ~np.isin(names, self.attrs["not_finite"]),
        }
        positions = dict(zip("xyz", locations.T[:3], strict=True))
        return pd.DataFrame(columns | positions, index=pd.Index(names, name="channel"))

    @cached_property
    def sources(self) -> Sources | None:
        """The attached source operator, if any."""
        group = self.group / "sources"
        if not group.exists():
            return None
        if not (attrs := read_attrs(group)):
            raise damaged_study(group / "zarr.json")
        lists = read_array(group / "sensor"), attrs["regions"], attrs["sizes"]
        return Sources(group, attrs["fingerprint"], attrs["atlas"], *map(tuple, lists))

    @cached_property
    def cortex(self) -> StoredCortex | None:
        """All sources of that operator and their surface, where it came with one."""
        attrs = read_attrs(self.group / "sources") if self.sources else {}
        if "cortex" not in attrs:
            return None
        return StoredCortex(self.group / "sources", attrs["cortex"], attrs["source_space"])

    def info(self) -> "mne.Info":
        """The channels as MNE's measurement info, for topographies and `mne.Evoked`."""
        return to_info(self.sensors, self.sfreq)

    def __repr__(self) -> str:
        return display.as_text(display.subject_sections(self))


@dataclass(frozen=True, repr=False)
class Study:
    """Subjects' recordings and trial tables, as `ingest`, `simulate` and `open_study` return them.

    Attributes
    ----------
    path : Path
        The zarr store.
    stimulus : str or None
        The column that says which trials repeat a stimulus.
    subjects : dict
        Name -> subject, each with `trials`, `channels`, `times`, `sfreq` and `recording`.
    simulation : dict or None
        How a simulated study was made; None for recordings.
    """

    path: Path
    stimulus: str | None
    subjects: dict[str, Subject]
    simulation: dict[str, Any] | None = None

    @property
    def fingerprint(self) -> str:
        """Changes with any sample, table, channel or subject, and not with the study's place or sources."""
        return digest(self.stimulus, [(name, subject.fingerprint) for name, subject in self.subjects.items()])

    @property
    def participants(self) -> pd.DataFrame:
        """The participants' table, indexed by subject. Without one it has no columns."""
        rows = [subject.history.participant for subject in self.subjects.values()]
        return pd.DataFrame(rows, pd.Index(list(self.subjects), name="subject"))

    @property
    def event_counts(self) -> pd.DataFrame:
        """Events per subject and condition: those stored, and those left out for each reason."""
        return event_table({name: subject.history for name, subject in self.subjects.items()})

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return display.as_text(display.study_sections(self))

    def _repr_html_(self) -> str:
        return display.as_html(display.study_sections(self))


def open_study(path: str | os.PathLike[str]) -> Study:
    """Open a study without reading its recordings.

    Parameters
    ----------
    path : path
        A store made by `ingest` or `simulate`.

    Examples
    --------
    >>> import megdask as md
    >>> _ = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=20)
    >>> list(md.open_study("study.zarr").subjects)
    ['01', '02']
    """
    root = Path(path).expanduser().resolve()
    recover(root)
    attrs = root_attrs(root, "study")
    if attrs is None:
        if not read_attrs(root) and any(root.glob("*/trial_digest")):
            raise damaged_study(root / "zarr.json")
        cause = "is not a megdask study" if root.exists() else "does not exist"
        raise InputError(f"{root} {cause}. Check the path, or make a study with `megdask ingest`.")
    subjects = [Subject(root / Path(group).name) for group in attrs["groups"]]
    by_name = {subject.name: subject for subject in subjects}
    return Study(root, attrs["stimulus"], by_name, attrs["simulation"])
