"""One plan's group in the store: what it holds already, and its layout."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from megdask.plan.axes import GROWING
from megdask.plan.stages import Cost, Plan, Stage
from megdask.results.files import checksum, digest
from megdask.results.store import create_array, write_attrs
from megdask.runtime import provenance
from megdask.runtime.blocks import cut
from megdask.runtime.grid import Array, Grid, Index, Marker
from megdask.spec.analysis import AnalysisSpec
from megdask.study.zarr_io import FORMAT_VERSION, read_attrs


@dataclass
class StageState:
    """A stage, its blocks, and the markers of those that need not be started over."""

    stage: Stage
    grid: Grid
    markers: dict[Index, Marker] = field(default_factory=dict)

    def is_done(self, index: Index) -> bool:
        return index in self.markers and self.markers[index]["filled"] == self.grid.filled(index)

    @property
    def missing(self) -> int:
        return len(self.grid) - sum(map(self.is_done, self.markers))

    @property
    def lengths(self) -> dict[str, int]:
        """Of the first block."""
        return {dim: min(self.grid.block[dim], size) for dim, size in self.grid.sizes.items()}

    @property
    def cost(self) -> Cost:
        """Of one task."""
        return self.stage.cost(self.lengths)


class Result:
    """An analysis, or one combination of its sweep. Nothing is written before `lay_out`."""

    def __init__(
        self, name: str, folder: Path, spec: AnalysisSpec, plan: Plan, attrs: Mapping[str, Any]
    ) -> None:
        self.name, self.folder, self.plan = name, folder, plan
        self.sizes = {str(dim): size for dim, size in plan.labels.sizes.items()}
        self.stages: list[StageState] = []
        own = {
            "format_version": FORMAT_VERSION,
            "kind": spec.kind,
            "spec": spec.model_dump(mode="json"),
            "files": {key: provenance.file_digest(p) for key, p in provenance.named_files(spec).items()},
            "identity": dict(plan.identity),
            "versions": provenance.versions(),
            "complete": False,
        }
        self.attrs = json.loads(json.dumps({"notes": [], **plan.labels.attrs, **attrs, **own}))

    @property
    def title(self) -> str:
        values = ", ".join(f"{key}={value}" for key, value in self.attrs.get("combination", {}).items())
        return f"{self.name} ({values})" if values else self.name

    @property
    def seconds(self) -> float:
        """A rough figure for all of its stages on one core."""
        return sum(s.cost({dim: self.sizes[dim] for dim in s.split}).seconds for s in self.plan.stages)

    def survey(self, task_seconds: float, stored: Mapping[str, Any]) -> None:
        """Cut the stages as the stored result did, and find the blocks that are still good."""
        extended = bool(stored) and stored["spec"]["permutations"] != self.attrs["spec"]["permutations"]
        blocks, tests = stored.get("blocks", {}), _tests(self.plan)
        unfinished: set[str] = set()
        self.stages = []
        for stage in self.plan.stages:
            block = None if extended and stage.name in tests else blocks.get(stage.name)
            if block is None or set(block) != set(stage.split):
                block = cut(stage, self.sizes, task_seconds)
            state = StageState(stage, self._grid(stage, block, stage.name in tests))
            if stored and not unfinished & set(stage.reads):
                state.markers = state.grid.markers()
            if state.missing:
                unfinished |= set(stage.writes)
            self.stages.append(state)
        self.attrs["blocks"] = {state.stage.name: state.grid.block for state in self.stages}

    def _grid(self, stage: Stage, block: Mapping[str, int], is_test: bool) -> Grid:
        sizes, basis = self.sizes, provenance.essentials(self.attrs)
        if not is_test:
            del basis["permutations"]
        arrays = {
            name: Array(
                variable.dims, tuple(block.get(dim, sizes[dim]) for dim in variable.dims), variable.dtype
            )
            for name, variable in stage.writes.items()
        }
        stamp = digest(basis, arrays, stage.split, stage.reads)
        return Grid(self.folder, arrays, {dim: sizes[dim] for dim in stage.split}, block, stamp)

    def lay_out(self) -> None:
        """Blank what will be redone, then describe the arrays. Safe to repeat after a kill at any point."""
        stored = read_attrs(self.folder)
        intact = stored.get("spec") == self.attrs["spec"] and stored.get("layout") == self._layout()
        if intact and stored["complete"] and not any(state.missing for state in self.stages):
            self.attrs = stored | self.attrs | {"complete": True, "versions": stored["versions"]}
            if self.attrs != stored:
                self._save()
            return
        if earlier := provenance.earlier_versions(stored):
            self.attrs["earlier_versions"] = earlier
        self._save(layout=stored["layout"] if intact else None)
        for state in reversed(self.stages):
            state.grid.blank(keep=state.markers)
        if not intact:
            self._write_labels()
            self.create_variables()
            self._save(layout=self._layout())

    def _layout(self) -> str:
        """A digest of the files that no marker covers, and of the blocks that they describe."""
        files = [self.folder / name / "zarr.json" for state in self.stages for name in state.grid.arrays]
        for name in self.plan.labels.variables:
            files += sorted((self.folder / str(name)).glob("*"))
        return digest([checksum(path) for path in files], self.attrs["blocks"])

    def _write_labels(self) -> None:
        computed = {name for state in self.stages for name in state.grid.arrays}
        for path in self.folder.iterdir():
            if path.name not in computed and (path.name in self.plan.labels or _is_array(path)):
                shutil.rmtree(path)
        for name, label in self.plan.labels.variables.items():
            _write_label(self.folder / str(name), label)

    def create_variables(self) -> None:
        for state in self.stages:
            for name, variable in state.stage.writes.items():
                shape = [self.sizes[dim] for dim in variable.dims]
                attrs = {"long_name": variable.meaning, **variable.attrs}
                chunk = state.grid.arrays[name].chunk
                create_array(self.folder / name, variable.dims, shape, chunk, variable.dtype, attrs)

    def finish(self) -> None:
        self._save(complete=True, seconds=sum(state.grid.seconds() for state in self.stages))

    def _save(self, **attrs: Any) -> None:
        self.attrs |= attrs
        # xarray's way to mark the arrays that are coordinates without being dimensions.
        others = [str(name) for name in self.plan.labels.coords if name not in self.plan.labels.dims]
        write_attrs(self.folder, self.attrs | ({"coordinates": " ".join(others)} if others else {}))


def _tests(plan: Plan) -> set[str]:
    """The stages that are made from a whole null, directly or not."""
    stages: set[str] = set()
    permuted: set[str] = set()
    for stage in plan.stages:
        if permuted & set(stage.reads):
            stages.add(stage.name)
        if stage.name in stages or GROWING in stage.split:
            permuted |= set(stage.writes)
    return stages


def _is_array(folder: Path) -> bool:
    return (folder / "zarr.json").exists()


def _write_label(folder: Path, label: xr.Variable) -> None:
    values = np.asarray(label.values)
    array = create_array(
        folder, list(map(str, label.dims)), label.shape, label.shape, values.dtype, label.attrs
    )
    array[...] = values.astype(object) if values.dtype.kind == "U" else values
