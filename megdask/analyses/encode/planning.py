"""An encoding's plan."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from megdask.analyses.encode.ceiling import ceiling_stage
from megdask.analyses.encode.encoder import Encoder, Encoding
from megdask.analyses.encode.outputs import OutputAxis, find_outputs, of_every_place
from megdask.analyses.encode.stages import fit_stages, inference_of
from megdask.analyses.setup import Measured, Posed, Setup, design_options, present_axes
from megdask.design.gathering import gather
from megdask.design.options import Target
from megdask.design.selection import stimulus_column
from megdask.design.vector_tables import VectorTable, words_as_stimuli
from megdask.errors import InputError
from megdask.features.chain import Chain
from megdask.features.ingredients import find_reuse
from megdask.features.measure import check_signal
from megdask.features.signals import signal_named
from megdask.features.spaces import select_features, source_identity
from megdask.fitting.problem import Problem
from megdask.numerics.multiridge import Grid
from megdask.plan.reuse import Reuse, content_digest
from megdask.plan.stages import Cost, Plan, Preparation, Workspace, distinct
from megdask.spec.encode import EncodeSpec
from megdask.study.store import Study

_ADDING_KEYS = ("unique", "weights", "noise_ceiling")
"""They add variables, and change no other."""


def plan(spec: EncodeSpec, study: Study) -> Plan:
    """Check an encoding against a study, and lay out its work."""
    _check_signal(spec)
    notes: list[str] = []
    sets = list(spec.predictors.values())
    spec = spec.model_copy(update=words_as_stimuli(spec, sets, study, notes))
    predictors = VectorTable(sets, stimulus_column(spec, study))
    setup = _set_up(spec, study, predictors, notes)
    outputs = find_outputs(spec, list(setup.subjects.values()), setup.places, setup.spaces)
    posed = setup.pose(Chain(spec.signal, bool(spec.confounds)), predictors)
    setup.check_vectors(posed, "predictors")
    encoder, inputs = _encoder(spec, posed, outputs, predictors)
    coords = _axes(spec, setup, predictors.names) | outputs.coords | setup.frequency_coordinates()
    labels = setup.labels(coords, notes)
    stages = (
        *fit_stages(spec, encoder, labels, distinct(itertools.chain(*inputs))),
        *ceiling_stage(spec, encoder, labels, setup),
        *inference_of(spec, labels),
    )
    return Plan(labels, stages, source_identity(setup.spaces), _reuse(encoder, setup, inputs))


def _set_up(spec: EncodeSpec, study: Study, predictors: VectorTable, notes: list[str]) -> Setup:
    options = design_options(spec, study, Target(vectors=predictors))
    segments, (side,) = gather(options, study, notes)
    check_signal(spec, study, [side.windows], notes)
    subjects = {name: study.subjects[name] for name in side.windows}
    features = Measured(subjects, *select_features(spec, list(subjects.values())))
    return Setup.of(spec, study, options, segments, [side], features, notes)


def _encoder(
    spec: EncodeSpec, posed: Posed, outputs: OutputAxis, predictors: VectorTable
) -> tuple[Encoder, list[list[Preparation]]]:
    """The encoder, and the preparations that each of its subjects reads."""
    encodings, inputs = [], []
    for (problem, preparations), subject_outputs in zip(posed, outputs.by_subject, strict=True):
        table, centre = _store_predictors(problem.vectors)
        encodings.append(Encoding(_for_workers(problem), table.key, centre, subject_outputs))
        inputs.append([*preparations, table])
    grid = Grid.of(spec.model.penalties, predictors.sets, spec.banded)
    encoder = Encoder(
        tuple(encodings), grid, tuple(spec.metrics), outputs.fitted_apart, outputs.dim, spec.model.inner_folds
    )
    return encoder, inputs


def _for_workers(problem: Problem) -> Problem:
    """With the features of all places at once, and without the predictors, which are read from a file."""
    train = of_every_place(problem.train)
    test = train if problem.test is problem.train else of_every_place(problem.test)
    return replace(problem, train=train, test=test, vectors=None)


def _reuse(encoder: Encoder, setup: Setup, inputs: list[list[Preparation]]) -> Reuse:
    (side,) = setup.sides
    by_subject = zip(encoder.encodings, setup.layout.assemblies, side.windows.values(), inputs, strict=True)
    fitted = [
        ((encoding.problem, encoding.table, assembly.train, windows), preparations)
        for encoding, assembly, windows, preparations in by_subject
    ]
    return find_reuse(
        setup.spec,
        setup.study,
        setup.spaces,
        fitted,
        shared=encoder.grid,
        separate=True,
        choosing_keys=_ADDING_KEYS,
        padded=("channel",),  # not sources: every subject has them all
    )


def _check_signal(spec: EncodeSpec) -> None:
    signal, named = signal_named(spec.signal), f"'signal: {spec.signal}'"
    if signal.before_model:
        raise InputError(f"{named} contrasts classes, which an encoding has none of. Use 'signal: power'.")
    if signal.matrices and not spec.pool:
        raise InputError(f"The features of {named} belong to no one channel. Add 'pool: true'.")


def _axes(spec: EncodeSpec, setup: Setup, features: list[str]) -> dict:
    axes: dict[str, Sequence] = {
        "permutation": range(spec.permutations),
        "metric": spec.metrics,
        "predictor": list(spec.predictors) if spec.unique or spec.weights else [],
        "feature": features if spec.weights else [],
        "subject": list(setup.subjects),
    }
    return present_axes(axes) | {"time": ("time", setup.sides[0].times, {"units": "s"})}


def _store_predictors(table: np.ndarray | None) -> tuple[Preparation, np.ndarray]:
    """A table can be too large to travel with each task. Less its mean, float32 holds it well."""
    assert table is not None
    centre, size = table.mean(0, dtype=float), 4 * table.size
    write = partial(_write_predictors, table, centre)
    cost = Cost(3e-9 * size, table.nbytes + size)
    return Preparation("predictors", content_digest(table), write, cost, size), centre


def _write_predictors(table: np.ndarray, centre: np.ndarray, _: Workspace, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.subtract(table, centre, out=np.empty(table.shape, np.float32), casting="same_kind"))
