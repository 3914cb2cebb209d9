"""The combinations of a sweep as one Dataset, with a dimension per swept key."""

from collections.abc import Container, Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import xarray as xr

from megdask.plan.axes import axis

ALL = "all"
"""The label of a combination that lacks a dimension of names."""
COMBINATION_KEYS = "combination_keys"
"""The attribute that lists, for each combination, the keys of its spec that not all share."""
COMBINATION_FLAGS = "combination_flags"
"""The attribute that lists, for each combination, its true-or-false attributes that not all share."""
_STACKED = "_combination"


def combine(sweep: Mapping[str, list], datasets: Sequence[xr.Dataset]) -> xr.Dataset:
    """Axes that differ are joined, with NaN where a combination has no value. Nothing is interpolated."""
    if not sweep:
        return datasets[0]
    taken = {name for dataset in datasets for name in dataset.variables}
    labels = {swept_dim(key, taken): _coordinate(values) for key, values in sweep.items()}
    shared = _shared_coords(datasets)
    parts = [dataset.drop_vars(shared).reset_coords() for dataset in datasets]
    parts = _aligned(_same_dims(_named_alike([part.assign_coords(_rounded(part)) for part in parts])))
    shape = tuple(map(len, labels.values()))
    names = dict.fromkeys(name for part in parts for name in part.data_vars)
    variables = {name: _stack([part.variables.get(name) for part in parts], labels) for name in names}
    seconds = np.reshape([dataset.attrs.get("seconds", np.nan) for dataset in datasets], shape)
    variables["seconds"] = xr.Variable(tuple(labels), seconds, {"long_name": "run time on one core"})
    coords = {name: coord.variable for part in parts for name, coord in part.coords.items()}
    coords |= {name: datasets[0].variables[name] for name in shared}
    combined = xr.Dataset(variables, coords | labels, _attrs(sweep, datasets))
    return combined.set_coords([name for dataset in datasets for name in dataset.coords])


def swept_dim(key: str, taken: Container[Hashable]) -> str:
    """A swept key's dimension has its name, unless a variable or a coordinate has that."""
    return f"sweep_{key}" if key in taken else key


def _coordinate(values: list) -> np.ndarray:
    mixed = len({isinstance(value, str) for value in values}) > 1
    return np.array(values, dtype=object if mixed else None)


def _shared_coords(datasets: Sequence[xr.Dataset]) -> list[Hashable]:
    """Coordinates such as a sample's stimulus, where they and their axes are the same throughout."""
    first = datasets[0]
    return [
        name
        for name in first.coords
        if name not in first.dims
        and all(name in other and other[name].equals(first[name]) for other in datasets)
    ]


def _rounded(dataset: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """The same moment, reached by two strides, must be one label."""
    floats = {name: coord.variable for name, coord in dataset.coords.items() if coord.dtype.kind == "f"}
    return {name: coord.copy(data=coord.values.round(9)) for name, coord in floats.items()}


def _named_alike(parts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """An axis that has names in some combination, as bands are, has its numbers as names in the others."""
    named = {dim for part in parts for dim in part.indexes if part[dim].dtype.kind in "OU"}
    numbered = [[dim for dim in named & set(part.indexes) if part[dim].dtype.kind == "f"] for part in parts]
    return [
        part.assign_coords({dim: [f"{label:g}" for label in part[dim].values] for dim in dims})
        for part, dims in zip(parts, numbered, strict=True)
    ]


def _same_dims(parts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """A variable that lacks a dimension in some combination lies there under the label `all`, or NaN."""
    dims: dict[Hashable, dict[Hashable, Any]] = {}
    for part in parts:
        for name, variable in part.data_vars.items():
            blanks = {dim: ALL if part[dim].dtype.kind in "OU" else np.nan for dim in variable.dims}
            fewer, more = sorted((blanks, dims.get(name, {})), key=len)
            dims[name] = more | fewer
    return [_with_dims(part, dims) for part in parts]


def _with_dims(part: xr.Dataset, dims: Mapping[Hashable, Mapping[Hashable, Any]]) -> xr.Dataset:
    lacking = {
        name: {dim: [blank] for dim, blank in dims[name].items() if dim not in variable.dims}
        for name, variable in part.data_vars.items()
    }
    if not any(lacking.values()):
        return part
    arrays = [part[name].expand_dims(new).transpose(*dims[name]) for name, new in lacking.items()]
    return xr.merge(arrays, join="outer", fill_value=_fills([part]), combine_attrs="override")


def _aligned(parts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Joining sorts names, which would give bands other neighbours."""
    aligned = xr.align(*parts, join="outer", fill_value=_fills(parts), copy=False)
    dims = {dim for part in parts for dim in part.indexes if part[dim].dtype.kind in "OU"}
    orders = {dim: _merged_labels(dim, parts) for dim in dims if axis(dim).neighbours == "in order"}
    return [part.sel({dim: order for dim, order in orders.items() if dim in part.dims}) for part in aligned]


def _merged_labels(dim: Hashable, parts: Sequence[xr.Dataset]) -> list[str]:
    """All labels, in the order of each combination; where those disagree, in the order of appearance."""
    before: dict[str, list[str]] = {}
    for labels in (part[dim].values.tolist() for part in parts if dim in part.dims):
        for position, label in enumerate(labels):
            before.setdefault(label, []).extend(labels[:position])
    try:
        return list(TopologicalSorter(before).static_order())
    except CycleError:
        return list(before)


def _fills(parts: Sequence[xr.Dataset]) -> dict[Hashable, Any]:
    return {name: _blank(variable.dtype) for part in parts for name, variable in part.data_vars.items()}


def _blank(dtype: np.dtype) -> Any:
    return {"b": False, "U": "", "O": ""}.get(dtype.kind, np.nan)


def _stack(variables: Sequence[xr.Variable | None], labels: Mapping[str, np.ndarray]) -> xr.Variable:
    present = [variable for variable in variables if variable is not None]
    model = present[0]
    if len(present) < len(variables):
        blank = xr.full_like(model, _blank(model.dtype), dtype=float if model.dtype.kind in "iu" else None)
    filled = [blank if variable is None else variable.transpose(*model.dims) for variable in variables]
    data = xr.Variable.concat(filled, _STACKED).data
    attrs = {
        key: value for key, value in model.attrs.items() if all(v.attrs.get(key) == value for v in present)
    }
    return xr.Variable((*labels, *model.dims), data.reshape(*map(len, labels.values()), *model.shape), attrs)


def _attrs(sweep: Mapping[str, list], datasets: Sequence[xr.Dataset]) -> dict[str, Any]:
    attrs = _common([dataset.attrs for dataset in datasets])
    attrs.pop("combination", None)
    specs, shared = [dataset.attrs.get("spec", {}) for dataset in datasets], attrs.get("spec", {})
    return attrs | {
        "sweep": dict(sweep),
        COMBINATION_KEYS: [
            {k: v for k, v in spec.items() if k not in shared or shared[k] != v} for spec in specs
        ],
        COMBINATION_FLAGS: [
            {
                key: value
                for key, value in dataset.attrs.items()
                if isinstance(value, bool) and key not in attrs
            }
            for dataset in datasets
        ],
        "complete": all(dataset.attrs.get("complete", True) for dataset in datasets),
        "notes": list(dict.fromkeys(note for dataset in datasets for note in dataset.attrs.get("notes", ()))),
        "seconds": sum(dataset.attrs.get("seconds", 0.0) for dataset in datasets),
    }


def _common(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What all agree on, at any depth."""
    common = {}
    for key, value in mappings[0].items():
        values = [mapping.get(key) for mapping in mappings]
        if all(other == value for other in values):
            common[key] = value
        elif all(isinstance(other, Mapping) for other in values):
            common[key] = _common(values)  # type: ignore[arg-type]
    return common
