"""What headers say and MNE does not check: how long a recording should be, and whether it has gaps."""

import re
import struct
from pathlib import Path

import mne
import numpy as np

from megdask.errors import InputError
from megdask.study.readers.notes import note

_KIT_DATA_ENTRY = 9 * 16
_CTF_SIZES = struct.Struct(">ih18xh2xi")
"""Samples per trial, channels, trials, and samples before the trigger."""
_CTF_SIZES_AT, _CTF_DATA_AT = 1288, 8
_LATE_MARKER_SECONDS = 0.1
"""A recorder may write the markers of a last block whose samples it no longer saves."""


def truncated(path: Path, sign: str = "it ends within its data") -> InputError:
    return InputError(f"{path} is truncated: {sign}. Copy or export it again.")


def check_length(raw: "mne.io.BaseRaw", path: Path) -> None:
    """Most of MNE's readers fail at the end of a short file. Those named here make do with what is left."""
    suffix = path.suffix.lower()
    if suffix in (".edf", ".bdf"):
        _check_edf(raw, path)
    elif suffix in (".vhdr", ".ahdr"):
        _check_brainvision(raw, path)
    elif suffix in (".con", ".sqd"):
        _check_kit(path)
    elif suffix == ".ds":
        _check_ctf(path)
    elif suffix == ".hdr":
        _check_nirx(path)
    elif suffix == ".lay" and Path(raw.filenames[0]).stat().st_size % (2 * len(raw.ch_names)):
        raise truncated(path)  # Persyst states no length, but this file ends within a sample


def _bytes(path: Path, start: int, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(count)


def _edf_number(path: Path, start: int, width: int = 8) -> float:
    return float(_bytes(path, start, width).split(b"\0")[0].replace(b",", b"."))


def _check_edf(raw: "mne.io.BaseRaw", path: Path) -> None:
    """A recorder that did not close its file leaves -1 as the number of records."""
    records, seconds = _edf_number(path, 236), _edf_number(path, 244)
    if raw.duration < (records - 0.5) * seconds:
        raise truncated(path, f"it holds {raw.duration:g} s of the {records * seconds:g} s in its header")
    if _bytes(path, 195, 2) == b"+D" and seconds:
        starts = _record_starts(path, [0, round(raw.duration / seconds) - 1])
        if (gaps := np.ptp(starts) + seconds - raw.duration) > 1 / raw.info["sfreq"]:
            raise InputError(
                f"{path} is discontinuous (EDF+D), with {gaps:g} s of gaps. MNE closes the gaps but leaves "
                "the events where they were, so trials would be from the wrong time. Export each part alone."
            )


def _record_starts(path: Path, records: list[int]) -> list[float]:
    """In EDF+, each record's annotations begin with its time."""
    signals, width = int(_edf_number(path, 252, 4)), 3 if path.suffix.lower() == ".bdf" else 2
    names = [_bytes(path, 256 + 16 * index, 16) for index in range(signals)]
    sizes = [width * int(_edf_number(path, 256 + 216 * signals + 8 * index)) for index in range(signals)]
    annotations = next(index for index, name in enumerate(names) if b"DF Annotations" in name)
    first = 256 * (signals + 1) + sum(sizes[:annotations])
    texts = (_bytes(path, first + record * sum(sizes), sizes[annotations]) for record in records)
    return [float(text.split(b"\x14")[0]) for text in texts]


def _setting(header: Path, key: str) -> str:
    found = re.search(rf"(?im)^{key}\s*=\s*(.*?)\s*$", header.read_text(errors="replace"))
    return found[1] if found else ""


def marker_file(header: Path) -> Path | None:
    """BrainVision's, which keeps its old name in the header when the files are renamed."""
    files = header.parent / _setting(header, "MarkerFile"), header.with_suffix(".vmrk")
    return next((file for file in files if file.is_file()), None)


def _check_brainvision(raw: "mne.io.BaseRaw", header: Path) -> None:
    """Most headers state no length. Then half a sample tells, or several markers past the end."""
    if stated := int(_setting(header, "DataPoints") or 0):
        if raw.n_times < stated:
            raise truncated(header, f"it holds {raw.n_times:,} of the {stated:,} samples in its header")
        return
    if _setting(header, "DataFormat").upper() == "BINARY":
        width = 2 if "16" in _setting(header, "BinaryFormat") else 4
        channels = len(raw.ch_names) + (header.suffix.lower() == ".ahdr")
        if Path(raw.filenames[0]).stat().st_size % (width * channels):
            raise truncated(header)
    if markers := marker_file(header):
        onsets = mne.read_annotations(markers, raw.info["sfreq"]).onset
        late = len(np.unique(onsets[onsets > raw.duration + _LATE_MARKER_SECONDS]))
        if late > 1:
            raise truncated(
                header, f"it ends at {raw.duration:g} s, and its markers go on to {onsets[-1]:g} s"
            )
        if late:
            note("One marker lies past the end. The file states no length, and was taken to be complete.")


def _check_kit(path: Path) -> None:
    start, width, _, count = struct.unpack("<Iiii", _bytes(path, _KIT_DATA_ENTRY, 16))
    if path.stat().st_size < start + width * count:
        raise truncated(path)


def _check_nirx(header: Path) -> None:
    """Each wavelength has a file, with a line per sample."""
    if len({file.read_bytes().rstrip().count(b"\n") for file in header.parent.glob("*.wl[12]")}) > 1:
        raise truncated(header, "its two wavelengths differ in length")


def _ctf_sizes(folder: Path) -> tuple[int, ...]:
    resources = next(file for file in folder.iterdir() if file.suffix == ".res4" and file.name[0] != ".")
    return _CTF_SIZES.unpack(_bytes(resources, _CTF_SIZES_AT, _CTF_SIZES.size))


def _check_ctf(folder: Path) -> None:
    samples, channels, trials, _ = _ctf_sizes(folder)
    held = sum(file.stat().st_size - _CTF_DATA_AT for file in folder.iterdir() if file.name.endswith("meg4"))
    if held < 4 * samples * channels * trials:
        raise truncated(folder)


def ctf_joins(raw: "mne.io.BaseRaw", folder: Path) -> np.ndarray:
    """MNE puts a data set's trials end to end. If they start before a trigger, they were recorded apart."""
    samples, _, _, before_trigger = _ctf_sizes(folder)
    joins = np.arange(samples, raw.n_times, samples) if before_trigger > 0 else np.empty(0)
    if len(joins):
        note(f"It was recorded as {len(joins) + 1} separate trials, so no epoch may span two of them.")
    return joins / raw.info["sfreq"]
