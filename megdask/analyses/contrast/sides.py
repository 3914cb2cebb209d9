"""One side of a contrast: each subject's scores, and what is known of how they were made."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from megdask.errors import InputError, listing, unknown
from megdask.results.combine import ALL
from megdask.results.comparable import check_independent
from megdask.results.curves import need
from megdask.results.sweeps import spec_of, specs_of, sweep_dims, unpadded
from megdask.spec.contrast import ContrastSpec

_TIME_SLACK = 1e-9
_DESIGN = ("training_trials", "smallest_class", "labels_in_runs")
_SEPARATE = "Analyse them with 'subjects: separate'."


@dataclass(frozen=True)
class Side:
    """`null` is None where there is none of the score itself, and `keys` empty for another tool's scores.

    `swept` names the dimensions that are a sweep's. A side is `padded` if it comes from a sweep at all.
    """

    name: str
    score: xr.DataArray
    chance: xr.DataArray
    null: xr.DataArray | None
    keys: Mapping[str, Any]
    shares_stimuli: bool
    why_no_null: str = ""
    swept: tuple[str, ...] = ()
    padded: bool = False
    finished: bool = True

    @property
    def subjects(self) -> list[str]:
        return self.score.subject.values.tolist()

    def heights(self) -> xr.DataArray:
        """The distances from chance."""
        return (self.score.astype(float) - self.chance).compute(scheduler="synchronous")

    def of(self, subjects: list[str]) -> "Side":
        """Of these subjects, in their order. A large null is not copied if they are its own."""

        def pick(array: Any) -> Any:
            return array.sel(subject=subjects) if "subject" in getattr(array, "dims", ()) else array

        if subjects == self.subjects:
            return self
        return replace(self, score=pick(self.score), chance=pick(self.chance), null=pick(self.null))


def read_side(name: str, given: object, spec: ContrastSpec) -> Side:
    if isinstance(given, xr.DataArray):
        score = _by_subject(name, _within(given.to_dataset(name="score"), spec)).score
        return Side(name, score, xr.DataArray(spec.chance or 0.0), None, {}, shares_stimuli=False)
    if not isinstance(given, xr.Dataset):
        raise InputError(
            f"A contrast takes one analysis's result, or a DataArray with a dimension 'subject'; got "
            f"{type(given).__name__}."
        )
    need(given, "score", "an analysis with scores, and not another contrast")
    check_independent(given, f"To compare conditions or groups, give each subject a model. {_SEPARATE}")
    if any(keys.get("subjects") in ("average", "concatenate") for keys in specs_of(given)):
        raise InputError(f"{name!r} pools its subjects, and a contrast needs a score for each. {_SEPARATE}")
    kept = given[[variable for variable in ("score", "chance", "null", *_DESIGN) if variable in given]]
    result = _by_subject(name, _within(kept if sweep_dims(given) else unpadded(kept), spec))
    chance = need(result, "chance", "one, or the key 'chance'") if spec.chance is None else spec.chance
    why_no_null = _why_no_null(given)
    return Side(
        name=name,
        score=_with_design(result, given),
        chance=xr.DataArray(chance),
        null=result.null if "null" in result and not why_no_null else None,
        why_no_null=why_no_null,
        keys=spec_of(given),
        shares_stimuli=_shares_stimuli(given),
        swept=tuple(sweep_dims(given)),
        padded="sweep" in given.attrs,
        finished=given.attrs.get("complete", True),
    )


def selected(result: xr.Dataset, select: Mapping[str, list]) -> xr.Dataset:
    """A job file has every label as text. One value takes its dimension away."""
    for dim, values in select.items():
        if dim not in need(result, "score", "an analysis with scores").dims:
            raise unknown("dimension in 'select'", dim, result.score.dims)
        positions = [_position(dim, result[dim].values.tolist(), value) for value in values]
        result = result.isel({dim: positions if len(positions) > 1 or dim == "subject" else positions[0]})
    return result


def _position(dim: str, labels: list, value: object) -> int:
    for position, label in enumerate(labels):
        if str(label) == str(value) or _is_same_value(label, value):
            return position
    raise unknown(dim, value, labels)


def _is_same_value(label: object, value: Any) -> bool:
    if isinstance(label, bool):
        return str(label).lower() == str(value).lower()
    try:
        return isinstance(label, int | float) and bool(np.isclose(label, float(value), rtol=1e-6, atol=1e-12))
    except ValueError:
        return False


def _within(result: xr.Dataset, spec: ContrastSpec) -> xr.Dataset:
    if spec.times is None or "time" not in result.dims:
        return result
    start, stop = spec.times
    times = result.time.values
    inside = times >= (-np.inf if start is None else start - _TIME_SLACK)
    inside &= times <= (np.inf if stop is None else stop + _TIME_SLACK)
    if not inside.any():
        raise InputError(
            f"No window is centred in 'times'. Choose from {times.min():g} to {times.max():g} s."
        )
    return result.isel(time=inside)


def _by_subject(name: str, result: xr.Dataset) -> xr.Dataset:
    """Subjects are named by text, and every dimension has labels."""
    if "subject" not in result.score.dims:
        raise InputError(
            f"{name!r} has no dimension 'subject', only {listing(result.score.dims) or 'a single value'}. "
            "A contrast needs a score for each subject."
        )
    if result.score.dtype.kind not in "fiu" or not result.score.size:
        raise InputError(f"{name!r} holds no numbers. Give scores.")
    labels = {dim: result[dim].values for dim in result.score.dims if dim not in result.coords}
    subjects = result.subject.values.astype(str)
    names, counts = np.unique(subjects, return_counts=True)
    if (counts > 1).any():
        raise InputError(f"{name!r} has the subjects {listing(names[counts > 1])} twice. Give each once.")
    result = result.assign_coords(labels | {"subject": subjects})
    return result.isel(subject=subjects != ALL) if "sweep" in result.attrs else result


def _with_design(result: xr.Dataset, whole: xr.Dataset) -> xr.DataArray:
    """The score, with its design as coordinates. Format 1 has none, but lists unaveraged trials."""
    counts = {name: result[name].variable for name in _DESIGN if name in result}
    lists_trials = "truth" in whole.coords and {"subject", "sample"} == set(whole.truth.dims)
    if not counts and lists_trials and not any(spec_of(whole).get(key) for key in ("instances", "test")):
        listed = (whole.stimulus != "").sum("sample").sel(subject=result.subject.values)
        counts = {"training_trials": listed.variable / whole.sizes.get("true_label", 1)}
    return result.score.assign_coords(counts)


def _why_no_null(result: xr.Dataset) -> str:
    """Why a result's null, if it has one, cannot stand for the errors that its subjects share; and a fix."""
    if any(keys.get("partial") for keys in specs_of(result)):
        return "has no null of its score, which is partial. Remove 'partial'"
    if result.attrs.get("shared_stimuli") and not result.attrs.get("shared_permutations"):
        return "cannot permute its subjects' labels together. Choose trials that allow it"
    return ""


def _shares_stimuli(result: xr.Dataset) -> bool:
    """Where a result does not say, only a sign that it had no stimulus column counts against it."""
    if "shared_stimuli" in result.attrs:
        return bool(result.attrs["shared_stimuli"])
    if "spec" not in result.attrs or all(keys.get("stimulus", "auto") is None for keys in specs_of(result)):
        return False
    if not {"stimulus", "trial"} <= set(result.coords):
        return True
    named_by_trial = result.stimulus == result.trial.astype(str)
    return not (named_by_trial | (result.stimulus == "")).all()
