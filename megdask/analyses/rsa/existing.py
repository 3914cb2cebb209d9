"""RDMs that were made elsewhere, compared without recordings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.rsa.coordinates import label_rdms
from megdask.analyses.rsa.limits import check_stimuli
from megdask.analyses.rsa.models import from_square
from megdask.analyses.rsa.stages import comparison_plan
from megdask.errors import InputError, listing
from megdask.features.stimuli import numbers_first, read_stimuli
from megdask.plan.axes import ordered
from megdask.plan.stages import Cost, Plan, Preparation, Region, Workspace
from megdask.spec.rsa import RsaSpec
from megdask.study.names import label
from megdask.study.store import digest
from megdask.study.tables import Table, read_square_table

DIMS = ordered(["subject", "roi", "centre", "frequency", "time"])
"""Of the RDMs, beside `pair`."""


@dataclass(frozen=True)
class Existing:
    """A `Source` of RDMs (subject, ..., time, pair). `distance` is what the user says that they hold."""

    values: np.ndarray
    dims: tuple[str, ...]
    distance: str
    inputs: tuple[Preparation, ...] = ()
    task_seconds: float = 0.0

    def rdms(self, workspace: Workspace, cell: Region) -> np.ndarray:
        rdms = self.values[*(cell[dim] for dim in self.dims)]
        rdms = rdms.reshape(len(rdms), *rdms.shape[-2:])
        return rdms**2 if self.distance == "sqeuclidean" else rdms

    def with_halves(self, workspace: Workspace, cell: Region) -> NoReturn:
        raise TypeError("Existing RDMs have no trials to split.")

    def cost(self, halves: bool) -> Cost:
        return Cost(0, self.values.nbytes)

    def linear(self) -> Self | None:
        return {"crossnobis": self, "euclidean": replace(self, distance="sqeuclidean")}.get(self.distance)


def from_tables(tables: Mapping[str, Any]) -> xr.DataArray:
    """Subject -> labelled square table, as (subject, pair)."""
    frames = {str(subject): read_square_table(table) for subject, table in tables.items()}
    labels = numbers_first(name for frame in frames.values() for name in frame.index)
    coords = label_rdms({"subject": list(frames)}, labels).coords
    return xr.DataArray(
        [from_square(frame, labels) for frame in frames.values()], coords, ("subject", "pair")
    )


def in_standard_order(rdms: xr.DataArray) -> tuple[xr.DataArray, pd.Index]:
    """The RDMs with their pairs in the order of the upper triangle, and the stimuli."""
    if "pair" not in rdms.dims or not {"stimulus_a", "stimulus_b"} <= set(rdms.coords):
        raise InputError(
            "RDMs need the dimension 'pair', with the coordinates 'stimulus_a' and 'stimulus_b'."
        )
    sides = [pd.Index(rdms[name].values).map(label) for name in ("stimulus_a", "stimulus_b")]
    labels = numbers_first([*sides[0], *sides[1]])
    first, second = np.sort([labels.get_indexer(side) for side in sides], axis=0)
    order = np.lexsort((second, first))
    if not np.array_equal([first[order], second[order]], np.triu_indices(len(labels), 1)):
        raise InputError(f"The RDMs must hold each pair of the stimuli {listing(labels, 4)} exactly once.")
    return rdms.isel(pair=order).transpose(..., "pair"), labels


def plan_existing(spec: RsaSpec, rdms: xr.DataArray, table: Table | None) -> Plan:
    """`table` has a row of attributes for each stimulus, named in its column `stimulus`."""
    rdms, names = in_standard_order(rdms)
    check_stimuli(names)
    if spec.splits_trials:
        raise InputError("The noise ceiling of 'subjects: average' splits trials. Use 'subjects: separate'.")
    rdms = _with_known_dims(rdms)
    dims = tuple(map(str, rdms.dims[:-1]))
    cells = {
        name: coord.variable for name, coord in rdms.coords.items() if coord.dims and "pair" not in coord.dims
    }
    cells |= {
        dim: rdms[dim].values.astype(str)
        for dim in dims
        if rdms[dim].dtype == object or dim in ("subject", "roi")
    }
    cells["time"] = xr.Variable("time", rdms.time.values.astype(float), {"units": "s"})
    labels = label_rdms(cells, names)
    identity = {
        "the RDMs": digest(rdms.values, *(labels[dim].values.tolist() for dim in dims), names.tolist())
    }
    stimuli = read_stimuli(pd.DataFrame({"stimulus": names}) if table is None else table, names)
    return comparison_plan(spec, stimuli, labels, Existing(rdms.values, dims, spec.distance), identity, {})


def _with_known_dims(rdms: xr.DataArray) -> xr.DataArray:
    """With `subject` and `time`, in the order of `DIMS`."""
    unknown = [dim for dim in rdms.dims if dim not in (*DIMS, "pair")]
    if extra := [dim for dim in unknown if rdms.sizes[dim] > 1]:
        raise InputError(f"RDMs may have the dimensions {listing(DIMS)}. Select or average {listing(extra)}.")
    rdms = rdms.squeeze(unknown, drop=True)
    rdms = rdms.expand_dims([dim for dim in ("subject", "time") if dim not in rdms.dims])
    # A searchlight's subject may lack a centre altogether.
    lacking = rdms.isnull().all(["time", "pair"]) if "centre" in rdms.dims else False
    if not (np.isfinite(rdms) | lacking).all():
        raise InputError("The RDMs hold missing or infinite distances. Leave those stimuli or windows out.")
    rdms = rdms.assign_coords({dim: rdms[dim] for dim in rdms.dims})
    return rdms.transpose(*DIMS, "pair", missing_dims="ignore").astype(float)
