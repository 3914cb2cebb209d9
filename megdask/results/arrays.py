"""A result's arrays, chunk by chunk. zarr would read a lost chunk as NaN, and takes milliseconds for each."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr
from numcodecs import VLenUTF8, Zstd

from megdask.errors import InputError
from megdask.plan.stages import fill_value
from megdask.results.files import checksum_of, read_whole, write_json, write_whole

Position = tuple[int, ...]
ZSTD: dict[str, Any] = {"level": 1, "checksum": True}
_CHECKSUM_BYTES = 4  # a Zstandard frame ends in the checksum of its content


class Damaged(InputError):
    """A file of a result cannot be trusted."""

    def __init__(self, path: Path, remedy: str = "run the job again to repair it") -> None:
        super().__init__(path, remedy)
        self.path, self._remedy = path, remedy

    def __str__(self) -> str:
        return f"{self.path} is missing or damaged. Copy the results again, or {self._remedy}."


def chunk_path(array: Path, position: Sequence[int]) -> Path:
    return array / ".".join(["c", *map(str, position)])


def blank_chunk(shape: Sequence[int], dtype: Any) -> np.ndarray:
    return np.full(shape, fill_value(dtype), np.dtype(dtype).newbyteorder("<"))


def encode_chunk(chunk: np.ndarray) -> bytes:
    """The file of a chunk, as `create_array` declares it."""
    values = np.ascontiguousarray(chunk).reshape(-1)
    return Zstd(**ZSTD).encode(VLenUTF8().encode(values) if values.dtype == object else values.view(np.uint8))


def create_array(
    folder: Path, dims: Sequence[str], shape: Sequence[int], chunks: Sequence[int], dtype: Any, attrs: Mapping
) -> None:
    """Describe a compressed zarr array in one step. Its chunks lie in one folder, and any that exist stay."""
    dtype = np.dtype(dtype)
    is_text = dtype.kind == "O"
    serializer = _named("vlen-utf8") if is_text else _named("bytes", endian="little")
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [int(size) for size in shape],
        "dimension_names": list(dims),
        "data_type": "string" if is_text else dtype.name,
        "fill_value": {"f": "NaN", "b": False, "O": ""}.get(dtype.kind, 0),
        "chunk_grid": _named("regular", chunk_shape=[max(int(length), 1) for length in chunks]),
        "chunk_key_encoding": _named("default", separator="."),
        "codecs": [serializer, _named("zstd", **ZSTD)],
        "attributes": dict(attrs),
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "zarr.json", metadata)


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def write_label(folder: Path, label: xr.Variable) -> None:
    """Store a coordinate, or a variable that is known beforehand, in one chunk."""
    values = np.asarray(label.values)
    is_text = values.dtype.kind in "OUT"
    values = values.astype(object if is_text else values.dtype.newbyteorder("<"))
    create_array(
        folder, [str(dim) for dim in label.dims], label.shape, label.shape, values.dtype, label.attrs
    )
    if values.size:
        write_whole(chunk_path(folder, [0] * values.ndim), encode_chunk(values))


@dataclass(frozen=True)
class StoredArray:
    """Text has the type `object`."""

    folder: Path
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    attrs: Mapping[str, Any]

    @classmethod
    def open(cls, folder: Path, checksum: list[int] | None = None) -> Self:
        """`checksum` is that of the array's metadata, where the result has recorded it."""
        path = folder / "zarr.json"
        try:
            content = read_whole(path)
            metadata = json.loads(content)
            dims, dtype = tuple(metadata.get("dimension_names") or ()), metadata["data_type"]
            chunks = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
            dtype = np.dtype(object if dtype == "string" else dtype)
            array = cls(folder, dims, tuple(metadata["shape"]), chunks, dtype, metadata["attributes"])
        except (FileNotFoundError, ValueError, KeyError):
            raise Damaged(path) from None
        if checksum not in (None, checksum_of(content)):
            raise Damaged(path)
        return array

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def positions(self) -> Iterator[Position]:
        return np.ndindex(
            *(math.ceil(size / step) for size, step in zip(self.shape, self.chunks, strict=True))
        )

    def extent(self, position: Position) -> tuple[slice, ...]:
        """The part of the array that a chunk holds."""
        return tuple(
            slice(number * step, min((number + 1) * step, size))
            for number, step, size in zip(position, self.chunks, self.shape, strict=True)
        )

    def read_chunk(self, position: Position) -> np.ndarray:
        path = chunk_path(self.folder, position)
        try:
            return self._decode(position, read_whole(path))
        except FileNotFoundError:
            raise Damaged(path) from None

    def _decode(self, position: Position, content: bytes) -> np.ndarray:
        try:
            plain = Zstd().decode(content)
            if self.dtype == object:
                values = VLenUTF8().decode(plain)
            else:
                values = np.frombuffer(plain, self.dtype.newbyteorder("<"))
            values = values.reshape(self.chunks)
        except (RuntimeError, ValueError):
            raise Damaged(chunk_path(self.folder, position)) from None
        return values[*(slice(part.stop - part.start) for part in self.extent(position)), ...]

    def load(self, whole: bool = True) -> xr.Variable:
        """Unless the array must be `whole`, a chunk that is not there is one that is not yet computed."""
        values = blank_chunk(self.shape, self.dtype)
        for position in self.positions():
            if whole or chunk_path(self.folder, position).exists():
                values[self.extent(position)] = self.read_chunk(position)
        return xr.Variable(
            self.dims, values.astype(str) if self.dtype == object else values, dict(self.attrs)
        )

    def load_lazily(self, whole: bool, owner: object = None) -> xr.Variable:
        """A Dask array of the chunks as they are now. It keeps `owner` alive."""
        import dask.array

        paths = {position: chunk_path(self.folder, position) for position in self.positions()}
        endings = {position: _ending(path) for position, path in paths.items() if whole or path.exists()}
        chunks = dask.array.core.normalize_chunks(self.chunks, self.shape)
        meta = np.empty((0,) * len(self.shape), self.dtype)
        values = dask.array.map_blocks(_Snapshot(self, endings, owner), chunks=chunks, meta=meta)
        return xr.Variable(self.dims, values, dict(self.attrs))


@dataclass(frozen=True)
class _Snapshot:
    """Reads the chunks that an array had when it was opened, and never others in their place."""

    array: StoredArray
    endings: Mapping[Position, bytes]
    owner: object

    def __call__(self, block_id: Position) -> np.ndarray:
        array, path = self.array, chunk_path(self.array.folder, block_id)
        if block_id not in self.endings:
            return blank_chunk([part.stop - part.start for part in array.extent(block_id)], array.dtype)
        try:
            content = read_whole(path)
        except FileNotFoundError:
            content = b""
        if not content.endswith(self.endings[block_id]):
            raise InputError(
                f"{path} was replaced or removed after this result was opened. Open the result again. To "
                "keep a large variable beyond a later run, call .load() on it first."
            )
        return array._decode(block_id, content).copy()


def _ending(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if file.seek(0, os.SEEK_END) > _CHECKSUM_BYTES:
                file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
                return file.read()
    except FileNotFoundError:
        pass
    raise Damaged(path)
