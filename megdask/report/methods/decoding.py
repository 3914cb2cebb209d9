"""The sentences that describe a decoding."""

from collections.abc import Iterator

import xarray as xr

from megdask.errors import counted
from megdask.figures.names import metric_name
from megdask.report.materials import listed, trials_where
from megdask.report.methods.samples import averaging, described_vector, folds_used
from megdask.report.methods.signals import chain
from megdask.spec.decode import DecodeSpec
from megdask.spec.model import PARAMETERS, ModelSpec
from megdask.spec.vector import Vector

_MODELS = {
    "logistic": "L2-penalised logistic regression ({scheme}balanced classes)",
    "logistic_l1": "L1-penalised logistic regression ({scheme}balanced classes)",
    "svm": "an L2-penalised linear support vector machine ({scheme}balanced classes)",
    "svm_l1": "an L1-penalised linear support vector machine ({scheme}balanced classes)",
    "ridge": "ridge regression",
    "lda": "linear discriminant analysis with shrinkage",
    "naive_bayes": "Gaussian naive Bayes",
}
_SUBJECTS = {
    "separate": "Each subject was decoded separately.",
    "concatenate": "Subjects were concatenated as features.",
    "across": "Models were tested on subjects they were not trained on, using the channels that all have.",
}


def decoding(spec: DecodeSpec, result: xr.Dataset) -> Iterator[str]:
    target = spec.target or f"single words ({listed(word.label for word in spec.words or ())})"
    if isinstance(target, Vector):
        target = f"each part of a vector ({described_vector(target)})"
    elif spec.circular:
        target = f"the cosine and sine of {target} (period {spec.circular:g})"
    classes = _classes(result)
    pairs, several = " for each pair of classes" * spec.pairwise, len(classes) > 2 and not spec.pairwise
    yield f"We decoded {target}{pairs} with {_model(spec.model, several)}."
    if classes:
        yield f"The {len(classes):,} classes were {listed(classes, most=12)}."
    yield from averaging(spec)
    if spec.average_groups:
        yield f"Random groups of {spec.average_groups} trials were averaged within class and fold."
    if spec.trials_per_class:
        yield f"A random {counted(spec.trials_per_class, 'trial')} of each class and subject were kept."
    yield _SUBJECTS[spec.subjects]
    if spec.recentre:
        yield "Each subject's trials were whitened by their own mean covariance."
    yield from chain(spec, result)
    yield from _validation(spec, result)
    if spec.generalize:
        yield "Each window's model was also tested on every other window (temporal generalization)."
    yield f"Scores: {listed(map(metric_name, spec.metrics))}."
    if spec.contrast:
        yield f"Binding is the share of samples whose own label outranked that in {spec.contrast}."
    if spec.subject_folds:
        yield "The decoding was repeated with each subject left out."
    if "component" in result.dims:
        yield "The filters' patterns come from one fit on all samples."
    elif spec.patterns:
        yield "Activation patterns follow Haufe et al. (2014), from one fit on all samples."


def _classes(result: xr.Dataset) -> list[str]:
    """None in a regression."""
    names = [name for name in ("true_label", "stimulus_a", "stimulus_b") if name in result.coords]
    return list(dict.fromkeys(label for name in names for label in result[name].values.tolist()))


def _model(model: ModelSpec, several: bool) -> str:
    if model.estimator:
        return model.estimator.name
    name = _MODELS[model.name].format(scheme="one against the rest, " * several)
    key = PARAMETERS[model.name]
    given = getattr(model, key)
    if given is None:
        return name + " (Ledoit-Wolf)" * (key == "shrinkage")
    values = [f"{value:g}" for value in (given if isinstance(given, list) else [given])]
    if len(values) == 1:
        return f"{name}, with {key} = {values[0]}"
    search = f"nested {model.inner_folds}-fold cross-validation"
    return f"{name}, with {key} chosen from {listed(values)} by {search}"


def _test_side(spec: DecodeSpec, result: xr.Dataset) -> str:
    test = spec.test_side
    assert test
    trials = trials_where(test.where) if test.where else "all trials"
    labels = f", labelled by {test.target}" * (test.target != spec.target)
    times = result["test_time" if spec.generalize else "paired_time"].values
    when = f"windows centred from {times[0]:.4g} to" if len(times) > 1 else "a window centred at"
    origin = f" after {test.align}" if test.align else " in the epoch"
    return f"Models were tested on {trials}{labels}, in {when} {times[-1]:.4g} s{origin}."


def _held_out_across(spec: DecodeSpec, result: xr.Dataset) -> str:
    folds = result.sizes.get("split", 1)
    if "subject" not in result.coords:
        return f"Each subject had one label; their predictions in {counted(folds, 'fold')} were pooled."
    stimuli = f", together with each of {folds} folds of the stimuli" * (folds > 1)
    return f"One subject at a time was held out{stimuli}."


def _validation(spec: DecodeSpec, result: xr.Dataset) -> Iterator[str]:
    if spec.test:
        yield _test_side(spec, result)
    if spec.subjects == "across":
        yield _held_out_across(spec, result)
    elif spec.test and ("fold" not in result.coords or result.fold.max() == 0):
        yield "No stimulus was in both the training and the test data of a model."
    else:
        yield from folds_used(spec, result, "" if spec.regression else "stratified ")
