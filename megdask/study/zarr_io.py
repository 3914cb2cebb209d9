"""What studies and results share: zarr stores that plain xarray opens without a warning."""

import hashlib
import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec, VLenUTF8Codec

from megdask.errors import InputError

FORMAT_VERSIONS = {"study": 1, "results": 2}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def stamp(kind: str) -> dict[str, Any]:
    """The root attributes that mark a store of this kind, such as `study`."""
    return {"megdask": kind, "format_version": FORMAT_VERSIONS[kind]}


def damaged_study(file: Path) -> InputError:
    """The error for a file of a study that cannot be trusted."""
    return InputError(f"{file} is missing, incomplete or damaged. Copy the study again, or ingest it again.")


def read_attrs(node: Path) -> dict[str, Any]:
    """A group's or array's attributes; none if there is no such node."""
    try:
        return json.loads((node / "zarr.json").read_bytes()).get("attributes", {})
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def root_attrs(path: Path, kind: str) -> dict[str, Any] | None:
    """The attributes of a store of this kind, or None if `path` is something else."""
    attrs = read_attrs(path)
    if attrs.get("megdask") != kind:
        return None
    if attrs["format_version"] > FORMAT_VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {attrs['format_version']}, and this megdask reads up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade megdask."
        )
    return attrs


def node_name(text: str, taken: Iterable[str] = ()) -> str:
    """A name for a group or array: the text if it is a plain, free file name, else a likeness and a hash."""
    if _PLAIN_NAME.fullmatch(text) and text.casefold() not in {name.casefold() for name in taken}:
        return text
    likeness = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:40] or "x"
    return f"{likeness}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def open_group(path: Path, attrs: Mapping[str, Any] | None = None) -> zarr.Group:
    """Open or create a group for writing, and add these attributes."""
    group = zarr.open_group(path, mode="a", zarr_format=3, use_consolidated=False)
    return group.update_attributes(dict(attrs)) if attrs else group


def create_array(
    folder: Path,
    dims: Sequence[str],
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: Any,
    attrs: Mapping[str, Any],
    compressors: Any = None,
) -> zarr.Array:
    """Describe an array anew; chunks in its folder stay. Floats read as NaN, and text has variable length."""
    kind = np.dtype(dtype).kind
    (folder / "zarr.json").unlink(missing_ok=True)
    return zarr.create_array(
        folder,
        shape=tuple(shape),
        chunks=tuple(max(length, 1) for length in chunks),
        dtype=str if kind in "OUT" else dtype,
        fill_value=np.nan if kind == "f" else None,
        serializer=VLenUTF8Codec() if kind in "OUT" else BytesCodec(endian="little"),
        dimension_names=tuple(dims),
        attributes=dict(attrs),
        config={"write_empty_chunks": True},
        compressors=compressors,
    )


def write_array(folder: Path, dims: Sequence[str], values: np.ndarray, chunks: Sequence[int] = ()) -> None:
    """Store a whole array of numbers or text, by default in one chunk. Each chunk ends in its checksum."""
    array = create_array(folder, dims, values.shape, chunks or values.shape, values.dtype, {}, Crc32cCodec())
    array[...] = values


def read_array(path: Path, rows: Any = ...) -> np.ndarray:
    """A study's array or some of its rows, with text as Python strings."""
    try:
        array = zarr.open_array(path, mode="r", zarr_format=3)
    except (FileNotFoundError, ValueError):
        raise damaged_study(path / "zarr.json") from None
    files = [path / array.metadata.encode_chunk_key(position) for position in np.ndindex(array.cdata_shape)]
    for file in files:
        if not file.is_file():  # zarr would read it as NaN, zeros or empty text
            raise damaged_study(file)
    try:
        values = np.asarray(array[rows])
    except ValueError:
        raise damaged_study(files[0] if len(files) == 1 else path) from None
    return values.astype(object) if values.dtype.kind == "T" else values


def consolidate(path: Path) -> None:
    """Gather the metadata at the root, where xarray looks first. Repeat after any change of metadata."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(str(path), zarr_format=3)
