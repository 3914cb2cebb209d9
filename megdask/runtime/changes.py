"""Why stored fits no longer hold, in words. No change is harmless unless it is named here or in the plan."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from pydantic import BaseModel

from megdask.plan.axes import GROWING
from megdask.plan.reuse import Ingredient, Reuse
from megdask.plan.stages import Plan, Stage

TEST_KEYS = ("alpha", "correction", "group_test")
"""The keys that no fit depends on."""
OTHER_DATA = "the study's data changed"
_ABSENT = "not given"

Labels = Mapping[str, np.ndarray]


def is_fitted(stage: Stage) -> bool:
    """Whether a stage's values are worth keeping. The others only sum up variables, and are simply redone."""
    return bool(stage.inputs) or not stage.reads or GROWING in stage.split


def reuse_of(plan: Plan, study_fingerprint: str) -> Reuse:
    return plan.reuse or Reuse((Ingredient(OTHER_DATA, study_fingerprint),))


def dimension_labels(labels: xr.Dataset) -> Labels:
    return {str(dim): labels[dim].values for dim in labels.dims}


def with_new_keys(stored: Any, spec: Any) -> Any:
    """Stored keys, and at their defaults those that megdask has gained since. `spec` shows their classes."""
    if isinstance(spec, BaseModel) and isinstance(stored, Mapping):
        defaults = type(spec).model_construct().model_dump(mode="json", warnings=False)
        return defaults | with_new_keys(stored, dict(spec))
    if isinstance(spec, Mapping) and isinstance(stored, Mapping):
        return {key: with_new_keys(value, spec.get(key)) for key, value in stored.items()}
    if isinstance(spec, list) and spec and isinstance(stored, list):
        return [with_new_keys(value, spec[0]) for value in stored]
    return stored


def key_changes(old: Mapping[str, Any], new: Mapping[str, Any], choosing_keys: Iterable[str]) -> list[str]:
    """Between two results' attributes. A file counts by its content, so that a project may move."""
    files = old["files"].keys() & new["files"].keys()
    harmless = {*TEST_KEYS, *choosing_keys, *files}
    if old["spec"]["permutations"] < new["spec"]["permutations"]:
        harmless.add("permutations")
    inputs = old["identity"].keys() & new["identity"].keys()
    return [
        *_differences(old["spec"], new["spec"], harmless),
        *(f"the file of {key} changed" for key in sorted(files) if old["files"][key] != new["files"][key]),
        *(f"{key} changed" for key in sorted(inputs) if old["identity"][key] != new["identity"][key]),
    ]


def _differences(old: Any, new: Any, harmless: Collection[str], key: str = "") -> Iterator[str]:
    if key in harmless:
        return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            dotted = f"{key}.{name}" if key else name
            yield from _differences(old.get(name, ...), new.get(name, ...), harmless, dotted)
    elif old != new:
        before, after = (_ABSENT if value is ... else f"{value!r:.80}" for value in (old, new))
        yield f"{key} was {before} and is now {after}"


def data_changes(old: Iterable[Ingredient], new: Iterable[Ingredient], labels: Iterable[Labels]) -> list[str]:
    """The first changed ingredient of each cell that both results have. `labels` are those of both."""
    before, after = ({part.change: part for part in side} for side in (old, new))
    if (OTHER_DATA in before) != (OTHER_DATA in after):
        return [OTHER_DATA]
    changed = [part for name, part in after.items() if name in before and part.digest != before[name].digest]
    changed += [part for part in unmatched(before.values(), after.values()) if is_shared(part.at, labels)]
    firsts: dict[tuple, str] = {}
    for part in changed:
        firsts.setdefault(tuple(part.at.items()), part.change)
    return list(firsts.values())


def unmatched(old: Collection[Ingredient], new: Collection[Ingredient]) -> list[Ingredient]:
    """The ingredients that only one side has."""
    both = {part.change for part in old} & {part.change for part in new}
    return [part for part in (*old, *new) if part.change not in both]


def is_shared(cell: Mapping[str, str], labels: Iterable[Labels]) -> bool:
    return all(dim in side and label in side[dim] for side in labels for dim, label in cell.items())


def label_changes(old: Labels, plan: Plan, reuse: Reuse) -> list[str]:
    """The dimensions of the fits that were free neither to gain nor to lose labels, but did."""
    new = dimension_labels(plan.labels)
    variables = [variable for stage in plan.stages if is_fitted(stage) for variable in stage.writes.values()]
    dims = {dim for variable in variables for dim in variable.dims}
    fixed = (dims & old.keys()) - {GROWING, *reuse.independent, *reuse.padded}
    changed = [dim for dim in sorted(fixed) if not are_equal(old[dim], new[dim])]
    changed += [dim for dim in reuse.independent if (dim in old) != (dim in new)]
    return [f"the dimension {dim!r} changed" for dim in changed]


def are_equal(old: np.ndarray, new: np.ndarray) -> bool:
    """Another machine's last digits do not make another label."""
    if old.shape == new.shape and old.dtype.kind == new.dtype.kind == "f":
        return np.allclose(old, new, rtol=1e-6, atol=1e-9, equal_nan=True)
    return np.array_equal(old, new)
