"""Which figures an analysis gets, and their captions."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from megdask import figures
from megdask.figures.scores import first_metric, other_dims
from megdask.plan.axes import axis
from megdask.report import PathLike
from megdask.report.details import BY_DIMENSION, BY_KIND
from megdask.report.plates import Plate, any_significant, best, of_group, outlined, plate
from megdask.results.combine import combine
from megdask.results.curves import has_diagonal, is_contrast, measures, with_scores

_LINES = 8
_DETAILED = 4
"""So many combinations of a sweep get figures of their own."""
_SUMMARISED = re.compile(
    r"(\w+_)?(score|chance|significant|p_\w+|difference|regression|unique|low|high)|ceiling_\w+"
)
_MEASURES = {
    "difference": "Contrasts over time: one model's score less another's.",
    "regression": "How well the models' weighted sum predicts the distances of held-out stimuli.",
    "unique": "What each set of predictors explains beyond the others, over time.",
}


@dataclass(frozen=True)
class Gallery:
    """`parts` are the combinations of `sweep`, or the one result."""

    sweep: Mapping[str, list]
    parts: Sequence[xr.Dataset]
    onsets: Callable[[xr.Dataset], Mapping[str, float]]
    anatomy: PathLike | None

    def __iter__(self) -> Iterator[Plate]:
        begun = [part for part in self.parts if with_scores(part).score.notnull().any()]
        if not begun:
            return
        whole = self._whole()
        onsets = {} if self.sweep else self.onsets(whole)
        scored, *further = measures(whole)
        for metric in _each_metric(scored):
            yield from _comparisons(metric, bool(self.sweep))
            if "time" in metric.dims and self._all_have_diagonals:
                yield _over_time(metric, onsets, _what(metric))
        for measure in further:
            yield _over_time(measure, onsets, _MEASURES[measure.attrs["measure"]])
        if self.sweep and whole.attrs["complete"]:
            yield plate(figures.sweep, "Run time of each combination.", whole, "seconds")
        if self.sweep and "ceiling_lower" in whole:
            yield plate(figures.sweep, "The noise ceiling of each combination.", whole, "ceiling")
        for part in begun[:_DETAILED]:
            values = ", ".join(f"{key} = {value}" for key, value in part.attrs.get("combination", {}).items())
            for detail in self._details(part):
                yield detail._replace(caption=f"{values}. {detail.caption}") if values else detail

    @cached_property
    def _all_have_diagonals(self) -> bool:
        return all(map(has_diagonal, self.parts))

    def _whole(self) -> xr.Dataset:
        if not self.sweep:
            return self.parts[0]
        return combine(
            self.sweep,
            [part[[name for name in part if _SUMMARISED.fullmatch(str(name))]] for part in self.parts],
        )

    def _details(self, part: xr.Dataset) -> Iterator[Plate]:
        part, onsets = with_scores(part), self.onsets(part)
        if "time" in part.dims and has_diagonal(part) and not self._all_have_diagonals:
            yield _over_time(first_metric(part), onsets)
        if self.anatomy and "roi" in part.dims and part.attrs["spec"].get("rois", "neuromag") != "neuromag":
            chosen, model = best(part, "model")
            yield plate(
                figures.cortex,
                f"The regions in the window of the highest score{model}.",
                chosen,
                self.anatomy,
            )
        for dim in map(str, part.score.dims):
            plates = BY_DIMENSION[dim](part, onsets) if dim in BY_DIMENSION else ()
            yield from (each.on(self.anatomy) for each in plates)
        if part.attrs["kind"] in BY_KIND:
            yield from BY_KIND[part.attrs["kind"]](part, onsets)


def _each_metric(result: xr.Dataset) -> list[xr.Dataset]:
    if "metric" not in result.dims:
        return [result]
    return [result.isel(metric=index) for index in range(result.sizes["metric"])]


def _line_dims(result: xr.Dataset) -> list[str]:
    return other_dims(result.score, "subject", "time", "test_time")


def _lines(result: xr.Dataset) -> int:
    return math.prod(result.sizes[dim] for dim in _line_dims(result))


def _what(result: xr.Dataset) -> str:
    return (
        f"The contrast {result.attrs.get('title', '')} over time."
        if is_contrast(result)
        else "Scores over time."
    )


def _comparisons(result: xr.Dataset, swept: bool) -> Iterator[Plate]:
    if swept or "n_states" in result.dims:
        caption = (
            "The highest score of each combination." if "time" in result.dims else "The scores compared."
        )
        yield plate(figures.sweep, caption + of_group(result), result)


def _over_time(result: xr.Dataset, onsets: Mapping[str, float], what: str = "Scores over time.") -> Plate:
    places = [dim for dim in _line_dims(result) if axis(dim).neighbours == "listed"]
    if places and _lines(result) > _LINES:
        result, where = best(result, *places)
        what = f"{what.removesuffix('.')}{where}."
    if "frequency" in result.dims and "sweep" not in result.attrs and _lines(result) > _LINES:
        result, where = best(result, "frequency")
        what = f"{what.removesuffix('.')}{where}."
    group = of_group(result)
    if _lines(result) > (_LINES // 2 if "roi" in result.dims else _LINES):
        return plate(figures.region_map, f"{what}{group}{outlined(result)}", result, onsets=onsets)
    bars = " Bars below the curves mark significant windows." * any_significant(result)
    figure = (
        figures.difference if is_contrast(result) and "test_time" not in result.dims else figures.time_course
    )
    return plate(figure, f"{what}{group}{bars}", result, onsets=onsets)
