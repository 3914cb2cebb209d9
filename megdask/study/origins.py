"""The files that a study was made from, and whether they have changed since."""

from pathlib import Path
from typing import Any

import google_crc32c

from megdask.errors import InputError, listing
from megdask.study.participants import has_same_row
from megdask.study.store import Study, Subject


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
    changed = (
        record["path"]
        for subject in study.subjects.values()
        for record in subject.attrs["files"]
        if _has_changed(record) and not _changed_for_others(record["path"], subject)
    )
    return list(dict.fromkeys(changed))


def _changed_for_others(path: str, subject: Subject) -> bool:
    """The participants' table grows with each new subject, which leaves this one as it was."""
    table = subject.history.tables.get("participants", {})
    return table.get("file") == path and has_same_row(Path(path), table["row"], subject.history.participant)


def check_current(study: Study) -> None:
    """Refuse a study that is older than its files."""
    if changed := changed_files(study):
        raise InputError(
            f"{listing(changed, 3)} changed after {study.path} was made, so results would describe the old "
            "content. Ingest again with --overwrite, give a mended table to `megdask update`, or move those "
            "files away to keep the study as it is."
        )
