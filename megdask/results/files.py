"""Small files that are whole or absent, whenever their writer is killed."""

import hashlib
import json
import uuid
import zlib
from pathlib import Path
from typing import Any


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


def read_json(path: Path) -> dict[str, Any]:
    """Empty where the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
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


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
