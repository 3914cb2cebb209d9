"""Stored Gram matrices serve several models, and change no answer."""

import numpy as np
import pytest
import xarray as xr

from tests.analyses.decode.designs import plan_of, repeated, signal, study_of
from tests.in_memory import evaluate
from tests.references import decoding as slow

MODELS = ("logistic", "svm", "ridge")


def wide_study(folder, nearly_singular=False):
    rng = np.random.default_rng(7)
    table = repeated(rng, (np.arange(12) < 5).astype(int), 1).sort_values("index", ignore_index=True)
    data = signal(rng, table["y"], 400, 20, 0.1)
    if nearly_singular:
        data[6] = data[0] + 1e-4 * data[6]
    return study_of(folder, {"a": (data, table)}), data, table["y"].to_numpy()


def grams_of(plan):
    return {own.key for stage in plan.stages for own in stage.inputs if own.name == "gram"}


@pytest.mark.parametrize(("permutations", "generalize"), [(0, False), (3, False), (3, True)])
def test_models_share_them_and_agree_with_the_reference(tmp_path, permutations, generalize):
    """With permutations, the true labels take the null's float32 solver."""
    study, data, y = wide_study(tmp_path)
    plans = {
        name: plan_of(study, model=name, permutations=permutations, generalize=generalize) for name in MODELS
    }
    assert len(set.union(*map(grams_of, plans.values()))) == 2
    for name, plan in plans.items():
        result = evaluate(plan, block=7).isel(subject=0)
        found = slow.cross_validate(name, [1.0], slow.windows(data, 1, 1), y, result["fold"].values)
        error = slow.disagreement(result["decision"].values, np.einsum("ttrc->rct", found))
        assert error < (1e-3 if permutations else 1e-4)


@pytest.mark.parametrize("nearly_singular", [False, True])
@pytest.mark.parametrize("model", [{"C": [1e-3, 1e4]}, {"name": "svm"}, {"name": "ridge", "alpha": 1e-6}])
def test_they_equal_fits_to_the_samples(tmp_path, monkeypatch, model, nearly_singular):
    study = wide_study(tmp_path, nearly_singular)[0]
    keys = {"model": model, "permutations": 5, "generalize": True, "cv": 3}
    stored = plan_of(study, **keys)
    monkeypatch.setattr("megdask.analyses.decode.stages._GRAM_BYTES", 0)
    direct = plan_of(study, **keys)
    assert grams_of(stored) and not grams_of(direct)
    found, expected = evaluate(stored, block=7), evaluate(direct)
    xr.testing.assert_allclose(found[["score", "null"]], expected[["score", "null"]])
    assert slow.disagreement(found["decision"].values, expected["decision"].values) < 1e-5
