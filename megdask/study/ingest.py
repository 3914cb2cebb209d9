"""Make a study from recordings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from megdask.errors import InputError
from megdask.study.epoched import Epoched, from_epochs
from megdask.study.store import Study
from megdask.study.writer import existing_study, write_study


def ingest(recordings: Any, path: str | os.PathLike[str], stimulus: str | None = None) -> Study:
    """Make a study from recordings."""
    if existing_study(Path(path)):
        raise InputError(f"{path} is already a study.")
    named = recordings if isinstance(recordings, Mapping) else {"01": recordings}
    return write_study(path, ((str(name), _open(given)) for name, given in named.items()), stimulus)


def _open(given: Any) -> Epoched:
    if isinstance(given, Epoched):
        return given
    import mne

    if isinstance(given, str | os.PathLike):
        given = mne.read_epochs(given, preload=False, verbose="error")
    return from_epochs(given)
