"""Whether labels follow the order of the recording, so that slow drift could be decoded in their place."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from megdask.design.codes import codes, firsts, members, run_numbers, same_within
from megdask.design.options import Options
from megdask.design.segments import Segments
from megdask.numerics.order import change_points, class_agreement

# A suspicion only chooses a safer null, which a random order may meet by chance at little cost. Certainty
# may lead to a refusal, so a random order must never reach it. Numeric labels keep their folds either way.
_SUSPECT_Z, _SUSPECT_NUMERIC_Z, _CERTAIN_Z = 2.0, 1.5, 4.5
_SUSPECT_CHANGE_P, _CERTAIN_CHANGE_P = 1e-3, 1e-7
_CERTAIN_KAPPA = 0.25  # with many classes or rare ones, z is far from normal
_MOSTLY = 0.8
_TELLING_COLUMNS = 8


@dataclass(frozen=True)
class Runs:
    """How much more alike the labels of neighbouring trials are than by chance.

    `profiles` has a row for each of `labels`, with the z-scored columns that show it most; of classes none.
    """

    suspected: bool
    certain: bool
    labels: np.ndarray
    profiles: np.ndarray


@dataclass(frozen=True)
class Order:
    """`links` has the (link, 2) segments that follow each other, and `stretch` each segment's stretch."""

    links: np.ndarray
    runs: Runs
    stretch: np.ndarray
    shares_change: bool
    shares_certainly_change: bool

    @property
    def suspected(self) -> bool:
        return self.runs.suspected or self.shares_change


def find_order(segments: Segments, options: Options) -> Order:
    """What a column of folds or `permute_within` explains does not count: labels stay within those."""
    recording = recordings(segments, options)
    turns = _turns(segments, recording)
    strata = codes(recording, segments.fold_value, segments.within)
    if not is_contiguous(strata[turns]):
        strata = recording
    stretch, p_values = _stretches(segments, turns, strata)
    links = np.column_stack([turns[:-1], turns[1:]])
    links = links[recording[links[:, 0]] == recording[links[:, 1]]]
    runs = _runs(segments, turns, recording, codes(strata, stretch))
    return Order(links, runs, stretch, bool(p_values), min(p_values, default=1) < _CERTAIN_CHANGE_P)


def runs_are_explained(segments: Segments, options: Options) -> bool:
    """Whether labels come in runs only because of the column of the folds or of `permute_within`."""
    if not (options.spec.cv.column or options.spec.permute_within):
        return False
    recording = recordings(segments, options)
    return _runs(segments, _turns(segments, recording), recording, recording).suspected


def recordings(segments: Segments, options: Options) -> np.ndarray:
    """Each segment's sequence of labels: its subject's, or with two targets that of its subject and side."""
    return codes(segments.subject, segments.side * options.two_targets)


def is_contiguous(values: np.ndarray) -> bool:
    """Whether most neighbours have the same value."""
    return len(values) < 2 or np.mean(values[1:] == values[:-1]) >= _MOSTLY


def common_places(segments: Segments, order: Order) -> np.ndarray | None:
    """Each segment's place in one sequence of stimuli that all subjects saw, if there is such a one."""
    if not same_within(segments.label, segments.stimulus, segments.side):
        return None
    if same_within(segments.stimulus, segments.trial) and same_within(segments.trial, segments.stimulus):
        return codes(segments.trial)
    stimuli = codes(segments.stimulus)
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(stimuli.max() + 1), ()))
    for earlier, later in np.unique(stimuli[order.links], axis=0).tolist():
        sorter.add(later, earlier)
    try:
        places = np.argsort(list(sorter.static_order()))[stimuli]
    except CycleError:
        return None
    steps = np.diff(places[order.links])  # above 1 where a subject's trial was rejected
    return places if np.mean(steps <= 2) >= _MOSTLY else None


def _turns(segments: Segments, recording: np.ndarray) -> np.ndarray:
    """The segments in recorded order. Repetitions in a row stay together anyway, so they count once."""
    ordered = np.lexsort((segments.trial, recording))
    return ordered[
        firsts(run_numbers(*(key[ordered] for key in (recording, segments.stimulus, segments.label))))
    ]


def _stretches(segments: Segments, turns: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Each segment's stretch within its stratum, and each cut's p-value, corrected for the strata."""
    stretch, p_values, count = np.zeros(len(segments), int), [], strata.max() + 1
    if segments.profiles is not None:
        return stretch, []
    for chosen in members(strata[turns]):
        sequence = turns[chosen]
        for cut, p in change_points(
            segments.label[sequence], not segments.names.classes, _SUSPECT_CHANGE_P / count
        ):
            stretch += (strata == strata[sequence[0]]) & (segments.trial >= segments.trial[sequence[cut]])
            p_values.append(p * count)
    return stretch, p_values


def _runs(segments: Segments, turns: np.ndarray, recording: np.ndarray, groups: np.ndarray) -> Runs:
    """A runs test, or one of the lag-1 correlation, within groups: of each recording, and of all together."""
    groups, stimuli = codes(groups[turns]), codes(segments.stimulus[turns])
    linked = np.flatnonzero(groups[1:] == groups[:-1])
    labels, profiles = _profiles(segments)
    if not len(linked):
        return Runs(False, False, labels, profiles[:, :_TELLING_COLUMNS])
    if segments.names.classes:
        by_chance, variance = (part[linked, None] for part in class_agreement(labels[turns], groups, stimuli))
        excess = (labels[turns][linked] == labels[turns][linked + 1])[:, None] - by_chance
        least = _CERTAIN_KAPPA * (1 - by_chance)
    else:
        values = pd.DataFrame(profiles[labels[turns]])
        centred = (values - values.groupby(groups).transform("mean")).to_numpy()
        excess = centred[linked] * centred[linked + 1]
        profiles = profiles[:, np.argsort(-excess.sum(0))[:_TELLING_COLUMNS]]
        excess = np.column_stack([excess, excess.sum(1)]) if excess.shape[1] > 1 else excess
        variance, least = excess**2, np.zeros((len(linked), 1))
    parts = members(recording[turns][linked])
    # All recordings together are one test, and each alone is one of several.
    tests = [(part, len(parts)) for part in parts] + [(np.arange(len(linked)), 1)] * (len(parts) > 1)
    z, clear = np.zeros(len(tests)), np.zeros(len(tests), bool)
    for test, (part, rivals) in enumerate(tests):
        inflation = _repetition_of_links(stimuli[linked[part]], stimuli[linked[part] + 1])
        scores = excess[part].sum(0) / np.sqrt(np.maximum(variance[part].sum(0), 1) * inflation)
        z[test] = max(_corrected(scores.max(), rivals * len(scores)), _corrected(scores[-1], rivals))
        clear[test] = excess[part].sum(0).max() >= least[part].sum()
    suspect = _SUSPECT_Z if segments.names.classes else _SUSPECT_NUMERIC_Z
    return Runs(bool((z > suspect).any()), bool((clear & (z > _CERTAIN_Z)).any()), labels, profiles)


def _profiles(segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    if segments.names.classes:
        return segments.label, np.empty((0, 0))
    if segments.profiles is None:
        labels, values = pd.factorize(segments.label)
        values = values[:, None]
    else:
        labels, values = segments.label, segments.profiles.astype(float)
    spread = values.std(0)
    return labels, (values - values.mean(0)) / np.where(spread > 0, spread, np.inf)


def _repetition_of_links(earlier: np.ndarray, later: np.ndarray) -> float:
    """The variance that is added where runs or subjects repeat one order of the stimuli (Mantel 1967)."""
    counts, stimuli = np.bincount(codes(earlier, later)), len(np.union1d(earlier, later))
    by_chance = len(earlier) ** 2 / max(stimuli * (stimuli - 1), 1)
    return max(1.0, float(counts @ counts - by_chance) / len(earlier))


def _corrected(z: float, tests: int) -> float:
    """The z that is as surprising alone as this one is among several (Bonferroni)."""
    from scipy.special import log_ndtr, ndtri_exp

    return -float(ndtri_exp(min(log_ndtr(-z) + np.log(tests), np.log(0.5))))
