"""What a result holds before anything is computed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from megdask.numerics.rsa.compare import compare
from megdask.spec.rsa import RsaSpec


def label_rdms(
    subjects: Sequence[str], rois: Sequence[str], times: np.ndarray, stimuli: pd.Index
) -> xr.Dataset:
    """The coordinates of `rdm`."""
    first, second = (stimuli.to_numpy(str)[side] for side in np.triu_indices(len(stimuli), 1))
    coords = {
        "subject": list(subjects),
        **({"roi": list(rois)} if len(rois) else {}),
        "time": ("time", times, {"units": "s"}),
        "pair": np.arange(len(first)),
        "stimulus_a": ("pair", first),
        "stimulus_b": ("pair", second),
    }
    return xr.Dataset(coords=coords, attrs={"notes": []})


def label_models(spec: RsaSpec, labels: xr.Dataset, models: np.ndarray) -> xr.Dataset:
    """Add the models, and the dimensions that the spec asks for."""
    labels = labels.assign_coords(model=list(spec.models), other_model=list(spec.models))
    labels["model_rdm"] = ("model", "pair"), models, {"long_name": "The models' distances."}
    alike = compare(models, models, spec.compare)
    labels["model_correlation"] = ("model", "other_model"), alike, {"long_name": "Model against model."}
    if spec.permutations:
        labels.coords["permutation"] = np.arange(spec.permutations)
    if spec.contrasts:
        labels.coords["contrast"] = [" > ".join(pair) for pair in spec.contrasts]
    if spec.time_similarity:
        labels.coords["test_time"] = labels.time.values
    return labels
