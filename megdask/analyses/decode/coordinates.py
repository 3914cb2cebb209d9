"""The coordinates of a decoding's result."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.setup import Setup, present_axes
from megdask.design.assembly import Assembly, Layout
from megdask.design.gathering import Side
from megdask.design.segments import Segments
from megdask.design.vector_tables import VectorTable
from megdask.features.positions import channel_coordinates
from megdask.features.signals import SIGNALS
from megdask.spec.decode import DecodeSpec

Coordinates = dict[str, Any]
_MOST_TRUTHS = 20_000_000  # parts of all samples' vectors


def coordinates_of(
    spec: DecodeSpec, setup: Setup, classes: list[str], vectors: VectorTable | None
) -> Coordinates:
    sides, layout = setup.sides, setup.layout
    coords = _axes(spec, classes, sides, layout) | setup.places.coordinates()
    coords |= setup.frequency_coordinates(spec.generalize)
    if not spec.pairwise and len(sides[0].times) == len(sides[-1].times):
        coords |= _samples(spec, layout, classes)
    if vectors:
        coords = _with_parts(coords, vectors)
    coords |= _splits(layout.assemblies)
    if spec.patterns or spec.weights:
        coords |= channel_coordinates(_merged(_channel_tables(setup)))
    return coords


def _axes(spec: DecodeSpec, classes: list[str], sides: Sequence[Side], layout: Layout) -> Coordinates:
    """The coordinates of the scores."""
    subjects = list(sides[0].windows)
    coords: Coordinates = {"metric": list(spec.metrics), "time": ("time", sides[0].times, {"units": "s"})}
    if spec.generalize:
        coords["test_time"] = "test_time", sides[-1].times, {"units": "s"}
    elif spec.test:
        coords["paired_time"] = "time", sides[-1].times, {"units": "s"}
    if spec.pairwise:
        coords |= _pairs(classes)
    widest = max(windows.width for windows in sides[0].windows.values())
    filters = SIGNALS[spec.signal].components
    optional: dict[str, Sequence] = {
        "subject": subjects if spec.patterns or spec.weights else layout.subjects,
        "left_out": subjects if spec.subject_folds else [],
        "window_sample": range(widest) if spec.weights and not spec.window.average else [],
        "permutation": range(spec.permutations),
        "component": range(1, 1 + int(spec.components or filters) if filters and spec.patterns else 0),
        "label": [] if spec.pairwise else classes or [str(spec.target)],
        "true_label": [] if spec.pairwise else classes,
    }
    return coords | present_axes(optional)


def _pairs(classes: list[str]) -> Coordinates:
    first, second = (np.array(classes)[members] for members in np.triu_indices(len(classes), 1))
    return {"pair": np.arange(len(first)), "stimulus_a": ("pair", first), "stimulus_b": ("pair", second)}


def _samples(spec: DecodeSpec, layout: Layout, classes: list[str]) -> Coordinates:
    """What each held-out sample is. Subjects with fewer samples than others are padded with "", -1 or NaN."""
    held_out = [assembly.test_segments for assembly in layout.assemblies]
    length = max(map(len, held_out))

    def column(read: Callable[[Segments], np.ndarray], fill: object) -> xr.Variable:
        values = [np.append(read(samples), np.full(length - len(samples), fill)) for samples in held_out]
        return xr.Variable(("subject", "sample"), np.array(values))

    def truth(samples: Segments) -> np.ndarray:
        return np.array(classes)[samples.label] if classes else samples.label

    coords = {
        "stimulus": column(Segments.stimulus_names, ""),
        "truth": column(truth, "" if classes else np.nan),
        "trial": column(lambda samples: samples.trial, -1),
        "fold": _folds(layout.assemblies, length),
    }
    if spec.words:
        coords["word"] = column(lambda samples: samples.word, -1)
    if spec.subjects == "across" and not layout.subjects:
        coords["sample_subject"] = column(lambda each: each.names.subjects[each.subject].astype(str), "")
    if not layout.subjects:
        coords = {name: variable.isel(subject=0) for name, variable in coords.items()}
    return coords | {"sample": np.arange(length)}


def _folds(assemblies: list[Assembly], length: int) -> xr.Variable:
    """Each held-out sample's fold, in each repeat if there are several."""
    repeats = assemblies[0].design.scheme.repeats
    folds = np.full((len(assemblies), repeats, length), -1)
    for by_repeat, assembly in zip(folds, assemblies, strict=True):
        for repeat, _, partition in assembly.design.scheme.partitions(None):
            _, test_folds = assembly.design.folds(partition)
            by_repeat[repeat, : len(test_folds)] = test_folds
    variable = xr.Variable(("subject", "repeat", "sample"), folds)
    return variable if repeats > 1 else variable.isel(repeat=0)


def _with_parts(coords: Coordinates, vectors: VectorTable) -> Coordinates:
    """A vector's parts take the place of the classes, and `truth` has each, unless that is very large."""
    named: Coordinates = {"label": np.array(vectors.names)}
    if (rows := coords.get("truth")) is None or rows.size * len(vectors.names) > _MOST_TRUTHS:
        return {name: value for name, value in coords.items() if name != "truth"} | named
    values = np.vstack([vectors.table, np.full(len(vectors.names), np.nan)]).astype(np.float32)
    truth = values[np.nan_to_num(rows.values, nan=-1).astype(int)]
    return coords | named | {"truth": xr.Variable((*rows.dims, "label"), truth)}


def _splits(assemblies: list[Assembly]) -> Coordinates:
    """The folds, and their repeats if there are several."""
    schemes = [assembly.design.scheme for assembly in assemblies]
    coords = {"split": np.arange(max(scheme.partition.folds.max() + 1 for scheme in schemes))}
    return coords | ({"repeat": np.arange(schemes[0].repeats)} if schemes[0].repeats > 1 else {})


def channel_columns(setup: Setup) -> list[np.ndarray]:
    """Where each subject's channels are along the dimension `channel`."""
    tables = _channel_tables(setup)
    names = _merged(tables).index
    return [names.get_indexer(table.index) for table in tables]


def _channel_tables(setup: Setup) -> list[pd.DataFrame]:
    subjects = setup.study.subjects
    return [subjects[name].channels.iloc[space.channels] for name, space in setup.spaces.items()]


def _merged(tables: list[pd.DataFrame]) -> pd.DataFrame:
    merged = pd.concat(tables)
    return merged[~merged.index.duplicated()]
