"""Which recordings there are, and whose runs they are."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from megdask.errors import InputError
from megdask.study.readers.bids_names import bids_files, entities_of, without_ending
from megdask.study.readers.fif import first_part

MAX_SUBJECTS = 10_000
_RUN_ENTITIES = ("ses", "task", "acq", "run")


class Run(NamedTuple):
    """A path or an object, with the events and the columns' values that the user gave for it."""

    recording: Any
    events: Any = None
    columns: Mapping[str, Any] = {}

    @property
    def name(self) -> str:
        is_file = isinstance(self.recording, Path)
        return str(self.recording) if is_file else f"The {type(self.recording).__name__} object"

    @property
    def participants_file(self) -> Path | None:
        """That of the BIDS data set, raw or derived, in whose `sub-*` folder the recording lies."""
        folders = self.recording.absolute().parents[:3] if "sub" in self.entities else ()
        files = (folder.with_name("participants.tsv") for folder in folders if folder.name.startswith("sub-"))
        return next((file for file in files if file.is_file()), None)

    @property
    def entities(self) -> dict[str, str]:
        return entities_of(self.recording) if isinstance(self.recording, Path) else {}


def gather(
    recordings: Any, events: Any, columns: Mapping[str, Any], entities: Mapping[str, Sequence[str]]
) -> dict[str, list[Run]]:
    """Each subject's runs."""
    if isinstance(recordings, Mapping) and not hasattr(recordings, "dims"):
        listed = {str(name): _listed(several) for name, several in recordings.items()}
        if not all(listed.values()) or len(listed) < len(recordings):
            raise InputError("Each subject needs a name of its own, and at least one recording.")
        named = [(name, one) for name, several in listed.items() for one in several]
    else:
        named = [("", one) for one in _listed(recordings)]
    values = {column: _for_each(given, named, f"the column {column!r}") for column, given in columns.items()}
    rows = [{column: each[index] for column, each in values.items()} for index in range(len(named))]
    found = [
        (name, one, row)
        for (name, given), row in zip(named, rows, strict=True)
        for one in _expand(given, entities)
    ]
    later = _later_parts([recording for _, recording, _ in found])
    found = [entry for entry in found if not (isinstance(entry[1], Path) and entry[1] in later)]
    named = [(name, recording) for name, recording, _ in found]
    subjects: dict[str, list[Run]] = {}
    for (name, recording, row), source in zip(found, _events_of(events, named), strict=True):
        run = Run(recording, source, row)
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
    if path.is_dir() and (not path.suffix or any(path.glob("sub-*/"))) and path.suffix != ".ds":
        return bids_files(path, entities)
    return [path]


def _later_parts(recordings: list) -> set[Path]:
    paths = {recording for recording in recordings if isinstance(recording, Path)}
    later = {path for path in paths if first_part(path) != path}
    for path in later:
        if first_part(path) not in paths:
            raise InputError(f"{path} continues {first_part(path)}. Give that file instead.")
    return later


def _events_of(events: Any, named: list[tuple[str, Any]]) -> list:
    if events is None or (isinstance(events, str) and not Path(events).is_file()):
        return [events] * len(named)
    if isinstance(events, Mapping):
        return _for_each({name: _listed(each) for name, each in events.items()}, named, "`events`")
    return _for_each(_listed(events), named, "`events`")


def _for_each(given: Any, named: list[tuple[str, Any]], what: str) -> list:
    """One value for all recordings, a list with one for each, or a dict of either by subject."""
    names = [name for name, _ in named]
    if isinstance(given, Mapping):
        by_name = {
            str(name): list(each) if isinstance(each, list | tuple) else [each] * names.count(str(name))
            for name, each in given.items()
        }
        if any(len(by_name.get(name, ())) != names.count(name) for name in names):
            raise InputError(
                f"To give {what} by subject, give recordings by subject, and an entry for each run."
            )
        return [by_name[name].pop(0) for name in names]
    if not isinstance(given, list | tuple):
        return [given] * len(names)
    if len(given) != len(names):
        raise InputError(f"Got {what} for {len(given)} of {len(names)} recordings. Give each its own.")
    return list(given)


def _subject_of(run: Run, number: int) -> str:
    if not isinstance(run.recording, Path):
        return f"{number:02}"
    folders = [part[4:] for part in run.recording.absolute().parent.parts[-3:] if part.startswith("sub-")]
    stem = re.sub(r"_(run|ses)-[A-Za-z0-9]+", "", without_ending(run.recording))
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
