"""The files that a study was made from, and whether they have changed since."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import google_crc32c

from megdask.errors import InputError, listing
from megdask.study.store import Study


def describe(path: Path) -> dict[str, Any]:
    return {"path": str(path.absolute()), **_state(path), "crc32c": _checksum(path)}


def _state(path: Path) -> dict[str, int]:
    status = path.stat()
    return {"size": status.st_size, "modified": status.st_mtime_ns, "changed": status.st_ctime_ns}


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            total = google_crc32c.extend(total, block)
    return total


def _has_changed(record: dict[str, Any]) -> bool:
    path = Path(record["path"])
    try:
        state = _state(path)
        if state.items() <= record.items():
            return False
        return state["size"] != record["size"] or _checksum(path) != record["crc32c"]
    except OSError:  # a study needs none of its files, and is often copied to where they are not
        return False


def changed_files(study: Study) -> list[str]:
    """The recordings and tables that still exist, but no longer hold what was ingested.

    A file is read only if its time stamps have changed and its size has not.
    """
    records: Iterable[dict] = (r for subject in study.subjects.values() for r in subject.attrs["files"])
    return list(dict.fromkeys(record["path"] for record in records if _has_changed(record)))


def check_current(study: Study) -> None:
    """Refuse a study that is older than its files."""
    if changed := changed_files(study):
        raise InputError(
            f"{listing(changed, 3)} changed after {study.path} was made, so results would describe the old "
            "content. Ingest again with --overwrite, give a mended table to `megdask update`, or move those "
            "files away to keep the study as it is."
        )
