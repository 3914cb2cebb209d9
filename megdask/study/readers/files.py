"""Open a recording's file with MNE, and refuse one that is damaged."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import mne
import pandas as pd

from megdask.errors import InputError, listing
from megdask.study.readers import matlab
from megdask.study.readers.events import read_event_table
from megdask.study.readers.naming import first_part

if TYPE_CHECKING:
    from mne_bids import BIDSPath

FORMATS = (".fif", ".fif.gz", ".set", ".mat", ".ds", ".con", ".sqd", ".vhdr", ".edf", ".bdf")
_CTF_PARTS = ("meg4", ".res4", ".mrk", "BadChannels", "bad.segments")
# MNE only warns of these, and reads what is left of the file.
_TRUNCATED = re.compile(
    r"Invalid tag|does not match the file size|annotation\(s\) that were outside|not an even multiple"
    r"|[Ss]plit raw file detected but next file"
)


class Opened(NamedTuple):
    recording: "mne.BaseEpochs | mne.io.BaseRaw"
    files: list[Path]
    events: pd.DataFrame | None = None
    """The events that come with a continuous recording, where they hold more than MNE reads."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Whatever goes wrong in a third party's reader is the file's fault."""
    try:
        with mne.use_log_level("warning"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", f".*({_TRUNCATED.pattern})")
            yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
        raise InputError(f"{path} cannot be read: {cause}. {_advice(error)}") from error


def _advice(error: Exception) -> str:
    """The reader is MNE's, so calling MNE directly helps only where it merely warned."""
    if isinstance(error, Warning):
        return "Check that it is complete. To use what is there, read it with MNE and pass the object."
    if "non-uniform times" in str(error):
        return "Cut all trials to the same times in FieldTrip (ft_redefinetrial), and save it again."
    return "Check that it is complete and in the format of its name."


def check_file(path: Path) -> None:
    if not path.name.lower().endswith(FORMATS):
        raise InputError(
            f"{path} is not in a known format. Give one of {listing(FORMATS)}, or a BIDS folder."
        )
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if path.suffix.lower() == ".fif":
        _check_tags(path)


def _check_tags(path: Path) -> None:
    """Follow a FIF file's chain of tags, each of (kind, type, size, next), without reading the data."""
    position, size = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        if file.read(4) != (100).to_bytes(4):
            raise InputError(f"{path} is not a FIF file: it lacks the format's first tag. Check its origin.")
        while position < size:
            file.seek(position + 8)
            length, following = int.from_bytes(file.read(4)), int.from_bytes(file.read(4), signed=True)
            if position + 16 + length > size:
                raise _truncated(path)
            if following and following <= position:
                return
            position = following or position + 16 + length


def open_file(path: Path, variable: str | None) -> Opened:
    with reading(path):
        if path.suffix.lower() == ".mat":
            return Opened(matlab.read_fieldtrip(path, variable), [path])
        if path.suffix.lower() == ".set":
            recording, events = matlab.read_eeglab(path)
            if isinstance(recording, mne.BaseEpochs) or not _in_bids(path):
                return Opened(recording, _parts(path), events)
        if ".fif" in path.name.lower() and _holds_epochs(path):
            return Opened(mne.read_epochs(path, preload=False), _parts(path))
        opened = _open_bids(path) if _in_bids(path) else Opened(mne.io.read_raw(path), _parts(path))
        _check_end(opened.recording, path)
        return opened._replace(files=[*opened.files, *map(Path, opened.recording.filenames)])


def _check_end(raw: "mne.io.BaseRaw", path: Path) -> None:
    """Past the end of a short file, MNE's readers fail, but KIT's gives zeros."""
    last = raw.get_data(start=raw.n_times - 1)
    if path.suffix.lower() in (".con", ".sqd") and not last[mne.pick_types(raw.info, meg=True)].any():
        raise _truncated(path)


def _truncated(path: Path) -> InputError:
    return InputError(f"{path} is truncated: it ends within its data. Copy or export it again.")


def _holds_epochs(path: Path) -> bool:
    if re.search(r"[-_]epo\.fif", path.name):
        return True
    if re.search(r"(raw|meg|eeg|sss)\.fif", path.name):
        return False
    if (kind := mne.what(path)) not in ("epochs", "raw"):
        raise InputError(f"{path} holds {kind} data. Give epochs or a continuous recording.")
    return kind == "epochs"


def _parts(path: Path) -> list[Path]:
    """The files that hold a recording."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.name.endswith(_CTF_PARTS))
    if path.suffix == ".fif":
        return [path, *sorted(file for file in path.parent.glob("*-[0-9]*.fif") if first_part(file) == path)]
    companion = path.with_suffix({".set": ".fdt", ".vhdr": ".vmrk"}.get(path.suffix, path.suffix))
    return [path, companion] if companion.is_file() else [path]


def _in_bids(path: Path) -> bool:
    named = re.fullmatch(r"sub-\w+.*_(meg|eeg|ieeg)\.\w+", path.name)
    return bool(named) and path.absolute().parent.name in ("meg", "eeg", "ieeg")


def _open_bids(path: Path) -> Opened:
    import mne_bids

    place: BIDSPath = mne_bids.get_bids_path_from_fname(path.absolute(), check=False)
    events, channels = (
        place.find_matching_sidecar(s, ".tsv", on_error="ignore") for s in ("events", "channels")
    )
    files = [*_parts(path), *(Path(file) for file in (events, channels) if file)]
    return Opened(mne_bids.read_raw_bids(place), files, read_event_table(events) if events else None)
