"""RDMs that were made elsewhere, compared without recordings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.rsa.coordinates import label_rdms
from megdask.analyses.rsa.models import from_square
from megdask.analyses.rsa.stages import comparison_plan
from megdask.analyses.rsa.stimuli import check_number
from megdask.errors import InputError, listing
from megdask.features.stimuli import in_order, read_stimuli
from megdask.plan.stages import Cost, Plan, Workspace
from megdask.spec.rsa import RsaSpec
from megdask.study.store import digest
from megdask.study.tables import Table, label, read_square_table

DIMS = ("subject", "roi", "time", "pair")


@dataclass(frozen=True)
class Stored:
    """RDMs as (roi, time, subject, pair). There are no halves."""

    values: np.ndarray
    halves: int = 0

    @property
    def cost(self) -> Cost:
        return Cost(0, self.values.nbytes)

    def rdms(self, workspace: Workspace, roi: int, windows: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((rdms, rdms[:0]) for rdms in self.values[roi, windows])


def from_tables(tables: Mapping[str, Any]) -> xr.DataArray:
    """Subject -> labelled square table, as (subject, pair)."""
    frames = {str(subject): read_square_table(table) for subject, table in tables.items()}
    labels = in_order(name for frame in frames.values() for name in frame.index)
    coords = label_rdms(list(frames), [], np.zeros(1), labels).drop_vars("time").coords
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
    labels = in_order([*sides[0], *sides[1]])
    first, second = np.sort([labels.get_indexer(side) for side in sides], axis=0)
    order = np.lexsort((second, first))
    if not np.array_equal([first[order], second[order]], np.triu_indices(len(labels), 1)):
        raise InputError(f"The RDMs must hold each pair of the stimuli {listing(labels, 4)} exactly once.")
    return rdms.isel(pair=order).transpose(..., "pair"), labels


def plan_existing(spec: RsaSpec, rdms: xr.DataArray, table: Table | None) -> Plan:
    """`table` has a row of attributes for each stimulus, named in its column `stimulus`."""
    rdms, names = in_standard_order(rdms)
    check_number(names)
    rdms = rdms.squeeze([dim for dim in rdms.dims if dim not in DIMS and rdms.sizes[dim] == 1], drop=True)
    if extra := set(rdms.dims) - set(DIMS):
        raise InputError(f"RDMs may have the dimensions {listing(DIMS)}. Select or average {listing(extra)}.")
    if not np.isfinite(rdms).all():
        raise InputError("The RDMs hold missing or infinite distances. Leave those stimuli or windows out.")
    if spec.noise_ceiling and spec.subjects == "average":
        raise InputError("The noise ceiling of 'subjects: average' splits trials. Use 'subjects: separate'.")
    rdms = rdms.expand_dims([dim for dim in ("subject", "time") if dim not in rdms.dims])
    rdms = rdms.transpose(*DIMS, missing_dims="ignore").astype(float)
    rois = rdms.roi.values.astype(str).tolist() if "roi" in rdms.dims else []
    subjects, times = rdms.subject.values.astype(str).tolist(), rdms.time.values.astype(float)
    labels = label_rdms(subjects, rois, times, names)
    identity = {"the RDMs": digest(rdms.values, subjects, rois, times, names.tolist())}
    source = Stored(np.moveaxis(rdms.values if rois else rdms.values[:, None], 0, 2))
    stimuli = read_stimuli(pd.DataFrame({"stimulus": names}) if table is None else table, names)
    return comparison_plan(spec, stimuli, labels, source, (), identity)
