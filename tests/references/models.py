"""Each model as scikit-learn defines it, fitted to convergence."""

import warnings

import numpy as np
import sklearn
from scipy.optimize import nnls
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.fixes import parse_version

RELEASE = parse_version(sklearn.__version__).release
L1 = {"l1_ratio": 1} if RELEASE >= (1, 8) else {"penalty": "l1"}


def logistic_penalty(C):
    """The keyword of `LogisticRegression`, which scikit-learn 1.10 renamed and inverted."""
    return {"alpha": 1 / C} if RELEASE >= (1, 10) else {"C": C}


def reference_estimator(name, value, classes, converged=True):
    """The estimator; unless `converged`, at scikit-learn's default tolerance. NaN leaves `value` unset."""
    priors = np.full(classes, 1 / max(classes, 1))
    if name == "ridge":
        return RidgeClassifier(alpha=value) if classes else Ridge(alpha=value)
    if name == "lda":
        return LinearDiscriminantAnalysis("lsqr", "auto" if np.isnan(value) else float(value), priors)
    if name == "naive_bayes":
        bayes = GaussianNB(priors=priors)
        return bayes if np.isnan(value) else make_pipeline(SelectKBest(k=int(value)), bayes)
    estimator, tolerance = {
        "logistic": (LogisticRegression(solver="newton-cg"), 1e-12),
        "logistic_l1": (LogisticRegression(solver="liblinear", **L1), 1e-8 if value <= 100 else 1e-11),
        "svm": (LinearSVC(dual=False), 1e-12),
        "svm_l1": (LinearSVC(penalty="l1", dual=False), 1e-8),
    }[name]
    estimator.set_params(C=value, class_weight="balanced", random_state=0)
    if converged:
        estimator.set_params(tol=tolerance, max_iter=1_000_000 if name == "svm_l1" else 10_000)
    return OneVsRestClassifier(estimator) if classes > 2 else estimator


def reference_decisions(name, value, X_train, y, X_test):
    """Decisions (row, output): one output per class in `y`, but only one for two classes or for floats."""
    classes = 0 if np.asarray(y).dtype.kind == "f" else len(np.unique(y))
    if name == "svm_l1" and (value > 10 or value * min(X_train.shape) > 1000 or _is_very_wide(X_train)):
        problems = np.unique(y)[int(classes == 2) :]
        return np.column_stack([_svm_l1_by_duality(value, X_train, y == k, X_test) for k in problems])
    estimator = reference_estimator(name, value, classes)
    if name == "svm" and (len(X_train) * (1 if value > 10 else 100) <= X_train.shape[1]):
        # On wide data with a large C, and on very wide data, the primal solver stops short of the optimum.
        _by_duals(estimator)
    if name == "logistic_l1" and _is_very_wide(X_train):
        getattr(estimator, "estimator", estimator).set_params(tol=1e-12, max_iter=300)
    with warnings.catch_warnings(), np.errstate(divide="ignore", invalid="ignore"):
        # Flat features, single samples and line searches at the limit of precision all warn.
        warnings.simplefilter("ignore")
        fitted = estimator.fit(X_train, y)
        if name == "svm" and fitted.score(X_train, y) == 1:  # so it does where the classes separate
            fitted = _by_duals(estimator).fit(X_train, y)
    if name == "naive_bayes":
        posterior = fitted.predict_log_proba(X_test)
        return np.diff(posterior) if classes == 2 else posterior
    decisions = fitted.decision_function(X_test) if classes else fitted.predict(X_test)
    return decisions.reshape(len(X_test), -1)


def _is_very_wide(X_train):
    """Many features then come close to those that an L1 model takes, and liblinear stops early."""
    return X_train.shape[1] >= 50 * len(X_train)


def _by_duals(estimator):
    getattr(estimator, "estimator", estimator).set_params(dual=True, tol=1e-10, max_iter=1_000_000)
    return estimator


def _svm_l1_by_duality(C, X_train, members, X_test):
    """Liblinear's problem, for a C at which a million of its iterations do not converge.

    With Z the signed samples, the dual is min |(a - 2 cost) / sqrt(2 cost)| for a >= 0 and |Z' a| <= 1. That
    is Lawson and Hanson's least-distance problem, and its multipliers are the weights.
    """
    n, p = len(X_train), X_train.shape[1] + 1
    Z = np.column_stack([X_train, np.ones(n)]) * np.where(members, 1, -1)[:, None]
    cost = C * n / 2 / np.where(members, members.sum(), n - members.sum())
    G = np.vstack([-Z.T, Z.T, np.eye(n)])
    unit = np.sqrt(2 * cost.sum())
    h = (np.repeat([-1, 0], [2 * p, n]) - G @ (2 * cost)) / unit
    u, _ = nnls(np.vstack([(G * np.sqrt(2 * cost)).T, h]), np.eye(n + 1)[-1], maxiter=100 * len(h))
    w = (u[:p] - u[p : 2 * p]) * unit / (1 - h @ u)
    return X_test @ w[:-1] + w[-1]
