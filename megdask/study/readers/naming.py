"""Which recordings there are, and whose runs they are."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from megdask.errors import InputError, listing, unknown

MAX_SUBJECTS = 10_000
_ENTITY = re.compile(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)")
_ENDING = re.compile(r"([-_]epo|[-_]?raw)?\.\w+(\.gz)?$", re.I)
_RUN_ENTITIES = ("ses", "task", "acq", "run")
_BIDS_FILES = (
    re.compile(r"[-_]epo\.fif(\.gz)?$"),
    re.compile(r"_(meg|eeg|ieeg)\.(fif|ds|con|sqd|vhdr|edf|bdf|set)$"),
    re.compile(r"_raw\.fif(\.gz)?$"),
)
"""Epochs among derivatives, else raw recordings, else continuous derivatives."""


class Run(NamedTuple):
    """A path or an object, with the events that the user gave for it."""

    recording: Any
    events: Any = None

    @property
    def entities(self) -> dict[str, str]:
        """The key-value pairs of a BIDS-style file name."""
        if not isinstance(self.recording, Path):
            return {}
        return dict(_ENTITY.findall(_ENDING.sub("", self.recording.name)))


def gather(recordings: Any, events: Any, entities: Mapping[str, Sequence[str]]) -> dict[str, list[Run]]:
    """Each subject's runs."""
    if isinstance(recordings, Mapping) and not hasattr(recordings, "dims"):
        listed = {str(name): _listed(several) for name, several in recordings.items()}
        if not all(listed.values()) or len(listed) < len(recordings):
            raise InputError("Each subject needs a name of its own, and at least one recording.")
        named = [(name, one) for name, several in listed.items() for one in several]
    else:
        named = [("", one) for one in _listed(recordings)]
    named = [(name, found) for name, given in named for found in _expand(given, entities)]
    named = _without_later_parts(named)
    subjects: dict[str, list[Run]] = {}
    for (name, recording), own in zip(named, _events_of(events, named), strict=True):
        run = Run(recording, own)
        subjects.setdefault(name or _subject_of(run, len(subjects) + 1), []).append(run)
    if not 0 < len(subjects) <= MAX_SUBJECTS:
        raise InputError(f"Got {len(subjects)} subjects. Give from 1 to {MAX_SUBJECTS:,}.")
    outright = {name for name, _ in named}
    for name, runs in subjects.items():
        if name not in outright:
            _check_runs_differ(name, runs)
            runs.sort(key=lambda run: [run.entities.get(key, "").zfill(9) for key in _RUN_ENTITIES])
    _check_given_once([recording for _, recording in named])
    return subjects


def _listed(given: Any) -> list:
    several = isinstance(given, list | tuple | Iterator) and not hasattr(given, "info")  # Epochs iterate too
    return list(given) if several else [given]


def _expand(given: Any, entities: Mapping[str, Sequence[str]]) -> list:
    if not isinstance(given, str | os.PathLike):
        return [given]
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"The recording {path} does not exist. Check the path.")
    if path.is_dir() and path.suffix != ".ds":
        return _bids_files(path, entities)
    return [path]


def _without_later_parts(named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    paths = {recording for _, recording in named if isinstance(recording, Path)}
    later = {path for path in paths if first_part(path) != path}
    for path in later:
        if first_part(path) not in paths:
            raise InputError(f"{path} continues {first_part(path)}. Give that file instead.")
    return [(name, one) for name, one in named if not (isinstance(one, Path) and one in later)]


def first_part(path: Path) -> Path:
    """MNE splits a FIF file at 2 GB, and reads all parts from the first."""
    name = re.sub(r"(?<=epo|raw|meg|sss)-\d+(?=\.fif$)", "", path.name)
    first = path.with_name(re.sub(r"_split-\d+", "_split-01", name))
    return first if first.exists() else path


def _bids_files(root: Path, entities: Mapping[str, Sequence[str]]) -> list[Path]:
    files = [file for file in sorted(root.glob("sub-*/**/sub-*")) if _holds_trials(file)]
    runs = next(filter(None, ([Run(f) for f in files if kind.search(f.name)] for kind in _BIDS_FILES)), [])
    if not runs:
        raise InputError(f"{root} is not a BIDS folder with recordings under sub-*/. Name the files instead.")
    for key, values in entities.items():
        present = {run.entities.get(key) for run in runs}
        for value in values:
            if value not in present:
                raise unknown(f"BIDS entity {key}", value, sorted(filter(None, present)))
        runs = [run for run in runs if run.entities.get(key) in values]
    tasks = sorted({run.entities.get("task", "") for run in runs})
    if len(tasks) > 1 and "task" not in entities:
        raise InputError(
            f"{root} has the tasks {listing(tasks)}. Choose with `entities` (--entity task=NAME)."
        )
    return [run.recording for run in runs]


def _holds_trials(path: Path) -> bool:
    other = re.search(r"sub-emptyroom|task-noise|acq-(calibration|crosstalk)", path.name)
    return not other and first_part(path) == path


def _events_of(events: Any, named: list[tuple[str, Any]]) -> list:
    if events is None or (isinstance(events, str) and not Path(events).is_file()):
        return [events] * len(named)
    if isinstance(events, Mapping):
        by_name = {str(name): _listed(own) for name, own in events.items()}
        names = [name for name, _ in named]
        if any(len(by_name.get(name, ())) != names.count(name) for name in names):
            raise InputError("`events` by subject needs recordings by subject, and one entry for each run.")
        return [by_name[name].pop(0) for name in names]
    events = _listed(events)
    if len(events) != len(named):
        raise InputError(f"Got events for {len(events)} of {len(named)} recordings. Give each its own.")
    return events


def _subject_of(run: Run, number: int) -> str:
    if not isinstance(run.recording, Path):
        return f"{number:02}"
    folders = [part[4:] for part in run.recording.absolute().parent.parts[-3:] if part.startswith("sub-")]
    stem = re.sub(r"_(run|ses)-[A-Za-z0-9]+", "", _ENDING.sub("", run.recording.name))
    return run.entities.get("sub") or next(iter(folders), stem or f"{number:02}")


def _check_runs_differ(subject: str, runs: list[Run]) -> None:
    """Two versions of one recording would put the same trials on both sides of a split."""
    keys = [{key: run.entities[key] for key in _RUN_ENTITIES if key in run.entities} for run in runs]
    for index, key in enumerate(keys):
        for earlier, other in enumerate(keys[:index]):
            if all(key[name] == other[name] for name in key.keys() & other.keys()):
                raise InputError(
                    f"{runs[earlier].recording} and {runs[index].recording} both look like subject "
                    f"{subject!r}, and not like different runs. Leave one out (in BIDS by `entities`, as in "
                    "--entity proc=clean), or name the subjects outright (SUBJECT=FILE)."
                )


def _check_given_once(recordings: list) -> None:
    seen = set()
    for path in (recording.resolve() for recording in recordings if isinstance(recording, Path)):
        if path in seen:
            raise InputError(f"{path} is given twice. Its trials would repeat; give it once.")
        seen.add(path)
