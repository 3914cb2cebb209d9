"""On labellings that the test draws itself, every solver gives scikit-learn's scores."""

import numpy as np
import pandas as pd
import pytest

from megdask.design.design import Design
from megdask.spec.model import PARAMETERS
from tests.analyses.decode.designs import decoded, signal, study_of
from tests.references import decoding as slow

MODELS = [
    ("logistic", 1.0),
    ("svm", 0.1),
    ("ridge", 1.0),
    ("lda", 0.3),
    ("lda", np.nan),
    ("naive_bayes", np.nan),
    ("logistic_l1", 1.0),
    ("svm_l1", 0.1),
]
# trials, channels, classes: few features, few samples, and neither, tall and wide
SHAPES = [(60, 5, 3), (18, 50, 2), (120, 40, 2), (75, 90, 3)]


def keys_of(name, penalty):
    return {"name": name} | ({} if np.isnan(penalty) else {PARAMETERS[name]: penalty})


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def recording(request, tmp_path_factory):
    trials, channels, classes = request.param
    rng = np.random.default_rng(trials)
    y = rng.permutation(np.arange(trials) % classes)
    data = signal(rng, y, channels, 2, 0.2)
    table = pd.DataFrame({"y": y, "run": np.arange(trials) % 3})
    return study_of(tmp_path_factory.mktemp("solvers"), {"a": (data, table)}), data, table


@pytest.mark.parametrize(("name", "penalty"), MODELS)
def test_the_null_is_scikit_learns_and_holds_the_true_score(recording, monkeypatch, name, penalty):
    study, data, table = recording
    rng, y = np.random.default_rng(0), table["y"].to_numpy(np.int16)
    drawn = np.column_stack([*(rng.permutation(y) for _ in range(69)), y])

    def labellings(_, which):
        labels = np.ascontiguousarray(drawn[:, [-1] if which is None else which])
        return labels, labels

    monkeypatch.setattr(Design, "labellings", labellings)
    keys = {"model": keys_of(name, penalty), "cv": {"column": "run"}, "blocks": None, "permutations": 70}
    result = decoded(study, **keys).isel(subject=0, metric=0)
    np.testing.assert_allclose(result["null"][-1], result["score"], atol=1e-6)
    X = slow.windows(data[:, :, 1:], 1, 1)
    for permutation in (0, 66):
        labels = drawn[:, permutation]
        found = slow.cross_validate(name, [penalty], X, labels, table["run"].to_numpy())[0, 0]
        assert result["null"][permutation, 1] == pytest.approx(slow.rank_accuracy(found, labels), abs=1e-6)


def test_the_true_labels_take_the_solver_of_the_null(recording, monkeypatch):
    """A near tie that only one of two solvers breaks would decide a p-value."""
    monkeypatch.setattr("megdask.numerics.margin.fitting._exactly", None)
    assert np.isfinite(decoded(recording[0], permutations=3)["score"]).all()
