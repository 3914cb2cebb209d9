"""A figure with its caption, and what captions share."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import xarray as xr

from megdask.figures.scores import other_dims, scores, value_name, without_null
from megdask.plan.axes import family_dims
from megdask.results.curves import at_peak, is_contrast, with_scores


class Plate(NamedTuple):
    kind: str
    caption: str
    draw: partial

    def on(self, anatomy: object) -> "Plate":
        """The figure on the report's anatomy, if it takes one."""
        takes_one = "anatomy" in self.draw.keywords
        return self._replace(draw=partial(self.draw, anatomy=anatomy)) if takes_one else self


Plates = Callable[[xr.Dataset, Mapping[str, float]], Iterator[Plate]]
"""From one combination and the word onsets to figures."""


def plate(figure: Callable, caption: str, *args: Any, **keys: Any) -> Plate:
    return Plate(figure.__name__, caption, partial(figure, *args, **keys))


def of_group(result: xr.Dataset) -> str:
    return " Separate subjects are averaged." * (result.score.sizes.get("subject", 1) > 1)


def outlined(result: xr.Dataset) -> str:
    return (
        f" White is {'zero' if is_contrast(result) else 'chance'}."
        + " Significant cells are outlined." * any_significant(result)
    )


def any_significant(result: xr.Dataset) -> bool:
    view = scores(without_null(result))
    return "significant" in view and bool((view.significant == 1).any())


def best(result: xr.Dataset, *dims: str) -> tuple[xr.Dataset, str]:
    """The cell of these dimensions with the highest score, such as an ROI, and words that say so."""
    view = scores(without_null(result))[["score"]]
    dims = tuple(dim for dim in dims if dim in view.dims)
    if not dims:
        return result, ""
    peak = at_peak(view, [*reversed(other_dims(view.score, *dims)), *dims])
    chosen = result.sel({dim: peak[dim].item() for dim in dims})
    reason = "where it is largest" if is_contrast(result) else "which scores highest"
    return chosen, f" ({', '.join(value_name(chosen, dim) for dim in dims)}, {reason})"


def best_place(result: xr.Dataset) -> tuple[xr.Dataset, str]:
    """The best ROI, searchlight, frequency and so on, of which matrices are drawn."""
    dims = family_dims(with_scores(result).score.dims)
    return best(result, *(dim for dim in dims if dim not in ("pair", "time", "test_time")))
