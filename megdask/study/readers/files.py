"""Open a recording, whatever its format, and refuse one that is damaged or holds something else."""

import re
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.spec.ingest import IngestSpec
from megdask.study import history
from megdask.study.readers import fif, headers
from megdask.study.readers.bids_names import in_bids
from megdask.study.readers.channels import sharing_samples
from megdask.study.readers.checks import check_real, holds_spectra, readable_in_pieces
from megdask.study.readers.events import JOIN, NAME, event_frame, from_annotations, of_epochs
from megdask.study.readers.marks import is_join
from megdask.study.readers.notes import collecting, reading, take_omitted
from megdask.study.readers.opened import Opened

_CTF_PARTS = ("meg4", ".res4", ".mrk", "BadChannels", "bad.segments")
_GDF_NEW_SEGMENT = "32766"
_EARLY_END = re.compile("Invalid tag|likely truncated")
"""MNE only warns of it in a compressed FIF file and in eXimia's."""
_FIF = re.compile(r"(?i)\.fif(\.gz)?$")


def open_recording(given: Any, name: str, spec: IngestSpec) -> Opened:
    """A file, or one of MNE's objects, which is left as it is."""
    notes: list[str] = []
    with reading(name), collecting(notes):
        opened = _open_file(given, spec) if isinstance(given, Path) else _open_object(given, name)
        if isinstance(opened.recording, mne.io.BaseRaw):
            opened.recording = readable_in_pieces(opened.recording, name)
        check_real(opened.recording, name)
    if any(map(_EARLY_END.search, notes)):
        raise headers.truncated(given)
    omitted = take_omitted(notes)
    opened.omitted = 0 if name.lower().endswith(".set") else omitted  # EEGLAB's events are read in full
    opened.notes = notes
    return opened


def _open_object(given: Any, name: str) -> Opened:
    if isinstance(given, mne.io.BaseRaw):
        return Opened(sharing_samples(given), _written_events(given))
    if isinstance(given, mne.BaseEpochs):
        return Opened(sharing_samples(given), of_epochs(given)) if given.preload else _open_uncut(given, name)
    if hasattr(given, "freqs"):
        raise holds_spectra(name)
    raise InputError(f"Got a {type(given).__name__} as a recording. Give a path, Epochs, Raw or an array.")


def _open_uncut(given: "mne.BaseEpochs", name: str) -> Opened:
    """Epochs that are not loaded have yet to drop their bad ones."""
    epochs = given.copy()
    if isinstance(epochs._raw, mne.io.BaseRaw):
        epochs._raw = readable_in_pieces(epochs._raw, name)
    is_lost = ~np.isin(given.selection, epochs.drop_bad().selection)
    fates = [_fate(epochs.drop_log[index][0]) for index in given.selection[is_lost]]
    names = of_epochs(given)[NAME][is_lost].reset_index(drop=True)
    return Opened(epochs, of_epochs(epochs), dropped=history.count_events(names, pd.Series(fates)))


def _fate(reason: str) -> str:
    """MNE's log names an annotation, the lack of data, or a channel."""
    if reason in ("NO_DATA", "TOO_SHORT"):
        return history.OUTSIDE
    if reason.lower().startswith("bad"):
        return history.BOUNDARY if is_join(reason) else history.BAD_SPAN
    return history.AMPLITUDE


def _open_file(path: Path, spec: IngestSpec) -> Opened:
    opened = _open_by_format(path, spec)
    opened.files = _parts(path)
    if isinstance(opened.recording, mne.io.BaseRaw):
        headers.check_length(opened.recording, path)
        opened.files += [Path(file) for file in opened.recording.filenames if file and Path(file).is_file()]
        opened.sidecar = _event_file_beside(path)
    if in_bids(path):
        from megdask.study.readers.bids import add_sidecars

        add_sidecars(opened, path, spec.encoding.get("bids"))
    return opened


def _open_by_format(path: Path, spec: IngestSpec) -> Opened:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        from megdask.study.readers.fieldtrip import read_fieldtrip

        return read_fieldtrip(path, spec.variable, spec.units)
    if spec.units:
        raise InputError(f"`units` is for FieldTrip's files. MNE converts those of {path.name} itself.")
    if suffix == ".set":
        from megdask.study.readers.eeglab import read_eeglab

        return read_eeglab(path, spec.event_id)
    if _FIF.search(path.name):
        return _open_fif(path)
    raw = mne.io.read_raw(path)
    events = _written_events(raw)
    if suffix == ".ds":
        joins = headers.ctf_joins(raw, path)
        events = pd.concat([events, event_frame([JOIN] * len(joins), joins)], ignore_index=True)
    return Opened(raw, events)


def _open_fif(path: Path) -> Opened:
    """The name only says which reader to try first."""
    readers = (
        (_open_epochs, _open_raw) if re.search(r"[-_]epo\.fif", path.name) else (_open_raw, _open_epochs)
    )
    try:
        return readers[0](path)
    except ValueError:
        kind = mne.what(path)
        if kind == "unknown":
            raise
    if kind not in ("epochs", "raw"):
        raise InputError(f"{path} holds {kind} data. Give epochs or a continuous recording.")
    return readers[1](path)


def _open_raw(path: Path) -> Opened:
    """BIDS holds recordings as they were made. MNE-BIDS opens shielded ones too, and MNE warns of them."""
    raw = mne.io.read_raw(path, allow_maxshield=in_bids(path))
    return Opened(raw, _written_events(raw))


def _open_epochs(path: Path) -> Opened:
    """Projectors that are still to be applied wait until the bad channels are known."""
    epochs = mne.read_epochs(path, proj=False, preload=False)
    waiting = not all(projector["active"] for projector in epochs.info["projs"])
    if epochs.info["projs"] and not waiting:
        epochs = mne.read_epochs(path, preload=False)
    return Opened(epochs, of_epochs(epochs), awaits_projection=waiting)


def _written_events(raw: "mne.io.BaseRaw") -> pd.DataFrame:
    events = from_annotations(raw.annotations, raw.first_time)
    if type(raw).__name__ == "RawGDF":
        events.loc[events[NAME] == _GDF_NEW_SEGMENT, NAME] = JOIN
    return events


def _parts(path: Path) -> list[Path]:
    """The files that hold a recording, besides those that MNE lists."""
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file())
        return [file for file in files if path.suffix != ".ds" or file.name.endswith(_CTF_PARTS)]
    if path.suffix == ".fif":
        numbered = path.parent.glob("*-[0-9]*.fif")
        return [path, *sorted(file for file in numbered if fif.first_part(file) == path)]
    companion = headers.marker_file(path) if path.suffix == ".vhdr" else None
    companion = path.with_suffix(".fdt") if path.suffix == ".set" else companion
    return [path, companion] if companion and companion.is_file() else [path]


def _event_file_beside(path: Path) -> Path | None:
    """`name-eve.fif` beside `name_raw.fif` or `name.fif`, as MNE's users keep them."""
    stem = Path(path.name.removesuffix(".gz")).stem
    candidates = (path.with_name(f"{name}-eve.fif") for name in (stem, re.sub(r"[-_]raw$", "", stem)))
    return next((file for file in candidates if file.is_file()), None)
