"""Change a study's folder: one process at a time, and so that a kill at any moment loses nothing."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from megdask import lock
from megdask.errors import InputError

LOCK_SECONDS = 120


@contextmanager
def staging(root: Path) -> Iterator[Path]:
    """A hidden folder beside the study, from which finished parts are renamed into place."""
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{root.name}.", suffix=".partial", dir=root.parent) as folder:
        yield Path(folder)


@contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """One change at a time, as batch jobs may each append a subject."""
    try:
        with lock.hold(root.with_name(f".{root.name}.lock"), LOCK_SECONDS):
            _put_back(root)
            yield
    except lock.Locked as holder:
        raise InputError(f"{root} is being changed by {holder}. Wait for it to end, or stop it.") from None


def swap(new: Path, place: Path, root: Path) -> None:
    """Put `new` at `place`, which is the study or a part of it, and what was there beside `new`.

    That takes two renames. Between them the old one lies where `recover` looks for it.
    """
    if not place.exists():
        new.rename(place)
        return
    aside = _aside(root)
    aside.mkdir()
    try:
        (aside / "place").write_text(str(place.relative_to(root)), encoding="utf-8")
        place.rename(aside / "old")
        new.rename(place)
        (aside / "old").rename(new)
    finally:
        _put_back(root)


def recover(root: Path) -> None:
    """Wait for a swap that is under way, and undo one that was killed."""
    if not _aside(root).exists():
        return
    try:
        with exclusive(root):
            return
    except OSError as error:
        raise InputError(
            f"A change to {root} was interrupted, and left a part of it in {_aside(root)} ({error}). "
            "Open the study once with the right to write there, which puts it back."
        ) from None


def _aside(root: Path) -> Path:
    return root.parent / f".{root.name}.replaced"


def _put_back(root: Path) -> None:
    aside = _aside(root)
    if (aside / "old").exists() and (aside / "place").exists():
        place = root / (aside / "place").read_text(encoding="utf-8")
        if not place.exists() and place.parent.exists():
            (aside / "old").rename(place)
    if aside.exists():
        (aside / "place").unlink(missing_ok=True)  # first, so that half a study is never put back
        shutil.rmtree(aside)
