"""The coordinates and variables of a decoding's result."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.design.assembly import Assembly, Layout
from megdask.design.gathering import Side
from megdask.design.segments import Segments
from megdask.design.vector_tables import VectorTable
from megdask.features.places import Space
from megdask.features.signals import SIGNALS
from megdask.numerics.metrics import METRICS, Metric
from megdask.plan.axes import separate_dims
from megdask.plan.stages import Variable
from megdask.spec.decode import PARAMETERS, DecodeSpec
from megdask.study.store import Study

Coordinates = dict[str, Any]
_MOST_FOLD_SCORES = 20_000_000
_MOST_DETAILS = 20_000_000  # one subject's decisions, or its confusions
_MOST_CONFUSED = 1000  # classes; the matrices of more are nearly all zeros


def axes(spec: DecodeSpec, classes: list[str], sides: list[Side], layout: Layout) -> Coordinates:
    """The coordinates of the scores."""
    subjects = list(sides[0].windows)
    coords: Coordinates = {"metric": list(spec.metrics), "time": ("time", sides[0].times, {"units": "s"})}
    if spec.generalize:
        coords["test_time"] = "test_time", sides[-1].times, {"units": "s"}
    elif spec.test:
        coords["paired_time"] = "time", sides[-1].times, {"units": "s"}
    if spec.pairwise:
        first, second = np.array(classes)[list(np.triu_indices(len(classes), 1)),]
        coords |= {
            "pair": np.arange(len(first)),
            "stimulus_a": ("pair", first),
            "stimulus_b": ("pair", second),
        }
    widest = max(windows.width for windows in sides[0].windows.values())
    filters = SIGNALS[spec.signal].components
    optional = {
        "subject": subjects if spec.patterns or spec.weights else layout.subjects,
        "left_out": subjects if spec.subject_folds else [],
        "window_sample": range(widest) if spec.weights and not spec.window.average else [],
        "permutation": range(spec.permutations),
        "component": range(1, 1 + int(spec.components or filters) if filters and spec.patterns else 0),
        "label": [] if spec.pairwise else classes or [str(spec.target)],
        "true_label": [] if spec.pairwise else classes,
    }
    return coords | {name: np.array(values) for name, values in optional.items() if len(values)}


def samples(spec: DecodeSpec, layout: Layout, classes: list[str]) -> Coordinates:
    """What each held-out sample is. Subjects with fewer samples than others are padded with "", -1 or NaN."""
    tested = [assembly.tested for assembly in layout.assemblies]
    length, repeats = max(map(len, tested)), layout.assemblies[0].design.scheme.repeats
    folds = np.full((len(tested), repeats, length), -1)
    for by_repeat, assembly in zip(folds, layout.assemblies, strict=True):
        for repeat, _, partition in assembly.design.scheme.partitions(None):
            by_repeat[repeat, : len(assembly.tested)] = assembly.design.folds(partition)[1]

    def column(read: Callable[[Segments], np.ndarray], fill: object) -> xr.Variable:
        values = [np.append(read(each), np.full(length - len(each), fill)) for each in tested]
        return xr.Variable(("subject", "sample"), np.array(values))

    coords = {
        "stimulus": column(Segments.stimulus_names, ""),
        "truth": column(lambda each: np.array(classes)[each.label], "")
        if classes
        else column(lambda each: each.label, np.nan),
        "trial": column(lambda each: each.trial, -1),
        "fold": xr.Variable(("subject", "repeat", "sample"), folds),
    }
    if spec.words:
        coords["word"] = column(lambda each: each.word, -1)
    if spec.subjects == "across" and not layout.subjects:
        coords["sample_subject"] = column(lambda each: each.names.subjects[each.subject].astype(str), "")
    single = {
        dim: 0 for dim, absent in (("subject", not layout.subjects), ("repeat", repeats == 1)) if absent
    }
    coords = {name: variable.isel(single, missing_dims="ignore") for name, variable in coords.items()}
    return coords | {"sample": np.arange(length)}


def with_parts(coords: Coordinates, vectors: VectorTable) -> Coordinates:
    """A vector's parts take the place of the classes, and `truth` has each, unless that is very large."""
    named: Coordinates = {"label": np.array(vectors.names)}
    if (rows := coords.get("truth")) is None or rows.size * len(vectors.names) > _MOST_DETAILS:
        return {name: value for name, value in coords.items() if name != "truth"} | named
    values = np.vstack([vectors.table, np.full(len(vectors.names), np.nan)]).astype(np.float32)
    truth = values[np.nan_to_num(rows.values, nan=-1).astype(int)]
    return coords | named | {"truth": xr.Variable((*rows.dims, "label"), truth)}


def splits(assemblies: list[Assembly]) -> Coordinates:
    """The folds, and their repeats if there are several."""
    schemes = [assembly.design.scheme for assembly in assemblies]
    coords = {"split": np.arange(max(scheme.partition.folds.max() + 1 for scheme in schemes))}
    return coords | ({"repeat": np.arange(schemes[0].repeats)} if schemes[0].repeats > 1 else {})


def channels(study: Study, spaces: Mapping[str, Space]) -> tuple[Coordinates, list[np.ndarray]]:
    """All subjects' channels, and where among them each subject's are."""
    tables = [study.subjects[name].channels.iloc[space.channels] for name, space in spaces.items()]
    table = pd.concat(tables)
    table = table[~table.index.duplicated()]
    coords: Coordinates = {
        f"channel_{name}": ("channel", np.array(table[name].tolist())) for name in ("type", *"xyz")
    }
    return coords | {"channel": table.index.tolist()}, [table.index.get_indexer(own.index) for own in tables]


def variables(spec: DecodeSpec, labels: xr.Dataset) -> dict[str, Variable]:
    """Every variable that the fits of this analysis give."""
    cell = separate_dims(labels.dims)
    cell = cell if spec.subjects != "concatenate" else tuple(dim for dim in cell if dim != "subject")
    times = ("time", "test_time") if spec.generalize else ("time",)
    repeat = ("repeat",) if "repeat" in labels.dims else ()
    frequency = ("frequency",) if "frequency" in labels.dims else ()
    score, confusion = ("metric", *cell, *times), (*cell, "true_label", "label")
    details, shares = "sample" in labels.dims, "Share of each true class's samples that get each label"
    by_fold = ("metric", *cell, *repeat, "split", *times)
    unrelated = "What the same predictions would score against unrelated labels."
    window_sample = () if spec.window.average else ("window_sample",)
    per_prediction = " per standard deviation of the prediction" if spec.regression else ""
    wanted = {
        "score": (True, score, "Cross-validated score."),
        "expected_score": (
            any(isinstance(METRICS[name].chance, Metric) for name in spec.metrics),
            score,
            unrelated,
        ),
        "fold_score": (
            math.prod(labels.sizes[dim] for dim in by_fold) <= _MOST_FOLD_SCORES,
            by_fold,
            "The score of each fold alone.",
        ),
        "null": (spec.permutations, ("permutation", *score), "The score under permuted labels."),
        "decision": (
            details,
            (*cell, *repeat, "sample", "label", "time"),
            "Held-out decision value or prediction.",
        ),
        "confusion": (details and not spec.regression, (*confusion, "time"), f"{shares}."),
        "confusion_score": (spec.confusion, (*confusion, *times), f"{shares}, at each test time."),
        "confusion_expected_score": (spec.confusion, (*confusion, *times), unrelated),
        "confusion_null": (
            spec.confusion and spec.permutations,
            ("permutation", *confusion, *times),
            "Its null.",
        ),
        "subject_fold_score": (
            spec.subject_folds,
            ("left_out", "metric", *cell, "time"),
            "Score without a subject.",
        ),
        "pattern": (
            spec.patterns,
            (
                "subject",
                "component" if "component" in labels.dims else "label",
                "channel",
                *frequency,
                "time",
            ),
            f"Activation pattern, in {SIGNALS[spec.signal].pattern_units}{per_prediction}.",
        ),
        "weight": (
            spec.weights,
            ("subject", "label", *window_sample, "channel", "time"),
            "Weight of the model of all samples, per sensor unit.",
        ),
        "intercept": (spec.weights, (*cell, "label", "time"), "Its intercept."),
    }
    found = {
        name: Variable(dims, meaning, "float64" if name in ("weight", "intercept") else "float32")
        for name, (present, dims, meaning) in wanted.items()
        if present
    }
    for name in _too_large(spec, found, labels):
        del found[name]
    if details and len(spec.model.penalties) > 1 and not spec.has_parts:
        meaning = f"The {PARAMETERS[spec.model.name]} that the nested search chose in each fold."
        found["selected"] = Variable((*cell, *repeat, "split", "time"), meaning, "float64")
    return found


def _too_large(spec: DecodeSpec, found: Mapping[str, Variable], labels: xr.Dataset) -> list[str]:
    """The details that would outweigh the rest of a result, unless their key asks for them."""

    def fits(name: str) -> bool:
        return math.prod(labels.sizes[dim] for dim in found[name].dims if dim != "subject") <= _MOST_DETAILS

    left_out, few_classes = [], labels.sizes.get("label", 0) <= _MOST_CONFUSED
    if "decision" in found and not (fits("decision") if spec.decisions is None else spec.decisions):
        left_out.append("decision")
    if "confusion" in found and not (spec.confusion or (few_classes and fits("confusion"))):
        left_out.append("confusion")
    return left_out
