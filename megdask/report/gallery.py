"""Which figures an analysis gets, and their captions."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import xarray as xr

from megdask import figures
from megdask.figures.scores import first_metric, other_dims, scores, value_name
from megdask.report import Place
from megdask.results.combine import combine
from megdask.results.curves import contrasts, has_diagonal

_LINES = 8
_DETAILED = 4
"""So many combinations of a sweep, and models of an RSA, get figures of their own."""
_SUMMARISED = re.compile(r"(group_|difference_)?(score|chance|significant|p_.*)|ceiling_.*|.*difference")


class Plate(NamedTuple):
    kind: str
    caption: str
    draw: Callable[[], Any]


def _plate(figure: Callable, caption: str, *args: Any, **keys: Any) -> Plate:
    return Plate(figure.__name__, caption, partial(figure, *args, **keys))


@dataclass(frozen=True)
class Gallery:
    """`parts` are the combinations of `sweep`, or the one result."""

    sweep: Mapping[str, list]
    parts: Sequence[xr.Dataset]
    onsets: Callable[[xr.Dataset], Mapping[str, float]]
    anatomy: Place | None

    def __iter__(self) -> Iterator[Plate]:
        begun = [part for part in self.parts if part.score.notnull().any()]
        if not begun:
            return
        whole = self._whole()
        onsets = {} if self.sweep else self.onsets(whole)
        for metric in _each_metric(whole):
            yield from _comparisons(metric, bool(self.sweep))
            if "time" in metric.dims and self._all_have_diagonals:
                yield _over_time(metric, onsets)
        if "difference" in whole:
            yield _over_time(
                contrasts(whole), onsets, "Contrasts over time: one model's score less another's."
            )
        if self.sweep and whole.attrs["complete"]:
            yield _plate(figures.sweep, "Run time of each combination.", whole, "seconds")
        if self.sweep and "ceiling_lower" in whole:
            yield _plate(figures.sweep, "The noise ceiling of each combination.", whole, "ceiling")
        for part in begun[:_DETAILED]:
            values = ", ".join(f"{key} = {value}" for key, value in part.attrs.get("combination", {}).items())
            for plate in self._details(part):
                yield plate._replace(caption=f"{values}. {plate.caption}") if values else plate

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
        if part.attrs["kind"] == "sequence":
            yield from _sequence(part) if part.attrs["complete"] else ()
            return
        best, where = _best(part, "roi")
        onsets = self.onsets(part)
        if has_diagonal(part) and not self._all_have_diagonals:
            yield _over_time(first_metric(part), onsets)
        if self.anatomy and "roi" in part.dims and part.attrs["spec"]["rois"] != "neuromag":
            chosen, model = _best(part, "model")
            yield _plate(figures.cortex, f"Each region's highest score{model}.", chosen, self.anatomy)
        if part.attrs["kind"] == "rsa":
            yield from _rsa(best, where)
        else:
            yield from _decoding(best, where, onsets, brief=bool(self.sweep))


def _each_metric(result: xr.Dataset) -> list[xr.Dataset]:
    if "metric" not in result.dims:
        return [result]
    return [result.isel(metric=index) for index in range(result.sizes["metric"])]


def _free_dims(result: xr.Dataset) -> dict[Any, int]:
    dims = other_dims(result.score, "subject", "time", "test_time")
    return {dim: result.sizes[dim] for dim in dims}


def _comparisons(result: xr.Dataset, swept: bool) -> Iterator[Plate]:
    if swept or "n_states" in result.dims:
        caption = (
            "The highest score of each combination." if "time" in result.dims else "The scores compared."
        )
        yield _plate(figures.sweep, caption + _of_group(result), result)


def _over_time(result: xr.Dataset, onsets: Mapping[str, float], what: str = "Scores over time.") -> Plate:
    lines = result.score.size // result.score.isel(dict.fromkeys(_free_dims(result), 0)).size
    group = _of_group(result)
    if lines > (_LINES // 2 if "roi" in result.dims else _LINES):
        return _plate(figures.region_map, f"{what}{group}{_outlined(result)}", result, onsets=onsets)
    bars = " Bars below the curves mark significant windows." * _any_significant(result)
    return _plate(figures.time_course, f"{what}{group}{bars}", result, onsets=onsets)


def _of_group(result: xr.Dataset) -> str:
    return " Separate subjects are averaged." * (result.score.sizes.get("subject", 1) > 1)


def _outlined(result: xr.Dataset) -> str:
    return " White is chance." + " Significant cells are outlined." * _any_significant(result)


def _any_significant(result: xr.Dataset) -> bool:
    return any(result[name].any() for name in ("significant", "group_significant") if name in result)


def _best(result: xr.Dataset, dim: str) -> tuple[xr.Dataset, str]:
    """The ROI or pair with the highest score, and words that say so."""
    if dim not in result.score.dims:
        return result, ""
    score = scores(result[["score"]]).score
    best = result.isel({dim: int(score.fillna(-1e30).max(other_dims(score, dim)).values.argmax())})
    return best, f" ({value_name(best, dim)}, which scores highest)"


def _decoding(result: xr.Dataset, where: str, onsets: Mapping[str, float], brief: bool) -> Iterator[Plate]:
    if "pair" in result.dims:
        yield _plate(figures.rdm, f"The score of each pair of classes where their mean peaks{where}.", result)
        result, pair = _best(result, "pair")
        where += pair
    if "test_time" in result.dims:
        caption = f"Temporal generalization{where}.{_of_group(result)}{_outlined(result)}"
        yield _plate(figures.generalization, caption, result, onsets=onsets)
    if "subject_fold_score" in result and has_diagonal(result):
        caption = f"How many of the decodings that leave one subject out score above chance{where}."
        yield _plate(figures.subject_folds, caption, result, onsets=onsets)
    if "pattern" in result:
        caption = "Activation patterns at the peak: root mean square over classes, averaged over subjects."
        yield _plate(figures.patterns, caption, result)
    if result.sizes.get("label", 0) > 2 and "confusion" in result and not brief:
        yield _plate(figures.confusion, f"Confusions at the peak{where}.", result)


def _rsa(result: xr.Dataset, where: str) -> Iterator[Plate]:
    if not result.attrs.get("combination"):
        yield _plate(figures.rdm, f"The recordings' mean RDM at the highest correlation{where}.", result)
        for model in result.model.values[:_DETAILED]:
            yield _plate(figures.rdm, f"The RDM of the model {model}.", result, model=model)
    if "time_similarity" in result:
        yield _plate(figures.generalization, f"How alike the RDMs of two windows are{where}.", result)


def _sequence(result: xr.Dataset) -> Iterator[Plate]:
    result, states = _best(result, "n_states")
    result = result.isel(subject=0)
    whose = f"subject {result.subject.item()}{states}"
    yield _plate(figures.states, f"Decoded states of {whose}.", result)
    if "transition" in result and result.attrs["spec"]["model"] == "hmm":
        yield _plate(figures.transitions, f"Transitions of {whose}.", result)
    for feature in ("xcorr", "cgp"):
        if feature in result:
            caption = f"Mean {feature} connectivity of subject {result.subject.item()}."
            yield _plate(figures.connectivity, caption, result, feature)
