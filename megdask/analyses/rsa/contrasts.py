"""Whether one model fits better than another, across subjects."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.rsa.comparison import Arrays
from megdask.inference.stages import inference_stages
from megdask.numerics.contrasts import random_signs
from megdask.numerics.group import subject_mean
from megdask.plan.axes import cut_order
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.rsa import RsaSpec


def contrasted_models(spec: RsaSpec) -> np.ndarray:
    """(contrast, 2) positions among the models."""
    return np.array([[list(spec.models).index(name) for name in pair] for pair in spec.contrasts])


def difference_variables(dims: tuple[str, ...]) -> dict[str, Variable]:
    return {
        "difference": Variable(("contrast", *dims), "Mean of `subject_difference`."),
        "subject_difference": Variable(
            ("contrast", "subject", *dims), "A subject's correlation with one model less another."
        ),
    }


def differences(scores: np.ndarray, contrasts: np.ndarray) -> Arrays:
    """From the (model, subject, time) correlations."""
    by_subject = scores[contrasts[:, 0]] - scores[contrasts[:, 1]]
    return {"subject_difference": by_subject, "difference": subject_mean(by_subject.swapaxes(0, 1))}


def contrast_stages(spec: RsaSpec, labels: xr.Dataset, group_dims: tuple[str, ...]) -> tuple[Stage, ...]:
    dims, subjects = ("contrast", *group_dims), labels.sizes["subject"]

    def cost(block: Mapping[str, int]) -> Cost:
        values = len(spec.contrasts) * math.prod(block.values())
        return Cost(0.02 + (1e-8 + 1e-10 * subjects) * values, 24 * values)

    null = Variable(("permutation", *dims), "`difference` with the subjects' signs flipped.")
    compute, split = partial(flip_signs, spec.seed), cut_order(null.dims)
    flips = Stage(
        "flip signs", {"difference_null": null}, compute, split, cost, reads=("subject_difference",)
    )
    names = {"observed": "difference", "null": "difference_null", "prefix": "difference_"}
    return flips, *inference_stages(spec, labels, dims, 0.0, **names)


def flip_signs(seed: int, workspace: Workspace, region: Region) -> Arrays:
    """The null of equally good models: each subject's difference is as likely to have the other sign."""
    by_subject, drawn = workspace.read("subject_difference", region).astype(float), region["permutation"]
    signs = random_signs(seed, range(drawn.start, drawn.stop), by_subject.shape[1])
    present = (~np.isnan(by_subject)).sum(1)
    sums = np.tensordot(signs, np.nan_to_num(by_subject), (1, 1))
    return {"difference_null": sums / np.where(present, present, np.nan)}
