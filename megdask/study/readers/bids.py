"""What the sidecars of a BIDS recording say of its events and channels."""

from pathlib import Path

import mne

from megdask.errors import InputError, listing
from megdask.study.readers.bids_names import entities_of
from megdask.study.readers.channels import retype
from megdask.study.readers.notes import note, reading
from megdask.study.readers.opened import Opened
from megdask.study.sensors import unspaced
from megdask.study.tables import read_table

_TYPES = {
    **{name.upper(): name for name in ("eeg", "ecog", "seeg", "dbs", "eog", "ecg", "emg", "resp", "gsr")},
    **{"VEOG": "eog", "HEOG": "eog", "EKG": "ecg", "TRIG": "stim", "TEMP": "temperature", "BIO": "bio"},
}
_TYPED_BY_THE_FILE = ("MEG", "NIRS", "HLU", "EYEGAZE", "PUPIL")


def add_sidecars(opened: Opened, path: Path, encoding: str | None) -> None:
    """`mne_bids.read_raw_bids` is not the reader: it replaces the file's marks by the table's."""
    events, channels, electrodes = (_sidecar(path, kind) for kind in ("events", "channels", "electrodes"))
    if channels:
        _describe_channels(opened.recording, channels, encoding)
        opened.files.append(channels)
    if isinstance(opened.recording, mne.io.BaseRaw):
        opened.sidecar = events
        if electrodes:
            _place_electrodes(opened.recording, path)


def _sidecar(path: Path, suffix: str) -> Path | None:
    """By BIDS's inheritance: the nearest table whose entities are all among the recording's.

    MNE-BIDS searches with a pattern, and so finds nothing under a folder with brackets in its name.
    """
    entities = {*entities_of(path).items()}
    for folder in path.absolute().parents[: 3 + ("ses" in dict(entities))]:
        tables = [file for file in sorted(folder.glob("*.tsv")) if file.stem.split("_")[-1] == suffix]
        named = {file: {pair for pair in entities_of(file).items() if pair[0] != "space"} for file in tables}
        if fitting := [file for file in tables if named[file] <= entities and not file.name.startswith(".")]:
            return max(fitting, key=lambda file: len(named[file]))
    return None


def _describe_channels(
    recording: "mne.BaseEpochs | mne.io.BaseRaw", file: Path, encoding: str | None
) -> None:
    # Many published tables have a Latin-1 µ among the units, which are not used.
    table = read_table(file, ["name"], encoding, bids=True, errors="replace")
    if "name" not in table:
        raise InputError(f"{file} has no column `name`, which BIDS requires. Add it.")
    table = table.reindex(columns=["name", "type", "status"]).astype(object).fillna("")
    table["is_bad"] = table["status"].str.lower() == "bad"
    table["name"] = [_as_in_recording(name, recording.ch_names) for name in table["name"]]
    absent = table[~table["name"].isin(recording.ch_names)]
    if absent["is_bad"].any() and not set(recording.ch_names) <= set(table["name"]):
        bads = listing(absent["name"][absent["is_bad"]], 5)
        raise InputError(f"{file} marks {bads} as bad, but the recording has other names. Make them agree.")
    if len(absent):
        note(f"Its channels.tsv lists {listing(absent['name'], 5)}, which the recording lacks.")
    table = table.drop(absent.index).set_index("name")
    stated = {name: kind.upper() for name, kind in table["type"].items() if kind}
    typed = {name: kind for name, kind in stated.items() if not kind.startswith(_TYPED_BY_THE_FILE)}
    retype(recording, {name: _TYPES.get(kind, "misc") for name, kind in typed.items()})
    # Where the table judges a channel, it is the later word.
    judged = table.index[table["status"] != ""]
    unjudged = [name for name in recording.info["bads"] if name not in judged]
    recording.info["bads"] = [*unjudged, *table.index[table["is_bad"]]]


def _as_in_recording(name: str, names: list[str]) -> str:
    """Tables leave out the spaces of Neuromag's names, and the serial number of CTF's."""
    if name in names:
        return name
    plain = unspaced(name)
    alike = [other for other in names if plain in (unspaced(other), other.rpartition("-")[0])]
    return alike[0] if len(alike) == 1 else name


def _place_electrodes(raw: "mne.io.BaseRaw", path: Path) -> None:
    """MNE-BIDS knows the coordinate systems. Its warnings are about sidecars that are not used here."""
    import mne_bids

    try:
        with reading(path):
            place = mne_bids.get_bids_path_from_fname(path.absolute(), check=False)
            placed = mne_bids.read_raw_bids(place, verbose="error")
    except InputError as error:
        note(f"Its electrodes.tsv was not used; give `montage`. MNE-BIDS says: {error.__cause__}")
        return
    locations = {channel["ch_name"]: channel["loc"] for channel in placed.info["chs"]}
    for channel in raw.info["chs"]:
        channel["loc"][:] = locations.get(channel["ch_name"], channel["loc"])
