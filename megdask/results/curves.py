"""Which scores stand for one combination of a result. Tables, latencies and figures all start here."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from megdask.errors import InputError
from megdask.results.sweeps import spec_of, unpadded

Results = xr.Dataset | Mapping[str, xr.Dataset]


def named(results: Results) -> dict[str, xr.Dataset]:
    """One result has the name ""."""
    if isinstance(results, xr.Dataset):
        return {"": results}
    if not isinstance(results, Mapping) or not results:
        raise InputError(f"Give a result, or {{name: result}}; got {type(results).__name__}.")
    return dict(results)  # type: ignore[arg-type]


def need(result: xr.Dataset, name: str, fix: str) -> xr.DataArray:
    """A variable or coordinate of a result. `fix` names the key that makes it."""
    if not isinstance(result, xr.Dataset):
        raise InputError(f"Give one analysis's result, an xarray.Dataset; got {type(result).__name__}.")
    if name not in result.variables:
        raise InputError(f"This result has no {name!r}. It needs {fix}.")
    return result[name]


def tested(part: xr.Dataset, group: bool = True) -> xr.Dataset:
    """`score`, and whichever it has of `chance`, `null`, the corrected `p` and `significant`.

    With `group`, several subjects are averaged. The group's test comes along only if all of them are there.
    """
    names = {name: name for name in ("score", "chance", "null", "significant")}
    names["p"] = f"p_{spec_of(part).get('correction')}"
    view = unpadded(_renamed(part, names | {f"group_{new}": f"group_{old}" for new, old in names.items()}))
    own = view[[name for name in names if name in view]]
    if not group or own.score.sizes.get("subject", 1) == 1:
        return own
    mean = own.drop_vars(["p", "significant"], errors="ignore").mean(
        "subject", skipna=part.attrs.get("complete", True), keep_attrs=True
    )
    test = {name: view[f"group_{name}"] for name in ("p", "significant") if f"group_{name}" in view}
    return mean.assign(test) if _is_whole_group(mean, view) else mean


def _renamed(result: xr.Dataset, names: Mapping[str, str]) -> xr.Dataset:
    """Just the variables that `names` maps to, under their new names."""
    present = {old: new for new, old in names.items() if old in result}
    return result[list(present)].rename_vars(present)


def _is_whole_group(mean: xr.Dataset, view: xr.Dataset) -> bool:
    """A selection of the subjects does not have the stored means."""
    pairs = [(mean[name], view[f"group_{name}"]) for name in mean.data_vars if f"group_{name}" in view]
    return not any((abs(own - stored) > 1e-5 * (1 + abs(stored))).any() for own, stored in pairs)


def contrasts(result: xr.Dataset) -> xr.Dataset:
    """An RSA's differences between models, as a result whose scores they are."""
    tests = [str(name) for name in result if str(name).startswith(("difference_p", "difference_significant"))]
    names = {name.replace("difference", "group"): name for name in tests}
    view = _renamed(result, names | {"score": "subject_difference", "group_score": "difference"})
    return view.assign(chance=0 * view.score).assign_attrs(differences=True)


def has_diagonal(part: xr.Dataset) -> bool:
    """Whether each training window has one test window that is its own.

    It has where both axes are alike, also after some training times are selected.
    """
    if not {"time", "test_time"} <= set(part.dims):
        return True
    spec = spec_of(part)
    test = spec | (spec.get("test") or {})
    one_axis = all(test.get(key) == spec.get(key) for key in ("align", "times"))
    found = np.isclose(part.time.values[:, None], part.test_time.values).any(axis=1).all()
    return bool(found) and (one_axis or part.sizes["time"] == part.sizes["test_time"])


def diagonal(part: xr.Dataset) -> xr.Dataset:
    """Of a generalization matrix, the cells that train and test at one time."""
    if not has_diagonal(part):
        raise InputError(
            "Training and test times differ, so there is no diagonal. Select one test_time, or draw "
            "`generalization`."
        )
    if not {"time", "test_time"} <= set(part.dims):
        return part
    places = abs(part.time.values[:, None] - part.test_time.values).argmin(axis=1)
    return part.drop_vars("test_time").isel(test_time=xr.DataArray(places, dims="time"))


def pair_names(part: xr.Dataset) -> list[str]:
    """Each pair of classes in words."""
    sides = (np.atleast_1d(part[f"stimulus_{side}"]) for side in "ab")
    return [f"{first} vs {second}" for first, second in zip(*sides, strict=True)]
