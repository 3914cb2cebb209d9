"""The figures that one combination gets besides its time courses."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from megdask import figures
from megdask.figures.courses import MAX_LINES
from megdask.figures.scores import other_dims
from megdask.report.keys import stored_spec
from megdask.report.plates import Plate, Plates, any_significant, best, best_place, of_group, outlined, plate
from megdask.results.curves import has_diagonal, with_scores

_MODELS = 4
"""So many models of an RSA have their RDM drawn."""


def _decoding(result: xr.Dataset, onsets: Mapping[str, float]) -> Iterator[Plate]:
    result, where = best_place(result)
    if "pair" in result.dims:
        yield plate(figures.rdm, f"The score of each pair of classes where their mean peaks{where}.", result)
        result, pair = best(result, "pair")
        where += pair
    if "test_time" in result.dims:
        caption = f"Temporal generalization{where}.{of_group(result)}{outlined(result)}"
        yield plate(figures.generalization, caption, result, onsets=onsets)
    if "subject_fold_score" in result and has_diagonal(result):
        caption = f"How many of the decodings that leave one subject out score above chance{where}."
        yield plate(figures.subject_folds, caption, result, onsets=onsets)
    if "component" in result.dims:
        yield _filter_patterns(result, where)
    elif "pattern" in result:
        size = " root mean square over classes," * (result.sizes["label"] > 2)
        caption = f"Activation patterns at the peak{where}:{size} averaged over subjects."
        yield plate(figures.patterns, caption, result)
    if result.sizes.get("label", 0) > 2 and "confusion" in result and not result.attrs.get("combination"):
        yield plate(figures.confusion, f"Confusions at the peak{where}.", result)


def _filter_patterns(result: xr.Dataset, where: str) -> Plate:
    """Filters are each subject's own, so the first subject's are drawn."""
    first = result.isel(subject=0)
    caption = f"The patterns of the CSP filters of subject {first.subject.item()} at the peak{where}."
    return plate(figures.patterns, caption, first)


def _time_frequency(result: xr.Dataset, onsets: Mapping[str, float]) -> Iterator[Plate]:
    if result.sizes["frequency"] > 1 and "time" in result.dims and has_diagonal(result):
        rest = other_dims(with_scores(result).score, "metric", "subject", "frequency", "time", "test_time")
        result, where = best(result, *rest)
        hatched = " Hatched cells are near the epoch's edge." * bool(result.get("near_edge", np.False_).any())
        caption = f"Scores over time and frequency{where}.{of_group(result)}{outlined(result)}{hatched}"
        yield plate(figures.time_frequency, caption, result, onsets=onsets)


def _rsa(result: xr.Dataset, _onsets: Mapping[str, float]) -> Iterator[Plate]:
    result, where = best_place(result)
    if not result.attrs.get("combination"):
        if "rdm" in result or "mean_rdm" in result:
            yield plate(figures.rdm, f"The recordings' mean RDM at the highest correlation{where}.", result)
        for model in result.model.values[:_MODELS]:
            yield plate(figures.rdm, f"The RDM of the model {model}.", result, model=model)
    if "standard_weight" in result and "time" in result.dims and result.sizes["model"] <= MAX_LINES:
        yield plate(
            figures.regression, f"Each model's weight in the regression{where}.", result, weights=True
        )
    if "time_similarity" in result:
        yield plate(figures.generalization, f"How alike the RDMs of two windows are{where}.", result)


def _sequence(result: xr.Dataset, _onsets: Mapping[str, float]) -> Iterator[Plate]:
    if not result.attrs["complete"]:
        return
    result, states = best(result, "n_states")
    result = result.isel(subject=0)
    whose = f"subject {result.subject.item()}{states}"
    yield plate(figures.states, f"Decoded states of {whose}.", result)
    if "transition" in result and stored_spec(result).model == "hmm":
        yield plate(figures.transitions, f"Transitions of {whose}.", result)
    for feature in ("xcorr", "cgp"):
        if feature in result:
            caption = f"Mean {feature} connectivity of subject {result.subject.item()}."
            yield plate(figures.connectivity, caption, result, feature)


def _maps(result: xr.Dataset, _onsets: Mapping[str, float]) -> Iterator[Plate]:
    if not result.attrs["complete"] or not has_diagonal(result):
        return
    result, where = best(result, "pair", "model", "frequency")
    if "centre_vertex" in result.coords:
        caption = f"The searchlight at its peak{where}.{of_group(result)}"
        yield plate(figures.source_map, caption, result, anatomy=None)
    else:
        ringed = " Significant sensors are ringed." * any_significant(result)
        yield plate(figures.scalp, f"The scores at their peak{where}.{of_group(result)}{ringed}", result)


def _contrast(result: xr.Dataset, onsets: Mapping[str, float]) -> Iterator[Plate]:
    result, where = best(result, *other_dims(result.difference, "metric", "time", "test_time"))
    if {"time", "test_time"} <= set(result.dims):
        yield plate(
            figures.difference,
            f"The contrast of generalization{where}.{outlined(result)}",
            result,
            onsets=onsets,
        )
    if "time" in result.dims and has_diagonal(result):
        yield plate(figures.bayes_factors, f"Bayes factors, uncorrected{where}.", result, onsets=onsets)
    if "covariate" in result.coords and has_diagonal(result):
        caption = f"The subjects where the correlation peaks{where}. A peak overstates it."
        yield plate(figures.covariate, caption, result)


BY_DIMENSION: dict[str, Plates] = {
    "frequency": _time_frequency,
    "centre": _maps,
    "channel": _maps,
}
"""A dimension of the score -> the figures that show it, in any kind of analysis."""
BY_KIND: dict[str, Plates] = {
    "decode": _decoding,
    "contrast": _contrast,
    "rsa": _rsa,
    "sequence": _sequence,
}
