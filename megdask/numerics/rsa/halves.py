"""The RDMs of every half of the repetitions, from one set of products between the stimuli's trials."""

import itertools
import math

import numpy as np

from megdask.numerics.cache_lines import prefetch_row
from megdask.numerics.jit import inline, kernel
from megdask.numerics.rsa.distances import subset_rdms
from megdask.numerics.rsa.products import padded_rows, term_products, term_weights, tile_places
from megdask.numerics.slices import in_steps

_GRAM_REPETITIONS, _GRAM_TRIALS = 24, 8192
_GRAM_DISTANCES = 2**24  # of all halves together
_AVERAGED_DISTANCES = 2**21  # of the halves that are averaged at once
_AVERAGED_HALVES = 16
_AHEAD = 4  # pairs: the totals of many windows do not stay in the cache


def suits_gram(stimuli: int, repetitions: int, splits: int) -> bool:
    """With more repetitions, averaging each half is quicker; with more stimuli, it needs less memory."""
    few_trials = repetitions <= _GRAM_REPETITIONS and stimuli * repetitions <= _GRAM_TRIALS
    return few_trials and 2 * splits * math.comb(stimuli, 2) <= _GRAM_DISTANCES


def split_batches(stimuli: int, repetitions: int, splits: int) -> list[slice]:
    """The splits whose RDMs are in memory together. One Gram matrix serves all of them."""
    step = splits if suits_gram(stimuli, repetitions, splits) else 1 + _AVERAGED_DISTANCES // stimuli**2
    return in_steps(splits, step)


def draw_splits(most: int, fewest: int, need: int, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Splits of `most` repetitions, as (split, repetition) with True for the first half.

    A stimulus that has only the first `fewest` repetitions keeps `need` of them in each half. Of more than
    `limit` splits, that many are drawn without replacement.
    """
    if math.comb(most, most // 2) <= 50 * limit:
        chosen = np.array(list(itertools.combinations(range(most), most // 2)))
        splits = np.zeros((len(chosen), most), bool)
        np.put_along_axis(splits, chosen, True, axis=1)
    else:
        splits = rng.permuted(np.tile(np.arange(most) < most // 2, (10 * limit + 50, 1)), axis=1)
    if most % 2 == 0:  # a split and its mirror image are the same
        splits = splits == splits[:, :1]
    kept = splits[:, :fewest].sum(1)
    splits = np.unique(splits[(kept >= need) & (fewest - kept >= need)], axis=0)
    return rng.permutation(splits)[:limit]


class Halves:
    """Adds up one subject's half-data RDMs.

    `slots` (stimulus, repetition) holds each trial's row, and -1 after a stimulus's last. The halves are the
    first halves of a `batch` of the `splits`, then its second halves.
    """

    def __init__(
        self, slots: np.ndarray, splits: np.ndarray, distance: str, batch: slice = slice(None)
    ) -> None:
        self.slots, self.distance = slots, distance
        # float32 can swap two ranks, which moves a ceiling by about 4 / (pairs^2 splits). It serves where
        # that is under 1e-6, but not for crossnobis, which is not centred.
        exact = distance == "crossnobis" or math.comb(len(slots), 2) ** 2 * len(splits) < 4e6
        self.dtype = np.float64 if exact else np.float32
        self.halves: np.ndarray = np.concatenate([splits[batch], ~splits[batch]]).T.astype(
            self.dtype, order="C"
        )
        self.counts: np.ndarray = (slots >= 0) @ self.halves
        self.from_gram = suits_gram(len(slots), slots.shape[1], len(splits))
        if self.from_gram:
            self.weights = term_weights(self.halves, same_repetition=distance != "crossnobis")
            self.places, self.shares = tile_places(len(slots)), 1 / self.counts

    def add_rdms(self, trials: np.ndarray, total: np.ndarray) -> None:
        """Add the RDMs of `trials` (trial, feature) to `total` (pair, half)."""
        (self._add_from_gram if self.from_gram else self._add_from_means)(trials, total)

    def _add_from_means(self, trials: np.ndarray, total: np.ndarray) -> None:
        members = (self.slots >= 0)[:, None] & (self.halves.T > 0)
        step = min(1 + _AVERAGED_DISTANCES // len(self.slots) ** 2, _AVERAGED_HALVES)
        for some in in_steps(total.shape[1], step):
            (rdms,) = subset_rdms(trials[None], self.slots, members[:, some].copy(), self.distance)
            total[:, some] += rdms.T

    def _add_from_gram(self, trials: np.ndarray, total: np.ndarray) -> None:
        (stimuli, repetitions), features = self.slots.shape, trials.shape[1]
        rows = padded_rows(repetitions, stimuli, features, np.dtype(self.dtype))
        demean, centre = self.distance == "correlation", self.distance != "crossnobis"
        along, offset = _arrange(trials, self.slots, demean, centre, rows)
        sums = term_products(rows, self.places).T @ self.weights
        within, between = sums[:stimuli], sums[stimuli:]
        if self.distance == "crossnobis":
            _add_crossnobis(within, between, self.counts, features, total)
            return
        squares = within * self.shares * self.shares
        if self.distance == "euclidean":
            _add_euclidean(squares, between, self.shares, total)
        else:
            _add_cosine(squares, between, self.shares, along @ self.halves * self.shares, offset, total)


@kernel
def _arrange(
    trials: np.ndarray, slots: np.ndarray, demean: bool, centre: bool, rows: np.ndarray
) -> tuple[np.ndarray, float]:
    """Copy the trials to their rows, less an origin among them: float32 then keeps their differences.

    Gives the origin's product with each (stimulus, repetition), and with itself.
    """
    origin, share = np.zeros(trials.shape[1], rows.dtype), np.float32(1 / len(slots))
    for first in slots[: len(slots) if centre else 0, 0]:
        level = _level(trials[first], demean)
        for feature in range(len(origin)):
            origin[feature] += share * (trials[first, feature] - level)
    along = np.zeros(slots.shape, rows.dtype)
    for (stimulus, repetition), trial in np.ndenumerate(slots):
        row = rows[repetition, stimulus]
        if trial < 0:
            row[:] = 0
            continue
        level = _level(trials[trial], demean)
        for feature in range(len(origin)):
            row[feature] = np.float64(trials[trial, feature]) - origin[feature] - level
        along[stimulus, repetition] = _dot(origin, row)
    return along, float(_dot(origin, origin))


@inline
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    total = one.dtype.type(0)
    for feature in range(len(one)):
        total += one[feature] * other[feature]
    return total


@kernel
def _level(trial: np.ndarray, demean: bool) -> np.float32:
    total = np.float32(0)
    for feature in range(len(trial) if demean else 0):
        total += trial[feature]
    return total / np.float32(len(trial))


@kernel
def _add_euclidean(squares: np.ndarray, between: np.ndarray, share: np.ndarray, total: np.ndarray) -> None:
    pair = 0
    for a in range(len(squares)):
        for b in range(a + 1, len(squares)):
            prefetch_row(total, pair + _AHEAD)
            for h in range(total.shape[1]):
                product = between[pair, h] * share[a, h] * share[b, h]
                total[pair, h] += np.sqrt(
                    max(squares[a, h] + squares[b, h] - product - product, np.float32(0))
                )
            pair += 1


@kernel
def _add_cosine(
    squares: np.ndarray,
    between: np.ndarray,
    share: np.ndarray,
    along: np.ndarray,
    offset: float,
    total: np.ndarray,
) -> None:
    """1 - cos = (|a - b|^2 - (|a| - |b|)^2) / (2 |a| |b|), in which nothing large cancels.

    The products are of deviations from an origin; `along` is with the origin, and `offset` its square.
    """
    excess, inverse, pair = np.empty_like(squares), np.empty_like(squares), 0
    for a in range(len(squares)):
        for h in range(total.shape[1]):
            length = np.sqrt(max(offset + 2.0 * along[a, h] + squares[a, h], 0.0))
            excess[a, h], inverse[a, h] = length - np.sqrt(offset), 1 / length if length else 0.0
    for a in range(len(squares)):
        for b in range(a + 1, len(squares)):
            prefetch_row(total, pair + _AHEAD)
            for h in range(total.shape[1]):
                gap = excess[a, h] - excess[b, h]
                lengths = np.float32(0.5) * (squares[a, h] + squares[b, h] - gap * gap)
                product = between[pair, h] * share[a, h] * share[b, h]
                total[pair, h] += (lengths - product) * inverse[a, h] * inverse[b, h]
            pair += 1


@kernel
def _add_crossnobis(
    within: np.ndarray, between: np.ndarray, counts: np.ndarray, features: int, total: np.ndarray
) -> None:
    squares, pair = within / (counts * (counts - 1)), 0
    for a in range(len(within)):
        for b in range(a + 1, len(within)):
            prefetch_row(total, pair + _AHEAD)
            for h in range(total.shape[1]):
                terms = counts[a, h] * counts[b, h] - min(counts[a, h], counts[b, h])
                total[pair, h] += (squares[a, h] + squares[b, h] - 2 * between[pair, h] / terms) / features
            pair += 1
