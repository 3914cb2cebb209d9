"""From segments to designs: one for each subject, or one for all together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from megdask.design.across import (
    HeldOutDesign,
    between_subjects,
    labels_subjects,
    stacked_samples,
    stacked_scheme,
)
from megdask.design.arranging import Labelled, arrange, check_movement
from megdask.design.design import Design
from megdask.design.equalize import equalize, limit_classes
from megdask.design.groups import RegroupedDesign, RegroupedScheme
from megdask.design.options import Options
from megdask.design.samples import (
    Pooling,
    Sampled,
    check_averaging,
    pooling_of,
    testing_samples,
    training_samples,
)
from megdask.design.segments import Segments, joined
from megdask.design.units import Units
from megdask.errors import InputError, counted, listing
from megdask.plan.reuse import Revision

__all__ = ["Assembly", "Layout", "Pooling", "assemble"]


@dataclass(frozen=True)
class Assembly:
    """A design, whose it is, the trials of its samples, and each test sample's first segment.

    The poolings' features lie side by side, or if `stacked` their rows follow each other.
    """

    name: str
    design: Design
    train: tuple[Pooling, ...]
    test: tuple[Pooling, ...]
    test_segments: Segments
    stacked: bool = False


@dataclass(frozen=True)
class Layout:
    """An analysis's designs, and what its result says of them.

    Attributes
    ----------
    subjects
        Whom each design tests; empty where one design has them all.
    attrs
        `null`, in words; `shared_stimuli`; and `shared_permutations`. Subjects who share the first but not
        the second have no valid group test.
    variables
        `training_trials`, by subject where there are `subjects`;
        and then also `smallest_class`.
    """

    assemblies: list[Assembly]
    subjects: list[str]
    attrs: dict[str, Any]
    variables: dict[str, Any]
    revisions: tuple[Revision, ...]


def assemble(segments: Segments, options: Options, notes: list[str]) -> Layout:
    """Every design of an analysis, in the order of the subjects."""
    segments = equalize(limit_classes(segments, options, notes), options, notes)
    check_averaging(segments, options)
    if pooled := labels_subjects(segments, options):
        parts, reason = [between_subjects(segments, options)], ""
        check_movement(parts[0].arrangement, options, whole=True)
        assemblies = [_of_whole_subjects(parts[0], options)]
    else:
        parts, reason = arrange(segments, options, notes)
        if options.subjects == "across":
            assemblies = _held_out(parts, reason, options)
        else:
            assemblies = [_of_one_owner(part, options) for part in parts]
    if reason and options.spec.permutations:
        notes.append(
            f"There is no group test: subjects saw the same stimuli, but cannot share permutations, as "
            f"{reason}. For one that speaks of these stimuli alone, set 'stimulus: null'."
        )
    single = pooled or options.subjects == "concatenate"
    subjects = [] if single else [assembly.test_segments.subject_name() for assembly in assemblies]
    shared = segments.shares_stimuli
    attrs = {
        "null": _null_in_words(parts),
        "shared_stimuli": shared,
        "shared_permutations": shared and not reason,
    }
    changes = dict.fromkeys(
        what for part in parts for what in (part.arrangement.revision, part.table.revision)
    )
    revisions = [Revision(2, what) for what in changes if what]
    return Layout(
        assemblies,
        subjects,
        attrs,
        _trial_counts(parts, subjects, options) | _in_runs(parts, subjects),
        tuple(revisions),
    )


def _sides(units: Units, options: Options) -> tuple[Sampled | None, Sampled | None]:
    """Across subjects, one may lack either side."""
    train, test = (units.take(units.segments.side == side) for side in (0, len(options.sides) - 1))
    training = training_samples(train, options) if len(train.segments) else None
    return training, testing_samples(test, options, None if options.test else training) if len(
        test.segments
    ) else None


def _of_one_owner(part: Labelled, options: Options) -> Assembly:
    train, test = _sides(part.units, options)
    assert train is not None and test is not None
    arranged, together = part.arrangement, options.subjects == "concatenate"
    name = "the concatenation" if together else f"subject {test.described.subject_name()!r}"
    if isinstance(arranged.scheme, RegroupedScheme) and arranged.ungrouped is not None:
        trials = (pooling_of(arranged.ungrouped, np.arange(len(arranged.ungrouped))),)
        regrouped = RegroupedDesign(
            arranged.scheme, train.samples, test.samples, part.table.labels, part.table.presence
        )
        return Assembly(name, regrouped, trials, trials, test.described)
    design = Design(arranged.scheme, train.samples, test.samples, part.table.labels, part.table.presence)
    return Assembly(name, design, train.poolings, test.poolings, test.described)


def _of_whole_subjects(part: Labelled, options: Options) -> Assembly:
    by_subject = [_sides(subject, options) for subject in part.units.by_subject()]
    train, test = ([sampled for sides in by_subject if (sampled := sides[side])] for side in (0, 1))
    samples = [
        stacked_samples([each.samples for each in side], [0] * len(side), True) for side in (train, test)
    ]
    same = all(training is testing for training, testing in by_subject)
    design = Design(
        part.arrangement.scheme, samples[0], samples[0 if same else 1], part.table.labels, part.table.presence
    )
    test_segments = joined([each.described for each in test])
    return Assembly("the study", design, _poolings(train), _poolings(test), test_segments, stacked=True)


def _held_out(parts: Sequence[Labelled], reason: str, options: Options) -> list[Assembly]:
    if reason:
        raise InputError(
            f"Subjects saw the same stimuli, but {reason}, so these cannot be held out of all at once. Set "
            "'stimulus: null' for a claim about these stimuli alone, or change 'cv' or 'permute_within'."
        )
    scheme, first_items = stacked_scheme(parts, options)
    labels, presence = (
        np.hstack([part.table.labels for part in parts]),
        np.hstack([part.table.presence for part in parts]),
    )
    sides = [_sides(part.units, options) for part in parts]
    trainers = {number: train for number, (train, _) in enumerate(sides) if train}
    samples = stacked_samples(
        [each.samples for each in trainers.values()], first_items[list(trainers)].tolist(), False
    )
    assemblies, poolings = [], _poolings(list(trainers.values()))
    for number, (_, test) in enumerate(sides):
        if test:
            name = f"the model for subject {test.described.subject_name()!r}"
            if list(trainers) == [number]:
                raise InputError(f"'subjects: across' has no other subject to train {name}. Widen 'where'.")
            held_out = list(trainers).index(number) if number in trainers else -1
            test_samples = stacked_samples([test.samples], [first_items[number]], False)
            design = HeldOutDesign(scheme, samples, test_samples, labels, presence, held_out)
            assemblies.append(Assembly(name, design, poolings, test.poolings, test.described, stacked=True))
    return assemblies


def _poolings(subjects: Sequence[Sampled]) -> tuple[Pooling, ...]:
    return tuple(pooling for subject in subjects for pooling in subject.poolings)


def _null_in_words(parts: Sequence[Labelled]) -> str:
    subjects: dict[str, list[str]] = {}
    for part in parts:
        subjects.setdefault(part.arrangement.null, []).append(part.units.segments.subject_name())
    usual, *others = sorted(subjects, key=lambda null: -len(subjects[null]))
    alike = ", alike in all subjects" * (len(parts) > 1 and parts[0].arrangement is parts[-1].arrangement)
    exceptions = (
        f" In {counted(len(subjects[null]), 'subject')} ({listing(subjects[null])}) they were {null}."
        for null in others
    )
    return f"Labels were {usual}{alike}.{''.join(exceptions)}"


def _in_runs(parts: Sequence[Labelled], subjects: list[str]) -> dict[str, Any]:
    """A contrast needs to know, since under drift such labels score below chance."""
    in_runs = [part.units.segments for part in parts if part.arrangement.in_runs]
    names = {subject.subject_name() for segments in in_runs for subject in segments.by_subject()}
    described = {"long_name": "Whether alike labels follow each other in the recording."}
    flags = [name in names for name in subjects]
    return {"labels_in_runs": ("subject", flags, described)} if any(flags) else {}


def _trial_counts(parts: Sequence[Labelled], subjects: list[str], options: Options) -> dict[str, Any]:
    counts, fewest = {}, {}
    for part in parts:
        for subject in part.units.segments.by_subject():
            if len(labels := subject.label[subject.side == 0]):
                sizes = np.unique(labels * options.target.has_classes, return_counts=True)[1]
                counts[subject.subject_name()], fewest[subject.subject_name()] = sizes.mean(), sizes.min()
    described = {"long_name": "Trials per class and subject on the training side, on average."}
    if not subjects:
        return {"training_trials": ((), np.mean(list(counts.values())), described)}
    least = {"long_name": "Trials of the smallest class on the training side."}
    return {
        "training_trials": ("subject", [counts.get(name, np.nan) for name in subjects], described),
        "smallest_class": ("subject", [float(fewest.get(name, np.nan)) for name in subjects], least),
    }
