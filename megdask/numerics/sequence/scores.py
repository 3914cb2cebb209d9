"""What decoded states (sentence, word) tell of the sentences. Classes and partners are numbers."""

import numpy as np


def hamming(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The number of words whose states differ, for each sentence of `a` and each of `b`."""
    return sum(
        (a[:, None, word] != b[:, word] for word in range(a.shape[1])), np.zeros((len(a), len(b)), int)
    )


def class_credit(decoded: np.ndarray, states: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each sentence's credit for the class of the nearest other true sequence. Tied classes share it."""
    distance = hamming(decoded, states)
    np.fill_diagonal(distance, states.shape[1] + 1)
    nearest = (distance == distance.min(axis=1, keepdims=True)) @ np.eye(classes.max() + 1, dtype=bool)[
        classes
    ]
    return nearest[np.arange(len(classes)), classes] / nearest.sum(axis=1)


def cluster_sentences(states: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    """Spectral clustering with the affinity exp(-share of words whose states differ).

    Sentences are sorted by their states first, and equal ones kept together: their given order often follows
    the class, and must not settle a tie.
    """
    from sklearn.cluster import spectral_clustering

    distinct, which, counts = np.unique(states, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) <= clusters:
        return which
    ordered = np.repeat(distinct, counts, axis=0)
    affinity = np.exp(-hamming(ordered, ordered) / states.shape[1])
    found = spectral_clustering(affinity, n_clusters=clusters, random_state=seed)
    return found[counts.cumsum() - 1][which]


def cluster_accuracy(clusters: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The share of right sentences at the best match of clusters to `classes` (labelling, sentence)."""
    from scipy.optimize import linear_sum_assignment

    one_hot = np.eye(classes.max() + 1)
    tables = (one_hot[labelling].T @ one_hot[clusters] for labelling in classes)
    return np.array([table[linear_sum_assignment(table, maximize=True)].sum() for table in tables]) / len(
        clusters
    )


def mean_rank(states: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """The mean mid-rank of a sentence's partner among the others, by the distance between counts of states.

    `partners` is (..., sentence).
    """
    from scipy.spatial.distance import cdist
    from scipy.stats import rankdata

    counts = np.eye(states.max() + 1)[states].sum(axis=1)
    distance = cdist(counts, counts, "sqeuclidean")
    np.fill_diagonal(distance, np.inf)
    return rankdata(distance, axis=1)[np.arange(len(states)), partners].mean(axis=-1)
