"""The variables that the fits of a decoding give."""

import math

import xarray as xr

from megdask.features.signals import SIGNALS
from megdask.numerics.metrics import METRICS, Metric
from megdask.plan.axes import separate_dims
from megdask.plan.stages import Variable
from megdask.spec.decode import DecodeSpec
from megdask.spec.model import PARAMETERS

_MOST_FOLD_SCORES = 20_000_000
_MOST_DETAILS = 20_000_000  # one subject's decisions, or its confusions
_MOST_CONFUSED = 1000  # classes; the matrices of more are nearly all zeros
_UNRELATED = "What the same predictions would score against unrelated labels."
_SHARES = "Share of each true class's samples that get each label"

Dims = tuple[str, ...]


def variables_of(spec: DecodeSpec, labels: xr.Dataset) -> dict[str, Variable]:
    """Every variable that the fits of this analysis give."""
    cell = separate_dims(labels.dims)
    if spec.subjects == "concatenate":  # where only patterns and weights have subjects
        cell = tuple(dim for dim in cell if dim != "subject")
    times = ("time", "test_time") if spec.generalize else ("time",)
    variables = _scores(spec, labels, cell, times)
    if spec.confusion:
        variables |= _confusion_scores(spec, (*cell, "true_label", "label", *times))
    if "sample" in labels.dims:
        variables |= _details(spec, labels, cell)
    if spec.patterns:
        variables["pattern"] = _pattern(spec, labels)
    if spec.weights:
        variables |= _weights(spec, cell)
    return variables


def _scores(spec: DecodeSpec, labels: xr.Dataset, cell: Dims, times: Dims) -> dict[str, Variable]:
    score = ("metric", *cell, *times)
    by_fold = ("metric", *cell, *_if_present("repeat", labels), "split", *times)
    variables = {"score": Variable(score, "Cross-validated score.")}
    if any(isinstance(METRICS[name].chance, Metric) for name in spec.metrics):
        variables["expected_score"] = Variable(score, _UNRELATED)
    if math.prod(labels.sizes[dim] for dim in by_fold) <= _MOST_FOLD_SCORES:
        variables["fold_score"] = Variable(by_fold, "The score of each fold alone.")
    if spec.permutations:
        variables["null"] = Variable(("permutation", *score), "The score under permuted labels.")
    if spec.subject_folds:
        by_left_out = ("left_out", "metric", *cell, "time")
        variables["subject_fold_score"] = Variable(by_left_out, "Score without a subject.")
    return variables


def _confusion_scores(spec: DecodeSpec, dims: Dims) -> dict[str, Variable]:
    variables = {
        "confusion_score": Variable(dims, f"{_SHARES}, at each test time."),
        "confusion_expected_score": Variable(dims, _UNRELATED),
    }
    if spec.permutations:
        variables["confusion_null"] = Variable(("permutation", *dims), "Its null.")
    return variables


def _details(spec: DecodeSpec, labels: xr.Dataset, cell: Dims) -> dict[str, Variable]:
    """Those that would outweigh the rest of a result are left out, unless their key asks for them."""
    repeat, variables = _if_present("repeat", labels), {}
    decision, confusion = (*cell, *repeat, "sample", "label", "time"), (*cell, "true_label", "label", "time")
    if spec.decisions or (spec.decisions is None and _is_small(decision, labels)):
        variables["decision"] = Variable(decision, "Held-out decision value or prediction.")
    few_classes = not spec.regression and labels.sizes["label"] <= _MOST_CONFUSED
    if spec.confusion or (few_classes and _is_small(confusion, labels)):
        variables["confusion"] = Variable(confusion, f"{_SHARES}.")
    if len(spec.model.penalties) > 1 and not spec.has_parts:
        meaning = f"The {PARAMETERS[spec.model.name]} that the nested search chose in each fold."
        variables["selected"] = Variable((*cell, *repeat, "split", "time"), meaning, "float64")
    return variables


def _pattern(spec: DecodeSpec, labels: xr.Dataset) -> Variable:
    maps = "component" if "component" in labels.dims else "label"
    dims = ("subject", maps, "channel", *_if_present("frequency", labels), "time")
    per_prediction = " per standard deviation of the prediction" if spec.regression else ""
    return Variable(dims, f"Activation pattern, in {SIGNALS[spec.signal].pattern_units}{per_prediction}.")


def _weights(spec: DecodeSpec, cell: Dims) -> dict[str, Variable]:
    window_sample = () if spec.window.average else ("window_sample",)
    dims = ("subject", "label", *window_sample, "channel", "time")
    return {
        "weight": Variable(dims, "Weight of the model of all samples, per sensor unit.", "float64"),
        "intercept": Variable((*cell, "label", "time"), "Its intercept.", "float64"),
    }


def _if_present(dim: str, labels: xr.Dataset) -> Dims:
    return (dim,) if dim in labels.dims else ()


def _is_small(dims: Dims, labels: xr.Dataset) -> bool:
    return math.prod(labels.sizes[dim] for dim in dims if dim != "subject") <= _MOST_DETAILS
