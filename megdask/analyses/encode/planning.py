"""An encoding's plan."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from megdask.analyses.encode.ceiling import ceiling_stage
from megdask.analyses.encode.encoder import Encoder, Encoding
from megdask.analyses.encode.outputs import find_outputs, of_every_place
from megdask.analyses.encode.stages import fit_stages, inference_of
from megdask.design.assembly import assemble
from megdask.design.gathering import gather
from megdask.design.options import Options, Target
from megdask.design.selection import stimulus_column
from megdask.design.vector_tables import VectorTable, words_as_stimuli
from megdask.errors import InputError, unknown
from megdask.features.chain import Chain
from megdask.features.frequencies import edge_coordinates, frequency_coordinates
from megdask.features.ingredients import find_reuse
from megdask.features.measure import check_signal
from megdask.features.signals import SIGNALS
from megdask.features.spaces import select_features, source_identity
from megdask.fitting.confounds import find_confounds, find_strata
from megdask.fitting.problem import pose
from megdask.fitting.vectors import check_vectors
from megdask.numerics.multiridge import Grid
from megdask.plan.reuse import content_digest
from megdask.plan.stages import Cost, Plan, Preparation, Workspace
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
    inner_folds = spec.model.inner_folds if len(spec.model.penalties) > 1 else 1
    strata = find_strata(spec.confounds, spec, study)
    options = Options(spec, Target(vectors=predictors), inner_folds=inner_folds, strata=strata)
    segments, (side,) = gather(options, study, notes)
    check_signal(spec, study, [side.windows], notes)
    subjects = {name: study.subjects[name] for name in side.windows}
    places, spaces = select_features(spec, list(subjects.values()))
    outputs = find_outputs(spec, list(subjects.values()), places, spaces)
    layout = assemble(segments, options, notes)
    confounds = find_confounds(spec.confounds, study, layout.assemblies, notes)
    posed = pose(
        layout.assemblies,
        spec,
        subjects,
        [side],
        spaces,
        confounds,
        Chain(spec.signal, bool(confounds)),
        predictors.table,
    )
    encodings, inputs = [], []
    for assembly, (problem, preparations), scored in zip(
        layout.assemblies, posed, outputs.by_subject, strict=True
    ):
        check_vectors(problem, spec.metrics, assembly.name, "predictors")
        stored, centre = _store_predictors(problem.vectors)
        train = of_every_place(problem.train)
        test = train if problem.test is problem.train else of_every_place(problem.test)
        encodings.append(
            Encoding(replace(problem, train=train, test=test, vectors=None), stored.key, centre, scored)
        )
        inputs.append([*preparations, stored])
    grid = Grid.of(spec.model.penalties, predictors.sets, spec.banded)
    encoder = Encoder(
        tuple(encodings), grid, tuple(spec.metrics), outputs.fitted_apart, outputs.dim, spec.model.inner_folds
    )
    coords = _axes(spec, list(subjects), side.times, predictors.names) | outputs.coords
    coords |= frequency_coordinates(spec) | edge_coordinates(spec, study, [side.windows], False)
    labels = xr.Dataset(
        layout.variables, coords, layout.attrs | {"notes": list(dict.fromkeys([*notes, *places.notes]))}
    )
    stages = fit_stages(
        spec, encoder, labels, tuple({each.key: each for some in inputs for each in some}.values())
    )
    stages += ceiling_stage(spec, encoder, labels, layout.assemblies, subjects, side, spaces)
    fitted = [
        ((encoding.problem, encoding.table, assembly.train, side.windows[name]), preparations)
        for name, encoding, assembly, preparations in zip(
            subjects, encodings, layout.assemblies, inputs, strict=True
        )
    ]
    padded = ("channel", "source")
    reuse = find_reuse(
        spec, study, spaces, fitted, grid, separate=True, choosing_keys=_ADDING_KEYS, padded=padded
    )
    return Plan(labels, (*stages, *inference_of(spec, labels)), source_identity(spaces), reuse=reuse)


def _check_signal(spec: EncodeSpec) -> None:
    if spec.signal not in SIGNALS:
        raise unknown("signal", spec.signal, SIGNALS)
    signal, named = SIGNALS[spec.signal], f"'signal: {spec.signal}'"
    if signal.before_model:
        raise InputError(f"{named} contrasts classes, which an encoding has none of. Use 'signal: power'.")
    if signal.matrices and not spec.pool:
        raise InputError(f"The features of {named} belong to no one channel. Add 'pool: true'.")


def _axes(spec: EncodeSpec, subjects: list[str], times: np.ndarray, features: list[str]) -> dict:
    axes = {
        "permutation": range(spec.permutations),
        "metric": spec.metrics,
        "predictor": list(spec.predictors) if spec.unique or spec.weights else [],
        "feature": features if spec.weights else [],
        "subject": subjects,
    }
    present = {dim: np.array(values) for dim, values in axes.items() if len(values)}
    return present | {"time": ("time", times, {"units": "s"})}


def _store_predictors(table: np.ndarray | None) -> tuple[Preparation, np.ndarray]:
    """A table can be too large to travel with each task. Less its mean, float32 holds it well."""
    assert table is not None
    centre, size = table.mean(0, dtype=float), 4 * table.size
    write = partial(_write_predictors, table, centre)
    return Preparation(
        "predictors", content_digest(table), write, Cost(3e-9 * size, table.nbytes + size), size
    ), centre


def _write_predictors(table: np.ndarray, centre: np.ndarray, _: Workspace, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, np.subtract(table, centre, out=np.empty(table.shape, np.float32), casting="same_kind"))
