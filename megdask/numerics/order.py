"""Evidence that labels follow the order of a recording, and permutations that keep as much of it."""

import numpy as np

from megdask.numerics.jit import kernel

_EDGE, _SHORTEST = 0.1, 4  # a stretch has at least this share of a sequence, and this many entries
_FURTHER_CUT_P = 0.05  # a mean that changes at all mostly does so gradually, which one cut would leave


def class_agreement(
    labels: np.ndarray, groups: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per entry: the chance that another item of its group has its neighbour's class, and the variance.

    Summed over neighbours, these are the moments of the runs test.
    """
    sizes = np.bincount(groups)[groups].astype(float)
    in_class, in_item = _count_alike(groups, labels), _count_alike(groups, items)
    in_both = _count_alike(groups, items * (labels.max() + 1) + labels)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values)[groups] / sizes

    squares, cubes = mean(in_class / sizes), mean((in_class / sizes) ** 2)
    return mean(in_class - in_both) / np.maximum(mean(sizes - in_item), 1), squares + squares**2 - 2 * cubes


def _count_alike(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    _, pairs, counts = np.unique(
        groups * (values.max() + 1) + values, return_inverse=True, return_counts=True
    )
    return counts[pairs]


def change_points(values: np.ndarray, numeric: bool, level: float) -> list[tuple[int, float]]:
    """Where class shares or the mean change, by binary segmentation, with the p-value of each cut alone.

    Runs and autocorrelation make such changes by chance, so each statistic is divided by the variance that
    they add, (1 + r) / (1 - r).
    """
    from scipy.special import chdtrc

    edge = max(_SHORTEST, int(_EDGE * len(values)))
    if len(values) < 4 * _SHORTEST or np.ptp(values) == 0:
        return []
    statistics = _mean_contrasts(values) if numeric else _share_contrasts(values)
    cut = edge + int(statistics[edge - 1 : len(values) - edge].argmax())
    correlation = _lag_correlation(values[:cut], values[cut:], numeric)
    freedom = 1 if numeric else len(np.unique(values)) - 1
    p = chdtrc(freedom, max(statistics[cut - 1], 0) * (1 - correlation) / (1 + correlation))
    if p > level:
        return []
    level = _FURTHER_CUT_P if numeric else level
    before, after = (change_points(part, numeric, level) for part in (values[:cut], values[cut:]))
    return [*before, (cut, p), *((cut + place, later_p) for place, later_p in after)]


def _mean_contrasts(values: np.ndarray) -> np.ndarray:
    before = np.arange(1, len(values))
    return np.cumsum(values - values.mean())[:-1] ** 2 / (values.var() * before * (1 - before / len(values)))


def _share_contrasts(labels: np.ndarray) -> np.ndarray:
    """The smaller of Pearson's statistic, which rare classes inflate, and G, which many classes do."""
    from scipy.special import xlogy

    count, before, sizes = len(labels), np.arange(1, len(labels)), np.bincount(labels)[labels]
    earlier = np.argsort(np.argsort(labels, kind="stable")) - (np.cumsum(np.bincount(labels))[labels] - sizes)
    squares = np.cumsum((2 * earlier + 1) / sizes)[:-1]
    pearson = (count * squares - before**2) / (before * (1 - before / count))

    def step(values: np.ndarray) -> np.ndarray:
        return xlogy(values + 1, values + 1) - xlogy(values, values)

    moved = np.arange(count)
    gains = step(earlier) - step(sizes - earlier - 1) - step(moved) + step(count - moved - 1)
    return np.minimum(pearson, 2 * np.cumsum(gains)[:-1])


def _lag_correlation(first: np.ndarray, second: np.ndarray, numeric: bool) -> float:
    """Between neighbours within two parts, from 0 to 1; of classes, Cohen's kappa."""
    excess = most = 0.0
    for part in (first, second):
        if numeric:
            centred = part - part.mean()
            excess += float(centred[1:] @ centred[:-1] + centred.var())
            most += float(centred @ centred)
        else:
            counts = np.bincount(part)
            by_chance = float(counts @ (counts - 1)) / len(part)
            excess += int(np.count_nonzero(part[1:] == part[:-1])) - by_chance
            most += len(part) - 1 - by_chance
    return float(np.clip(excess / most, 0, 1)) if most > 1e-12 else 1.0


@kernel
def agreement(links: np.ndarray, labels: np.ndarray, profiles: np.ndarray, sources: np.ndarray) -> float:
    """How alike the ends of links are, when each item has the label of its source.

    A link is (row of `labels`, item, item). Labels are classes, or rows of `profiles`; -1 is none.
    """
    total = 0.0
    for link in range(len(links)):
        row = links[link, 0]
        first, second = labels[row, sources[links[link, 1]]], labels[row, sources[links[link, 2]]]
        if first >= 0 and second >= 0:
            total += first == second and profiles.shape[1] == 0
            for column in range(profiles.shape[1]):
                total += profiles[first, column] * profiles[second, column]
    return total


@kernel
def swap_until_alike(
    links: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    profiles: np.ndarray,
    sources: np.ndarray,
    swaps: np.ndarray,
    slack: np.ndarray,
    shortfall: float,
) -> None:
    """Metropolis steps on `sources` that penalise only an agreement below the wanted one.

    Each link is listed from both ends, those from item i at `starts[i]`. A swap is kept unless it raises the
    `shortfall` by more than its `slack`.
    """
    for step in range(len(swaps)):
        first, second = swaps[step, 0], swaps[step, 1]
        from_first, from_second = (
            links[starts[first] : starts[first + 1]],
            links[starts[second] : starts[second + 1]],
        )
        after = shortfall + agreement(from_first, labels, profiles, sources)
        after += agreement(from_second, labels, profiles, sources)
        sources[first], sources[second] = sources[second], sources[first]
        after -= agreement(from_first, labels, profiles, sources)
        after -= agreement(from_second, labels, profiles, sources)
        if max(after, 0.0) - max(shortfall, 0.0) <= slack[step]:
            shortfall = after
        else:
            sources[first], sources[second] = sources[second], sources[first]
