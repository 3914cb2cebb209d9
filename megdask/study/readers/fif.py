"""A FIF file's chain of tags, which shows whether it is whole and whether it continues in another."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_FILE_ID, _REFERENCE_ROLE, _NEXT_FILE = 100, 115, 2
_TAG_BYTES = 16


class _Tag(NamedTuple):
    kind: int
    first_value: int
    end: int


def _tags(path: Path) -> Iterator[_Tag]:
    """Each starts with (kind, type, size, next), so the data need not be read."""
    position, size = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while position < size:
            file.seek(position)
            head = file.read(_TAG_BYTES + 4)
            end = position + _TAG_BYTES + int.from_bytes(head[8:12])
            yield _Tag(int.from_bytes(head[:4]), int.from_bytes(head[16:]), end)
            following = int.from_bytes(head[12:16], signed=True)
            if following and following <= position:
                return
            position = following or end


def is_fif(path: Path) -> bool:
    return next(_tags(path)).kind == _FILE_ID


def is_whole(path: Path) -> bool:
    return max(tag.end for tag in _tags(path)) <= path.stat().st_size


def first_part(path: Path) -> Path:
    """MNE splits a file at 2 GB, and reads all parts from the first. A like name alone makes no part."""
    name = re.sub(r"_split-\d+", "_split-01", re.sub(r"-\d+(?=\.fif$)", "", path.name))
    first = path.with_name(name)
    if first == path or path.suffix != ".fif" or not first.is_file():
        return path
    continues = any(tag[:2] == (_REFERENCE_ROLE, _NEXT_FILE) for tag in _tags(first))
    return first if continues else path
