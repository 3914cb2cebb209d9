"""Write a study, one subject and one chunk at a time, so that a failure leaves what was there."""

import hashlib
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.study import zarr_io
from megdask.study.epoched import Epoched
from megdask.study.store import SAMPLE, Study, chunk_file, digest, open_study

CHUNK_BYTES = 4 * 2**20
_RESERVED = (
    *("data", "trial", "channel", "time", "location", "sources", "source", "sensor", "operator"),
    *("channel_type", "channel_location", "trial_digest"),
)


def existing_study(path: Path) -> Study | None:
    """The study at `path`, or None if the place is free. Anything else there is refused."""
    if zarr_io.root_attrs(path, "study"):
        return open_study(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} holds something that is not a megdask study. Choose another place.")
    return None


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, from which finished parts are renamed into place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", suffix=".partial", dir=path.parent) as folder:
        yield Path(folder)


def swap(new: Path, place: Path, folder: Path) -> None:
    """Put `new` at `place`, and what was there into the staging folder."""
    old = Path(tempfile.mkdtemp(dir=folder)) / "old"
    try:
        if place.exists():
            place.rename(old)
        new.rename(place)
    finally:
        if old.exists() and not place.exists():
            old.rename(place)


def write_study(
    path: str | os.PathLike[str],
    subjects: Iterable[tuple[str, Epoched]],
    stimulus: str | None = None,
    simulation: dict[str, Any] | None = None,
) -> Study:
    """Write a whole study in place of any study at `path`."""
    root = Path(path).expanduser().resolve()
    with staging(root) as folder:
        new, groups = folder / "new", []
        for name, epoched in subjects:
            groups.append(zarr_io.node_name(name, groups))
            write_subject(new / groups[-1], name, epoched)
            if "stimulus" in epoched.trials:
                stimulus = stimulus or "stimulus"
        attrs = {"stimulus": stimulus, "groups": groups, "simulation": simulation}
        zarr_io.open_group(new, zarr_io.stamp("study") | attrs)
        zarr_io.consolidate(new)
        swap(new, root, folder)
    return open_study(root)


def write_subject(path: Path, name: str, epoched: Epoched) -> None:
    sensors = epoched.sensors
    shape = len(epoched.trials), len(sensors.names), len(epoched.times)
    chunks = _chunks(shape)
    columns = {str(column): _storable(values) for column, values in epoched.trials.items()}
    arrays: dict[str, str] = {}
    for column in columns:
        arrays[column] = zarr_io.node_name(column, (*_RESERVED, *arrays.values()))
    coordinates = {array: (("trial",), columns[column]) for column, array in arrays.items()}

    group = zarr_io.open_group(path)
    labels = " ".join([*coordinates, "channel_type"])
    zarr_io.create_array(
        group, "data", ("trial", "channel", "time"), shape, SAMPLE, chunks, {"coordinates": labels}
    )
    digests, finite = _write_samples(path, name, epoched, chunks)
    others = {
        "time": (("time",), np.asarray(epoched.times, float)),
        "channel": (("channel",), np.array(sensors.names, object)),
        "channel_type": (("channel",), np.array(sensors.types, object)),
        "channel_location": (("channel", "location"), sensors.locations),
        "trial_digest": (("trial",), digests),
    }
    for array, (dims, values) in (coordinates | others).items():
        zarr_io.write_array(group, array, dims, values)
    attrs = {
        "sfreq": epoched.sfreq,
        "bads": list(sensors.bads),
        "columns": arrays,
        "shape": shape,
    }
    contents = [v.tolist() if v.dtype == object else v for _, v in (coordinates | others).values()]
    group.update_attributes(
        attrs
        | {
            "subject": name,
            "fingerprint": digest(attrs, *contents),
            "chunks": chunks,
            "not_finite": np.array(sensors.names)[~finite].tolist(),
            "coils": sensors.coils,
            "device_to_head": sensors.device_to_head,
        }
    )


def _chunks(shape: tuple[int, int, int]) -> tuple[int, int, int]:
    most = max(1, CHUNK_BYTES // (shape[1] * shape[2] * SAMPLE.itemsize))
    return math.ceil(shape[0] / math.ceil(shape[0] / most)), shape[1], shape[2]


def _storable(column: pd.Series) -> np.ndarray:
    """Truth values, integers, floats, or text in which "" is a missing value."""
    column = column.astype(object).infer_objects() if column.dtype.kind == "O" else column
    kind = column.dtype.kind
    if kind in "biu" and not column.hasnans:
        return column.to_numpy(bool if kind == "b" else np.int64)
    if kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return np.array(
        ["" if gap else str(value) for value, gap in zip(column, column.isna(), strict=True)], object
    )


def _write_samples(
    path: Path, name: str, epoched: Epoched, chunks: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Write the chunks. Return each trial's digest, and which channels are finite throughout."""
    count, good = len(epoched.trials), epoched.sensors.good
    chunk, finite, digests = np.empty(chunks, SAMPLE), np.ones(chunks[1], bool), []
    for index, start in enumerate(range(0, count, chunks[0])):
        block = chunk[: min(chunks[0], count - start)]
        with np.errstate(over="ignore"):
            block[:] = epoched.read(slice(start, start + len(block)))
        usable = np.isfinite(block).all(axis=2)
        if not usable[:, good].all():
            raise _not_finite(name, epoched, start, ~usable & good)
        finite &= usable.all(axis=0)
        digests += [hashlib.sha256(trial).digest()[:8] for trial in block]
        chunk_file(path, index).parent.mkdir(parents=True)
        chunk_file(path, index).write_bytes(chunk.data)
    return np.frombuffer(b"".join(digests), "<i8"), finite


def _not_finite(name: str, epoched: Epoched, start: int, faults: np.ndarray) -> InputError:
    trial = int(np.flatnonzero(faults.any(axis=1))[0])
    channels = listing(np.array(epoched.sensors.names)[faults[trial]])
    return InputError(
        f"Subject {name!r} has NaN or infinite values, first in trial {start + trial} (counting from 0) on "
        f"{channels}. Drop those trials, or mark the channels as bad, and ingest again."
    )


def write_sources(
    study: Study,
    subject: str,
    operators: Mapping[str, np.ndarray],
    channels: Sequence[str],
    atlas: str,
    origin: Mapping[str, Any],
) -> None:
    """Give a subject a (source, channel) matrix per region, in place of any that it had."""
    operator = np.concatenate(list(operators.values()), dtype=float)
    attrs = {"atlas": atlas, "regions": list(operators), "sizes": [len(rows) for rows in operators.values()]}
    fingerprint = digest(attrs, list(channels), operator)
    with staging(study.path) as folder:
        group = zarr_io.open_group(folder / "new", {**attrs, **origin, "fingerprint": fingerprint})
        zarr_io.write_array(group, "sensor", ("sensor",), np.array(channels, object))
        chunks = min(256, len(operator)), len(channels)
        zarr_io.write_array(group, "operator", ("source", "sensor"), operator, chunks=chunks)
        swap(folder / "new", study.subjects[subject].group / "sources", folder)
    zarr_io.consolidate(study.path)
