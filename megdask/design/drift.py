"""Folds and a null for labels that follow the order of the recording.

Slow drift makes neighbouring trials alike. Folds must then keep runs whole, and permuted labels must come in
runs as the true ones do.
"""

from dataclasses import replace

import numpy as np

from megdask.design.codes import codes, firsts, members, most_common, run_numbers, same_within
from megdask.design.folds import FOLDS, Arrangement, draw_folds, fits_once, fold_count, shuffled
from megdask.design.nulls import AlikeShuffles, Rotations, Shuffles
from megdask.design.options import Options
from megdask.design.order import Order, common_places, is_contiguous, recordings
from megdask.design.scheme import TRAIN_ONLY, Partition, Scheme
from megdask.design.segments import Segments
from megdask.design.units import Units, find_units
from megdask.errors import InputError
from megdask.numerics.resampling import stratified_folds
from megdask.numerics.streams import Seed

REVISION = "labels that follow the order of the recording now get other folds or another null"
_CAUSE = "Neighbouring trials have alike labels, and share any slow drift"
_SORTED = "If the trials were merely sorted, and not recorded so, set 'blocks: null'."
_FEWEST_RUNS_TO_SPLIT = 2
_FEWEST_RUNS_TO_PERMUTE = 3  # shifting two runs of a class gave 7% under strong drift
_PURE = 0.9
_FEWEST_FOR_R2 = 6  # independent values that a target amounts to; with fewer, noise gave 6% to 17%


def against_drift(
    plain: Arrangement, order: Order, options: Options, seed: Seed, noun: str, notes: list[str]
) -> Arrangement:
    """What takes the place of the `plain` arrangement."""
    segments = plain.units.segments
    places = common_places(segments, order)
    runs = None if places is None else _runs_in_sequence(segments, places, order)
    if order.runs.certain:
        held_out = runs or whole_runs(segments, order, options)
        if obstacle := _obstacle(held_out, options, tangled=runs is None):
            return _untested(plain, obstacle, options, notes)
        _check_enough_runs(held_out, options)
        notes.append("Labels follow the order of the recording, so the folds and the null keep their runs.")
    if runs is not None and _can_rotate(runs, plain.units, order, options):
        _check_r2(order, options)
        chosen = _rotated(runs, order, options, seed)
    elif order.runs.certain:
        runs = _within_stretches(whole_runs(segments, order, options), order, options)
        chosen = shuffled(runs, options, seed, "whole runs")
    else:
        chosen = _alike(_within_stretches(plain.units, order, options), order, options, seed, noun)
    return chosen._replace(revision=REVISION)


def needs_separate_nulls(segments: Segments, order: Order, options: Options) -> bool:
    """Whether subjects cannot share one null, but each alone has a sequence of labels to shift."""
    if (
        not (order.runs.certain or order.shares_certainly_change)
        or common_places(segments, order) is not None
    ):
        return False
    if not order.shares_certainly_change and _can_hold_out(whole_runs(segments, order, options), options):
        return False
    return not segments.repeats_stimuli


def whole_runs(segments: Segments, order: Order, options: Options) -> Units:
    """Runs as units, joined where they share a stimulus."""
    keys = recordings(segments, options), segments.label, segments.fold_value, segments.within, order.stretch
    ordered, runs = np.lexsort((segments.trial, keys[0])), np.empty(len(segments), int)
    runs[ordered] = run_numbers(*(key[ordered] for key in keys))
    return find_units(segments, options.spec, runs)


def _runs_in_sequence(segments: Segments, places: np.ndarray, order: Order) -> Units:
    """Stimuli as items, and their runs as units. Of two targets, the one in longer runs makes those."""
    first, labels = firsts(places), []
    for side in np.unique(segments.side):
        labels.append(segments.label[first])
        labels[-1][places[segments.side == side]] = segments.label[segments.side == side]
    label = min(labels, key=lambda sequence: run_numbers(sequence)[-1])
    if not (segments.names.classes or order.runs.certain):
        return Units(segments, places, places)
    within = segments.within[first] * is_contiguous(segments.within[first])
    return Units(segments, run_numbers(label, segments.fold_value[first], within)[places], places)


def _fewest_runs(runs: Units) -> int:
    return runs.fewest_in_a_class() if runs.segments.names.classes else runs.count // 2


def _can_hold_out(runs: Units, options: Options) -> bool:
    """Whether runs that were joined by their stimuli still have one label each, and are runs at all."""
    segments = runs.segments
    one_label = same_within(segments.label, runs.unit, segments.subject, segments.side)
    joined = segments.names.classes or runs.count < len(np.unique(segments.stimulus)) / 2
    return bool(
        one_label and joined and (_fewest_runs(runs) >= _FEWEST_RUNS_TO_SPLIT or fits_once(runs, options))
    )


def _obstacle(runs: Units, options: Options, tangled: bool) -> str:
    """Why no fold can hold out whole runs, if so."""
    spec = options.spec
    if tangled and not _can_hold_out(runs, options):
        return (
            "stimuli come back all over the recording, so no fold holds out both. 'stimulus: null' holds out "
            "runs, for a claim about these stimuli alone."
        )
    if _fewest_runs(runs) < _FEWEST_RUNS_TO_SPLIT and not fits_once(runs, options):
        return f"in subject {runs.segments.subject_name()!r} a class has only one run."
    if spec.cv.column and not is_contiguous(runs.of_items(runs.segments.fold_value)) and _splits_runs(runs):
        return f"folds from {spec.cv.column!r} split their runs. Other folds would not."
    return ""


def _untested(plain: Arrangement, obstacle: str, options: Options, notes: list[str]) -> Arrangement:
    """The usual folds still give a score, but no null is valid. Random repeats would inflate it most."""
    spec, segments = options.spec, plain.units.segments
    if spec.permutations or (spec.cv.repeats > 1 and segments.names.classes):
        raise InputError(
            f"{_CAUSE}, but {obstacle} That rules out 'permutations' and 'cv.repeats'. {_SORTED}"
        )
    notes.append(f"{_CAUSE}, which alone can raise the score: {obstacle}")
    return plain if segments.names.stimuli is None else plain._replace(revision=REVISION)


def _check_enough_runs(runs: Units, options: Options) -> None:
    if options.spec.permutations and (fewest := _fewest_runs(runs)) < _FEWEST_RUNS_TO_PERMUTE:
        raise InputError(
            f"{_CAUSE}, and in subject {runs.segments.subject_name()!r} a class has only {fewest}: too few "
            f"runs to permute. Remove 'permutations'. {_SORTED}"
        )


def _check_r2(order: Order, options: Options) -> None:
    """A circular shift joins a target's two ends. If it wanders, that jump lowers the null's R²."""
    if not (options.spec.permutations and "r2" in getattr(options.spec, "metrics", ())):
        return
    earlier, later = order.runs.profiles[order.runs.labels[order.links.T]]
    recording_length = len(order.stretch) / (len(order.stretch) - len(order.links))
    likeness = 1 - np.median(((later - earlier) ** 2).mean(0)) / 2  # the lag-1 correlation of z-scores
    independent = recording_length * (1 - likeness) / (1 + likeness)
    if independent < _FEWEST_FOR_R2:
        raise InputError(
            f"Neighbouring trials have such alike values (r = {likeness:.2f}) that permutations cannot test "
            f"'r2' under slow drift. Use 'metrics: [r]'. {_SORTED}"
        )


def _splits_runs(runs: Units) -> bool:
    """Whether the folds' column has cut most runs into single stimuli."""
    return runs.count > runs.items / 2


def _can_rotate(runs: Units, plain: Units, order: Order, options: Options) -> bool:
    """On a mere suspicion, the folds must remain of the kind and number that were asked for."""
    cv, segments = options.spec.cv, runs.segments
    if not segments.names.classes:
        return True
    if cv.leave_one_out or cv.repeats > 1:
        return False
    if order.runs.certain:
        return True
    contiguous = is_contiguous(runs.of_items(codes(segments.fold_value, segments.within)))
    enough = cv.column or runs.fewest_in_a_class() >= fold_count(plain, options)
    return bool(contiguous and enough and not fits_once(plain, options))


def _rotated(runs: Units, order: Order, options: Options, seed: Seed) -> Arrangement:
    segments, folds = runs.segments, draw_folds(runs, options)
    unit, within, fold_value = (
        runs.of_items(key) for key in (runs.unit, segments.within, segments.fold_value)
    )
    given = codes(fold_value, within)
    breaks = [most_common(order.stretch, runs.item), given * is_contiguous(given)]
    if segments.names.classes:
        fold = folds.partition.folds
        parts = _parts_of_folds(folds.classes, fold)
        partitions: tuple[Partition, ...] = (folds.partition,)
        breaks += [parts[unit], fold[unit] * is_contiguous(given) * (TRAIN_ONLY not in fold)]
        how = "shifted circularly, and at random reversed, within each part of a fold, which keeps their runs"
    else:
        partitions = _shifted_folds(folds.partition, folds.classes, options)
        how = "shifted circularly, and at random reversed, which keeps their autocorrelation"
    null = Rotations(run_numbers(*breaks), given, seed)
    return Arrangement(runs, Scheme(unit, folds.classes, partitions, null), how)


def _parts_of_folds(classes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Few folds are cut further, since regular runs have few distinct shifts."""
    parts, wanted = np.zeros(len(folds), int), -(-FOLDS // (folds.max() + 1))
    for chosen in members(folds):
        count = min(wanted, np.unique(classes[chosen], return_counts=True)[1].min())
        parts[chosen] = stratified_folds(classes[chosen], count)
    return parts


def _shifted_folds(first: Partition, classes: np.ndarray, options: Options) -> tuple[Partition, ...]:
    """Repeats of contiguous folds differ in where those begin."""
    repeats = 1 if TRAIN_ONLY in first.folds else options.spec.cv.repeats
    shifts = np.arange(1, repeats) * np.count_nonzero(first.folds == 0) // repeats
    others = (
        Partition.nested(np.roll(first.folds, shift), classes, first.inner_folds, True) for shift in shifts
    )
    return first, *others


def _within_stretches(units: Units, order: Order, options: Options) -> Units:
    """Make the stretches strata, so that labels stay in the one where most of their trials are."""
    segments, usual = units.segments, most_common(order.stretch, units.item)[units.item]
    if (
        order.shares_certainly_change
        and options.spec.permutations
        and np.mean(usual == order.stretch) < _PURE
    ):
        raise InputError(
            "The labels' shares or mean change over the recording, so slow drift could be decoded in their "
            "place. Name the column of its parts in 'permute_within', with 'stimulus: null' if a stimulus is "
            f"in several. {_SORTED}"
        )
    return replace(units, segments=replace(segments, stratum=codes(segments.stratum, usual)))


def _alike(units: Units, order: Order, options: Options, seed: Seed, noun: str) -> Arrangement:
    plain, segments = shuffled(units, options, seed, noun), units.segments
    if order.shares_change:
        plain = plain._replace(null=f"{plain.null}, within stretches of the recording")
    if not order.runs.suspected:
        return plain
    common = same_within(segments.label, units.item, segments.side * options.two_targets)
    rows = codes(segments.subject * (not common), segments.side * options.two_targets)
    labels = np.full((rows.max() + 1, units.items), -1)
    labels[rows, units.item] = order.runs.labels
    links = np.column_stack([rows[order.links[:, 0]], units.item[order.links]])
    assert isinstance(plain.scheme.null, Shuffles)
    null = AlikeShuffles.of(plain.scheme.null, links, labels, np.ascontiguousarray(order.runs.profiles))
    if null is None:
        return plain
    how = f"{plain.null}, such that neighbouring trials stayed as alike as under the true labels"
    return Arrangement(units, replace(plain.scheme, null=null), how)
