"""What a file's name and place say by BIDS's rules, and which files of a data set are recordings."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from megdask.errors import InputError, listing, unknown
from megdask.study.readers.fif import first_part

_ENTITY = re.compile(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)")
_ENDING = re.compile(r"([-_]epo|[-_]?raw)?\.\w+(\.gz)?$", re.I)
_DATATYPES = ("meg", "eeg", "ieeg", "nirs")
_RAW_IN_BIDS = re.compile(rf"_({'|'.join(_DATATYPES)})\.(?!(json|tsv|eeg|vmrk|fdt|mrk|txt)$)\w+$")
"""Any format, but not the files that go with a recording."""
_BIDS_FILES = (
    re.compile(r"[-_]epo\.fif(\.gz)?$"),
    _RAW_IN_BIDS,
    re.compile(r"_raw\.fif(\.gz)?$"),
)
"""Epochs among derivatives, else raw recordings, else continuous derivatives."""


def without_ending(path: Path) -> str:
    return _ENDING.sub("", path.name)


def entities_of(path: Path) -> dict[str, str]:
    """The key-value pairs of a name such as `sub-01_task-faces_eeg.edf`."""
    return dict(_ENTITY.findall(without_ending(path)))


def in_bids(path: Path) -> bool:
    """Whether a file is named and placed as a raw recording of a BIDS data set."""
    is_named = path.name.startswith("sub-") and bool(_RAW_IN_BIDS.search(path.name))
    return is_named and path.absolute().parent.name in _DATATYPES


def bids_files(root: Path, entities: Mapping[str, Sequence[str]]) -> list[Path]:
    """The recordings of a data set that have these entities."""
    files = [file for file in sorted(root.glob("sub-*/**/sub-*")) if _holds_trials(file)]
    by_stage = ([file for file in files if ending.search(file.name)] for ending in _BIDS_FILES)
    files = next(filter(None, by_stage), [])
    if not files:
        raise InputError(f"{root} is not a BIDS folder with recordings under sub-*/. Name the files instead.")
    for key, values in entities.items():
        files = _with_entity(files, key, values)
    tasks = sorted({entities_of(file).get("task", "") for file in files})
    if len(tasks) > 1 and "task" not in entities:
        raise InputError(
            f"{root} has the tasks {listing(tasks)}. Choose with `entities` (--entity task=NAME)."
        )
    return files


def _with_entity(files: list[Path], key: str, values: Sequence[str]) -> list[Path]:
    present = {entities_of(file).get(key) for file in files}
    for value in values:
        if value not in present:
            raise unknown(f"BIDS entity {key}", value, sorted(filter(None, present)))
    return [file for file in files if entities_of(file).get(key) in values]


def _holds_trials(path: Path) -> bool:
    other = re.search(r"sub-emptyroom|task-noise|acq-(calibration|crosstalk)", path.name)
    return not other and first_part(path) == path
