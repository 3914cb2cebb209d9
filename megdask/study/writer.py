"""Write a study, one subject and one chunk at a time, so that a failure leaves what was there."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.study import origins, zarr_io
from megdask.study.changes import exclusive, recover, staging, swap
from megdask.study.chunks import chunk_shape, write_chunks
from megdask.study.cortex import CORTEX_DIMS, Cortex
from megdask.study.epoched import Epoched
from megdask.study.handles import SAMPLE
from megdask.study.names import label
from megdask.study.scan import Scan
from megdask.study.sensors import amended
from megdask.study.store import Study, Subject, digest, open_study

_RESERVED = (
    *("data", "trial", "channel", "time", "location", "sources", "source", "sensor", "operator"),
    *("channel_type", "channel_location", "trial_digest"),
)


def existing_study(path: Path) -> dict[str, Any] | None:
    """The attributes of the study at `path`, or None if the place is free. Anything else there is refused."""
    path = path.expanduser()
    recover(path.resolve())
    attrs = zarr_io.root_attrs(path, "study")
    if attrs is None and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} holds something that is not a megdask study. Choose another place.")
    return attrs


def write_study(
    path: Path,
    subjects: Iterable[tuple[str, Epoched]],
    destination: Callable[[], Study | None],
    stimulus: str | None,
    simulation: dict[str, Any] | None = None,
) -> Study:
    """Write the subjects, then move them into place.

    `destination` gives the study at `path` that they join, or None if they replace what is there.
    """
    root = path.expanduser().resolve()
    staged: dict[str, Path] = {}
    with staging(root) as folder:
        for name, epoched in subjects:
            staged[name] = folder / f"subject{len(staged)}"
            write_subject(staged[name], name, epoched)
            stimulus = stimulus or ("stimulus" if "stimulus" in epoched.trials else None)
            del epoched  # or its samples would stay in memory while the next subject is read
        with exclusive(root):
            if onto := destination():
                _enrol(root, staged, onto.subjects, {"stimulus": onto.stimulus or stimulus})
            else:
                _enrol(folder / "new", staged, {}, {"stimulus": stimulus, "simulation": simulation})
                swap(folder / "new", root, root)
            return open_study(root)


def _enrol(root: Path, staged: Mapping[str, Path], present: Mapping[str, Subject], attrs: dict) -> None:
    root.mkdir(exist_ok=True)
    groups = {name: subject.group.name for name, subject in present.items()}
    for name, group in staged.items():
        groups.setdefault(name, zarr_io.node_name(name, groups.values()))
        swap(group, root / groups[name], root)
    # A folder opens as a study, and a subject belongs to it, only once these attributes are written.
    zarr_io.open_group(root, zarr_io.stamp("study") | attrs | {"groups": list(groups.values())})
    zarr_io.consolidate(root)


def write_subject(path: Path, name: str, epoched: Epoched) -> None:
    shape = len(epoched.trials), len(epoched.sensors.names), len(epoched.times)
    if 0 in shape:
        raise InputError(f"Subject {name!r} has no trials or no samples. Check its events and rejection.")
    chunks = chunk_shape(shape)
    scan = Scan(name, epoched.sensors)
    checksums = write_chunks(path, scan, epoched, chunks)
    retyped = scan.retyped()
    sensors = amended(epoched.sensors, retyped, ())
    notes = {
        "subject": name,
        "chunks": chunks,
        "checksums": checksums,
        "not_finite": np.array(sensors.names)[~scan.finite].tolist(),
        "retyped": [*sensors.retyped, *retyped],
        "files": [origins.describe(file) for file in epoched.files],
    }
    describe_subject(path, replace(epoched, sensors=sensors), scan.digests(), notes)


def describe_subject(path: Path, epoched: Epoched, trial_digests: np.ndarray, notes: dict[str, Any]) -> None:
    """Write all of a subject but the samples."""
    sensors, shape = epoched.sensors, (len(epoched.trials), len(epoched.sensors.names), len(epoched.times))
    columns: dict[str, str] = {}
    for column in epoched.trials:
        columns[column] = zarr_io.node_name(column, (*_RESERVED, *columns.values()))
    group, chunks = zarr_io.open_group(path), notes["chunks"]
    coordinates = {"coordinates": " ".join([*columns.values(), "channel_type"])}
    zarr_io.create_array(path / "data", ("trial", "channel", "time"), shape, chunks, SAMPLE, coordinates)
    arrays = {
        **{array: (("trial",), _storable(epoched.trials[column])) for column, array in columns.items()},
        "trial_digest": (("trial",), trial_digests),
        "time": (("time",), np.asarray(epoched.times, float)),
        "channel": (("channel",), np.array(sensors.names, object)),
        "channel_type": (("channel",), np.array(sensors.types, object)),
        "channel_location": (("channel", "location"), sensors.locations),
    }
    for array, (dims, values) in arrays.items():
        zarr_io.write_array(path / array, dims, values)
    content = {"sfreq": epoched.sfreq, "bads": sorted(sensors.bads), "columns": columns, "shape": shape}
    described = {
        "fingerprint": digest(content, *(v.tolist() if v.dtype == object else v for _, v in arrays.values())),
        "coils": sensors.coils,
        "device_to_head": sensors.device_to_head,
        "history": epoched.history.as_json(),
    }
    group.update_attributes(notes | content | described)


def rewrite_subjects(
    path: Path, change: Callable[[Study], tuple[Mapping[str, tuple[Epoched, dict[str, Any]]], str | None]]
) -> Study:
    """Describe every subject anew, all or none.

    `change` gives each subject's description with any new attributes, and the stimulus column.
    """
    root = path.expanduser().resolve()
    with staging(root) as folder, exclusive(root):
        study, new = open_study(root), folder / "new"
        described, stimulus = change(study)
        shutil.copytree(root, new, copy_function=_link_or_copy)
        for name, (epoched, attrs) in described.items():
            subject = study.subjects[name]
            group = new / subject.group.name
            for array in subject.attrs["columns"].values():
                shutil.rmtree(group / array)
            describe_subject(group, epoched, subject.trial_digests, subject.attrs | attrs)
        zarr_io.open_group(new, {"stimulus": stimulus})
        zarr_io.consolidate(new)
        swap(new, root, root)
        return open_study(root)


def _link_or_copy(source: str, copy: str) -> None:
    """Samples are never written again, so both versions can share them where the file system has links."""
    if Path(source).match("data/c/*/0/0"):
        with suppress(OSError):
            return Path(copy).hardlink_to(source)
    shutil.copy2(source, copy)


def _storable(column: pd.Series) -> np.ndarray:
    """Truth values, integers, floats, or text in which "" is a missing value."""
    column = column.astype(object).infer_objects() if column.dtype.kind == "O" else column
    kind = column.dtype.kind
    if kind in "biu" and not column.hasnans:
        return column.to_numpy(bool if kind == "b" else np.int64)
    if kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    texts = column.astype(object).map(lambda cell: cell if isinstance(cell, str) else label(cell))
    return texts.where(column.notna(), "").to_numpy(object)


def write_sources(
    study: Study,
    subject: str,
    operators: Mapping[str, np.ndarray],
    channels: Sequence[str],
    atlas: str,
    origin: Mapping[str, Any],
    cortex: Cortex | None = None,
) -> None:
    """Give a subject a (source, channel) matrix per region, in place of any that it had."""
    operator = np.concatenate(list(operators.values()), dtype=float)
    attrs = {"atlas": atlas, "regions": list(operators), "sizes": [len(rows) for rows in operators.values()]}
    fingerprint = digest(attrs, list(channels), operator)
    if cortex is not None:
        source_space = digest(cortex.point, cortex.points, cortex.faces)
        attrs |= {"source_space": source_space, "cortex": digest(source_space, list(channels), cortex.kernel)}
    with staging(study.path) as folder:
        zarr_io.open_group(folder / "new", {**attrs, **origin, "fingerprint": fingerprint})
        zarr_io.write_array(folder / "new" / "sensor", ("sensor",), np.array(channels, object))
        chunks = min(256, len(operator)), len(channels)
        zarr_io.write_array(folder / "new" / "operator", ("source", "sensor"), operator, chunks=chunks)
        for name, values in cortex._asdict().items() if cortex else ():
            zarr_io.write_array(folder / "new" / name, CORTEX_DIMS[name], values)
        with exclusive(study.path):
            swap(folder / "new", study.subjects[subject].group / "sources", study.path)
            zarr_io.consolidate(study.path)
