"""A methods paragraph, written from a result's resolved spec."""

from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr

from megdask.errors import counted
from megdask.figures.scores import metric_name
from megdask.report.context import Used
from megdask.report.materials import data, listed, trials_where
from megdask.results.summary import span_caveat
from megdask.spec.decode import PARAMETERS

Spec = Mapping[str, Any]

_MODELS = {
    "logistic": "L2-penalised logistic regression ({scheme}balanced classes)",
    "logistic_l1": "L1-penalised logistic regression ({scheme}balanced classes)",
    "svm": "an L2-penalised linear support vector machine ({scheme}balanced classes)",
    "svm_l1": "an L1-penalised linear support vector machine ({scheme}balanced classes)",
    "ridge": "ridge regression",
    "lda": "linear discriminant analysis with shrinkage",
    "naive_bayes": "Gaussian naive Bayes",
}
_CORRECTIONS = {
    "fdr": "the false discovery rate (Benjamini and Hochberg)",
    "max": "the maximum statistic",
    "cluster": "cluster mass",
    "tfce": "threshold-free cluster enhancement",
}
_SCALES = {
    "channel_type": "Each channel type was divided by its root-mean-square deviation.",
    "whiten": "The noise was whitened.",
    "none": "Channels kept their units.",
}
_FEATURES = {
    "raw": "its samples",
    "xcorr": "the correlations between channels",
    "cgp": "a causal graph process",
}


def methods(result: xr.Dataset, sweep: Mapping[str, list], used: Used | None) -> str:
    """Of a sweep, `result` is the first combination."""
    spec = result.attrs["spec"]
    own = {"decode": _decoding, "rsa": _rsa, "sequence": _sequence}[spec["kind"]]
    sentences = [*data(result, used), *own(spec, result), *_statistics(spec, result)]
    if sweep:
        keys = listed(f"{key} ({', '.join(map(str, values))})" for key, values in sweep.items())
        sentences.append(
            f"This describes the first combination of a sweep over {keys}; each was tested alone."
        )
    return " ".join([*sentences, f"The analysis used megdask {result.attrs['versions']['megdask']}."])


def _decoding(spec: Spec, result: xr.Dataset) -> Iterator[str]:
    target = spec["target"] or f"single words ({listed(word['label'] for word in spec['words'])})"
    classes = _classes(result)
    pairs, several = " for each pair of classes" * spec["pairwise"], len(classes) > 2 and not spec["pairwise"]
    yield f"We decoded {target}{pairs} with {_model(spec['model'], several)}."
    if classes:
        yield f"The {len(classes):,} classes were {listed(classes, most=12)}."
    if count := spec["instances"]:
        yield f"Each stimulus's trials were averaged into {counted(count, 'instance')}."
    if spec["average_test"] or (spec["average_test"] is None and spec["instances"]):
        yield "A held-out stimulus was tested on the mean of all its trials."
    if spec["average_groups"]:
        yield f"Random groups of {spec['average_groups']} trials were averaged within class and fold."
    together = spec["subjects"] == "concatenate"
    yield "Subjects were concatenated as features." if together else "Each subject was decoded separately."
    yield "Features were z-scored from the training data alone."
    yield from _validation(spec, result)
    if spec["generalize"]:
        yield "Each window's model was also tested on every other window (temporal generalization)."
    yield f"Scores: {listed(map(metric_name, spec['metrics']))}."
    if spec["contrast"]:
        yield f"Binding is the share of samples whose own label outranked that in {spec['contrast']}."
    if spec["subject_folds"]:
        yield "The decoding was repeated with each subject left out."
    if spec["patterns"]:
        yield "Activation patterns follow Haufe et al. (2014), from one fit on all samples."


def _classes(result: xr.Dataset) -> list[str]:
    """None in a regression."""
    names = [name for name in ("true_label", "stimulus_a", "stimulus_b") if name in result.coords]
    return list(dict.fromkeys(label for name in names for label in result[name].values.tolist()))


def _model(model: Spec, several: bool) -> str:
    if model["estimator"]:
        return model["estimator"].rpartition(" #")[0]
    name = _MODELS[model["name"]].format(scheme="one against the rest, " * several)
    key = PARAMETERS[model["name"]]
    if model[key] is None:
        return name + " (Ledoit-Wolf)" * (key == "shrinkage")
    values = [f"{value:g}" for value in (model[key] if isinstance(model[key], list) else [model[key]])]
    if len(values) == 1:
        return f"{name}, with {key} = {values[0]}"
    search = f"nested {model['inner_folds']}-fold cross-validation"
    return f"{name}, with {key} chosen from {listed(values)} by {search}"


def _test_side(spec: Spec, result: xr.Dataset) -> str:
    test = spec | spec["test"]
    trials = trials_where(test["where"]) if test["where"] else "all trials"
    labels = f", labelled by {test['target']}" * (test["target"] != spec["target"])
    times = result["test_time" if spec["generalize"] else "paired_time"].values
    when = f"windows centred from {times[0]:.4g} to" if len(times) > 1 else "a window centred at"
    origin = f" after {test['align']}" if test["align"] else " in the epoch"
    return f"Models were tested on {trials}{labels}, in {when} {times[-1]:.4g} s{origin}."


def _validation(spec: Spec, result: xr.Dataset) -> Iterator[str]:
    cv = spec["cv"]
    if spec["test"]:
        yield _test_side(spec, result)
    folds = int(result.fold.max()) + 1 if "fold" in result.coords else cv["folds"]
    if spec["test"] and (folds == 1 or "fold" not in result.coords):
        yield "No stimulus was in both the training and the test data of a model."
    elif cv["leave_one_out"] or cv["column"]:
        unit = f"value of {cv['column']}" if cv["column"] else "stimulus"
        yield f"Cross-validation left out one {unit} at a time."
    else:
        repeats = f", redrawn {cv['repeats']} times" * (cv["repeats"] > 1)
        yield f"Cross-validation used {folds or 'up to 5'} stratified folds{repeats}."
    if spec["blocks"] not in ("auto", None):
        yield f"Trials with one value of {spec['blocks']} stayed together."


def _rsa(spec: Spec, result: xr.Dataset) -> Iterator[str]:
    yield f"RDMs held the {spec['distance']} distance between stimuli."
    yield _SCALES[spec["scale"]]
    whose = "The mean RDM over subjects" if spec["subjects"] == "average" else "Each subject's RDM"
    given = ", each given the others (partial correlation)" * spec["partial"]
    method = metric_name(spec["compare"])
    yield f"{whose} was compared with the models {listed(spec['models'])} by {method}{given}."
    if "score_half" in result:
        yield "The noise ceiling compares half of the repetitions with the other half, and with all of them."
    elif "ceiling_lower" in result:
        yield "The noise ceiling compares each subject with the mean of the others, and with that of all."
    if spec["partial"] and spec["permutations"]:
        yield "The p-values refer to unranked residual distances, not to the plotted correlation."


def _sequence(spec: Spec, result: xr.Dataset) -> Iterator[str]:
    words = f"{counted(len(spec['word_onsets']), 'word')} of {spec['word_duration']:g} s"
    features = listed(_FEATURES[name] for name in spec["features"])
    yield f"Each of a sentence's {words} was described by {features}."
    model = "A hidden Markov model" if spec["model"] == "hmm" else "A mixture without transitions"
    if spec["state_columns"]:
        yield f"{model}, with diagonal Gaussians, learned the states in {listed(spec['state_columns'])}."
        tested = (
            f"its first {counted(spec['repetitions'], 'trial')}" if spec["repetitions"] else "all its trials"
        )
        yield f"One sentence at a time was left out, and tested on the mean of {tested}."
    else:
        counts = spec["n_states"] if isinstance(spec["n_states"], list) else [spec["n_states"]]
        method = "Gibbs sampling" if spec["model"] == "hmm" else "expectation maximisation"
        yield f"{model}, with {listed(counts, 'or')} diagonal Gaussian states, was fitted by {method}."
        yield f"The most likely of {spec['restarts']} restarts was scored."
    if spec["target"]:
        source = f"the state of word {spec['position']}" if spec["position"] else "their states"
        yield f"Accuracy is that of classifying sentences by {spec['target']} from {source}."
    if spec["pairs"]:
        yield f"Pair rank says how near the state counts of sentences with one {spec['pairs']} are."


def _statistics(spec: Spec, result: xr.Dataset) -> Iterator[str]:
    if not spec["permutations"]:
        yield "There was no permutation test, and the chance level is nominal."
        return
    what = "the stimuli (Mantel test)" if spec["kind"] == "rsa" else "the labels"
    within = f" within {spec['permute_within']}" if spec["permute_within"] else ""
    yield f"P-values come from {spec['permutations']:,} permutations of {what}{within} (seed {spec['seed']})."
    yield f"They were corrected by {_CORRECTIONS[spec['correction']]}, at a level of {spec['alpha']:g}."
    yield from span_caveat(result)
    if spec.get("contrasts"):
        pairs = listed(" less ".join(pair) for pair in spec["contrasts"])
        yield f"The mean difference over subjects of {pairs} was tested by flipping the subjects' signs."
    if spec.get("subject_folds"):
        yield "A significant window also had every subject fold above chance."
    if result.score.sizes.get("subject", 1) > 1:
        yield f"The group test is on the mean score of {result.sizes['subject']} subjects."
