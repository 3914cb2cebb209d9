"""What a result was made from: the study, the named files, and the versions of the software."""

import hashlib
import os
import platform
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import Study

_PACKAGES = ("megdask", "numpy", "scipy", "numba", "scikit-learn", "xarray", "zarr")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def used_versions(*stored: Mapping[str, Any]) -> list[dict[str, str]]:
    """Each set of versions that has computed a part of some stored results."""
    used = [each for attrs in stored for each in (*attrs.get("earlier_versions", []), attrs["versions"])]
    return [packages for at, packages in enumerate(used) if packages not in used[:at]]


def earlier_versions(*stored: Mapping[str, Any]) -> list[dict[str, str]]:
    """Those of `used_versions` that are not today's."""
    return [packages for packages in used_versions(*stored) if packages != versions()]


def origin(study: Study | None, root: Path) -> dict[str, Any]:
    """The attributes that say where the data of a store's results came from."""
    if study is None:
        return {"study_fingerprint": ""}
    same_drive = root.anchor == study.path.anchor
    return {
        "study": os.path.relpath(study.path, root.resolve()) if same_drive else str(study.path),
        "study_fingerprint": study.fingerprint,
        "subject_fingerprints": [subject.fingerprint for subject in study.subjects.values()],
        "recording_fingerprints": [subject.recording_fingerprint for subject in study.subjects.values()],
        "simulated": study.simulation is not None,
    }


def count_shared_subjects(old: Mapping[str, Any], new: Mapping[str, Any]) -> int:
    """Whose recordings are behind both results. Format 1 knew them only together with their tables."""
    key = "recording_fingerprints" if "recording_fingerprints" in old else "subject_fingerprints"
    return len(set(old.get(key, ())) & set(new.get(key, ())))


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested mappings, by dotted key. An empty mapping is a value."""
    if isinstance(value, Mapping) and value:
        for name, part in value.items():
            yield from leaves(part, f"{key}.{name}" if key else name)
    else:
        yield key, value


def named_files(spec: AnalysisSpec) -> dict[str, Path]:
    """The files that a spec names, by dotted key."""
    return {key: value for key, value in leaves(spec.model_dump()) if isinstance(value, Path)}


def file_digest(path: Path) -> str:
    return _file_digest(path, path.stat().st_mtime_ns)


@lru_cache(64)
def _file_digest(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
