"""Designs that cannot answer the question are refused before any work."""

import numpy as np

from megdask.design.assembly import Assembly
from megdask.design.codes import firsts, members, same_within
from megdask.design.gathering import Side
from megdask.design.scheme import UNUSED
from megdask.design.segments import Segments
from megdask.design.units import INDEPENDENT
from megdask.errors import InputError, counted, listing
from megdask.features.signals import SIGNALS
from megdask.fitting.decoder import load_model
from megdask.spec.decode import DecodeSpec
from megdask.study.store import Study


def check_model(spec: DecodeSpec) -> None:
    if (spec.patterns or spec.weights) and not load_model(spec.model).linear:
        raise InputError(
            "Only a linear model has 'patterns' and 'weights'. Choose another model, or remove them."
        )
    if spec.model.estimator is not None:
        from sklearn.base import is_classifier, is_regressor

        if not (is_regressor if spec.regression else is_classifier)(spec.model.estimator):
            raise InputError(
                f"The metric {spec.metrics[0]!r} needs a {'regressor' if spec.regression else 'classifier'}, "
                f"which {spec.model.estimator!r:.80} is not. Change the model or 'metrics'."
            )


def check_windows(spec: DecodeSpec, study: Study, sides: list[Side]) -> None:
    rates = {name: study.subjects[name].sfreq for side in sides for name in side.windows}
    slowest, fastest = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
    wavelets = isinstance(spec.frequencies, list)  # their power grows with the sampling rate
    by_sample = not spec.window.average or SIGNALS[spec.signal].matrices or wavelets
    one_rate = spec.subjects == "concatenate" or (spec.subjects == "across" and by_sample)
    if one_rate and not np.isclose(rates[slowest], rates[fastest], rtol=1e-6):
        raise InputError(
            f"Subjects in one model need one sampling rate, but subject {slowest!r} has {rates[slowest]:g} "
            f"Hz and subject {fastest!r} has {rates[fastest]:g} Hz. Resample at ingest, or use 'subjects: "
            "separate'."
        )
    counts = len(sides[0].times), len(sides[-1].times)
    if counts[0] != counts[1] and (spec.subject_folds or not spec.generalize):
        raise InputError(
            f"Training has {counted(counts[0], 'window')} and the test side {counts[1]}. Make 'times' and "
            "'test.times' equally long, or set 'generalize: true' without 'subject_folds'."
        )
    if spec.subject_folds and len(rates) < 2:
        raise InputError("'subject_folds' needs at least two subjects. Remove it.")


def contrast_classes(segments: Segments, spec: DecodeSpec) -> np.ndarray | None:
    """For `binding`, the class that each class should outrank."""
    if spec.contrast is None:
        return None
    contrast, classes = segments.contrast[firsts(segments.label)], segments.names.classes
    unusable = (contrast < 0) | (contrast == range(len(classes)))
    if unusable.any() or not same_within(segments.contrast, segments.label):
        raise InputError(
            f"The column {spec.contrast!r} must give each class one other class among {listing(classes)}. "
            "Correct it, or change 'where'."
        )
    return contrast


def check_folds(assembly: Assembly, spec: DecodeSpec, classes: list[str]) -> None:
    """Each training fold needs every class, and for AUC so does each test fold."""
    design = assembly.design
    train, test = (labels[:, 0] for labels in design.labellings(None))
    if spec.regression and not spec.has_parts and (np.ptp(train) == 0 or np.ptp(test) == 0):
        raise InputError(f"{spec.target!r} is constant in {assembly.name}. Widen 'where' or change 'target'.")
    for _, _, partition in design.scheme.partitions(None):
        train_folds, test_folds = design.folds(partition)
        used = train_folds != UNUSED
        _check_training(assembly, train[used], train_folds[used], test_folds, classes)
        if "auc" in spec.metrics:
            _check_auc(assembly, test, test_folds, classes)
    if spec.pairwise and (lacking := _lacking(test, classes)):
        raise InputError(f"The test side of {assembly.name} lacks {classes[lacking[0]]!r}. Choose 'classes'.")


def _check_training(
    assembly: Assembly, labels: np.ndarray, folds: np.ndarray, test_folds: np.ndarray, classes: list[str]
) -> None:
    if lacking := _lacking(labels, classes):
        raise InputError(
            f"There is no trial of class {classes[lacking[0]]!r} in {assembly.name}. Leave the class or the "
            "subject out with 'where'."
        )
    if classes:
        first_fold = folds[firsts(labels)]
        in_one_fold = np.bincount(labels, folds != first_fold[labels]) == 0
        if untrained := np.flatnonzero(in_one_fold & np.isin(first_fold, test_folds)).tolist():
            raise _untrained(assembly, classes, untrained[0])
    held_out = np.bincount(folds[np.isin(folds, test_folds)], minlength=1).max()
    if len(labels) - held_out < 2:
        raise InputError(f"A fold of {assembly.name} leaves under two samples to train on. Change 'cv'.")


def _check_auc(assembly: Assembly, labels: np.ndarray, folds: np.ndarray, classes: list[str]) -> None:
    for chosen in members(folds):
        if lacking := _lacking(labels[chosen], classes):
            raise InputError(
                f"AUC needs every class in each test fold, but a fold of {assembly.name} lacks "
                f"{classes[lacking[0]]!r}. Use fewer, stratified folds, as in 'cv: 3', or the metric "
                "'rank_accuracy'."
            )


def _lacking(labels: np.ndarray, classes: list[str]) -> list[int]:
    return np.flatnonzero(np.bincount(labels, minlength=len(classes)) == 0).tolist() if classes else []


def _untrained(assembly: Assembly, classes: list[str], label: int) -> InputError:
    design = assembly.design
    cases = design.train.cases[design.labellings(None)[0][:, 0] == label]
    if assembly.stacked and len(set(cases)) == 1:
        cause, fix = "has a single subject or stimulus", "Leave it out with 'where'."
    elif len(cases) == 1 and assembly.test_segments.trial.min() >= 0:
        cause, fix = "has a single trial", "Leave it out with 'where'. A numeric target needs 'metrics: [r]'."
    elif len(set(cases)) == 1:
        cause, fix = "has a single stimulus", f"{INDEPENDENT}; otherwise leave the class out with 'where'."
    else:
        cause, fix = (
            "lies wholly in one fold or block",
            "Change 'cv' or 'blocks', or leave it out with 'where'.",
        )
    return InputError(
        f"In {assembly.name}, class {classes[label]!r} {cause}, so it cannot be both trained and "
        f"tested. {fix}"
    )
