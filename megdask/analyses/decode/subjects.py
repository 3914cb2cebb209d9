"""What a decoding asks of its design, and the subjects' features that it reads."""

from dataclasses import replace

import numpy as np

from megdask.analyses.setup import Measured, design_options
from megdask.design.across import labels_subjects
from megdask.design.options import Options, Target
from megdask.design.segments import Segments
from megdask.design.selection import stimulus_column
from megdask.design.vector_tables import AngleTable, VectorTable
from megdask.errors import InputError
from megdask.features.across import check_no_copies, recentred, shared_features
from megdask.features.spaces import select_features
from megdask.spec.decode import DecodeSpec
from megdask.spec.vector import Vector
from megdask.study.store import Study


def options_of(spec: DecodeSpec, study: Study, vectors: VectorTable | None) -> Options:
    test = spec.test_side
    return replace(
        design_options(spec, study, _target(spec, vectors)),
        test=(test, _target(test, vectors)) if test else None,
        subjects=spec.subjects,
        average_groups=spec.average_groups,
        trials_per_class=spec.trials_per_class,
    )


def _target(spec: DecodeSpec, vectors: VectorTable | None) -> Target:
    column = spec.target if isinstance(spec.target, str) else None
    return Target(column, spec.words, spec.regression, spec.classes, spec.contrast, vectors)


def target_vectors(spec: DecodeSpec, study: Study) -> VectorTable | None:
    """What reads the target, if it has several parts."""
    if isinstance(spec.target, Vector):
        return VectorTable([spec.target], stimulus_column(spec, study), numeric=True)
    return AngleTable(str(spec.target), spec.circular) if spec.circular else None


def measured(
    spec: DecodeSpec, study: Study, segments: Segments, options: Options, notes: list[str]
) -> Measured:
    trials = {part.subject_name(): np.unique(part.trial) for part in segments.by_subject()}
    subjects = [study.subjects[name] for name in trials]
    if spec.subjects != "across":
        return Measured(study.subjects, *select_features(spec, subjects))
    check_no_copies(subjects, trials)
    places, spaces = shared_features(spec, subjects, notes)
    if not spec.recentre:
        return Measured(study.subjects, places, spaces)
    if labels_subjects(segments, options):
        raise InputError(
            "Each subject has one label, and 'recentre' would remove the very differences between subjects. "
            "Remove it."
        )
    if any(space.sources for space in spaces.values()):
        raise InputError("'recentre' mixes the sensors, after which no inverse operator fits. Remove it.")
    return Measured(recentred(spec, subjects, trials), places, spaces)
