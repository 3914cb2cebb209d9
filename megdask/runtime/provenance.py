"""What a result was made from, and what has changed since."""

import hashlib
import platform
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from megdask.spec.analysis import AnalysisSpec

_PACKAGES = ("megdask", "numpy", "scipy", "numba", "scikit-learn", "xarray", "zarr")


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def earlier_versions(stored: Mapping[str, Any]) -> list[dict[str, str]]:
    """The other sets of versions that have computed parts of a stored result."""
    used = [*stored.get("earlier_versions", []), stored.get("versions", versions())]
    return [packages for packages in used if packages != versions()]


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and value:
        for name, part in value.items():
            yield from _leaves(part, f"{key}.{name}" if key else name)
    else:
        yield key, value


def named_files(spec: AnalysisSpec) -> dict[str, Path]:
    """The files that a spec names, by dotted key."""
    return {key: value for key, value in _leaves(spec.model_dump()) if isinstance(value, Path)}


def file_digest(path: Path) -> str:
    return _file_digest(path, path.stat().st_mtime_ns)


@lru_cache(64)
def _file_digest(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def essentials(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """All that a result's numbers depend on. A file counts by its content, so a project may move."""
    keys = dict(_leaves(attrs["spec"])) | {key: f"content {d}" for key, d in attrs["files"].items()}
    return keys | attrs["identity"] | {"the study's data": attrs["study_fingerprint"]}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The differences between two results' attributes, other than more permutations."""
    before, after = essentials(old), essentials(new)
    if before["permutations"] < after["permutations"]:
        before["permutations"] = after["permutations"]
    return [
        f"{key} was {before.get(key)!r:.80} and is now {after.get(key)!r:.80}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
