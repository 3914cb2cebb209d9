"""A stored result beside a new plan: whether its fits still hold, and which of them the plan can take."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr

from megdask.errors import InputError
from megdask.plan.axes import GROWING
from megdask.plan.reuse import Ingredient, Reuse
from megdask.plan.stages import Plan, Stage
from megdask.results.arrays import Damaged, StoredArray
from megdask.results.reading import array_checksums, is_coordinate
from megdask.runtime import changes
from megdask.runtime.provenance import count_shared_subjects
from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import Study
from megdask.study.zarr_io import FORMAT_VERSIONS

Planner = Callable[..., Plan]


class Earlier:
    """`attrs` are those of the group in `folder`."""

    def __init__(self, folder: Path, attrs: Mapping[str, Any]) -> None:
        self.folder, self.attrs = folder, attrs
        # Format 1 recorded the study's fingerprint alone.
        whole_study: list = [[changes.OTHER_DATA, attrs["study_fingerprint"], {}]]
        self.basis: Mapping[str, Any] = attrs.get("basis", {"ingredients": whole_study, "variants": {}})
        self.ingredients = tuple(Ingredient(*entry) for entry in self.basis["ingredients"])

    @cached_property
    def arrays(self) -> dict[str, StoredArray]:
        """A damaged variable is left out, and so computed anew."""
        arrays = {}
        for name, checksum in array_checksums(self.folder, self.attrs).items():
            try:
                arrays[name] = StoredArray.open(self.folder / name, checksum)
            except Damaged:
                continue
        return arrays

    @cached_property
    def labels(self) -> changes.Labels:
        """Those of each dimension."""
        dims = {dim for array in self.arrays.values() for dim in array.dims}
        return {dim: StoredArray.open(self.folder / dim).load().values for dim in dims}

    def changes(
        self, spec: AnalysisSpec, plan: Plan, attrs: Mapping[str, Any], study: Study | None, planner: Planner
    ) -> list[str]:
        """Why the fits do not hold for a plan and its attributes; nothing if they do."""
        reuse = changes.reuse_of(plan, attrs["study_fingerprint"])
        old = {**self.attrs, "spec": changes.with_new_keys(self.attrs["spec"], spec)}
        if found := changes.key_changes(old, attrs, reuse.choosing_keys):
            return found
        is_older = self.attrs["format_version"] < FORMAT_VERSIONS["results"]
        if is_older or self._data_changes(plan, reuse):
            # What an earlier release recorded cannot be compared with today's digests. Its plan can.
            keys = _stored_keys(old["spec"], attrs["spec"], reuse)
            again = plan if study is None else self._plan_again(spec, keys, study, planner)
            if again and (found := self._method_changes(again)):
                return found
            if again:
                self.ingredients = changes.reuse_of(again, self.attrs["study_fingerprint"]).ingredients
        if self._is_of_others(attrs, reuse):
            return [changes.OTHER_DATA]
        return self._data_changes(plan, reuse) or changes.label_changes(self.labels, plan, reuse)

    def _is_of_others(self, attrs: Mapping[str, Any], reuse: Reuse) -> bool:
        """A study that has none of the subjects is more likely a slip than a wish to leave them all out."""
        shared = {part.change for part in self.ingredients} & {part.change for part in reuse.ingredients}
        return not (shared or count_shared_subjects(self.attrs, attrs))

    def _data_changes(self, plan: Plan, reuse: Reuse) -> list[str]:
        labels = self.labels, changes.dimension_labels(plan.labels)
        return changes.data_changes(self.ingredients, reuse.ingredients, labels)

    def _plan_again(self, spec: AnalysisSpec, keys: dict, study: Study, planner: Planner) -> Plan | None:
        """The stored analysis as it is planned today, if the study still has all its subjects unchanged."""
        fingerprints = self.attrs.get("subject_fingerprints", ())
        subjects = {
            name: subject for name, subject in study.subjects.items() if subject.fingerprint in fingerprints
        }
        study = replace(study, subjects=subjects)
        if study.fingerprint != self.attrs["study_fingerprint"]:
            return None
        given = {key: getattr(spec, key) for key in spec.model_fields_set}
        try:
            return planner(type(spec).parse(given | keys), study=study)
        except InputError:
            return None

    def _method_changes(self, plan: Plan) -> list[str]:
        found = [
            revision.what for revision in plan.revisions if revision.since > self.attrs["format_version"]
        ]
        if not found:
            differing = [
                name for name, label in plan.labels.coords.items() if self._differs(str(name), label)
            ]
            found = [f"the coordinate {name!r} comes out otherwise" for name in differing]
        return [f"it was made by an earlier method ({what})" for what in dict.fromkeys(found)]

    def _differs(self, name: str, label: xr.DataArray) -> bool:
        array = self.arrays.get(name)
        if array is None or array.dims != label.dims or not is_coordinate(array, self.attrs):
            return False
        return not changes.are_equal(array.load().values, label.values)

    def can_give(self, stage: Stage, plan: Plan, reuse: Reuse) -> bool:
        """Whether it has a stage's variables, and none of their cells has gained or lost an ingredient."""
        for name, variable in stage.writes.items():
            array = self.arrays.get(name)
            if array is None or (array.dims, array.dtype) != (variable.dims, variable.dtype):
                return False
            if self.basis["variants"].get(name, "") != stage.variant:
                return False
        dims = set.intersection(*(set(variable.dims) for variable in stage.writes.values()))
        labels = self.labels, changes.dimension_labels(plan.labels)
        return not any(
            changes.is_shared({dim: label for dim, label in part.at.items() if dim in dims}, labels)
            for part in changes.unmatched(self.ingredients, reuse.ingredients)
        )

    def lies_within(self, plan: Plan, reuse: Reuse) -> bool:
        """Whether a finished plan has all of its fits."""
        written = {*plan.variables, *plan.labels.variables}
        labels = changes.dimension_labels(plan.labels)
        dims = [dim for dim in (*reuse.independent, GROWING) if dim in self.labels]
        fitted = self.basis["variants"].keys() or self.arrays.keys()
        return fitted <= written and all(set(self.labels[dim]) <= set(labels.get(dim, ())) for dim in dims)


def _stored_keys(old: Mapping[str, Any], new: Mapping[str, Any], reuse: Reuse) -> dict[str, Any]:
    """The stored values of the keys that may differ."""
    keys = {"permutations", *(key.partition(".")[0] for key in reuse.choosing_keys)}
    return {key: old[key] for key in keys if old.get(key) != new.get(key)}
