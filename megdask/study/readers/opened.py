"""A recording as it was opened, before any choice is made."""

from dataclasses import dataclass, field
from pathlib import Path

import mne
import pandas as pd

from megdask.study.history import Counts


@dataclass
class Opened:
    recording: "mne.BaseEpochs | mne.io.BaseRaw"
    events: pd.DataFrame
    """For epochs a row each; else the events and marks that are written in the recording."""
    within_epochs: pd.DataFrame | None = None
    """All events within epochs, where MNE does not keep them as annotations."""
    files: list[Path] = field(default_factory=list)
    sidecar: Path | None = None
    """A file of events that belongs to a continuous recording."""
    awaits_projection: bool = False
    """Epochs whose projectors MNE would have applied on reading."""
    omitted: int = 0
    """Annotations that MNE left out, as they lie outside the recording."""
    dropped: Counts = field(default_factory=dict)
    """The events that MNE dropped from epochs that it had not yet cut."""
    notes: list[str] = field(default_factory=list)
