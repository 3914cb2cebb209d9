"""Each signal as MNE and pyRiemann compute it."""

import mne
import numpy as np
from mne.time_frequency import tfr_array_morlet, tfr_array_multitaper
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.references.models import logistic_penalty


def epochs_of(data, sfreq):
    return mne.EpochsArray(data.astype(float), mne.create_info(data.shape[1], sfreq, "eeg"), verbose="error")


def band_passed(data, sfreq, band, analytic=False):
    epochs = epochs_of(data, sfreq).filter(band[0] or None, band[1], verbose="error")
    return (epochs.apply_hilbert() if analytic else epochs).get_data()


def spectrum(data, sfreq, frequency, output, cycles=None, taper="morlet"):
    """(trial, channel, taper, time) power or phase, at one frequency or in one band."""
    if np.ndim(frequency):
        analytic = band_passed(data, sfreq, frequency, analytic=True)[:, :, None]
        return np.abs(analytic) ** 2 if output == "power" else np.angle(analytic)
    transform = tfr_array_morlet if taper == "morlet" else tfr_array_multitaper
    found = transform(
        data.astype(float), sfreq, [frequency], cycles or frequency / 2, zero_mean=True, output=output
    )
    return found.reshape(*data.shape[:2], -1, data.shape[2])


def window_means(values, width, stride):
    """(..., time) -> (window, ...)"""
    starts = range(0, values.shape[-1] - width + 1, stride)
    return np.stack([values[..., start : start + width].mean(-1) for start in starts])


def features(signal, values, width, stride):
    """(window, trial, feature), from a `spectrum`."""
    if signal == "power":
        means = np.log(window_means(values, width, stride))
    else:
        means = window_means(np.concatenate([np.cos(values), np.sin(values)], axis=2), width, stride)
    return means.reshape(*means.shape[:2], -1)


class WithinRank(TransformerMixin, BaseEstimator):
    """Puts channel types on one scale, and below full rank keeps the leading principal axes."""

    def __init__(self, types, rank, centre):
        self.types, self.rank, self.centre = types, rank, centre

    def fit(self, X, y=None):
        X, types = X - self.centre * X.mean(2, keepdims=True), np.array(self.types)
        self.matrix_ = np.diag([1 / np.sqrt(np.mean(X[:, types == name] ** 2)) for name in types])
        if self.rank < len(types):
            axes = np.linalg.svd(np.hstack(self.matrix_ @ X), full_matrices=False)[0]
            self.matrix_ = axes[:, : self.rank][:, ::-1].T @ self.matrix_
        return self

    def transform(self, X):
        return self.matrix_ @ X


def logistic(C=1.0):
    """The default model, without its scaling."""
    return OneVsRestClassifier(
        LogisticRegression(**logistic_penalty(C), class_weight="balanced", solver="newton-cg", tol=1e-10)
    )


def then_logistic(*steps):
    return make_pipeline(*steps, StandardScaler(), logistic())


def held_out(estimator, X, y, folds, tests=None):
    """(sample, class) decisions; on `tests` in place of X, if given."""
    found = np.empty((len(y), y.max() + 1))
    for fold in np.unique(folds):
        with mne.use_log_level("error"):
            fitted = clone(estimator).fit(X[folds != fold], y[folds != fold])
        decisions = fitted.decision_function((X if tests is None else tests)[folds == fold])
        found[folds == fold] = decisions if decisions.ndim == 2 else decisions[:, None] * [-1, 1]
    return found
