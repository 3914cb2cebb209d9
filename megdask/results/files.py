"""Small files that are whole or absent, whenever their writer is killed."""

import errno
import hashlib
import json
import os
import time
import uuid
import zlib
from pathlib import Path
from typing import Any

_STALE_PAUSES = (0.0, 0.1, 0.5, 2.0)


def partial_path(path: Path) -> Path:
    """A name to write to before renaming."""
    return path.with_name(f"{uuid.uuid4().hex}.partial")


def write_whole(path: Path, content: bytes) -> None:
    partial = partial_path(path)
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_whole(path, json.dumps(content).encode())


def refresh(folder: Path) -> None:
    """Make this host forget which files it saw in a folder. NFS asks its server whenever one is opened."""
    os.scandir(folder).close()


def read_whole(path: Path) -> bytes:
    """A file that another host replaces just then leaves a stale handle, and is opened again."""
    for pause in _STALE_PAUSES:
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
        time.sleep(pause)
    return path.read_bytes()


def read_json(path: Path) -> dict[str, Any]:
    """Empty where the file is missing or damaged."""
    try:
        content = json.loads(read_whole(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def checksum(path: Path) -> list[int] | None:
    """Size and CRC-32, or None for a missing file."""
    size = crc = 0
    try:
        with path.open("rb") as file:
            while piece := file.read(1 << 22):
                size, crc = size + len(piece), zlib.crc32(piece, crc)
    except FileNotFoundError:
        return None
    return [size, crc]


def checksum_of(content: bytes) -> list[int]:
    """What `checksum` gives for a file of this content."""
    return [len(content), zlib.crc32(content)]


def json_digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
