"""Evidence that stimuli which a model calls alike were recorded near each other.

Before each trial, a share of a capital of 1 is bet on a stimulus like the last ones. The odds are fair if
the order is random, so the capital then reaches c at most once in c (Ville's inequality). Unlike a z-score,
this also holds for a model with rare categories.
"""

import numpy as np
from scipy.sparse import csr_array

from megdask.numerics.rsa.compare import centred_ranks
from megdask.numerics.rsa.distances import square_form

_STAKES = np.array([0.03, 0.1, 0.3, 0.9])
_MEMORY = 8  # trials: long, impure blocks show more clearly in several trials than in the last one


def order_evidence(model: np.ndarray, orders: list[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """The log capital from all `orders` together, and then from each.

    An order has one subject's stimuli as they were recorded. What their `groups` explain does not count.
    """
    ranks = centred_ranks(model[None])[0]
    likeness = square_form(ranks.max() - ranks)
    # Repetitions in a row are one choice of a stimulus.
    orders = [order[np.diff(order, prepend=-1) != 0] for order in orders]
    capitals = np.array([_log_capitals(likeness, order, groups) for order in orders])
    together = capitals.sum(0) / _copies(orders, len(groups))
    alone = capitals / np.array([[_copies([order], len(groups))] for order in orders])
    return np.logaddexp.reduce(np.vstack([together, alone]), axis=1) - np.log(len(together))


def _log_capitals(likeness: np.ndarray, order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each stake, from bets on the last stimulus and from bets spread over the last few."""
    gains = _gains(likeness, order, groups)
    returns = np.array([gains[0], gains.mean(0)])
    return np.log1p(_STAKES[:, None, None] * returns).sum(-1).ravel()


def _gains(likeness: np.ndarray, order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(lag, trial): the likeness to the earlier stimulus, over that expected of the trial's group, less 1."""
    counts = np.bincount(order, minlength=len(groups))
    members = csr_array((counts, (groups, np.arange(len(groups)))))
    totals, sizes = members @ likeness, members.sum(1)
    gains = np.zeros((_MEMORY, len(order)))
    for lag in range(1, _MEMORY + 1):
        earlier, later = order[:-lag], order[lag:]
        group = groups[later]
        candidates = sizes[group] - counts[earlier] * (groups[earlier] == group)
        total = totals[group, earlier]
        is_bet = (earlier != later) & (total > 0)
        gains[lag - 1, lag:][is_bet] = (likeness[earlier, later] * candidates)[is_bet] / total[is_bet] - 1
    return gains


def _copies(orders: list[np.ndarray], stimuli: int) -> float:
    """How often runs or subjects repeat one order, which is evidence only once.

    In fresh orders, blocked or not, b follows a as often as a follows b, to within a count's variance.
    """
    earlier = np.concatenate([order[:-1] for order in orders])
    later = np.concatenate([order[1:] for order in orders])
    links = csr_array((np.ones(len(earlier)), (earlier, later)), shape=(stimuli, stimuli))
    return max(1.0, (links - links.T).power(2).sum() / (2 * len(earlier)))
