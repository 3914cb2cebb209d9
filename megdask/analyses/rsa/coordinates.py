"""What a result holds before anything is computed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.numerics.rsa.compare import encode, similarity
from megdask.spec.rsa import RsaSpec


def label_rdms(cells: Mapping[Any, Any], stimuli: pd.Index) -> xr.Dataset:
    """The coordinates of `rdm`: those of its cells, and the pairs."""
    first, second = (stimuli.to_numpy(str)[side] for side in np.triu_indices(len(stimuli), 1))
    pairs = {"pair": np.arange(len(first)), "stimulus_a": ("pair", first), "stimulus_b": ("pair", second)}
    return xr.Dataset(coords={**cells, **pairs}, attrs={"notes": []})


def label_models(spec: RsaSpec, labels: xr.Dataset, models: np.ndarray) -> xr.Dataset:
    """Add the models, and the dimensions that the spec asks for."""
    labels = labels.assign_coords(model=list(spec.models), other_model=list(spec.models))
    labels["model_rdm"] = ("model", "pair"), models, {"long_name": "The models' distances."}
    encoded = np.array([encode(model, spec.compare) for model in models])
    alike = similarity(encoded, encoded, spec.compare)
    labels["model_correlation"] = ("model", "other_model"), alike, {"long_name": "Model against model."}
    if spec.permutations:
        labels.coords["permutation"] = np.arange(spec.permutations)
    if spec.contrasts:
        labels.coords["contrast"] = [" > ".join(pair) for pair in spec.contrasts]
    if spec.time_similarity:
        labels.coords["test_time"] = labels.time.values
    return labels
