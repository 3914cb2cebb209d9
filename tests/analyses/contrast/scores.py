"""Made-up scores of subjects, smooth over time as real ones are."""

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d

SMOOTHING = 1.5


def noise(rng, *shape):
    """Of unit variance."""
    white = rng.normal(size=shape)
    return gaussian_filter1d(white, SMOOTHING, mode="wrap") * np.sqrt(2 * np.sqrt(np.pi) * SMOOTHING)


def labelled(values, *dims):
    """Subjects come first and times last, unless `dims` are given."""
    array = xr.DataArray(values, dims=dims or ("subject", "time"))
    coords = {dim: np.arange(array.sizes[dim]) / 50 for dim in ("time", "test_time") if dim in array.dims}
    return array.assign_coords(coords | {"subject": [f"{n:02}" for n in range(array.sizes["subject"])]})


def by_subject(values):
    return {f"{number:02}": value for number, value in enumerate(values)}


def result(score, null=None, trials=40, **keys):
    """As a decoding gives it. With a null, the subjects share their stimuli."""
    variables = {"score": score, "chance": xr.zeros_like(score)}
    if null is not None:
        variables |= {"null": (("permutation", *score.dims), null), "chance": (score.dims, null.mean(0))}
    attrs = {"spec": {"kind": "decode", "subjects": "separate", **keys}, "shared_stimuli": null is not None}
    attrs["shared_permutations"] = True
    counts = np.broadcast_to(trials, score.sizes["subject"])
    return xr.Dataset(variables | {"training_trials": ("subject", counts)}, attrs=attrs)
