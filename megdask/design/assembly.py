"""From segments to designs: one for each subject, or one for their concatenation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import pandas as pd

from megdask.design.design import Design, Samples
from megdask.design.equalize import absence_tells_class
from megdask.design.folds import draw_scheme, group_trials
from megdask.design.scheme import Scheme
from megdask.design.selection import stimulus_column
from megdask.design.units import INDEPENDENT, codes, decides, find_units, sides_of
from megdask.errors import InputError, counted
from megdask.spec.decode import DecodeSpec
from megdask.study.store import Study

_CASE = ["stimulus", "word"]
_MOST_SAMPLES = 100_000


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


@dataclass(frozen=True)
class Assembly:
    """A design, whose it is, the trials of its samples, and a table of its test samples."""

    name: str
    design: Design
    train: tuple[Pooling, ...]
    test: tuple[Pooling, ...]
    tested: pd.DataFrame


def assemble(segments: pd.DataFrame, spec: DecodeSpec, study: Study, notes: list[str]) -> list[Assembly]:
    """Every design of an analysis, in the order of the subjects."""
    has_stimuli = stimulus_column(spec, study) is not None
    sides = segments["side"].max() + 1
    _check_averaging(segments, spec, has_stimuli)
    assemblies = []
    for shared, seed in _sharing(segments, spec, has_stimuli, notes):
        shared = find_units(shared, spec, notes)
        if spec.average_groups:
            shared = group_trials(shared, spec, seed, notes)
        scheme = draw_scheme(shared, spec, seed)
        owners = (
            [shared]
            if spec.subjects == "concatenate"
            else [own for _, own in shared.groupby("subject", sort=False)]
        )
        common = len(owners) > 1 and _labels_are_common(shared, spec, notes)
        for own in owners:
            labels = _label_table(shared if common else own, spec, sides, len(scheme.units))
            assemblies.append(_assemble(own, scheme, labels, spec))
    return assemblies


def _labels_are_common(segments: pd.DataFrame, spec: DecodeSpec, notes: list[str]) -> bool:
    """Whether a subject takes labels from stimuli that it lacks, so that all have the same labelling.

    That keeps the group test exact. Where absence depends on the class, each must keep its own class sizes.
    """
    if decides(segments, ["item"], "subject") or not decides(segments, ["item", "side"], "label"):
        return False
    sizes = segments.drop_duplicates(["subject", "side", "item"]).groupby(["side", "item"]).size()
    if sizes.min() == segments["subject"].nunique() or not absence_tells_class(segments, spec.regression):
        return True
    if spec.permutations:
        notes.append(
            "Subjects lack more stimuli of some classes than of others, so their permutations agree only in "
            "part. The group test holds for these stimuli only."
        )
    return False


def _label_table(
    segments: pd.DataFrame, spec: DecodeSpec, sides: int, items: int
) -> tuple[np.ndarray, np.ndarray]:
    """A design's `labels` and `kinds`."""
    labels = np.zeros((sides, items), float if spec.regression else np.int16)
    labels[segments["side"], segments["item"]] = segments["label"]
    return labels, sides_of(segments, "item", items)


def _sharing(
    segments: pd.DataFrame, spec: DecodeSpec, has_stimuli: bool, notes: list[str]
) -> Iterator[tuple[pd.DataFrame, tuple[int, ...]]]:
    """The segments that share folds and permutations, with their seed."""
    personal = [
        name
        for key, name in (("fold_value", spec.cv.column), ("within", spec.permute_within))
        if name
        and not decides(segments, ["stimulus"], key)
        and decides(segments, ["subject", "stimulus"], key)
    ]
    if spec.subjects == "concatenate" or (has_stimuli and not personal and not spec.average_groups):
        yield segments, (spec.seed,)
        return
    if has_stimuli and personal:
        notes.append(
            f"Subjects saw a stimulus in different values of {personal[0]!r}, so each has its own "
            "permutations. The group test holds for these stimuli only."
        )
    for subject, own in segments.groupby("subject", sort=False):
        yield own, (spec.seed, crc32(str(subject).encode()))


def _check_averaging(segments: pd.DataFrame, spec: DecodeSpec, has_stimuli: bool) -> None:
    if spec.instances and not has_stimuli:
        raise InputError(
            "'instances' averages a stimulus's trials, but no column names the stimuli. Name one in "
            "'stimulus', or use 'average_groups'."
        )
    if spec.average_groups and has_stimuli and segments["stimulus"].duplicated().any():
        raise InputError(f"Stimuli repeat, so use 'instances' in place of 'average_groups'. {INDEPENDENT}.")
    owner = [] if spec.subjects == "concatenate" else ["subject"]
    if (spec.instances or spec.average_test) and not decides(segments, [*owner, "side", *_CASE], "label"):
        raise InputError(
            "The label differs between trials of one stimulus, which therefore cannot be averaged. Decode "
            "single trials of separate subjects, without 'instances' and 'average_test'."
        )
    if spec.instances:
        for _, side in segments.groupby("side"):
            _check_repetitions(
                side, spec.instances, every=spec.subjects == "concatenate", subjects=segments["subject"]
            )


def _check_repetitions(segments: pd.DataFrame, instances: int, every: bool, subjects: pd.Series) -> None:
    counts = segments.groupby([*_CASE, "subject"]).size()
    if every:
        counts = counts.unstack(fill_value=0).reindex(columns=subjects.unique(), fill_value=0).stack()
    if counts.min() < instances:
        stimulus, _, subject = counts.idxmin()
        raise InputError(
            f"Subject {subject!r} has {counted(counts.min(), 'trial')} of stimulus {stimulus!r}, too few for "
            f"'instances: {instances}'. Lower 'instances', or leave the stimulus or the subject out with "
            "'where'."
        )


def _assemble(
    segments: pd.DataFrame, scheme: Scheme, labels: tuple[np.ndarray, np.ndarray], spec: DecodeSpec
) -> Assembly:
    samples, poolings = [], []
    for side in range(segments["side"].max() + 1):
        own = _with_rows(segments[segments["side"] == side], spec)
        parts = [part for _, part in own.groupby("subject", sort=False)]
        poolings.append(tuple(_pooling(part, side) for part in parts))
        samples.append(_samples(own))
    test, test_poolings = samples[-1], poolings[-1]
    average_test = spec.instances is not None if spec.average_test is None else spec.average_test
    if average_test and own["case"].max() < own["row"].max():
        test_poolings = tuple(
            replace(pooling, averages=_averages(part))
            for pooling, part in zip(test_poolings, parts, strict=True)
        )
        own = own.assign(row=own["case"])
        test = _samples(own)
    tested = own.drop_duplicates("row").sort_values("row")
    if own.duplicated("row").any():
        tested["trial"] = -1
    name = "the concatenation" if spec.subjects == "concatenate" else f"subject {own['subject'].iloc[0]!r}"
    return Assembly(name, Design(scheme, samples[0], test, *labels), poolings[0], test_poolings, tested)


def _pooling(segments: pd.DataFrame, side: int) -> Pooling:
    trials, origins, rows = (segments[name].to_numpy() for name in ("trial", "origin", "row"))
    return Pooling(segments["subject"].iloc[0], side, trials, origins, rows)


def _with_rows(segments: pd.DataFrame, spec: DecodeSpec) -> pd.DataFrame:
    """Add `case`, and `row`: the sample that a segment is averaged into."""
    segments = segments.assign(case=codes(segments, _CASE))
    if spec.instances:
        rows = (
            segments["case"] * spec.instances
            + segments.groupby(["subject", "case"]).cumcount() % spec.instances
        )
    else:
        rows = segments["case"] if spec.average_groups else np.arange(len(segments))
    if rows.max() >= _MOST_SAMPLES:
        raise InputError(
            f"A model would have over {_MOST_SAMPLES} samples. Use 'instances' or 'average_groups'."
        )
    return segments.assign(row=rows)


def _samples(segments: pd.DataFrame) -> Samples:
    firsts = np.unique(segments["row"], return_index=True)[1]
    return Samples(*(segments[name].to_numpy()[firsts] for name in ("row", "item", "case")))


def _averages(segments: pd.DataFrame) -> np.ndarray:
    """(case, row) weights that give the mean over a case's trials."""
    counts = np.zeros((segments["case"].max() + 1, segments["row"].max() + 1), np.float32)
    np.add.at(counts, (segments["case"].to_numpy(), segments["row"].to_numpy()), 1)
    return counts / counts.sum(1, keepdims=True)
