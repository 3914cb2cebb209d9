"""All the analyses of one run, planned and compared with the store before anything is written."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from megdask.errors import InputError
from megdask.plan.stages import Plan
from megdask.results import store
from megdask.results.arrays import Damaged
from megdask.results.reading import damaged_attrs
from megdask.results.slots import Slot
from megdask.runtime import needs, provenance
from megdask.runtime.blocks import task_seconds
from megdask.runtime.earlier import Earlier, Planner
from megdask.runtime.result import Result
from megdask.spec.analysis import AnalysisSpec
from megdask.spec.sweep import Analysis, needs_of
from megdask.study.store import Study
from megdask.study.zarr_io import FORMAT_VERSIONS, consolidate, node_name, read_attrs

_WAYS_OUT = (
    "Undo the change, give it another name or output, or discard it with --overwrite (overwrite=True)."
)
_MOST_CHANGES = 5


class Batch:
    """`planner(spec, study=...)` makes a plan. It also gets `results` where the spec needs other analyses."""

    def __init__(
        self,
        analyses: Sequence[Analysis],
        planner: Planner,
        study: Study | None,
        root: Path,
        overwrite: bool = False,
    ) -> None:
        store.check_output(root)
        self.analyses, self.root, self.overwrite = analyses, root, overwrite
        self._planner, self._study, self._origin = planner, study, provenance.origin(study, root)
        self.phases = needs.phases(analyses)
        """The analyses in groups, each of which runs after those that it needs."""
        self._results: dict[str, list[Result]] = {}
        self._compared: dict[tuple[Result, Path, str], tuple[Earlier, list[str]]] = {}
        for analysis in (analysis for phase in self.phases for analysis in phase):
            pairs = zip(analysis.combinations(), analysis.specs, strict=True)
            self._results[analysis.name] = [self._result(analysis.name, *pair) for pair in pairs]

    @property
    def results(self) -> list[Result]:
        return self.of(*self.analyses)

    def of(self, *analyses: Analysis) -> list[Result]:
        return [result for analysis in analyses for result in self._results[analysis.name]]

    def _result(self, name: str, combination: dict, spec: AnalysisSpec) -> Result:
        plan = self._plan(name, combination, spec)
        if not combination:
            return Result(Slot(self.root, name), spec, plan, self._origin)
        slot = Slot(self.root, name, _child_name(combination))
        return Result(slot, spec, plan, {**self._origin, "combination": combination})

    def _plan(self, name: str, combination: Mapping[str, Any], spec: AnalysisSpec) -> Plan:
        try:
            needed = {other: self._needed(other) for other in needs_of(spec)}
            return self._planner(spec, study=self._study, **({"results": needed} if needed else {}))
        except InputError as error:
            where = "".join(f", {key}={value}" for key, value in combination.items())
            raise InputError(f"Analysis {name!r}{where}: {error}") from None

    def _needed(self, name: str) -> Any:
        """Another analysis: finished, or else as it will be, without its numbers."""
        results = self._results.get(name, [])
        if all(result.is_finished for result in results):
            return needs.finished(self.root, name)
        return needs.foreseen(next(other.sweep for other in self.analyses if other.name == name), results)

    def compare(self) -> None:
        """Refuse to discard fits, or to mix them with ones that were made differently."""
        known = {name.casefold(): name for name in store.analysis_names(self.root)}
        for analysis in self.analyses:
            name, slot = analysis.name, Slot(self.root, analysis.name)
            if known.get(name.casefold(), name) != name:
                raise InputError(f"{self.root} has an analysis {known[name.casefold()]!r}; rename {name!r}.")
            if slot.is_vacant:
                continue
            if name.casefold() not in known:
                raise InputError(
                    f"{slot.group} is not one of megdask's results. Move it, or rename the analysis."
                )
            if not self._discards(analysis) and (changed := self._changes(analysis)):
                raise InputError(
                    f"Analysis {name!r} differs from the one stored in {self.root}: "
                    f"{'; '.join(changed[:_MOST_CHANGES])}. {_WAYS_OUT}"
                )

    def _discards(self, analysis: Analysis) -> bool:
        return self.overwrite and not analysis.only_needed

    def _changes(self, analysis: Analysis) -> list[str]:
        stored = _stored(Slot(self.root, analysis.name))
        if analysis.needs and needs.is_derived(self.root, analysis.name):
            return []
        before, after = sorted(stored.get("sweep", {})), sorted(analysis.sweep)
        if before != after:
            return [f"the swept keys were {before} and are now {after}"]
        for result in self.of(analysis):
            stored = {} if result.slot.is_vacant else _stored(result.slot)
            if not stored.get("layout") or result.is_stored_as(stored):
                continue
            _, changed = self._compare(result, result.slot.current, stored)
            if changed:
                return changed
        return []

    def _compare(self, result: Result, group: Path, stored: Mapping[str, Any]) -> tuple[Earlier, list[str]]:
        key = result, group, stored["layout"]
        if key not in self._compared:
            earlier = Earlier(group, stored)
            try:
                found = earlier.changes(result.spec, result.plan, result.attrs, self._study, self._planner)
            except Damaged as error:
                found = [f"{error.path} is missing or damaged"]
            self._compared[key] = earlier, found
        return self._compared[key]

    def survey(self, threads: int | None = None) -> None:
        """Cut all stages into blocks, and verify the stored ones."""
        for phase in self.phases:
            self._survey(phase, threads)

    def _survey(self, phase: Sequence[Analysis], threads: int | None = None) -> None:
        for result in self.of(*phase):
            if names := needs_of(result.spec):
                plan = self._plan(result.name, result.attrs.get("combination", {}), result.spec)
                result.follow(plan, {name: needs.stamps(self.root, name) for name in names})
        seconds = task_seconds(sum(result.seconds for result in self.of(*phase)), threads)
        for analysis in phase:
            for result in self.of(analysis):
                stored = {} if self._discards(analysis) else read_attrs(result.slot.current)
                if result.is_stored_as(stored):
                    result.resume(stored)
                else:
                    keeps = not (self._discards(analysis) or needs_of(result.spec))
                    result.begin(seconds, self._earlier(result) if keeps else [])

    def _earlier(self, result: Result) -> list[Earlier]:
        """The stored groups whose fits hold for a result, the current one first."""
        stored = {group: read_attrs(group) for group in (result.slot.current, *result.slot.set_aside())}
        compared = [
            self._compare(result, group, attrs) for group, attrs in stored.items() if attrs.get("layout")
        ]
        return [earlier for earlier, changed in compared if not changed]

    def lay_out(self, phase: Sequence[Analysis]) -> list[Result]:
        """Survey some analyses, and make their groups ready for the tasks."""
        store.remove_leftovers(self.root)
        store.mark_root(self.root, [analysis.name for analysis in self.analyses])
        for analysis in phase:
            Slot(self.root, analysis.name).recover()
        for result in self.of(*phase):
            result.slot.recover()
        self._survey(phase)
        needs.outdate_readers(self.root, [analysis.name for analysis in phase if self._is_changing(analysis)])
        for analysis in phase:
            self._lay_out(analysis)
        consolidate(self.root)
        return self.of(*phase)

    def _is_changing(self, analysis: Analysis) -> bool:
        swept = read_attrs(self.root / analysis.name).get("sweep", {})
        return swept != analysis.sweep or any(result.is_new for result in self.of(analysis))

    def _lay_out(self, analysis: Analysis) -> None:
        slot, results = Slot(self.root, analysis.name), self.of(analysis)
        stored = read_attrs(slot.group)
        discards = self._discards(analysis) or (analysis.needs and all(r.is_new for r in results))
        sweep = {"format_version": FORMAT_VERSIONS["results"], "sweep": analysis.sweep, "groups": []}
        if analysis.sweep and (discards or not stored):
            store.write_attrs(slot.staged, sweep)
            slot.swap()
        for result in results:
            result.lay_out()
        if analysis.sweep:
            store.write_attrs(slot.group, sweep | {"groups": [result.slot.child for result in results]})
        if discards:
            slot.discard_earlier()


def _stored(slot: Slot) -> dict[str, Any]:
    if not store.is_result(slot.current):
        raise damaged_attrs(slot.group)
    return read_attrs(slot.current)


def _child_name(combination: Mapping[str, object]) -> str:
    return node_name(",".join(f"{key}={value!r}" for key, value in sorted(combination.items())))
