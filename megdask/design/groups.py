"""`average_groups`: samples that are means of equally many trials of one class, and so exchangeable."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from megdask.design.codes import by_appearance, codes, firsts
from megdask.design.design import Design
from megdask.design.folds import Arrangement, shuffled
from megdask.design.nulls import Null, Rotations
from megdask.design.options import Options
from megdask.design.order import Order
from megdask.design.scheme import Partition, Scheme
from megdask.design.segments import Segments
from megdask.design.units import Units
from megdask.errors import InputError
from megdask.numerics.streams import Seed, Stream, generator


@dataclass(frozen=True)
class RegroupedScheme(Scheme):
    """Each repeat draws new groups, from the trials of one bin: a class within a block or stratum.

    A group's label cannot move once for all repeats, since the next one has other groups. So the trials'
    labels move, by `trial_null`, and each labelling has groups of its own. Only where whole blocks have one
    label is there no `trial_null`: `grouped` then moves those.

    Attributes
    ----------
    rows, trial_items, trial_bins
        Of each trial.
    sample_bins, sample_turns
        Each sample is the n-th group of its bin.
    """

    grouped: Scheme
    trial_null: Null | None
    rows: np.ndarray
    trial_items: np.ndarray
    trial_bins: np.ndarray
    sample_bins: np.ndarray
    sample_turns: np.ndarray
    size: int
    seed: Seed

    @property
    def shares_folds(self) -> bool:  # type: ignore[override]
        return self.trial_null is None and self.grouped.shares_folds

    def sources(self, which: range | None, presence: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.trial_null is None:
            return self.grouped.sources(which, presence, items)
        return np.tile(items, (len(which or [0]), 1))

    def partitions(self, which: range | None) -> Iterator[tuple[int, np.ndarray, Partition]]:
        rng = generator(self.seed, Stream.REGROUPING)
        lots = rng.random((self.repeats, len(self.trial_items)))[:, self.rows]
        if self.trial_null is None or which is None:
            for repeat, lanes, partition in self.grouped.partitions(which):
                yield repeat, lanes, self._drawn(partition, self.trial_bins[self.rows], lots[repeat])
            return
        items = self.trial_items[self.rows]
        presence = np.bincount(items, minlength=len(self.trial_items))
        by_item = self.trial_bins[np.argsort(self.trial_items)]
        for lane, moved in enumerate(self.trial_null.sources(which, presence, items)):
            for repeat, partition in enumerate(self.repeated):
                yield repeat, np.array([lane]), self._drawn(partition, by_item[moved], lots[repeat])

    def _drawn(self, partition: Partition, bins: np.ndarray, lots: np.ndarray) -> Partition:
        order = np.lexsort((lots, bins))
        starts = np.searchsorted(bins[order], self.sample_bins) + self.size * self.sample_turns
        return replace(partition, members=order[starts[:, None] + np.arange(self.size)])


@dataclass(frozen=True)
class RegroupedDesign(Design):
    """The features are single trials, and each partition says which of them a sample averages."""

    scheme: RegroupedScheme

    def feature_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scheme.rows, self.scheme.rows

    def members(self) -> np.ndarray | None:
        return next(self.scheme.partitions(None))[2].members

    def between(self, first: int, second: int) -> Self:
        pair, scheme = super().between(first, second), self.scheme
        bins, turns = scheme.sample_bins[pair.train.rows], scheme.sample_turns[pair.train.rows]
        rows = np.flatnonzero(np.isin(scheme.trial_bins, bins))
        return replace(pair, scheme=replace(scheme, rows=rows, sample_bins=bins, sample_turns=turns))


def in_groups(
    trials: Arrangement, order: Order | None, options: Options, seed: Seed, notes: list[str]
) -> Arrangement:
    """Groups take the place of stimuli. Where labels follow the `order`, they hold neighbouring trials."""
    units, segments, cv = trials.units, trials.units.segments, options.spec.cv
    size, in_blocks = options.average_groups or 1, units.count < len(segments)
    fixed_folds = not cv.leave_one_out and cv.repeats == 1
    fold = trials.scheme.partition.folds[units.unit] * fixed_folds
    stretch = order.stretch if order and order.shares_certainly_change else np.zeros_like(fold)
    bins = codes(segments.label, fold, segments.within, stretch, units.unit * in_blocks)
    lots = segments.trial if order else generator(seed, Stream.TRIAL_GROUPS).random(len(bins))
    turn = (pd.Series(lots).groupby(bins).rank().to_numpy(int) - 1) // size
    kept = np.flatnonzero(turn < np.bincount(bins)[bins] // size)
    _check_kept(segments, kept, options, notes)

    group = codes(bins[kept], turn[kept])
    group = by_appearance(group) if order else group
    grouped = replace(segments.take(kept), stimulus=group, names=replace(segments.names, stimuli=None))
    grouped = replace(grouped, stratum=codes(grouped.stratum, stretch[kept]))
    unit = codes(units.unit[kept]) if in_blocks else group
    rotated = order is not None and fixed_folds
    groups = Units(grouped, unit, group) if rotated else Units.with_items(grouped, unit)
    noun = "blocks of groups" if in_blocks else "groups of trials"
    arranged = shuffled(groups, options, seed, noun, fold[kept] if fixed_folds else None)
    if rotated:
        pieces, strata = groups.of_items(codes(fold[kept], stretch[kept])), groups.of_items(grouped.within)
        scheme = replace(arranged.scheme, null=Rotations(pieces, strata, seed))
        arranged = Arrangement(groups, scheme, "shifted circularly over the groups of trials in each fold")
    if cv.repeats > 1:
        first = kept[firsts(group)]
        arranged = _regrouped(arranged, trials, bins, bins[first], turn[first], size, seed)
    return arranged._replace(revision=arranged.revision or trials.revision)


def _regrouped(
    groups: Arrangement,
    trials: Arrangement,
    bins: np.ndarray,
    sample_bins: np.ndarray,
    sample_turns: np.ndarray,
    size: int,
    seed: Seed,
) -> Arrangement:
    base, units = groups.scheme, trials.units
    moves_trials = units.items == len(units.segments)
    scheme = RegroupedScheme(
        units=base.units,
        classes=base.classes,
        repeated=tuple(partition for _, _, partition in base.partitions(None)),
        null=base.null,
        grouped=base,
        trial_null=trials.scheme.null if moves_trials else None,
        rows=np.arange(len(bins)),
        trial_items=units.item,
        trial_bins=bins,
        sample_bins=sample_bins,
        sample_turns=sample_turns,
        size=size,
        seed=seed,
    )
    null = "permuted between single trials, which were then grouped anew" if moves_trials else groups.null
    revision = "the groups of 'average_groups' are now drawn anew in each repeat"
    return Arrangement(groups.units, scheme, null, revision, ungrouped=units.segments)


def _check_kept(segments: Segments, kept: np.ndarray, options: Options, notes: list[str]) -> None:
    if len(np.unique(segments.label[kept])) < len(np.unique(segments.label)):
        raise InputError(
            f"A class has no {options.average_groups} trials in one fold, block or run to average. Lower "
            "'average_groups' or 'cv.folds'."
        )
    if len(kept) < len(segments):
        notes.append("average_groups left out the trials that fill no whole group.")
