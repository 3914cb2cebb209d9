"""Results as xarray Datasets. Variables are loaded, except large ones, which become Dask arrays."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import xarray as xr

from megdask.errors import unknown
from megdask.results.arrays import Damaged, StoredArray
from megdask.results.combine import combine
from megdask.results.slots import Slot
from megdask.results.store import analysis_names, store_attrs
from megdask.results.subjects import ANALYSED
from megdask.study.zarr_io import read_attrs

LARGE = 100e6
"""Bytes, over all combinations of a sweep, above which a variable stays on disk."""
_BOOKKEEPING = (
    "blocks",
    "layout",
    "coordinates",
    "subject_fingerprints",
    "recording_fingerprints",
    "arrays",
    "basis",
)

Read = TypeVar("Read")


class Results(Mapping[str, xr.Dataset]):
    """Analysis name -> Dataset. Each is opened on first use, and anew while it is unfinished."""

    def __init__(self, path: str | Path, names: Sequence[str] | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        store_attrs(self.path)
        self._names = [name for name in names or analysis_names(self.path) if self._is_laid_out(name)]
        self._finished: dict[str, xr.Dataset] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __repr__(self) -> str:
        return f"<Results {self._names} in {self.path}>"

    def __getitem__(self, name: str) -> xr.Dataset:
        if name not in self._finished:
            dataset = _steadily(partial(self._combined, name), partial(self._state, name))
            if not dataset.attrs["complete"]:
                return dataset
            self._finished[name] = dataset
        return self._finished[name]

    def only(self, names: str | Sequence[str]) -> "Results":
        """These analyses, or all if none is named."""
        names = [names] if isinstance(names, str) else names
        for name in set(names) - set(self):
            raise unknown("analysis", name, self)
        return Results(self.path, names or self._names)

    def completeness(self) -> dict[str, bool]:
        return {name: all(_attrs(slot).get("complete") for slot in self.slots(name)) for name in self}

    def slots(self, name: str) -> list[Slot]:
        """The analysis's slot, or those of its sweep's combinations."""
        children = _attrs(Slot(self.path, name)).get("groups", [""])
        return [Slot(self.path, name, child) for child in children]

    def groups(self, name: str) -> list[Path]:
        """The folders of `slots`. Each has its attributes."""
        for slot in self.slots(name):
            if not _attrs(slot):
                raise damaged_attrs(slot.group)
        return [slot.current for slot in self.slots(name)]

    def combinations(self, name: str, without: Sequence[str] = ()) -> Iterator[xr.Dataset]:
        """Each combination of a sweep on its own axes; its attribute `combination` has the swept values."""
        if name not in self:
            raise KeyError(str(unknown("analysis", name, self)))
        slots = self.slots(name)
        read = partial(_read_group, LARGE / max(len(slots), 1), without)
        return (_steadily(partial(read, slot), partial(_state, slot)) for slot in slots)

    def _combined(self, name: str) -> xr.Dataset:
        datasets = list(self.combinations(name))
        dataset = combine(_attrs(Slot(self.path, name)).get("sweep", {}), datasets)
        dataset.encoding = datasets[0].encoding
        return dataset

    def _state(self, name: str) -> object:
        return [_state(slot) for slot in self.slots(name)]

    def _is_laid_out(self, name: str) -> bool:
        """A damaged analysis counts, so that it is named when it is opened."""
        slots = self.slots(name)
        if Slot(self.path, name).is_vacant or not slots:
            return False
        # A run of format 1 that was killed while it described its arrays left no layout.
        return all(attrs.get("layout") for attrs in map(_attrs, slots) if attrs)


def damaged_attrs(group: Path) -> Damaged:
    """Without its attributes, nothing says what a result was made from."""
    return Damaged(group / "zarr.json", "compute this analysis anew with --overwrite (overwrite=True)")


def _attrs(slot: Slot) -> dict[str, Any]:
    """Each of a swap's two renames may take the folder away just as it is read."""
    return read_attrs(slot.current) or read_attrs(slot.current) or read_attrs(slot.current)


def _state(slot: Slot) -> object:
    attrs = _attrs(slot)
    return slot.current, attrs.get("layout"), attrs.get("complete")


def _steadily(read: Callable[[], Read], state: Callable[[], object]) -> Read:
    """Read until no run has replaced, reopened or finished the result meanwhile."""
    while True:
        before = state()
        try:
            found = read()
        except Damaged:
            if state() == before:
                raise
        else:
            if state() == before:
                return found


def _read_group(large: float, without: Sequence[str], slot: Slot) -> xr.Dataset:
    group = slot.current
    if not (attrs := read_attrs(group)):
        raise damaged_attrs(slot.group)
    arrays = open_arrays(group, attrs)
    coords = [name for name in arrays if is_coordinate(arrays[name], attrs)]
    known = attrs.get("basis", {}).get("labels", coords)
    variables = {
        name: read_variable(arrays[name], attrs["complete"] or name in known, large)
        for name in sorted(arrays, key=lambda name: (name != "score", name))
        if name not in without
    }
    dataset = xr.Dataset(variables).set_coords([name for name in coords if name in variables])
    dataset.encoding = whereabouts(slot.root, attrs)
    return with_attrs(dataset, attrs)


def whereabouts(root: Path, attrs: Mapping[str, Any]) -> dict[str, str]:
    """A result's store and study on this machine. As a Dataset's `encoding`, they are never exported."""
    study = {"study": os.path.normpath(root.resolve() / attrs["study"])} if "study" in attrs else {}
    return {"source": str(root)} | study


def array_checksums(group: Path, attrs: Mapping[str, Any]) -> dict[str, list[int] | None]:
    """A group's arrays, each with the checksum of its metadata. Format 1 listed none, so its folders do."""
    return attrs.get("arrays") or {path.name: None for path in group.glob("*") if path.is_dir()}


def open_arrays(group: Path, attrs: Mapping[str, Any]) -> dict[str, StoredArray]:
    listed = dict.fromkeys(attrs.get("coordinates", "").split()) | array_checksums(group, attrs)
    return {name: StoredArray.open(group / name, checksum) for name, checksum in listed.items()}


def is_coordinate(array: StoredArray, attrs: Mapping[str, Any]) -> bool:
    name = array.folder.name
    return array.dims == (name,) or name in attrs.get("coordinates", "").split()


def read_variable(array: StoredArray, whole: bool, large: float, owner: object = None) -> xr.Variable:
    """`owner` lives as long as a variable that stays on disk."""
    if array.nbytes <= large or array.dtype == object or array.dims == (array.folder.name,):
        return array.load(whole)
    return array.load_lazily(whole, owner)


def with_attrs(dataset: xr.Dataset, attrs: Mapping[str, Any]) -> xr.Dataset:
    dataset.attrs = {key: value for key, value in attrs.items() if key not in _BOOKKEEPING}
    if "subject" in dataset.dims:
        dataset.attrs[ANALYSED] = dataset.subject.values.tolist()
    return dataset
