"""Designs that train on some subjects and test on another. Their features are the subjects' rows, stacked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from megdask.design.arranging import Labelled
from megdask.design.codes import by_appearance, same_within
from megdask.design.design import Design, Samples
from megdask.design.folds import Arrangement, shuffled
from megdask.design.labels import label_table
from megdask.design.nulls import Apart
from megdask.design.options import Options
from megdask.design.samples import check_sample_count
from megdask.design.scheme import TRAIN_ONLY, UNUSED, Partition, Scheme
from megdask.design.segments import Segments
from megdask.design.units import Units, check_whole
from megdask.errors import InputError
from megdask.plan.reuse import content_digest
from megdask.spec.design import CrossValidation


@dataclass(frozen=True)
class HeldOutDesign(Design):
    """`train` has all subjects' samples, so that all designs share it. Those of `held_out` are never used."""

    held_out: int

    def folds(self, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
        train_folds, test_folds = super().folds(partition)
        if partition.folds.max() == 0:  # there are no stimuli to hold out
            train_folds = np.full_like(train_folds, TRAIN_ONLY)
        return np.where(self.train.subjects == self.held_out, UNUSED, train_folds), test_folds

    def labellings(self, which: range | None) -> tuple[np.ndarray, np.ndarray]:
        test = self.scheme.sources(which, self.presence, self.test.items).T
        return self._training_labels(which), np.ascontiguousarray(self.labels[-1][test])

    # They are the same for every held-out subject, and take as long to draw as several windows take to fit.
    @cached(LRUCache(1), key=lambda self, which: self._training_key(which), lock=Lock())
    def _training_labels(self, which: range | None) -> np.ndarray:
        return np.ascontiguousarray(
            self.labels[0][self.scheme.sources(which, self.presence, self.train.items).T]
        )

    def _training_key(self, which: range | None) -> str:
        return content_digest(which, self.scheme.null, self.train.items, self.labels, self.presence)

    def _inner(self, partition: Partition, train: np.ndarray, fold: int) -> np.ndarray:
        """Inner folds hold out stimuli where the outer ones do, and else subjects."""
        if len(partition.folds) > 1:
            return super()._inner(partition, train, fold)
        subjects = by_appearance(self.train.subjects[train])
        if subjects.max() == 0:
            return np.arange(len(train)) * partition.inner_folds // len(train)
        return subjects % partition.inner_folds


@dataclass(frozen=True)
class _StackedScheme(Scheme):
    """Each subject has items of its own, in the units and partitions of the scheme that all share."""

    shared: Scheme

    @property
    def shares_folds(self) -> bool:  # type: ignore[override]
        return self.shared.shares_folds

    def partitions(self, which: range | None) -> Iterator[tuple[int, np.ndarray, Partition]]:
        return self.shared.partitions(which)


def labels_subjects(segments: Segments, options: Options) -> bool:
    """Whether each subject has one label, such as a diagnosis."""
    return options.subjects == "across" and same_within(segments.label, segments.subject, segments.side)


def stacked_scheme(subjects: Sequence[Labelled], options: Options) -> tuple[Scheme, np.ndarray]:
    """The scheme over all subjects' items, in which labels move as for each alone; and each one's first."""
    schemes = [subject.arrangement.scheme for subject in subjects]
    counts = [len(scheme.units) for scheme in schemes]
    starts = np.cumsum([0, *counts[:-1]])
    null, first = Apart(tuple(scheme.null for scheme in schemes), starts), schemes[0]
    if first is schemes[-1]:
        return _StackedScheme(
            np.tile(first.units, len(schemes)), first.classes, first.repeated, null, first
        ), starts
    whole = Partition(np.zeros(1, int), None, options.inner_folds)
    return Scheme(np.zeros(sum(counts), int), np.zeros(1, int), (whole,), null), starts


def stacked_samples(parts: Sequence[Samples], first_items: Sequence[int], whole_subjects: bool) -> Samples:
    """With `whole_subjects`, a subject is one case, and so counts once whatever its number of trials."""
    lengths = [len(part.rows) for part in parts]
    check_sample_count(sum(lengths))
    subjects = np.repeat(np.arange(len(parts), dtype=np.int16), lengths)
    items = np.concatenate([part.items + first for part, first in zip(parts, first_items, strict=True)])
    first_cases = np.cumsum([0, *lengths[:-1]])[subjects]
    cases = subjects if whole_subjects else np.concatenate([part.cases for part in parts]) + first_cases
    return Samples(np.arange(len(items)), items, cases, subjects)


def between_subjects(segments: Segments, options: Options) -> Labelled:
    """Subjects are the units. By default one is left out at a time, and no stimulus is held out."""
    spec = options.spec
    if options.average_groups:
        raise InputError("Each subject has one label, so 'average_groups' has no classes. Remove it.")
    if spec.cv == CrossValidation():
        options = replace(options, spec=spec.model_copy(update={"cv": CrossValidation(leave_one_out=True)}))
    check_whole(segments, segments.subject, "subject", spec, "Choose a column with one value per subject.")
    if not same_within(segments.within, segments.subject):
        raise InputError(
            f"Labels move between subjects, but {spec.permute_within!r} differs within one. Remove "
            "'permute_within', or name a column with one value per subject."
        )
    subject = by_appearance(segments.subject)
    units = Units(segments, subject, subject)
    arranged: Arrangement = shuffled(units, options, (spec.seed,), "subjects")
    return Labelled(units, arranged, label_table(units, options, units.items))
