"""Designs that cannot answer the question are refused before any work."""

import numpy as np
import pandas as pd

from megdask.design.assembly import Assembly
from megdask.design.segments import Side
from megdask.design.units import INDEPENDENT, decides
from megdask.errors import InputError, counted, listing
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
    rates = {name: study.subjects[name].sfreq for name in sides[0].windows}
    slowest, fastest = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
    if spec.subjects == "concatenate" and not np.isclose(rates[slowest], rates[fastest], rtol=1e-6):
        raise InputError(
            f"Concatenated subjects need one sampling rate, but subject {slowest!r} has {rates[slowest]:g} "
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


def contrast_classes(segments: pd.DataFrame, spec: DecodeSpec, classes: list[str]) -> np.ndarray | None:
    """For `binding`, the class that each class should outrank."""
    if spec.contrast is None:
        return None
    contrast = pd.Index(classes).get_indexer(segments.groupby("label")["contrast"].first())
    if (
        not decides(segments, ["label"], "contrast")
        or (contrast < 0).any()
        or (contrast == range(len(classes))).any()
    ):
        raise InputError(
            f"The column {spec.contrast!r} must give each class one other class among {listing(classes)}. "
            "Correct it, or change 'where'."
        )
    return contrast


def check_folds(assembly: Assembly, spec: DecodeSpec, classes: list[str]) -> None:
    """Each training fold needs every class, and for AUC so does each test fold."""
    design = assembly.design
    train, test = (labels[:, 0] for labels in design.labellings(None))
    if spec.regression and (np.ptp(train) == 0 or np.ptp(test) == 0):
        raise InputError(f"{spec.target!r} is constant in {assembly.name}. Widen 'where' or change 'target'.")
    for label in _lacking(train, classes):
        raise InputError(
            f"There is no trial of class {classes[label]!r} in {assembly.name}. Leave the class or the "
            "subject out with 'where'."
        )
    for _, _, partition in design.scheme.partitions(None):
        for split in design.splits(partition):
            for label in _lacking(train[split.train], classes):
                raise _untrained(assembly, classes[label], design.train.cases[train == label])
            if len(split.train) < 2:
                raise InputError(
                    f"A fold of {assembly.name} leaves under two samples to train on. Change 'cv'."
                )
            for label in _lacking(test[split.test], classes) if "auc" in spec.metrics else ():
                raise InputError(
                    f"AUC needs every class in each test fold, but a fold of {assembly.name} lacks "
                    f"{classes[label]!r}. Use fewer, stratified folds, or the metric 'rank_accuracy'."
                )
    if spec.pairwise and (lacking := _lacking(test, classes)):
        raise InputError(f"The test side of {assembly.name} lacks {classes[lacking[0]]!r}. Choose 'classes'.")


def _lacking(labels: np.ndarray, classes: list[str]) -> list[int]:
    return np.flatnonzero(np.bincount(labels, minlength=len(classes)) == 0).tolist() if classes else []


def _untrained(assembly: Assembly, label: str, cases: np.ndarray) -> InputError:
    if len(cases) == 1 and assembly.tested["trial"].min() >= 0:
        cause, fix = "has a single trial", "Leave it out with 'where'. A numeric target needs 'metrics: [r]'."
    elif len(set(cases)) == 1:
        cause, fix = "has a single stimulus", f"{INDEPENDENT}; otherwise leave the class out with 'where'."
    else:
        cause, fix = (
            "lies wholly in one fold or block",
            "Change 'cv' or 'blocks', or leave it out with 'where'.",
        )
    return InputError(
        f"In {assembly.name}, class {label!r} {cause}, so it cannot be both trained and tested. {fix}"
    )
