"""What stays together. A unit is never split by a fold; an item carries one label through a permutation.

A unit is a stimulus, an independent trial, or a block of them. It is one item, unless its labels differ.
"""

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.numerics.resampling import in_long_runs
from megdask.spec.decode import DecodeSpec

INDEPENDENT = "If trials are independent of each other, set 'stimulus: null'"
_SORTED = "If the trials were merely sorted by class, and not recorded so, set 'blocks: null'."


def codes(segments: pd.DataFrame, columns: list[str], sort: bool = True) -> np.ndarray:
    """One number for each combination of the columns' values."""
    combined = np.zeros(len(segments), np.int64)
    for name in columns:
        values, distinct = pd.factorize(segments[name], sort=sort)
        combined = pd.factorize(combined * len(distinct) + values, sort=sort)[0]
    return combined


def decides(segments: pd.DataFrame, columns: list[str], other: str) -> bool:
    """Whether rows that agree in the columns agree in the other one."""
    return codes(segments, columns).max() == codes(segments, [*columns, other]).max()


def sides_of(segments: pd.DataFrame, key: str, count: int) -> np.ndarray:
    """For each unit or item: 1 if it is on the training side, 2 on the test side, 3 on both."""
    sides = np.zeros(count, int)
    np.bitwise_or.at(sides, segments[key].to_numpy(), 1 << segments["side"].to_numpy())
    return sides


def find_units(segments: pd.DataFrame, spec: DecodeSpec, notes: list[str]) -> pd.DataFrame:
    """Add the columns `unit` and `item`. Units are numbered in the order in which folds take them."""
    _check_whole(segments, "stimulus", spec, f"Choose other folds. {INDEPENDENT}.")
    stimuli = codes(segments, ["stimulus"])
    blocks = _runs(segments, spec) if spec.blocks == "auto" else _named_blocks(segments, spec)
    recorded_order = blocks is not None or decides(segments, ["stimulus"], "trial")
    units = stimuli if blocks is None else _joined(stimuli, blocks)
    if (
        blocks is not None
        and spec.blocks == "auto"
        and not _enough_runs(segments.assign(unit=units), spec, notes)
    ):
        units = stimuli
    if spec.cv.column and decides(segments, ["fold_value", "subject", "side"], "label"):
        units = _joined(units, codes(segments, ["fold_value"]))  # a fold of one class moves as a whole
    _check_whole(segments.assign(block=units), "block", spec, "Choose other folds, or set 'blocks: null'.")
    if recorded_order:
        units = pd.factorize(units)[0]
    else:
        units = np.random.default_rng([spec.seed, 2]).permutation(units.max() + 1)[units]
    return with_items(segments.assign(unit=units))


def with_items(segments: pd.DataFrame) -> pd.DataFrame:
    """Add the column `item`: the largest part of a unit that has one label for each subject and side."""
    for item in (["unit"], ["unit", "stimulus", "word"], ["unit", "subject", "trial", "word"]):
        if decides(segments, [*item, "subject", "side"], "label"):
            break
    return segments.assign(item=codes(segments, item))


def _check_whole(segments: pd.DataFrame, what: str, spec: DecodeSpec, fix: str) -> None:
    if spec.cv.column and not decides(segments, [what], "fold_value"):
        raise InputError(f"Folds from {spec.cv.column!r} would put a {what} on both sides of a split. {fix}")


def _named_blocks(segments: pd.DataFrame, spec: DecodeSpec) -> np.ndarray | None:
    return None if spec.blocks is None else codes(segments, ["subject", "block"])


def _runs(segments: pd.DataFrame, spec: DecodeSpec) -> np.ndarray | None:
    """Each segment's run of equal labels, in the recordings whose labels come in long runs; elsewhere -1."""
    if spec.words:
        return None
    two_targets = spec.test is not None and spec.test.target not in (None, spec.target)
    runs, count = np.full(len(segments), -1), 0
    for rows in segments.groupby(["subject", "side"] if two_targets else "subject").indices.values():
        rows = rows[np.argsort(segments["trial"].to_numpy()[rows], kind="stable")]
        new = {
            name: _changes(segments[name].to_numpy()[rows])
            for name in ("stimulus", "label", "fold_value", "within")
        }
        # Repetitions in a row stay together anyway, so they count once.
        if in_long_runs(segments["label"].to_numpy()[rows][new["stimulus"] | new["label"]]):
            runs[rows] = count + np.cumsum(new["label"] | new["fold_value"] | new["within"])
            count = runs.max() + 1
    return runs if count else None


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])


def _joined(stimuli: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Stimuli that share a block become one unit."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    inside = blocks >= 0
    ends = stimuli[inside], stimuli.max() + 1 + blocks[inside]
    links = coo_array((np.ones(inside.sum()), ends), shape=(ends[1].max() + 1,) * 2)
    return connected_components(links, directed=False)[1][stimuli]


def _enough_runs(segments: pd.DataFrame, spec: DecodeSpec, notes: list[str]) -> bool:
    training = segments[segments["side"] == 0]
    if spec.regression:
        fewest = training["unit"].nunique() // 2
    else:
        fewest = training.groupby("label")["unit"].nunique().min()
    cause = f"Subject {segments['subject'].iloc[0]!r} has its labels in long runs, which share any slow drift"
    if (fewest < 3 and spec.permutations) or (fewest < 2 and spec.cv.repeats > 1):
        raise InputError(
            f"{cause}, and a class has only {fewest} that share no stimulus: too few to permute or to "
            f"repeat. Remove 'permutations' and 'cv.repeats'. {_SORTED}"
        )
    notes.append(
        "Labels come in long runs, so whole runs are split and permuted."
        if fewest >= 2
        else "Labels come in too few runs to hold one out. Folds are contiguous, and drift alone can raise "
        "the score."
    )
    return fewest >= 2
