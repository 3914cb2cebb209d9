"""Results as xarray Datasets. Variables are loaded, except large ones, which become Dask arrays."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from megdask.errors import InputError, unknown
from megdask.results.combine import combine
from megdask.results.store import analysis_names, store_attrs
from megdask.results.subjects import ANALYSED
from megdask.study.zarr_io import read_attrs

LARGE = 100e6
"""Bytes, over all combinations of a sweep, above which a variable stays on disk."""
_BOOKKEEPING = ("blocks", "layout", "coordinates", "subject_fingerprints")


class Results(Mapping[str, xr.Dataset]):
    """Analysis name -> Dataset. Each is opened on first use, and anew while it is unfinished."""

    def __init__(self, path: str | Path, names: Sequence[str] | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        store_attrs(self.path)
        listed = names or analysis_names(self.path)
        self._names = [name for name in listed if all(map(_is_laid_out, self.groups(name)))]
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
            dataset = combine(read_attrs(self.path / name).get("sweep", {}), list(self.combinations(name)))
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
        return {name: all(read_attrs(group)["complete"] for group in self.groups(name)) for name in self}

    def groups(self, name: str) -> list[Path]:
        """The analysis's group, or those of its sweep's combinations."""
        children = read_attrs(self.path / name).get("groups")
        return [self.path / name / child for child in children] if children else [self.path / name]

    def combinations(self, name: str, without: Sequence[str] = ()) -> Iterator[xr.Dataset]:
        """Each combination of a sweep on its own axes; its attribute `combination` has the swept values."""
        if name not in self:
            raise KeyError(str(unknown("analysis", name, self)))
        groups = self.groups(name)
        return (_read_group(group, LARGE / len(groups), without) for group in groups)


def _is_laid_out(group: Path) -> bool:
    return bool(read_attrs(group).get("layout"))


def _read_group(group: Path, large: float, without: Sequence[str]) -> xr.Dataset:
    # The attributes come first: what was complete then is complete in the arrays that are read after.
    attrs = read_attrs(group)
    try:
        folders = sorted(path.parent for path in group.glob("*/zarr.json") if path.parent.name not in without)
        folders.sort(key=lambda folder: folder.name != "score")
        dataset = xr.Dataset({folder.name: read_variable(folder, large) for folder in folders})
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{group} is damaged ({error}). Run the job again to repair it.") from None
    return with_attrs(dataset.set_coords(attrs.get("coordinates", "").split()), attrs)


def read_variable(folder: Path, large: float, owner: object = None) -> xr.Variable:
    array: Any = zarr.open_array(folder, mode="r", zarr_format=3)
    dims, attrs = array.metadata.dimension_names or (), dict(array.attrs)
    if array.dtype.kind in "OT":
        return xr.Variable(dims, np.array(np.asarray(array[...]).tolist(), dtype=str), attrs)
    if array.nbytes <= large or dims == (folder.name,):
        return xr.Variable(dims, array[...], attrs)
    import dask.array

    weakref.finalize(array, id, owner)
    return xr.Variable(dims, dask.array.from_array(array, array.chunks, name=False), attrs)


def with_attrs(dataset: xr.Dataset, attrs: Mapping[str, Any]) -> xr.Dataset:
    dataset.attrs = {key: value for key, value in attrs.items() if key not in _BOOKKEEPING}
    if "subject" in dataset.dims:
        dataset.attrs[ANALYSED] = dataset.subject.values.tolist()
    return dataset
