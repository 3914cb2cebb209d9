"""Analyses that are made from others' results. They run after those, and are redone when those change."""

import graphlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from megdask.errors import InputError, listing
from megdask.plan.stages import fill_value
from megdask.results import store
from megdask.results.combine import combine
from megdask.results.reading import Results, with_attrs
from megdask.runtime.result import Result
from megdask.spec.sweep import Analysis
from megdask.study.zarr_io import read_attrs


def phases(analyses: Sequence[Analysis]) -> list[list[Analysis]]:
    """The analyses in groups, of which each needs only earlier ones."""
    names = {analysis.name for analysis in analyses}
    order = graphlib.TopologicalSorter({a.name: names & set(a.needs) for a in analyses})
    try:
        order.prepare()
    except graphlib.CycleError as error:
        raise InputError(f"The analyses {listing(error.args[1][1:])} are made from each other.") from None
    groups = []
    while ready := order.get_ready():
        groups.append([analysis for analysis in analyses if analysis.name in ready])
        order.done(*ready)
    return groups


def finished(root: Path, name: str) -> xr.Dataset:
    """A stored analysis that another needs."""
    stored = {} if store.is_blank(root) else Results(root, [name])
    if name in stored and stored[name].attrs["complete"]:
        return stored[name]
    raise InputError(f"It needs the analysis {name!r}, which {root} does not hold whole. Run that too.")


def foreseen(sweep: Mapping[str, list], results: Sequence[Result]) -> xr.Dataset:
    """An analysis as it will be, with no numbers and no memory for them."""
    import dask.array

    datasets = []
    for result in results:
        variables = {}
        for name, variable in result.plan.variables.items():
            shape, fill = [result.sizes[dim] for dim in variable.dims], fill_value(variable.dtype)
            # Joining a sweep would copy a plain array.
            blank = dask.array.full(shape, fill, dtype=variable.dtype) if sweep else None
            values = np.broadcast_to(np.array(fill, variable.dtype), shape) if blank is None else blank
            variables[name] = xr.Variable(variable.dims, values, variable.array_attrs)
        datasets.append(with_attrs(result.plan.labels.assign(variables), result.attrs))
    return combine(sweep, datasets)


def _stored(root: Path, name: str) -> dict[Path, dict]:
    groups = [root / name / child for child in read_attrs(root / name).get("groups", [""])]
    return {group: read_attrs(group) for group in groups}


def stamps(root: Path, name: str) -> list[str | None]:
    """What changes whenever a stored analysis is made anew."""
    return [attrs.get("layout") for attrs in _stored(root, name).values()]


def with_needs(root: Path, names: Sequence[str]) -> list[str]:
    """Some stored analyses, after all that they were made from."""
    groups = [attrs for name in names for attrs in _stored(root, name).values()]
    needed = [other for attrs in groups for other in attrs.get("basis", {}).get("needs", ())]
    return list(dict.fromkeys([*(with_needs(root, needed) if needed else ()), *names]))


def is_derived(root: Path, name: str) -> bool:
    """Whether a stored analysis was made from others, and so holds no fits."""
    return all(attrs.get("basis", {}).get("needs") for attrs in _stored(root, name).values())


def outdate_readers(root: Path, changing: Iterable[str]) -> None:
    """Blank the stored analyses that were made from these, so that none outlives what it describes."""
    changing = set(changing)
    outdated = set()
    for name in store.analysis_names(root) if changing else ():
        for group, attrs in _stored(root, name).items():
            if attrs.get("basis", {}).get("stamp") and (sides := changing & set(attrs["basis"]["needs"])):
                _outdate(group, attrs, sorted(sides))
                outdated.add(name)
    if outdated:
        outdate_readers(root, outdated)


def _outdate(group: Path, attrs: dict, sides: Sequence[str]) -> None:
    note = f"{listing(sides)} changed after this was computed. Run the job again."
    basis = attrs["basis"] | {"stamp": None}
    store.write_attrs(group, attrs | {"complete": False, "notes": [note], "basis": basis})
    for name in attrs["arrays"].keys() - set(basis["labels"]):
        for path in (*(group / name).glob("done*"), *(group / name).glob("c*")):
            path.unlink()
