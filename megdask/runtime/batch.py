"""All the analyses of one run, planned and compared with the store before anything is written."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from megdask.errors import InputError
from megdask.plan.stages import Plan
from megdask.results import store
from megdask.runtime.blocks import task_seconds
from megdask.runtime.provenance import changes
from megdask.runtime.result import Result
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.sweep import Analysis
from megdask.study.zarr_io import FORMAT_VERSION, consolidate, node_name, read_attrs

_WAYS_OUT = (
    "Undo the change, give it another name or output, or discard it with --overwrite (overwrite=True)."
)


class Batch:
    """`origin` has the attributes that say where the data came from, `study_fingerprint` among them."""

    def __init__(
        self,
        analyses: Sequence[Analysis],
        plan: Callable[[AnalysisSpec], Plan],
        origin: Mapping[str, Any],
        root: Path,
        overwrite: bool = False,
    ) -> None:
        store.check_output(root)
        self.analyses, self.root, self.overwrite = analyses, root, overwrite
        self.results = [
            self._result(analysis.name, combination, spec, plan, origin)
            for analysis in analyses
            for combination, spec in zip(analysis.combinations(), analysis.specs, strict=True)
        ]

    def _result(
        self, name: str, combination: dict, spec: AnalysisSpec, plan: Callable, origin: Mapping
    ) -> Result:
        try:
            planned = plan(spec)
        except InputError as error:
            where = "".join(f", {key}={value}" for key, value in combination.items())
            raise InputError(f"Analysis {name!r}{where}: {error}") from None
        if not combination:
            return Result(name, self.root / name, spec, planned, origin)
        folder = self.root / name / _child_name(combination)
        return Result(name, folder, spec, planned, {**origin, "combination": combination})

    def of(self, analysis: Analysis) -> list[Result]:
        return [result for result in self.results if result.name == analysis.name]

    def compare(self) -> None:
        """Refuse to mix new results with ones that were made differently."""
        listed = [*read_attrs(self.root).get("analyses", []), *store.analysis_names(self.root)]
        known = {name.casefold(): name for name in listed}
        for analysis in self.analyses:
            name, folder = analysis.name, self.root / analysis.name
            if known.get(name.casefold(), name) != name:
                raise InputError(f"{self.root} has an analysis {known[name.casefold()]!r}; rename {name!r}.")
            if name.casefold() not in known and not store.is_blank(folder):
                raise InputError(
                    f"{folder} is not one of megdask's results. Move it, or rename the analysis."
                )
            if not (self.overwrite or store.is_blank(folder)):
                self._compare(analysis, folder)

    def _compare(self, analysis: Analysis, folder: Path) -> None:
        attrs = self._stored(folder)
        before, after = sorted(attrs.get("sweep", {})), sorted(analysis.sweep)
        changed = [f"the swept keys were {before} and are now {after}"] if before != after else []
        for result in self.of(analysis):
            if not changed and not store.is_blank(result.folder):
                changed = changes(self._stored(result.folder), result.attrs)
        if changed:
            raise InputError(
                f"Analysis {analysis.name!r} differs from the one stored in {self.root}: "
                f"{'; '.join(changed[:5])}. {_WAYS_OUT}"
            )

    def _stored(self, folder: Path) -> dict[str, Any]:
        if not store.is_result(folder):
            raise InputError(f"{folder} is damaged. Compute it anew with --overwrite (overwrite=True).")
        return read_attrs(folder)

    def survey(self, threads: int | None = None) -> None:
        """Cut all stages into blocks, and verify the stored ones."""
        seconds = task_seconds(sum(result.seconds for result in self.results), threads)
        for result in self.results:
            result.survey(seconds, {} if self.overwrite else read_attrs(result.folder))

    def lay_out(self) -> None:
        store.remove_leftovers(self.root)
        store.mark_root(self.root, [analysis.name for analysis in self.analyses])
        for analysis in self.analyses:
            folder, results = self.root / analysis.name, self.of(analysis)
            if self.overwrite:
                store.discard(self.root, folder)
            if analysis.sweep:
                children = [result.folder.name for result in results]
                store.write_attrs(
                    folder, {"format_version": FORMAT_VERSION, "sweep": analysis.sweep, "groups": children}
                )
            for result in results:
                result.lay_out()
        consolidate(self.root)


def _child_name(combination: Mapping[str, object]) -> str:
    return node_name(",".join(f"{key}={value!r}" for key, value in sorted(combination.items())))
