"""A run's scratch folder: its preparations, and the staging folder through which workers publish files."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from megdask.errors import InputError
from megdask.results.files import checksum, json_digest, partial_path, read_json, refresh

_STAGING = ".staging"
_REMOVAL_PAUSES = (0.0, 0.1, 0.5, 2.0, 0.0)


class RunNotFound(InputError):
    """The run has ended, another has taken its store, or this host does not see the store."""


@dataclass(frozen=True)
class Scratch:
    """`token` names the run; `durable` files can be used by a later one.

    A worker writes each file into the run's staging folder, and renames it into place. That folder is removed
    when the run ends or another begins. So a worker that wakes too late changes nothing, wherever it fell
    asleep.
    """

    folder: Path
    token: str
    durable: bool = True

    @property
    def staging(self) -> Path:
        return self.folder / f"{self.token}{_STAGING}"

    def __enter__(self) -> Self:
        self.folder.mkdir(exist_ok=True)
        for earlier in self.folder.glob(f"*{_STAGING}"):
            _remove_staging(earlier)
        self.staging.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # the next run tries again
            _remove_staging(self.staging)
            self.folder.rmdir()  # unless it holds preparations for the next run

    def check(self) -> None:
        check_staging(self.staging)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A new name in the staging folder, to write to and then rename."""
        path = partial_path(self.staging / "file")
        try:
            yield path
        except BaseException:
            self._discard([path])
            raise
        path.unlink(missing_ok=True)

    def publish(self, files: Mapping[Path, bytes], unless: Callable[[], bool] = lambda: False) -> None:
        """Put files in place, in their order. `unless` is asked at the last moment."""
        staged = {partial_path(self.staging / "file"): path for path in files}
        try:
            for partial, path in staged.items():
                partial.write_bytes(files[path])
            if unless():
                return self._discard(staged)
            for partial, path in staged.items():
                partial.replace(path)
        except BaseException:
            self._discard(staged)
            raise

    def _discard(self, staged: Iterable[Path]) -> None:
        self.check()
        for path in staged:
            path.unlink(missing_ok=True)

    def path(self, key: str) -> Path:
        return self.folder / json_digest(key)

    def marker(self, key: str) -> Path:
        return self.path(key).with_suffix(".done")

    def holds(self, key: str) -> bool:
        marker = read_json(self.marker(key))
        return bool(marker) and marker.get("file") == checksum(self.path(key))

    def remove(self, key: str) -> None:
        self.marker(key).unlink(missing_ok=True)
        self.path(key).unlink(missing_ok=True)

    def keep_only(self, keys: Iterable[str]) -> None:
        """Remove all other preparations."""
        self.check()
        kept = {self.path(key).name for key in keys}
        for path in self.folder.iterdir():
            if path.stem not in kept and path != self.staging:
                path.unlink(missing_ok=True)


def check_staging(staging: Path) -> None:
    try:
        refresh(staging)
    except FileNotFoundError:
        raise RunNotFound(
            f"A worker or the driver does not find this run at {staging.parent}. Give an output on a "
            "file system that all workers share, and that no other run uses."
        ) from None


def _remove_staging(staging: Path) -> None:
    """Workers may still be adding files. Renaming would not do: their handles would follow the folder."""
    for pause in _REMOVAL_PAUSES:
        shutil.rmtree(staging, ignore_errors=True)
        if not staging.exists():
            return
        time.sleep(pause)
    shutil.rmtree(staging)
