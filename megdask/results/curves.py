"""Which scores stand for one combination of a result. Tables, latencies and figures all start here."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from megdask.errors import InputError, unknown
from megdask.numerics.peaks import peak_positions
from megdask.results.subjects import DROPPED, of_selected_subjects, subject_mean
from megdask.results.sweeps import combinations, spec_of, unpadded

OneOrNamed = xr.Dataset | Mapping[str, xr.Dataset]

_AVERAGED = ("score", "chance", "null", "partial_statistic")
_INTERVAL = ("low", "high")
_TESTS = ("p", "significant", "p_cluster", "cluster_mass")


def named(results: OneOrNamed) -> dict[str, xr.Dataset]:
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
    if name in result.attrs.get(DROPPED, ()):
        raise InputError(
            f"{name!r} was computed from all subjects together, and only some are selected. Use the whole "
            "result, or run the analysis on these subjects alone."
        )
    if name not in result.variables:
        raise InputError(f"This result has no {name!r}. It needs {fix}.")
    return result[name]


def is_contrast(result: object) -> bool:
    return isinstance(result, xr.Dataset) and result.attrs.get("kind") == "contrast"


def with_scores(result: xr.Dataset) -> xr.Dataset:
    """The result, with `score` what it is mainly about: in a contrast, that is its difference."""
    if isinstance(result, xr.Dataset):
        result = of_selected_subjects(result)
    if is_contrast(result) and "score" not in result:
        difference = need(result, "difference", "two sides")
        return result.assign(score=difference, chance=0 * difference)
    need(result, "score", "an analysis with scores")
    return result


def measures(result: xr.Dataset) -> list[xr.Dataset]:
    """Each quantity that a result tests, as a result whose `score` it is."""
    if not isinstance(result, xr.Dataset) or is_contrast(result):
        return [with_scores(result)]
    result = of_selected_subjects(result)
    further = [contrasts(result)] if "subject_difference" in result else []
    further += [regression_scores(result)] if "regression" in result else []
    further += [prefixed(result, "unique")] if "unique" in result else []
    return further if further and "score" not in result else [with_scores(result), *further]


def contrasts(result: xr.Dataset) -> xr.Dataset:
    """An RSA's differences between models, as a result whose scores they are."""
    tests = [str(name) for name in result if str(name).startswith("difference_")]
    names = {name.replace("difference", "group"): name for name in tests if name != "difference_chance"}
    view = _renamed(result, names | {"score": "subject_difference", "group_score": "difference"})
    return view.assign(chance=0 * view.score).assign_attrs(measure="difference")


def prefixed(result: xr.Dataset, name: str) -> xr.Dataset:
    """A variable whose tests start with its name, as a result whose scores it holds."""
    tests = [str(other) for other in result if str(other).startswith(f"{name}_")]
    names = {test.removeprefix(f"{name}_"): test for test in tests}
    return _renamed(result, names | {"score": name}).assign_attrs(measure=name)


def regression_scores(result: xr.Dataset) -> xr.Dataset:
    """An RSA's held-out correlations, as the scores of one model named `regression`."""
    result = _with_regression(result, "regression")
    return prefixed(result, "regression").expand_dims(model=["regression"])


def regression_weights(result: xr.Dataset) -> xr.Dataset:
    """An RSA's standardised weights, as a result whose scores they are."""
    view = _renamed(_with_regression(result, "standard_weight"), {"score": "standard_weight"})
    return view.assign_attrs(measure="weight")


def _with_regression(result: xr.Dataset, name: str) -> xr.Dataset:
    result = of_selected_subjects(result) if isinstance(result, xr.Dataset) else result
    need(result, name, "an RSA with 'regression: true'")
    return result


def score_view(part: xr.Dataset, group: bool = True) -> xr.Dataset:
    """`score` of one combination, with whichever it has of its `chance`, `null`, corrected `p` and clusters.

    With `group`, several subjects are averaged. The group's test comes along only if all of them are there.
    """
    part = with_scores(part)
    kept = (*_AVERAGED, *_TESTS, *_INTERVAL, "bayes_factor")
    names = {name: name for name in kept} | {"p": f"p_{spec_of(part).get('correction')}"}
    view = unpadded(_renamed(part, names | {f"group_{new}": f"group_{old}" for new, old in names.items()}))
    if not group or view.score.sizes.get("subject", 1) == 1:
        return view[[name for name in names if name in view]]
    mean = subject_mean(view[[name for name in _AVERAGED if name in view]])
    of_group = (*_TESTS, "null", *_INTERVAL)
    return mean.assign({name: view[f"group_{name}"] for name in of_group if f"group_{name}" in view})


def score_views(results: OneOrNamed, group: bool) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """The `score_view` of each analysis, measure and combination, with the labels that say which it is."""
    for name, result in named(results).items():
        for measure in measures(result):
            for swept, part in combinations(measure):
                yield ({"analysis": name} if name else {}) | swept, score_view(part, group)


def _renamed(result: xr.Dataset, names: Mapping[str, str]) -> xr.Dataset:
    """Just the variables that `names` maps to, under their new names."""
    present = {new: result[old] for new, old in names.items() if old in result}
    view = xr.Dataset(present, attrs=result.attrs)
    if lost := result.attrs.get(DROPPED):
        view.attrs[DROPPED] = [new for new, old in names.items() if old in lost]
    return view


def heights(view: xr.Dataset) -> xr.DataArray:
    """What is highest at a peak. A contrast peaks where it reaches farthest in a direction that it tests."""
    tail = spec_of(view).get("tail", "greater")
    return abs(view.score) if tail == "both" else -view.score if tail == "less" else view.score


def at_peak(view: xr.Dataset, dims: Sequence[Hashable]) -> xr.Dataset:
    """Every variable where the score peaks along these dimensions, which become coordinates."""
    for dim in dims:
        positions = xr.apply_ufunc(peak_positions, heights(view).compute(), input_core_dims=[[dim]])
        view = view.isel({dim: positions.variable})
    return view


def cell_labels(view: xr.Dataset, dim: Hashable) -> list[Any]:
    """What a table calls each cell along a dimension."""
    return pair_names(view) if dim == "pair" else view[dim].values.tolist()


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


def pair_names(part: xr.Dataset | xr.DataArray) -> list[str]:
    """Each pair of classes in words."""
    sides = (np.atleast_1d(part[f"stimulus_{side}"]) for side in "ab")
    return [f"{first} vs {second}" for first, second in zip(*sides, strict=True)]


def check_variables(variables: Sequence[str], known: set[Any]) -> None:
    for name in set(variables) - known:
        raise unknown("variable", name, sorted(known))
