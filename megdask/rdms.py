"""The public verbs for RDMs that exist already."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.rsa.existing import DIMS, from_tables, in_standard_order, plan_existing
from megdask.errors import InputError, listing, unknown
from megdask.runtime.driver import run_plan
from megdask.spec.rsa import RsaSpec
from megdask.spec.signal import SignalKeys
from megdask.study.names import label
from megdask.study.tables import Table

_RUN_KEYS = ("client", "output", "overwrite", "workers")
_RECORDING_KEYS = {
    *("where", "align", "times", "window", "channels", "rois", "stimulus"),
    *("repetitions", "equalize", "scale", "splits", "searchlight", "blocks"),
    *SignalKeys.model_fields,
}


def compare_rdms(rdms: Any, *, stimuli: Table | None = None, **keys: Any) -> xr.Dataset:
    """Compare existing RDMs with models, as `rsa` does for recordings.

    Parameters
    ----------
    rdms : xarray.DataArray, labelled square table, or mapping of subject to such a table
        An array is a result's `rdm`, the `score` of a pairwise decoding, or comes from `from_rsatoolbox`;
        beside `pair` it may have the dimensions `subject`, `roi`, `centre`, `frequency` and `time`,
        and others of length 1.
    stimuli : DataFrame or path, optional
        A row for each stimulus, named in the column `stimulus`. Models from columns and words need it.
    **keys
        The keys of `rsa` that do not concern recordings, and `output`, `overwrite`, `client` and `workers`.
        There is a noise ceiling only with `subjects="separate"`. `partial` has p-values only if `distance`
        says that the RDMs hold `euclidean` or `crossnobis` distances.

    Examples
    --------
    >>> import megdask as md, pandas as pd
    >>> table = pd.DataFrame([[0, 1, 2], [1, 0, 3], [2, 3, 0]], list("abc"), list("abc"))
    >>> float(md.compare_rdms(table, models={"squared": table**2}).score[0])
    1.0
    """
    idle = _RECORDING_KEYS & set(keys)
    if "distance" in keys and not keys.get("partial"):
        idle.add("distance")
    if idle:
        raise InputError(f"The keys {listing(sorted(idle))} say how recordings become RDMs. Remove them.")
    if isinstance(rdms, xr.Dataset):
        raise InputError(
            "Got a whole result. Give its RDMs: `result.rdm` of an RSA, or `result.score` of a decoding "
            "with 'pairwise: true'."
        )
    if not isinstance(rdms, xr.DataArray):
        rdms = from_tables(rdms if isinstance(rdms, Mapping) else {"01": rdms})
    running = {key: keys.pop(key) for key in _RUN_KEYS if key in keys}
    spec = RsaSpec.parse({"noise_ceiling": keys.get("subjects") == "separate", "subject_rdms": True} | keys)
    result = run_plan(plan_existing(spec, rdms, stimuli), spec, **running)
    return result if "time" in rdms.dims else result.squeeze("time", drop=True)


def to_rsatoolbox(rdms: xr.DataArray) -> Any:
    """A result's `rdm`, `mean_rdm` or `model_rdm` as `rsatoolbox.rdm.RDMs`.

    The pattern descriptor is `stimulus`, and each dimension but `pair` becomes an RDM descriptor.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    >>> md.to_rsatoolbox(md.rsa(study, models={"voice": "voice"}, times=[0, 1]).rdm).n_cond
    32
    """
    from rsatoolbox.rdm import RDMs

    rdms, stimuli = in_standard_order(rdms)
    grids = np.meshgrid(*(rdms[dim].values for dim in rdms.dims[:-1]), indexing="ij")
    return RDMs(
        rdms.values.reshape(-1, rdms.sizes["pair"]),
        rdm_descriptors={dim: grid.ravel().tolist() for dim, grid in zip(rdms.dims[:-1], grids, strict=True)},
        pattern_descriptors={"stimulus": stimuli.tolist()},
    )


def from_rsatoolbox(
    rdms: Any, stimulus: str = "stimulus", dims: Mapping[str, str] | None = None
) -> xr.DataArray:
    """`rsatoolbox.rdm.RDMs` as an array like a result's `rdm`. With one RDM, it also serves as a model.

    Parameters
    ----------
    stimulus : str
        The pattern descriptor that names the stimuli.
    dims : mapping, optional
        Dimension -> RDM descriptor, such as `{"subject": "subj"}`. By default the descriptors `model`,
        `subject`, `roi`, `centre`, `frequency` and `time`; without any, each RDM is a subject's.

    Examples
    --------
    >>> import megdask as md, numpy as np
    >>> from rsatoolbox.rdm import RDMs
    >>> md.from_rsatoolbox(RDMs(np.ones((2, 3)), pattern_descriptors={"stimulus": list("abc")})).dims
    ('subject', 'pair')
    """
    known = {dim: dim for dim in ("model", *DIMS) if dim in rdms.rdm_descriptors}
    dims = dims or known or {"subject": "index"}
    rows = pd.MultiIndex.from_arrays([_descriptor(rdms.rdm_descriptors, name) for name in dims.values()])
    if not rows.is_unique:
        raise InputError(
            f"Several RDMs have the same {listing(dims.values())}. Average them, or change 'dims'."
        )
    axes = {dim: rows.unique(level) for level, dim in enumerate(dims)}
    table = pd.DataFrame(rdms.get_vectors(), rows).reindex(pd.MultiIndex.from_product(list(axes.values())))
    names = np.array([label(name) for name in _descriptor(rdms.pattern_descriptors, stimulus)])
    first, second = np.triu_indices(len(names), 1)
    coords = {dim: axis.tolist() for dim, axis in axes.items()}
    sides = {"stimulus_a": ("pair", names[first]), "stimulus_b": ("pair", names[second])}
    values = table.to_numpy().reshape(*map(len, axes.values()), -1)
    return xr.DataArray(values, {**coords, **sides}, (*dims, "pair"), "rdm")


def _descriptor(descriptors: Mapping[str, Any], name: str) -> list:
    if name not in descriptors:
        raise unknown("descriptor", name, descriptors)
    return list(descriptors[name])
