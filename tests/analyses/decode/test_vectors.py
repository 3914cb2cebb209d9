"""Vector and circular targets against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import megdask as md
from tests.analyses.decode.designs import decoded, plan_of, problems_of, study_of
from tests.in_memory import evaluate
from tests.references import decoding as slow_decoding
from tests.references import encoding as slow

PARTS = ["u", "v", "w"]


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    rng = np.random.default_rng(0)
    index = rng.permutation(np.repeat(np.arange(30), rng.integers(1, 4, 30)))
    table = pd.DataFrame(rng.normal(size=(30, 3))[index] + [0, 1, 0], columns=PARTS)
    table = table.assign(stimulus=100 + index, flat=2.0, word=[f"w{each}" for each in index])
    table["angle"] = np.degrees(rng.vonmises(1, 2, 30))[index] / 2 % 180
    drive = np.column_stack(
        [table[PARTS], np.cos(np.radians(2 * table["angle"])), np.sin(np.radians(2 * table["angle"]))]
    )
    data = np.einsum("ip,pc->ic", drive, rng.normal(size=(5, 9)))[..., None] * [0, 0.4, 2]
    data = (data + rng.normal(size=data.shape)).astype(np.float32)
    return study_of(tmp_path_factory.mktemp("vectors"), {"a": (data, table)}), data.astype(float), table


def predictions(design, train_window, test_window, Y, penalties):
    predicted, splits = np.empty(Y.shape), list(design.splits(design.scheme.partition))
    for _, train, test, inner, *_ in splits:
        weights = design.train.weights[train]
        predicted[test] = slow.ridge(
            train_window[train], Y[train], test_window[test], penalties, inner, weights
        )[0]
    return predicted, [split.test for split in splits]


def test_scores_and_null_of_a_vector_under_generalization(trials):
    study, data, table = trials
    keys = {"target": [*PARTS, "flat"], "model": {"alpha": [1, 300]}, "generalize": True, "permutations": 2}
    keys["metrics"] = ["r", "r2", "two_vs_two", "retrieval"]
    result, (problem,) = evaluate(plan_of(study, **keys)).squeeze("subject"), problems_of(study, **keys)
    true, weights = table[[*PARTS, "flat"]].values, problem.design.test.weights
    moved = problem.vectors[problem.design.labellings(range(2))[0][:, 1]]
    np.testing.assert_allclose(result.truth, true, atol=1e-6)
    for ours, Y in ((result.score, true), (result.null[1], moved)):
        predicted, folds = predictions(problem.design, data[:, :, 2], data[:, :, 1], Y, [1, 300])
        r = np.mean([slow.correlations(predicted[fold, :3], Y[fold, :3], weights[fold]) for fold in folds])
        means = [
            [
                pd.DataFrame(side[fold]).groupby(table["stimulus"].values[fold]).mean().values
                for side in (predicted, Y)
            ]
            for fold in folds
        ]
        matched = [
            np.concatenate([metric(*each) for each in means]).mean()
            for metric in (slow.two_vs_two, slow.retrieval)
        ]
        r2 = r2_score(Y[:, :3], predicted[:, :3], sample_weight=weights)
        np.testing.assert_allclose(ours[:, 2, 1], [r, r2, *matched], atol=1e-4)
    expected = predictions(problem.design, data[:, :, 1], data[:, :, 1], true, [1, 300])[0]
    assert slow_decoding.disagreement(result.decision[..., 1].values, expected) < 1e-4
    assert result.label.values.tolist() == [*PARTS, "flat"]


def test_a_word_is_held_out_whole_where_no_column_names_the_stimuli(trials, tmp_path):
    _, data, table = trials
    table.drop_duplicates("word").set_index("word")[PARTS].to_csv(
        tmp_path / "vectors.txt", sep=" ", header=False
    )
    study = study_of(tmp_path, {"a": (data, table[["word"]])})
    result = decoded(study, target={"words": "word", "vectors": tmp_path / "vectors.txt"}, patterns=True)
    assert result.fold[0].to_series().groupby(table["word"].values).nunique().max() == 1
    assert result.score[0, 0, 2] > 0.8 and result.pattern.sizes["label"] == 3


def test_an_angle_is_scored_against_the_chance_of_its_own_spread(trials):
    study, data, table = trials
    keys = {"target": "angle", "circular": 180}
    result, (problem,) = decoded(study, **keys).squeeze(), problems_of(study, **keys)
    radians, weights = np.radians(2 * table["angle"].values), problem.design.test.weights
    Y = np.column_stack([np.cos(radians), np.sin(radians)])
    for window in (0, 2):
        cosine, sine = predictions(problem.design, data[:, :, window], data[:, :, window], Y, [1.0])[0].T
        errors = abs(
            (np.degrees(np.arctan2(sine, cosine))[:, None] / 2 - table["angle"].values + 90) % 180 - 90
        )
        assert result.score[window] == pytest.approx(
            1 - np.average(errors.diagonal(), weights=weights) / 45, abs=1e-5
        )
        assert result.chance[window] == pytest.approx(
            1 - weights @ errors @ weights / weights.sum() ** 2 / 45, abs=1e-5
        )
    assert 0.2 < result.chance[0] < result.score[2] - 0.2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"target": ["u", "word"]}, "'word' must hold finite numbers"),
        ({"target": PARTS, "metrics": "two_vs_two", "cv": "leave-one-out"}, "held out together"),
        ({"target": PARTS, "metrics": "accuracy"}, "has no classes"),
        ({"target": "u", "metrics": "retrieval", "model": "ridge"}, "need a vector"),
        ({"target": {"tabel": "a.csv"}}, "Did you mean 'table'"),
        ({"target": "angle", "circular": 6.28}, "period in their unit"),
        ({"target": "angle", "metrics": "angular", "model": "ridge"}, "period in 'circular'"),
    ],
)
def test_refusals(trials, keys, cause):
    with pytest.raises(md.InputError, match=cause):
        md.decode(trials[0], **keys)


def test_the_report_names_a_vector_target(trials, tmp_path):
    md.decode(trials[0], target=PARTS, output=tmp_path / "results.zarr")
    assert "each part of a vector (u, v and w)" in md.report(tmp_path / "results.zarr").read_text()
