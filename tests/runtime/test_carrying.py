"""Any series of changes, in any blocks, carries each value to its own cell, and computes none twice."""

import math
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import megdask as md
from megdask.plan.reuse import Ingredient, Reuse
from megdask.plan.stages import Cost, Plan, Stage, Variable
from megdask.runtime import driver, result

DIMS = ("permutation", "subject", "roi", "time", "sample")
NUMBERS = ["1", "2", "3", "4"]


def values(labels):
    """Each cell spells its labels in digits. Subject n has n samples."""
    digits = sum(10**place * labels[dim].astype(int) for place, dim in enumerate(DIMS))
    return digits.where(labels["sample"] < labels["subject"].astype(int)).transpose(*DIMS)


def compute(computed, labels, _, region):
    part = labels.isel(region)
    computed.update(values(part).isel(sample=0).values.ravel().tolist())
    return {"null": values(part).values}


def plan(computed, spec, study):
    subjects = spec.where["subject"]
    coords = {"permutation": range(spec.permutations), "subject": subjects, "roi": list(spec.rois)}
    labels = xr.Dataset(coords=coords | {"time": range(3), "sample": range(int(max(subjects)))})
    cost = lambda block: Cost(math.prod(block.values()), 0)  # noqa: E731
    stage = Stage(
        "permute", {"null": Variable(DIMS, "")}, partial(compute, computed, labels), DIMS[:-1], cost
    )
    ingredients = tuple(Ingredient(name, name, {"subject": name}) for name in subjects)
    return Plan(
        labels, (stage,), reuse=Reuse(ingredients, ("where.subject", "rois"), ("subject", "roi"), ("sample",))
    )


names = st.lists(st.sampled_from(NUMBERS), min_size=1, unique=True)
blocks = st.fixed_dictionaries({dim: st.integers(1, 3) for dim in DIMS[:-1]})


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.tuples(names, names, st.integers(0, 2)), min_size=3, max_size=4), blocks)
def test_any_series_of_changes(tiny_study, changes, block):
    computed, permutations = Counter(), 1
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(driver, "plan_analysis", partial(plan, computed)),
        mock.patch.object(result, "cut", lambda *_: block),
    ):
        for subjects, rois, more in changes:
            permutations += more
            keys = {
                "where": {"subject": subjects},
                "rois": dict.fromkeys(rois, "eeg"),
                "permutations": permutations,
            }
            stored = md.decode(tiny_study, target="x", **keys, output=Path(folder, "out"), workers=1)
            np.testing.assert_array_equal(stored.null, values(stored))
    assert set(computed.values()) == {1}
