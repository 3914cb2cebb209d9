"""Any scikit-learn classifier, regressor or pipeline as a model: one fit per labelling."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from megdask.numerics.fold import Fold
from megdask.numerics.models.contract import Model, Shape

# Settings that are replaced: an unseeded fit could not be repeated, and "ovo" has no column per class.
_REPLACED = {("random_state", None): 0, ("decision_function_shape", "ovo"): "ovr"}
_LINEAR = {"StandardScaler", "RobustScaler", "PCA", "SelectKBest", "LinearSVC", "LinearDiscriminantAnalysis"}
_LINEAR_ON_EPOCHS = {"Scaler", "Vectorizer", "Xdawn", "XdawnTransformer"}
# MNE's steps that hold another estimator -> its attribute.
_WRAPPERS = {"LinearModel": "model", "UnsupervisedSpatialFilter": "estimator"}


def from_estimator(estimator: Any) -> Model:
    """Decisions are the estimator's `decision_function`, else its log probabilities, else its predictions."""
    estimator = clone(estimator)
    for key, value in estimator.get_params().items():
        if isinstance(value, str | None) and (setting := (key.rpartition("__")[2], value)) in _REPLACED:
            estimator.set_params(**{key: _REPLACED[setting]})
    return Model(partial(_decide, estimator), _seconds, _is_linear(estimator))


def takes_epochs(estimator: Any) -> bool:
    """Whether any step is one of MNE's or pyRiemann's for (trial, channel, sample) arrays."""
    parts = [estimator, *estimator.get_params().values()] if hasattr(estimator, "get_params") else []
    return any(_is_for_epochs(part) for part in parts if hasattr(part, "fit") and not isinstance(part, type))


def _is_for_epochs(step: Any) -> bool:
    packages = {base.__module__.partition(".")[0] for base in type(step).__mro__}
    return bool(packages & {"mne", "pyriemann"}) and type(step).__name__ != "LinearModel"


def _decide(estimator: Any, fold: Fold, labels: np.ndarray, classes: int, values: np.ndarray) -> np.ndarray:
    decisions = np.zeros((fold.rows, max(classes, 1), labels.shape[1]))
    for index, targets in enumerate(labels.T):
        present = np.unique(targets) if classes else [0]
        if len(present) > 1 or not classes:
            # Copies, because an estimator may scale its input in place.
            fitted = clone(estimator).fit(fold.train.copy(), targets.astype(int if classes else float))
            test = fold.test.copy()
            found = _per_class(fitted, test, present) if classes else fitted.predict(test).reshape(-1, 1)
            decisions[:, present, index] = found
    decisions = np.diff(decisions, axis=1) if classes == 2 else decisions
    return np.repeat(decisions.astype(np.float32)[None], len(values), axis=0)


def _per_class(fitted: Any, test: np.ndarray, present: Any) -> np.ndarray:
    if hasattr(fitted, "decision_function"):
        decisions = fitted.decision_function(test).reshape(len(test), -1)
        return decisions * [-0.5, 0.5] if decisions.shape[1] == 1 else decisions
    if hasattr(fitted, "predict_proba"):
        # In float32, probabilities close to 1 would tie; their logarithms do not.
        return np.log(np.maximum(fitted.predict_proba(test), np.finfo(float).tiny))
    return -np.abs(fitted.predict(test).reshape(-1, 1) - present).clip(max=1)


def _is_linear(estimator: Any) -> bool:
    """Whether the decisions are known to be an affine function of the features, as patterns require."""
    if hasattr(estimator, "steps"):
        return all(_is_linear(step) for _, step in estimator.steps)
    name, package = type(estimator).__name__, type(estimator).__module__.split(".")
    if package[0] == "mne" and name in _WRAPPERS:
        held = getattr(estimator, _WRAPPERS[name])
        return held is None or _is_linear(held)  # MNE's default is a logistic regression
    if _is_for_epochs(estimator):
        return name in _LINEAR_ON_EPOCHS
    return name in _LINEAR or ("linear_model" in package and "_glm" not in package)


def _seconds(shape: Shape) -> float:
    return shape.labellings * (
        3e-3 + shape.features * (1e-7 * shape.samples * shape.outputs + 3e-9 * shape.rows)
    )
