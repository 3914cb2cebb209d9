"""How segments become samples."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.design.codes import codes, firsts, members, same_within
from megdask.design.design import Samples
from megdask.design.options import Options
from megdask.design.segments import Segments
from megdask.design.units import INDEPENDENT, Units
from megdask.errors import InputError, counted

MOST_SAMPLES = 1_000_000
_MOST_AVERAGES = 1_000_000  # entries of a matrix that averages rows; beyond it, trials are read once more


@dataclass(frozen=True)
class Pooling:
    """How one subject's trials on one side become rows. `trials`, `origins` and `rows` run in step.

    `averages` has (sample, row) weights where a sample is the mean of several rows.
    """

    subject: str
    side: int
    trials: np.ndarray
    origins: np.ndarray
    rows: np.ndarray
    averages: np.ndarray | None = None


class Sampled(NamedTuple):
    """Samples, the trials that they pool, and each one's first segment, whose trial is -1 in a mean."""

    samples: Samples
    poolings: tuple[Pooling, ...]
    described: Segments


def training_samples(units: Units, options: Options) -> Sampled:
    """Of segments on one side. Those of several subjects are matched by case and instance."""
    return _sampled(units, _rows(units.segments, options))


def testing_samples(units: Units, options: Options, training: Sampled | None) -> Sampled:
    """`training` has the samples of the same segments, where both sides have them."""
    cases, rows = units.segments.cases(), _rows(units.segments, options)
    if not options.spec.tests_on_means or cases.max() == rows.max():
        return training or _sampled(units, rows)
    means = _sampled(units, cases)
    if (cases.max() + 1) * (rows.max() + 1) > _MOST_AVERAGES:
        return means
    poolings = [
        replace(
            pooling_of(units.segments.take(chosen), rows[chosen]), averages=_averages(cases, rows, chosen)
        )
        for chosen in members(units.segments.subject)
    ]
    return means._replace(poolings=tuple(poolings))


def pooling_of(segments: Segments, rows: np.ndarray) -> Pooling:
    return Pooling(segments.subject_name(), int(segments.side[0]), segments.trial, segments.origin, rows)


def _rows(segments: Segments, options: Options) -> np.ndarray:
    """The sample that each segment is averaged into."""
    if instances := options.spec.instances:
        cases = segments.cases()
        return (
            cases * instances
            + pd.Series(cases).groupby([segments.subject, cases]).cumcount().to_numpy() % instances
        )
    return segments.cases() if options.average_groups else np.arange(len(segments))


def _sampled(units: Units, rows: np.ndarray) -> Sampled:
    segments, first = units.segments, firsts(rows)
    check_sample_count(len(first))
    samples = Samples(rows[first], units.item[first], segments.cases()[first], np.zeros(len(first), np.int16))
    poolings = tuple(pooling_of(segments.take(chosen), rows[chosen]) for chosen in members(segments.subject))
    described = segments.take(first)
    if len(first) < len(rows):
        described = replace(described, trial=np.full(len(first), -1))
    return Sampled(samples, poolings, described)


def _averages(cases: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(case, row) weights that give the mean over a case's chosen trials."""
    counts = np.zeros((cases.max() + 1, rows.max() + 1), np.float32)
    np.add.at(counts, (cases[chosen], rows[chosen]), 1)
    return counts / counts.sum(1, keepdims=True)


def check_sample_count(count: int) -> None:
    if count > MOST_SAMPLES:
        raise InputError(
            f"A model would have {count:,} samples; the limit is {MOST_SAMPLES:,}. Use 'instances' or "
            "'average_groups'."
        )


def check_averaging(segments: Segments, options: Options) -> None:
    spec, has_stimuli = options.spec, segments.names.stimuli is not None
    if spec.instances and not has_stimuli:
        raise InputError(
            "'instances' averages a stimulus's trials, but no column names the stimuli. Name one in "
            "'stimulus', or use 'average_groups'."
        )
    if options.average_groups and has_stimuli and (segments.repeats_stimuli or segments.shares_stimuli):
        raise InputError(f"Stimuli repeat, so use 'instances' in place of 'average_groups'. {INDEPENDENT}.")
    owner = segments.subject * (options.subjects != "concatenate")
    if (spec.instances or spec.average_test) and not same_within(
        segments.label, owner, segments.side, segments.stimulus, segments.word
    ):
        raise InputError(
            "The label differs between trials of one stimulus, which therefore cannot be averaged. Decode "
            "single trials of separate subjects, without 'instances' and 'average_test'."
        )
    if spec.instances:
        for chosen in members(segments.side):
            _check_repetitions(segments.take(chosen), spec.instances, options.subjects == "concatenate")


def _check_repetitions(segments: Segments, instances: int, in_every_subject: bool) -> None:
    cases, subjects = segments.cases(), codes(segments.subject)
    counts = np.zeros((cases.max() + 1, subjects.max() + 1), int)
    np.add.at(counts, (cases, subjects), 1)
    if not in_every_subject:
        counts[counts == 0] = instances
    if counts.min() < instances:
        case, subject = np.unravel_index(counts.argmin(), counts.shape)
        stimulus = str(segments.stimulus_names()[firsts(cases)[case]])
        raise InputError(
            f"Subject {segments.subject_name(firsts(subjects)[subject])!r} has "
            f"{counted(counts.min(), 'trial')} of stimulus {stimulus!r}, too few for 'instances: "
            f"{instances}'. Lower 'instances', or leave the stimulus or the subject out with 'where'."
        )
