"""Write a study, one subject and one chunk at a time, so that a failure leaves what was there."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.study import origins, zarr_io
from megdask.study.epoched import Epoched
from megdask.study.scan import Scan
from megdask.study.sensors import amended
from megdask.study.store import SAMPLE, Study, chunk_file, digest, open_study

CHUNK_BYTES = 4 * 2**20
_RESERVED = (
    *("data", "trial", "channel", "time", "location", "sources", "source", "sensor", "operator"),
    *("channel_type", "channel_location", "trial_digest"),
)


def existing_study(path: Path) -> Study | None:
    """The study at `path`, or None if the place is free. Anything else there is refused."""
    path = path.expanduser()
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
    path: Path,
    subjects: Iterable[tuple[str, Epoched]],
    stimulus: str | None = None,
    simulation: dict[str, Any] | None = None,
    onto: Study | None = None,
) -> Study:
    """Write a study in place of any at `path`, or add the subjects `onto` the one that is there."""
    root = path.expanduser().resolve()
    groups = {name: subject.group.name for name, subject in onto.subjects.items()} if onto else {}
    with staging(root) as folder:
        new = folder / "new"
        for name, epoched in subjects:
            groups.setdefault(name, zarr_io.node_name(name, groups.values()))
            write_subject(new / groups[name], name, epoched)
            if "stimulus" in epoched.trials and not onto:
                stimulus = stimulus or "stimulus"
            del epoched  # or its samples would stay in memory while the next subject is read
        attrs = {"stimulus": stimulus, "groups": list(groups.values()), "simulation": simulation}
        if onto:
            for group in list(new.iterdir()):
                swap(group, root / group.name, folder)
        # A folder opens as a study, and a subject belongs to it, only once these attributes are written.
        zarr_io.open_group(root if onto else new, zarr_io.stamp("study") | attrs)
        zarr_io.consolidate(root if onto else new)
        if not onto:
            swap(new, root, folder)
    return open_study(root)


def write_subject(path: Path, name: str, epoched: Epoched) -> None:
    shape = len(epoched.trials), len(epoched.sensors.names), len(epoched.times)
    if 0 in shape:
        raise InputError(f"Subject {name!r} has no trials or no samples. Check its events and rejection.")
    columns: dict[str, str] = {}
    for column in epoched.trials:
        columns[column] = zarr_io.node_name(column, (*_RESERVED, *columns.values()))
    group, chunks = zarr_io.open_group(path), _chunks(shape)
    coordinates = {"coordinates": " ".join([*columns.values(), "channel_type"])}
    zarr_io.create_array(group, "data", ("trial", "channel", "time"), shape, SAMPLE, chunks, coordinates)
    scan = _write_samples(path, Scan(name, epoched.sensors), epoched, chunks)
    retyped = scan.retyped()
    sensors = amended(epoched.sensors, retyped, ())
    arrays = {
        **{array: (("trial",), _storable(epoched.trials[column])) for column, array in columns.items()},
        "trial_digest": (("trial",), scan.digests()),
        "time": (("time",), np.asarray(epoched.times, float)),
        "channel": (("channel",), np.array(sensors.names, object)),
        "channel_type": (("channel",), np.array(sensors.types, object)),
        "channel_location": (("channel", "location"), sensors.locations),
    }
    for array, (dims, values) in arrays.items():
        zarr_io.write_array(group, array, dims, values)
    content = {"sfreq": epoched.sfreq, "bads": sorted(sensors.bads), "columns": columns, "shape": shape}
    notes = {
        "subject": name,
        "fingerprint": digest(content, *(v.tolist() if v.dtype == object else v for _, v in arrays.values())),
        "chunks": chunks,
        "not_finite": np.array(sensors.names)[~scan.finite].tolist(),
        "retyped": list(retyped),
        "files": [origins.describe(file) for file in epoched.files],
        "coils": sensors.coils,
        "device_to_head": sensors.device_to_head,
    }
    group.update_attributes(content | notes)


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


def _write_samples(path: Path, scan: Scan, epoched: Epoched, chunks: tuple[int, int, int]) -> Scan:
    count, chunk = len(epoched.trials), np.empty(chunks, SAMPLE)
    for index, start in enumerate(range(0, count, chunks[0])):
        block = chunk[: min(chunks[0], count - start)]
        with np.errstate(over="ignore"):
            block[:] = epoched.read(slice(start, start + len(block)))
        scan.add(block)
        chunk_file(path, index).parent.mkdir(parents=True)
        chunk_file(path, index).write_bytes(chunk.data)
    return scan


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
