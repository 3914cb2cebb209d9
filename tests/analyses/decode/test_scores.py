"""Correlations, chance levels and the folds' own scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import megdask as md
from tests.analyses.decode.designs import decoded, signal, study_of


@pytest.fixture(scope="module")
def numeric(tmp_path_factory):
    rng = np.random.default_rng(0)
    y = 500 + 50 * rng.normal(size=60)
    data = rng.normal(size=(60, 10, 2)) + (y[:, None, None] - 500) / 150
    data[:, :, 1] = 3
    return study_of(tmp_path_factory.mktemp("numeric"), {"a": (data, pd.DataFrame({"y": y}))}), y


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    rng = np.random.default_rng(1)
    y = rng.permutation(np.repeat([0, 1, 2], [70, 20, 10]))
    data = signal(rng, y, 120, 3, strength=0.05)
    return study_of(tmp_path_factory.mktemp("unequal"), {"a": (data, pd.DataFrame({"y": y}))}), y


@pytest.mark.parametrize("cv", [5, 30, "leave-one-out"])
def test_a_strong_penalty_keeps_the_sign_of_r_and_flat_channels_give_zero(numeric, cv):
    model = {"name": "ridge", "alpha": 1e6}
    r = decoded(numeric[0], metrics="r", model=model, cv=cv).score.values.ravel()
    assert r[0] > 0.5
    assert r[1] == 0


def test_small_folds_pool_the_predictions_less_their_training_mean(numeric):
    study, y = numeric
    result = decoded(study, metrics="r", model="ridge", cv="leave-one-out").isel(subject=0, time=0)
    deviations = result.decision.values[:, 0] - (y.sum() - y) / (len(y) - 1)
    assert result.score.item() == pytest.approx(np.corrcoef(deviations, y)[0, 1], abs=1e-5)
    assert result.fold_score.isnull().all()


def test_chance_is_the_score_of_the_same_predictions_against_every_label(unequal):
    study, y = unequal
    names = ["accuracy", "f1", "balanced_accuracy"]
    result = decoded(study, metrics=names, confusion=True).isel(subject=0, time=1)
    chosen = result.decision.values.argmax(1)
    crossed = np.repeat(y, len(y)), np.tile(chosen, len(y))
    expected = [metrics.accuracy_score(*crossed), metrics.f1_score(*crossed, average="macro"), 1 / 3]
    np.testing.assert_allclose(result.chance, expected, rtol=1e-5)
    assert result.chance[0] > 0.45
    np.testing.assert_allclose(
        result.confusion_chance, metrics.confusion_matrix(*crossed, normalize="true"), atol=1e-6
    )


def test_chance_of_r2_counts_the_predictions_own_spread(numeric):
    study, y = numeric
    result = decoded(study, metrics=["r2", "r"], model="ridge").isel(subject=0, time=0)
    crossed = np.repeat(y, len(y)), np.tile(result.decision.values[:, 0], len(y))
    np.testing.assert_allclose(result.chance, [metrics.r2_score(*crossed), 0], atol=1e-5)


@pytest.mark.parametrize("repeats", [1, 2])
def test_each_fold_has_its_own_score(unequal, repeats):
    study, y = unequal
    keys = {"metrics": ["balanced_accuracy", "auc"], "cv": {"repeats": repeats}, "generalize": True}
    result = decoded(study, **keys).isel(subject=0, time=2, test_time=2)
    last = result.isel(repeat=-1, missing_dims="ignore")
    for split in range(5):
        held_out = last.fold.values == split
        expected = metrics.balanced_accuracy_score(y[held_out], last.decision.values[held_out].argmax(1))
        assert last.fold_score[0, split] == pytest.approx(expected, abs=1e-6)
    assert result.fold_score[1].mean() == pytest.approx(result.score[1].item(), abs=1e-6)


def test_r2_of_a_wandering_target_is_not_permuted(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=60).cumsum()})
    study = study_of(tmp_path, {"a": (rng.normal(size=(60, 3, 1)), table)})
    with pytest.raises(md.InputError, match=r"Use 'metrics: \[r\]'"):
        decoded(study, model="ridge", metrics="r2", permutations=9)
    assert decoded(study, model="ridge", metrics="r", permutations=9).p.notnull().all()
    assert decoded(study, model="ridge", metrics="r2").score.notnull().all()
