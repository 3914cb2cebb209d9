"""A result's stored keys as the model that declares them."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from megdask.results.sweeps import spec_of
from megdask.spec.sweep import spec_class


@dataclass(frozen=True)
class NamedEstimator:
    """A store holds an estimator's name and no code."""

    name: str
    fit = None


def stored_spec(result: xr.Dataset) -> Any:
    """A key that is younger than the result has its default, and is absent from `model_fields_set`."""
    keys = spec_of(result)
    model = keys.get("model")
    if isinstance(model, dict) and model.get("estimator"):
        keys = keys | {"model": model | {"estimator": NamedEstimator(model["estimator"].rpartition(" #")[0])}}
    return spec_class(keys["kind"]).parse(keys)
