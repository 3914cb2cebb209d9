"""What a figure calls its scores and its times."""

from typing import Any

import xarray as xr

from megdask.figures.canvas import literal
from megdask.figures.scores import first_metric, is_difference
from megdask.numerics.metrics import METRICS
from megdask.results.curves import (
    is_contrast,
)
from megdask.results.sweeps import spec_of

RDM_CORRELATIONS = {
    "spearman": "Spearman correlation",
    "pearson": "Pearson correlation",
    "kendall": "Kendall's tau-b",
    "tau_a": "Kendall's tau-a",
    "rho_a": "Spearman's rho-a",
}
_MEASURE_NAMES = {
    "unique": "Unique R²",
    "regression": "Held-out correlation",
    "weight": "Standardised weight",
}


def score_name(result: xr.Dataset, partial: bool = True) -> str:
    """Without `partial`, the name of the plain correlation, as a ceiling or a contrast has it."""
    spec, name = spec_of(result), metric_name(metric_key(result))
    if is_contrast(result) and spec.get("covariate"):
        return f"Correlation with {literal(result.attrs['covariate'], 24)}"
    if result.attrs.get("measure") in _MEASURE_NAMES:
        return _MEASURE_NAMES[result.attrs["measure"]]
    if is_contrast(result) and len(result.attrs["sides"]) == 1 and not spec.get("groups"):
        return f"{capitalised(name)} less chance"
    if is_difference(result):
        return f"Difference in {name}"
    name = "partial " * (partial and spec.get("partial", False)) + name
    return capitalised(name)


def capitalised(name: str) -> str:
    """Unlike `str.capitalize`, this leaves a name such as "ROC AUC" as it is."""
    return name[0].upper() + name[1:]


def metric_key(result: xr.Dataset) -> str:
    if "metric" in result.coords:
        return str(first_metric(result).metric.item())
    return side_spec(result).get("compare", "score")


def side_spec(result: xr.Dataset) -> dict[str, Any]:
    """The keys that made the scores. Of a contrast, those that its sides share."""
    return result.attrs.get("shared_keys", {}) if is_contrast(result) else spec_of(result)


def metric_name(key: str) -> str:
    title = METRICS[key].title if key in METRICS else RDM_CORRELATIONS.get(key)
    return title or key.replace("_", " ")


def time_name(result: xr.Dataset, side: str = "") -> str:
    """The label of a time axis; `side` is "Training" or "Test"."""
    spec = side_spec(result)
    spec = spec | (spec.get("test") or {}) if side == "Test" else spec
    return time_from("word onset" if spec.get("words") else spec.get("align"), side)


def time_from(origin: str | None, side: str = "") -> str:
    return f"{side} time".strip().capitalize() + (f" from {literal(origin, 24)}" if origin else "") + " (s)"
