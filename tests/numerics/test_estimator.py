"""Scikit-learn estimators of every sort become models."""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from megdask.numerics.fold import Fold
from megdask.numerics.models.estimator import from_estimator

Y = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=(60, 5)) + np.eye(3, 5)[Y] * 2


def decide(estimator, y, classes, x=X):
    model = pickle.loads(pickle.dumps(from_estimator(estimator)))
    return model.decide(Fold(x[:40], x[40:]), y[:40, None], classes, np.full((1, 1), np.nan))[0, :, :, 0]


def test_probabilities_serve_without_a_decision_function():
    for y, classes in (Y, 3), (Y % 2, 2):
        expected = GaussianNB().fit(X[:40], y[:40]).predict_log_proba(X[40:])
        expected = np.diff(expected) if classes == 2 else expected
        np.testing.assert_allclose(decide(GaussianNB(), y, classes), expected, atol=1e-5)


def test_predictions_serve_without_either():
    estimator = OutputCodeClassifier(LogisticRegression(), code_size=3, random_state=1)
    np.testing.assert_array_equal(
        decide(estimator, Y, 3).argmax(1), estimator.fit(X[:40], Y[:40]).predict(X[40:])
    )


def test_a_regressor_predicts():
    expected = Ridge().fit(X[:40], Y[:40]).predict(X[40:])
    np.testing.assert_allclose(decide(Ridge(), Y.astype(float), 0)[:, 0], expected, atol=1e-6)


def test_an_unseeded_estimator_repeats_and_is_left_as_it_was():
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(3))
    np.testing.assert_array_equal(decide(pipeline, Y, 3), decide(pipeline, Y, 3))
    assert pipeline[-1].random_state is None


def test_one_versus_one_columns_are_not_taken_for_classes():
    np.testing.assert_array_equal(decide(SVC(decision_function_shape="ovo"), Y, 3), decide(SVC(), Y, 3))


def test_scaling_in_place_spares_the_fold():
    x = X.copy()
    decide(make_pipeline(MinMaxScaler(copy=False), SVC()), Y, 3, x)
    np.testing.assert_array_equal(x, X)


def test_one_class_alone_decides_nothing():
    assert not decide(LogisticRegression(), Y * 0, 2).any()


@pytest.mark.parametrize(
    ("estimator", "linear"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), True),
        (make_pipeline(PolynomialFeatures(), LogisticRegression()), False),
        (PoissonRegressor(), False),
        (SVC(), False),
    ],
)
def test_only_known_linear_estimators_have_patterns(estimator, linear):
    assert from_estimator(estimator).linear == linear
