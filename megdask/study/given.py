"""A study from whatever a verb takes in its place."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from megdask.study.store import Study, open_study


@contextmanager
def as_study(given: Any, beside: str | Path | None = None) -> Iterator[Study]:
    """Epochs become a temporary study; for other machines' workers, on the file system of `beside`."""
    if isinstance(given, Study | str | Path):
        yield given if isinstance(given, Study) else open_study(given)
        return
    from megdask.study.ingest import ingest

    parent = beside and next(path for path in Path(beside).expanduser().absolute().parents if path.is_dir())
    with tempfile.TemporaryDirectory(prefix="megdask-", dir=parent) as folder:
        yield ingest(given, Path(folder) / "study.zarr")
