"""Which subjects share a scheme, and which scheme they get."""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from megdask.design.codes import codes, same_within
from megdask.design.drift import REVISION, against_drift, needs_separate_nulls
from megdask.design.equalize import absence_tells_class, equalize_absence
from megdask.design.folds import Arrangement, shuffled
from megdask.design.groups import in_groups
from megdask.design.labels import LabelTable, label_table, with_borrowed_labels
from megdask.design.options import Options
from megdask.design.order import Order, find_order, runs_are_explained
from megdask.design.segments import Segments
from megdask.design.units import INDEPENDENT, Units, check_whole, find_units, presence
from megdask.errors import InputError
from megdask.numerics.streams import Seed

_PROBES = 50  # a label that can move stays in place in at most half of all permutations


class Labelled(NamedTuple):
    """The segments of one subject, or of a concatenation, with its labels."""

    units: Units
    arrangement: Arrangement
    table: LabelTable


def arrange(segments: Segments, options: Options, notes: list[str]) -> tuple[list[Labelled], str]:
    """Each subject's arrangement; and if subjects share stimuli but cannot share permutations, the reason."""
    spec = options.spec
    together = options.subjects == "concatenate" or (
        segments.shares_stimuli if options.subjects == "across" else segments.names.stimuli is not None
    )
    reason = ""
    if together and not options.average_groups:
        order = _order(segments, options)
        reason = "" if options.subjects == "concatenate" else _reason_to_part(segments, order, options)
        if not reason:
            return _together(segments, order, options, notes)
    labelled = []
    for subject in segments.by_subject():
        seed = spec.seed, crc32(subject.subject_name().encode())
        arranged = _arrangement(subject, _order(subject, options), options, seed, notes)
        labelled += _labelled(arranged, options, borrow=False)
    return labelled, reason * segments.shares_stimuli


def _together(
    segments: Segments, order: Order | None, options: Options, notes: list[str]
) -> tuple[list[Labelled], str]:
    """A subject can borrow the labels of stimuli that it lacks only if it lacks all classes alike."""
    uneven = options.subjects != "concatenate" and absence_tells_class(segments, options)
    thinned = uneven and options.spec.equalize is not False
    if thinned:
        segments = equalize_absence(segments, options, notes)
        order = _order(segments, options)
    arranged = _arrangement(segments, order, options, (options.spec.seed,), notes)
    if thinned:
        arranged = arranged._replace(revision="'equalize' now also evens out the stimuli that subjects lack")
    reason = "they lack more of some classes than of others, and 'equalize' is off" * (uneven and not thinned)
    return _labelled(arranged, options, borrow=not reason), reason


def _order(segments: Segments, options: Options) -> Order | None:
    return (
        find_order(segments, options) if options.spec.blocks == "auto" and not options.target.words else None
    )


def _reason_to_part(segments: Segments, order: Order | None, options: Options) -> str:
    spec = options.spec
    for name, values in ((spec.cv.column, segments.fold_value), (spec.permute_within, segments.within)):
        personal = name and not same_within(values, segments.stimulus)
        if personal and same_within(values, segments.subject, segments.stimulus):
            return f"they saw them in different values of {name!r}"
    if order and len(np.unique(segments.subject)) > 1 and needs_separate_nulls(segments, order, options):
        return "their labels follow each one's own order of trials"
    return ""


def _arrangement(
    segments: Segments, order: Order | None, options: Options, seed: Seed, notes: list[str]
) -> Arrangement:
    spec = options.spec
    check_whole(segments, segments.stimulus, "stimulus", spec, f"Choose other folds. {INDEPENDENT}.")
    blocks = None if spec.blocks in ("auto", None) else codes(segments.subject, segments.block)
    units = find_units(segments, spec, blocks)
    noun = "trials" if segments.names.stimuli is None else "stimuli"
    noun = "blocks" if units.count < len(np.unique(segments.stimulus)) else noun
    arranged = shuffled(units, options, seed, noun)
    if order and order.suspected:
        arranged = _against_drift(arranged, order, options, seed, noun, notes)
    elif order and runs_are_explained(segments, options):
        arranged = arranged._replace(revision=REVISION)
    if options.average_groups:
        arranged = in_groups(arranged, order if order and order.suspected else None, options, seed, notes)
    check_movement(arranged, options)
    return arranged._replace(in_runs=bool(order and order.runs.certain))


def check_movement(arranged: Arrangement, options: Options, whole: bool = False) -> None:
    """Refuse permutations that would leave the labels of a subject, or of the `whole` study, as they are."""
    if options.spec.permutations and (stuck := _stuck_subject(arranged, whole)):
        whose = "" if whole else f" of subject {stuck!r}"
        raise InputError(
            f"No label{whose} can move: each group that labels are shuffled in (a fold, an inner fold, a "
            "stretch of the recording, a value of 'permute_within') holds one class. Change 'cv' or "
            "'permute_within', or fix the model's parameter."
        )


def _against_drift(
    plain: Arrangement, order: Order, options: Options, seed: Seed, noun: str, notes: list[str]
) -> Arrangement:
    """A mere suspicion, which a random order can raise, never makes a design unusable."""
    certain = order.runs.certain or order.shares_certainly_change
    if options.average_groups and not order.runs.certain and options.spec.cv.repeats == 1:
        return plain._replace(
            revision=REVISION
        )  # runs too short to hold a group; `in_groups` keeps the order
    arranged = against_drift(plain, order, options, seed, noun, notes)
    if not certain and _stuck_subject(arranged):
        return plain
    if order.shares_certainly_change:
        notes.append(
            "The labels' shares or mean change over the recording. Labels move only within its stretches, so "
            "the null's mean is the chance level."
        )
    return arranged


def _stuck_subject(arranged: Arrangement, whole: bool = False) -> str | None:
    """A subject whose labels no permutation changes."""
    if arranged.ungrouped is not None:
        return None
    units, scheme = arranged.units, arranged.scheme
    everywhere = presence(units.item, units.segments.side, units.items)
    stuck = [units] if whole else units.by_subject()
    for number in range(_PROBES):
        (sources,) = scheme.sources(range(number, number + 1), everywhere, np.arange(units.items))
        if not (stuck := [subject for subject in stuck if not _changes_labels(subject, sources)]):
            return None
    return stuck[0].segments.subject_name()


def _changes_labels(units: Units, sources: np.ndarray) -> bool:
    segments, labels = units.segments, np.full((2, len(sources)), np.nan)
    labels[segments.side, units.item] = segments.label
    moved = labels[segments.side, sources[units.item]]
    return bool(((moved != segments.label) & ~np.isnan(moved)).any())


def _labelled(arranged: Arrangement, options: Options, borrow: bool) -> list[Labelled]:
    units = arranged.units
    owners = [units] if options.subjects == "concatenate" else units.by_subject()
    tables = [label_table(part, options, units.items) for part in owners]
    if borrow and not same_within(units.segments.subject, units.item):
        tables = with_borrowed_labels(tables, units, options)
    return [Labelled(part, arranged, table) for part, table in zip(owners, tables, strict=True)]
