"""Second thoughts: other tests of a result's stored scores and nulls."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from megdask.errors import InputError, unknown
from megdask.inference.stages import inference_stages
from megdask.numerics.group import subject_mean
from megdask.plan.axes import neighbour_dims, ordered
from megdask.plan.stages import Region
from megdask.results.combine import ALL, combine
from megdask.results.contrasts import retest_contrast
from megdask.results.curves import is_contrast
from megdask.results.subjects import ANALYSED, DROPPED, of_selected_subjects
from megdask.results.sweeps import combinations, unpadded
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.sweep import spec_class

_OF_ONE_CORRECTION = ("p_tfce", "p_cluster", "cluster_mass")


def retest(
    result: xr.Dataset,
    *,
    alpha: float | None = None,
    correction: str | None = None,
    group_test: str | None = None,
    subjects: Sequence[str] | None = None,
) -> xr.Dataset:
    """Test a result again from its stored null. Nothing is fitted, and no store is changed.

    Parameters
    ----------
    result : xarray.Dataset
        Of any kind of analysis, swept or not. In a selection, the corrections span the selected cells.
    alpha, correction, group_test : optional
        As in a job; by default the result's.
    subjects : list of str, optional
        The subjects of the group; by default all that the result has.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("study.zarr", subjects=3, repetitions=2, sensors=12, sfreq=10)
    >>> result = md.decode(study, target="verb", times=[0, 1], permutations=20)
    >>> md.retest(result, alpha=0.1, correction="max", subjects=["01", "03"]).significant.long_name
    'p_max <= 0.1.'
    """
    given = {"alpha": alpha, "correction": correction, "group_test": group_test}
    given = {key: value for key, value in given.items() if value is not None}
    keys = AnalysisSpec.parse({"kind": "any", **given}).model_dump(include=set(given))
    if is_contrast(result):
        return retest_contrast(result, keys, subjects)
    _check(result, keys)
    swept, parts = {}, []
    for values, part in combinations(result):
        swept = {name.removeprefix("sweep_"): result[name].values.tolist() for name in values}
        if "seconds" in part and values:
            part = part.drop_vars("seconds").assign_attrs(seconds=part["seconds"].item())
        parts.append(_retest(_of_subjects(unpadded(part), subjects), keys, _prefixes(result)))
    retested = combine(swept, parts)
    retested.encoding = dict(result.encoding)
    return retested


def _check(result: xr.Dataset, keys: Mapping[str, Any]) -> None:
    if not isinstance(result, xr.Dataset) or "spec" not in result.attrs:
        raise InputError("md.retest takes one whole result, such as md.open_results(path)[name].")
    if not result.attrs.get("complete", True):
        raise InputError("This result is unfinished, and so is its null. Run the job to its end first.")
    if not _prefixes(result):
        raise InputError(
            "This result has no null to test against. Run it with 'permutations', and keep `null`."
        )
    if keys.get("correction") in ("cluster", "tfce") and not neighbour_dims(result.dims):
        raise InputError("This result has no neighbouring cells for a cluster to join. Use 'max' or 'fdr'.")
    if "subject_fold_score" in result and result.sizes.get("test_time") not in (
        None,
        result.sizes.get("time"),
    ):
        raise InputError(
            "Subject folds are judged on the diagonal, which this selection lacks. Select the same windows "
            "along 'time' and 'test_time'."
        )
    for key in keys.keys() & result.sizes.keys():
        raise InputError(f"The result is swept over {key!r}. Select one of its values first.")


def _of_subjects(part: xr.Dataset, subjects: Sequence[str] | None) -> xr.Dataset:
    """What was computed from all subjects together is dropped with any of them."""
    if subjects is not None:
        part = part.isel(subject=_positions(part, [subjects] if isinstance(subjects, str) else subjects))
    part = of_selected_subjects(part)
    if DROPPED in part.attrs and part.attrs["spec"].get("subjects", "separate") != "separate":
        raise _share_a_model()
    return part


def _positions(part: xr.Dataset, subjects: Sequence[str]) -> np.ndarray:
    if "subject" not in part["score"].dims:
        raise _share_a_model()
    known = [name for name in part["subject"].values.tolist() if name != ALL]
    for name in sorted(set(map(str, subjects)) - set(known)):
        raise unknown("subject", name, known)
    if not len(subjects):
        raise InputError("'subjects' is empty. Name at least one, or leave it out to keep all.")
    return np.flatnonzero(np.isin(part["subject"], list(map(str, subjects))))


def _share_a_model() -> InputError:
    return InputError(
        "This result's scores were made from all its subjects together, so none can be left out afterwards. "
        "Run the analysis with 'where: {subject: [...]}' under another name."
    )


def _retest(part: xr.Dataset, keys: Mapping[str, Any], prefixes: Sequence[str]) -> xr.Dataset:
    stored = part.attrs["spec"]
    spec = spec_class(stored["kind"]).model_construct(**stored | keys)
    part = part.assign_attrs(spec=stored | keys | {"group_test": spec.group_test})
    if spec.permutations:
        if "sweep" in part.attrs:
            part = part.isel(permutation=part["permutation"].values < spec.permutations)
        spec = spec.model_copy(update={"permutations": part.sizes["permutation"]})
    for prefix in prefixes:
        if observed := _observed(part, prefix):
            part = _test(spec, part, observed, prefix)
    if "subject" in part.dims:
        part.attrs[ANALYSED] = part["subject"].values.tolist()
    if dropped := [name for name in part.attrs.pop(DROPPED, ()) if name not in part]:
        part.attrs[DROPPED] = dropped
    return part


def _prefixes(result: xr.Dataset) -> list[str]:
    """Each test has a null, and its variables' names begin alike."""
    nulls = [str(name) for name, values in result.items() if "permutation" in values.dims]
    return [name.removesuffix("null") for name in nulls if name.endswith("null")]


def _observed(part: xr.Dataset, prefix: str) -> str | None:
    """The variable that a test is of. Format 1 did not record it, nor does a sweep in which it varies."""
    recorded = part[f"{prefix}p"].attrs.get("observed") if f"{prefix}p" in part else None
    usual = (f"{prefix}score", prefix.removesuffix("_")) if prefix else ("partial_statistic", "score")
    return next((name for name in (recorded, *usual) if name in part), None)


def _test(spec: AnalysisSpec, part: xr.Dataset, observed: str, prefix: str) -> xr.Dataset:
    stale = [f"{prefix}{group}{name}" for group in ("", "group_") for name in _OF_ONE_CORRECTION]
    part, order = part.drop_vars(stale, errors="ignore"), _neighbour_dims_last(part[observed].dims)
    robust = "subject_fold_score" if not prefix and "subject_fold_score" in part else None
    names = {"observed": observed, "null": f"{prefix}null", "prefix": prefix}
    stages = inference_stages(spec, part, order, np.nan, robust=robust, **names)
    workspace = _InMemory(part, order)
    # A sweep's combination may have no null. Each subject's chance then stays, and the group has its mean.
    for stage in stages if spec.permutations else stages[1:]:
        values = stage.compute(workspace, {dim: slice(0, part.sizes[dim]) for dim in stage.split})
        for name, variable in stage.writes.items():
            part[name] = variable.dims, np.asarray(values[name], variable.dtype), variable.array_attrs
    if not prefix and observed != "score" and "subject" in order:
        scores = part["score"].transpose("subject", *part["group_score"].dims).values
        part["group_score"] = part["group_score"].copy(data=subject_mean(scores).astype(np.float32))
    return part


def _neighbour_dims_last(dims: Sequence[Any]) -> tuple[str, ...]:
    """Clusters reach along the last dimensions, however the result was transposed."""
    last = ordered(neighbour_dims(dims))
    return (*(dim for dim in dims if dim not in last), *last)


class _InMemory:
    """The `Workspace` of a Dataset. A null that is on disk is read piece by piece."""

    def __init__(self, result: xr.Dataset, order: Sequence[str]) -> None:
        self._result, self._order = result, order

    def path(self, key: str) -> Any:
        raise KeyError(key)

    def read(self, variable: str, region: Region) -> np.ndarray:
        values = self._result.variables[variable].isel(region, missing_dims="ignore")
        return np.array(values.transpose(..., *self._order, missing_dims="ignore").values, order="C")

    def chunks(self, variable: str) -> Mapping[str, int]:
        values = self._result.variables[variable]
        return dict(values.sizes) | {str(dim): max(sizes) for dim, sizes in values.chunksizes.items()}  # type: ignore
