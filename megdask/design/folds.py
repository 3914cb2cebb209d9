"""Folds over units, and the shuffles that keep a permutation test exact under them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.design.codes import by_appearance, codes, firsts, most_common, same_within, sorted_names
from megdask.design.nulls import Shuffles
from megdask.design.options import Options
from megdask.design.scheme import TRAIN_ONLY, Partition, RedrawnScheme, Scheme
from megdask.design.segments import Segments
from megdask.design.units import BOTH_SIDES, INDEPENDENT, TEST_SIDE, Units, presence
from megdask.errors import InputError
from megdask.numerics.resampling import dealt_folds, random_folds, stratified_folds
from megdask.numerics.streams import Seed, Stream, generator

FOLDS = 5
_FEWEST_BUNDLES, _MOST_BUNDLES = 4, 10  # per fold; with fewer, the repeats would be too much alike


class Arrangement(NamedTuple):
    """A scheme, the units that it is over, and in words what its null does with the labels.

    `revision` is a clause that says how it differs from the scheme that format 1 gave such a design.
    `ungrouped` has the single trials, where groups of them are drawn anew in each repeat.
    """

    units: Units
    scheme: Scheme
    null: str
    revision: str = ""
    ungrouped: Segments | None = None
    in_runs: bool = False
    """Whether alike labels certainly follow each other in the recording."""


class Folds(NamedTuple):
    """A partition, the units' classes that stratify it, and whether labels may move between its folds."""

    partition: Partition
    classes: np.ndarray
    free: bool


def draw_folds(units: Units, options: Options, given: np.ndarray | None = None) -> Folds:
    """By the keys of `cv`, unless each segment's fold is `given`."""
    segments, cv = units.segments, options.spec.cv
    sides = presence(units.unit, segments.side, units.count)
    classes = codes(*(_usual_labels(units, side) for side in (0, len(options.sides) - 1)), sides)
    if fits_once(units, options):
        folds, free = np.where(sides == TEST_SIDE, 0, TRAIN_ONLY), True
    elif cv.leave_one_out:
        folds, free = np.arange(units.count), True
    elif cv.column or given is not None:
        values = units.of_units(segments.names.fold_values[segments.fold_value] if given is None else given)
        folds = pd.Index(sorted_names(values)).get_indexer(values)
        free = folds.max() + 1 == units.count
    else:
        folds, free = stratified_folds(classes, fold_count(units, options)), False
    return Folds(Partition.nested(folds, classes, options.inner_folds, unions=not free), classes, free)


def fits_once(units: Units, options: Options) -> bool:
    """Whether the sides of a cross-decoding share no unit, so that none need be held out."""
    return bool(options.test) and BOTH_SIDES not in presence(units.unit, units.segments.side, units.count)


def fold_count(units: Units, options: Options) -> int:
    asked = options.spec.cv.folds
    if asked and asked > units.count:
        raise InputError(f"There are {units.count} stimuli or blocks for {asked} folds. Lower 'cv.folds'.")
    if asked or not options.target.has_classes:
        return asked or min(FOLDS, units.count)
    return int(np.clip(units.fewest_in_a_class(), 2, FOLDS))


def _usual_labels(units: Units, side: int) -> np.ndarray:
    """Each unit's most common class on a side, whatever moves within it, numbered by first appearance."""
    segments, usual = units.segments, np.full(units.count, -1)
    votes = firsts(codes(units.item, segments.side, segments.subject))
    votes = votes[segments.side[votes] == side]
    if segments.names.classes and len(votes):
        usual[np.unique(units.unit[votes])] = most_common(segments.label[votes], units.unit[votes])
    return by_appearance(usual)


def shuffled(
    units: Units, options: Options, seed: Seed, noun: str, given: np.ndarray | None = None
) -> Arrangement:
    """Folds, and labels that are shuffled between units, which `noun` names, or within them."""
    segments = units.segments
    _check_within(units, options)
    folds, item_units = draw_folds(units, options, given), units.of_items(units.unit)
    sentences = options.target.words and same_within(units.item, segments.stimulus, segments.word)
    units_stay = units.items > units.count and not sentences
    free_pools = np.arange(units.count) if units_stay else _unit_strata(units)

    def null(pools: np.ndarray) -> Shuffles:
        return Shuffles(item_units, codes(pools, free_pools), _item_pools(units), seed)

    how = f"permuted {'within' if units_stay else 'between'} {noun}"
    everywhere, repeats = np.zeros(units.count, int), options.spec.cv.repeats
    if repeats == 1 or TRAIN_ONLY in folds.partition.folds:
        inner = everywhere if folds.partition.inner is None else folds.partition.inner
        pools = codes(everywhere if folds.free else folds.partition.folds, inner)
        scheme = Scheme(item_units, folds.classes, (folds.partition,), null(pools))
        return Arrangement(units, scheme, how if folds.free or units_stay else f"{how} of one fold")
    rng = generator(seed, Stream.SHARED_FOLDS)
    if units_stay or not folds.classes.any():
        bundles, strata, pools = np.arange(units.count), folds.classes, everywhere
    elif not free_pools.any() and (count := _bundle_count(folds)):
        bundles = pools = random_folds(folds.classes, count, rng)
        strata, how = (
            np.zeros(count, int),
            f"{how} of one of the {count} stratified bundles that made up the folds",
        )
    else:
        redrawn = RedrawnScheme(
            item_units, folds.classes, (folds.partition,) * repeats, null(everywhere), seed
        )
        return Arrangement(units, redrawn, f"{how}, and folds were drawn anew for each permutation")
    partitions = tuple(_of_bundles(bundles, strata, folds.partition, rng) for _ in range(repeats))
    scheme = Scheme(item_units, folds.classes, partitions, null(pools))
    return Arrangement(units, scheme, how, "all permutations now share the folds of 'cv.repeats'")


def _bundle_count(folds: Folds) -> int:
    """Folds that are unions of stratified bundles stay stratified while labels move within bundles."""
    count, smallest = folds.partition.folds.max() + 1, np.bincount(folds.classes).min()
    return int(min(smallest, _MOST_BUNDLES * count)) if smallest >= _FEWEST_BUNDLES * count else 0


def _of_bundles(
    bundles: np.ndarray, strata: np.ndarray, like: Partition, rng: np.random.Generator
) -> Partition:
    count = like.folds.max() + 1
    folds = random_folds(strata, count, rng)
    inner = None if like.inner is None else dealt_folds(strata, folds, like.inner_folds)[bundles]
    return Partition(folds[bundles], inner, like.inner_folds)


def _unit_strata(units: Units) -> np.ndarray:
    """Units swap labels only if they are alike in all but those."""
    segments = units.segments
    sides = presence(units.unit, segments.side, units.count)
    sizes = np.bincount(units.of_items(units.unit))
    return codes(units.of_units(segments.within), sides, sizes, most_common(segments.stratum, units.unit))


def _item_pools(units: Units) -> np.ndarray:
    segments = units.segments
    owner = segments.subject * same_within(segments.subject, units.item)
    keys = (units.of_items(key) for key in (units.unit, segments.within, owner))
    return codes(
        *keys, presence(units.item, segments.side, units.items), most_common(segments.stratum, units.item)
    )


def _check_within(units: Units, options: Options) -> None:
    if not same_within(units.segments.within, units.item):
        raise InputError(
            f"A stimulus or block has trials in several values of {options.spec.permute_within!r}, so its "
            f"label cannot move within one. Remove 'permute_within'. {INDEPENDENT}."
        )
