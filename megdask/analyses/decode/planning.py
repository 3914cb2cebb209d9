"""A decoding's plan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from megdask.analyses.decode.checks import check_folds, check_model, check_windows, contrast_classes
from megdask.analyses.decode.coordinates import coordinates_of
from megdask.analyses.decode.stages import stages_of
from megdask.analyses.decode.subjects import measured, options_of, target_vectors
from megdask.analyses.setup import Posed, Setup
from megdask.design.assembly import Assembly
from megdask.design.gathering import Side, gather
from megdask.design.vector_tables import VectorTable, words_as_stimuli
from megdask.features.frequencies import frequency_coordinates
from megdask.features.ingredients import find_reuse
from megdask.features.measure import check_signal
from megdask.features.spaces import source_identity
from megdask.fitting.decoder import Decoder
from megdask.fitting.problem import Problem
from megdask.fitting.rehearsal import first_window, rehearse
from megdask.fitting.transforms import chain_of, check_chain, check_sizes
from megdask.plan.reuse import Reuse, Revision
from megdask.plan.stages import Plan, distinct
from megdask.spec.decode import DecodeSpec
from megdask.spec.vector import Vector
from megdask.study.store import Study

_ADDING_KEYS = ("patterns", "weights", "confusion", "subject_folds", "decisions")
"""They add variables, and change no other."""
_PADDED = ("sample", "split", "channel")


def plan(spec: DecodeSpec, study: Study) -> Plan:
    """Check a decoding against a study, and lay out its work."""
    check_model(spec)
    notes: list[str] = []
    if isinstance(spec.target, Vector):
        spec = spec.model_copy(update=words_as_stimuli(spec, [spec.target], study, notes))
    vectors = target_vectors(spec, study)
    setup, classes, contrast = _set_up(spec, study, vectors, notes)
    posed = setup.pose(chain_of(spec), vectors)
    if vectors:
        setup.check_vectors(posed, "target")
    decoder = _decoder(spec, setup, posed, classes, contrast)
    check_sizes(spec, decoder.training_features(), notes)
    if spec.model.estimator is not None:
        _rehearse(spec, decoder, setup, vectors)
    labels = setup.labels(coordinates_of(spec, setup, classes, vectors), notes)
    if decoder.problems[0].chain.epochs:
        labels.attrs["unscaled_epochs"] = True
    inputs = distinct(preparation for _, preparations in posed for preparation in preparations)
    return Plan(
        labels,
        stages_of(spec, decoder, setup, labels, inputs, len(classes)),
        source_identity(setup.spaces),
        reuse=_reuse(spec, decoder, setup, posed),
        revisions=_revisions(spec) + setup.layout.revisions,
    )


def _set_up(
    spec: DecodeSpec, study: Study, vectors: VectorTable | None, notes: list[str]
) -> tuple[Setup, list[str], np.ndarray | None]:
    """The checked setup, its classes, and for `binding` the rival of each."""
    options = options_of(spec, study, vectors)
    segments, sides = gather(options, study, notes)
    check_signal(spec, study, [side.windows for side in sides], notes)
    check_windows(spec, study, sides)
    check_chain(spec)
    features = measured(spec, study, segments, options, notes)
    classes, contrast = segments.names.classes, contrast_classes(segments, spec)
    setup = Setup.of(spec, study, options, segments, sides, features, notes)
    for assembly in setup.layout.assemblies:
        check_folds(assembly, spec, classes)
    return setup, classes, contrast


def _decoder(
    spec: DecodeSpec, setup: Setup, posed: Posed, classes: list[str], contrast: np.ndarray | None
) -> Decoder:
    return Decoder(
        model=spec.model,
        metrics=tuple(spec.metrics),
        classes=2 if spec.pairwise else len(classes),
        contrast=contrast,
        generalize=spec.generalize,
        permuted=spec.permutations > 0,
        problems=tuple(problem for problem, _ in posed),
        pairs=np.transpose(np.triu_indices(len(classes), 1)) if spec.pairwise else None,
        places=setup.places,
        by_frequency=bool(frequency_coordinates(spec)),
    )


def _rehearse(spec: DecodeSpec, decoder: Decoder, setup: Setup, vectors: VectorTable | None) -> None:
    """A user's estimator is tried on one window, so that it fails before the long work."""
    one_window = replace(setup, sides=[first_window(side) for side in setup.sides])
    rehearse(decoder, one_window.pose(chain_of(spec), vectors))


def _reuse(spec: DecodeSpec, decoder: Decoder, setup: Setup, posed: Posed) -> Reuse:
    assemblies = setup.layout.assemblies
    fitted = [
        (_records(assembly, problem, setup.sides, assembly is assemblies[0]), preparations)
        for assembly, (problem, preparations) in zip(assemblies, posed, strict=True)
    ]
    recentred = setup.subjects.values() if spec.recentre else ()
    recordings = [subject.recording_fingerprint for subject in recentred]
    return find_reuse(
        spec,
        setup.study,
        setup.spaces,
        fitted,
        shared=(decoder.classes, decoder.contrast, decoder.pairs, *recordings),
        separate=spec.subjects == "separate",
        choosing_keys=_ADDING_KEYS,
        padded=_PADDED,
    )


def _records(assembly: Assembly, problem: Problem, sides: Sequence[Side], first: bool) -> tuple:
    """What a problem's fits are made from. Across subjects, all train on the records of the first."""
    whole = first or not assembly.stacked
    poolings = (*assembly.train, *assembly.test) if whole else assembly.test
    windows = [sides[pooling.side].windows[pooling.subject] for pooling in poolings]
    return problem if whole else (problem.design.test, problem.test), poolings, windows


def _revisions(spec: DecodeSpec) -> tuple[Revision, ...]:
    changed = {
        "r is now the mean over folds": "r" in spec.metrics,
        "a regression's pattern is now per standard deviation": spec.regression and spec.patterns,
    }
    return tuple(Revision(2, what) for what, used in changed.items() if used)
