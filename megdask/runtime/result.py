"""One plan's group in the store: what is there already, and how it is laid out."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from megdask.plan.axes import sizes_of
from megdask.plan.reuse import Reuse, content_digest
from megdask.plan.stages import Plan, Stage
from megdask.results import store
from megdask.results.arrays import Damaged, create_array, write_label
from megdask.results.files import checksum, json_digest, write_json
from megdask.results.reading import open_arrays
from megdask.results.slots import Slot
from megdask.runtime import changes, provenance
from megdask.runtime.blocks import cut
from megdask.runtime.carrying import Donor, best_offers
from megdask.runtime.earlier import Earlier
from megdask.runtime.grid import Array, Grid
from megdask.runtime.state import StageState
from megdask.spec.analysis import AnalysisSpec
from megdask.study.zarr_io import FORMAT_VERSIONS, read_attrs


class Result:
    """An analysis, or one combination of its sweep. Nothing is written before `lay_out`."""

    def __init__(self, slot: Slot, spec: AnalysisSpec, plan: Plan, attrs: Mapping[str, Any]) -> None:
        self.slot, self.name, self.folder, self.spec = slot, slot.name, slot.group, spec
        self.stages: list[StageState] = []
        self.is_new = True
        """Whether the group is made anew. Else the stored one was made from the same, and is resumed."""
        self.attrs = {
            **attrs,
            "format_version": FORMAT_VERSIONS["results"],
            "kind": spec.kind,
            "spec": spec.model_dump(mode="json"),
            "files": {key: provenance.file_digest(p) for key, p in provenance.named_files(spec).items()},
            "versions": provenance.versions(),
        }
        self.follow(plan)

    def follow(self, plan: Plan, needs: Mapping[str, Any] | None = None) -> None:
        """Take up a plan. `needs` has the stamps of the other analyses that it was made from."""
        self.plan = plan
        self.sizes = sizes_of(plan.labels)
        planned = {"identity": dict(plan.identity), "complete": False}
        self.attrs = json.loads(json.dumps({"notes": [], **self.attrs, **plan.labels.attrs, **planned}))
        fitted = [stage for stage in plan.stages if changes.is_fitted(stage)]
        self.attrs["basis"] = {
            "ingredients": [[part.change, part.digest, dict(part.at)] for part in self.reuse.ingredients],
            "variants": {name: stage.variant for stage in fitted for name in stage.writes},
            "labels": [str(name) for name in plan.labels.variables],
            "needs": dict(needs or {}),
        }
        self.attrs["basis"]["stamp"] = self._stamp()

    def _stamp(self) -> str:
        """A digest of all that the group's arrays depend on."""
        attrs, labels = self.attrs, self.plan.labels.variables
        keys = dict(provenance.leaves(attrs["spec"])) | attrs["files"]
        layout = content_digest(
            [(name, label.dims, label.values, label.attrs) for name, label in labels.items()],
            [(stage.name, stage.writes, stage.split) for stage in self.plan.stages],
        )
        return json_digest(attrs["format_version"], keys, attrs["identity"], attrs["basis"], layout)

    @property
    def reuse(self) -> Reuse:
        return changes.reuse_of(self.plan, self.attrs["study_fingerprint"])

    @property
    def title(self) -> str:
        values = ", ".join(f"{key}={value}" for key, value in self.attrs.get("combination", {}).items())
        return f"{self.name} ({values})" if values else self.name

    @property
    def seconds(self) -> float:
        """A rough figure for all of its stages on one core."""
        stages = self.plan.stages
        return sum(stage.cost({dim: self.sizes[dim] for dim in stage.split}).seconds for stage in stages)

    @property
    def is_finished(self) -> bool:
        """Whether the store holds all of it. Before the survey that is not known."""
        stored = bool(self.stages) and not self.is_new and not any(state.missing for state in self.stages)
        return self.attrs["complete"] or (stored and bool(read_attrs(self.folder).get("complete")))

    def state_of(self, stage: str) -> StageState:
        return next(state for state in self.stages if state.stage.name == stage)

    def is_stored_as(self, stored: Mapping[str, Any]) -> bool:
        return stored.get("basis", {}).get("stamp") == self.attrs["basis"]["stamp"]

    def resume(self, stored: Mapping[str, Any]) -> None:
        """Cut the stages as the stored group did, and find its blocks that are still good."""
        self.is_new, self.stages = False, []
        self.attrs = {**stored, **self.attrs, "layout": stored["layout"], "blocks": stored["blocks"]}
        unfinished: set[str] = set()
        for stage in self.plan.stages:
            state = StageState(stage, self._grid(stage, stored["blocks"][stage.name]))
            if changes.is_fitted(stage) or not unfinished & set(stage.reads):
                state.markers = state.grid.markers()
            if state.missing:
                unfinished |= set(stage.writes)
            self._add(state)

    def begin(self, task_seconds: float, earlier: list[Earlier]) -> None:
        """Cut the stages for a new group, and find the blocks that it can take from earlier ones."""
        self.is_new, self.stages = True, []
        self.attrs["layout"] = uuid.uuid4().hex
        labels, reuse = changes.dimension_labels(self.plan.labels), self.reuse
        donors = [Donor(group, labels, reuse.padded) for group in earlier]
        for stage in self.plan.stages:
            usable = [donor for donor in donors if donor.earlier.can_give(stage, self.plan, reuse)]
            usable = usable if changes.is_fitted(stage) else []
            block = self._block(stage, task_seconds, [donor.earlier for donor in usable])
            grid = self._grid(stage, block)
            offers = best_offers(grid, usable)
            self._add(StageState(stage, grid, {index: offers[index].marker for index in offers}, offers))
        self.attrs["blocks"] = {state.stage.name: state.grid.block for state in self.stages}
        used = {offer.donor.earlier for state in self.stages for offer in state.offers.values()}
        self._credit(*(group.attrs for group in earlier if group in used))

    def _block(self, stage: Stage, task_seconds: float, earlier: list[Earlier]) -> dict[str, int]:
        """The stored one, whose chunks can be linked. No block may hold both stored and new cells."""
        block = earlier[0].attrs["blocks"].get(stage.name) if earlier else None
        if block is None or set(block) != set(stage.split):
            block = cut(stage, self.sizes, task_seconds)
        labels = changes.dimension_labels(self.plan.labels)
        grown = [
            dim
            for dim in set(self.reuse.independent) & set(stage.split)
            if any(not set(labels[dim]) <= set(group.labels[dim]) for group in earlier)
        ]
        return block | dict.fromkeys(grown, 1)

    def _grid(self, stage: Stage, block: Mapping[str, int]) -> Grid:
        sizes = self.sizes
        arrays = {
            name: Array(variable.dims, tuple(block.get(d, sizes[d]) for d in variable.dims), variable.dtype)
            for name, variable in stage.writes.items()
        }
        return Grid(
            self.folder, arrays, {dim: sizes[dim] for dim in stage.split}, block, self.attrs["layout"]
        )

    def _add(self, state: StageState) -> None:
        if state.markers:
            state.stage = replace(
                state.stage, inputs=state.inputs_left(self.reuse, changes.dimension_labels(self.plan.labels))
            )
        self.stages.append(state)

    def _credit(self, *stored: Mapping[str, Any]) -> None:
        if versions := provenance.earlier_versions(*stored):
            self.attrs["earlier_versions"] = versions

    def lay_out(self) -> None:
        """Safe to repeat after a kill at any point."""
        if self.is_new:
            self._succeed()
        else:
            self._repair(read_attrs(self.folder))

    def _succeed(self) -> None:
        staged = self.slot.staged
        self._describe(staged)
        for state in self.stages:
            grid = replace(state.grid, folder=staged)
            for index, offer in state.offers.items():
                state.markers[index] = offer.accept(grid, index)
                write_json(grid.marker_path(index), state.markers[index])
            state.offers = {}
        self._save(staged)
        self.slot.swap()

    def _repair(self, stored: Mapping[str, Any]) -> None:
        """Blank what will be redone, and describe the arrays again if that is needed."""
        intact = self._is_intact(stored)
        if intact and stored["complete"] and not any(state.missing for state in self.stages):
            self.attrs |= {"complete": True, "versions": stored["versions"]}
            if self.attrs != stored:
                self._save(self.folder)
            return
        self._credit(stored)
        self._save(self.folder)
        for state in reversed(self.stages):
            state.grid.blank(keep=state.markers)
        if not intact:
            self._describe(self.folder)
            self._save(self.folder)

    def _is_intact(self, stored: Mapping[str, Any]) -> bool:
        """Whether the files that no marker covers can be read."""
        try:
            arrays = open_arrays(self.folder, stored)
            for name in self.plan.labels.variables:
                arrays[str(name)].load()
        except Damaged:
            return False
        return True

    def _describe(self, group: Path) -> None:
        for name, label in self.plan.labels.variables.items():
            write_label(group / str(name), label)
        self.create_variables(group)
        names = [*map(str, self.plan.labels.variables), *self.plan.variables]
        self.attrs["arrays"] = {name: checksum(group / name / "zarr.json") for name in names}

    def create_variables(self, group: Path | None = None) -> None:
        for state in self.stages:
            for name, variable in state.stage.writes.items():
                shape = [self.sizes[dim] for dim in variable.dims]
                chunk, folder = state.grid.arrays[name].chunk, (group or self.folder) / name
                create_array(folder, variable.dims, shape, chunk, variable.dtype, variable.array_attrs)

    def finish(self) -> None:
        self.attrs |= {"complete": True, "seconds": sum(state.grid.seconds() for state in self.stages)}
        self._save(self.folder)
        for group in self.slot.set_aside():
            if self._replaces(group):
                store.discard(self.slot.root, group)

    def _replaces(self, group: Path) -> bool:
        attrs = read_attrs(group)
        try:
            return not attrs.get("layout") or Earlier(group, attrs).lies_within(self.plan, self.reuse)
        except Damaged:
            return True

    def _save(self, group: Path) -> None:
        # xarray's way to mark the arrays that are coordinates without being dimensions.
        others = [str(name) for name in self.plan.labels.coords if name not in self.plan.labels.dims]
        if others:
            self.attrs["coordinates"] = " ".join(others)
        store.write_attrs(group, self.attrs)
