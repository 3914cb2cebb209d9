"""Statistics across subjects, who lie along the first axis. NaN marks a cell that a subject lacks."""

from collections.abc import Callable

import numpy as np

from megdask.numerics.jit import kernel
from megdask.numerics.significance import TIE


def subject_mean(scores: np.ndarray) -> np.ndarray:
    """The mean over the subjects who have each cell."""
    present = ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        return np.sum(scores, axis=0, where=present, dtype=np.float64) / present.sum(axis=0)


def prevalence(p: np.ndarray, alpha: float) -> np.ndarray:
    """The share of the population with an effect: the MAP estimate of Ince et al. 2021 (eLife 10:e62461)."""
    detected = subject_mean(np.where(np.isnan(p), np.nan, p <= alpha))
    return np.maximum((detected - alpha) / (1 - alpha), 0)


def consistency(scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """How well subjects agree in exceeding `centre` (subject, ...), for scores (draw, subject, ...).

    It is sum(d) / sqrt(sum(d^2)) of their distances d, which rises with their t and stays finite.
    """
    return _over_cells(_sum_over_norm, scores, centre)


def signed_ranks(scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Wilcoxon's sum of signed ranks about `centre` (subject, ...), for scores (draw, subject, ...)."""
    return _over_cells(_walsh_signs, scores, centre)


def _over_cells(statistic: Callable, scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(scores, np.float32).reshape(*scores.shape[:2], -1)
    values = statistic(flat, np.ascontiguousarray(centre, np.float32).reshape(len(centre), -1))
    return values.reshape(len(scores), *scores.shape[2:])


@kernel
def _sum_over_norm(scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
    draws, subjects, cells = scores.shape
    ratios, squares = np.zeros((draws, cells)), np.empty(cells)
    for draw in range(draws):
        sums = ratios[draw]
        squares[:] = 0
        for i in range(subjects):
            score, middle = scores[draw, i], centre[i]
            for c in range(cells):
                distance = np.float64(score[c]) - middle[c]
                # Also leaves out a subject without a score, since NaN exceeds nothing.
                distance = distance if abs(distance) > TIE * (abs(score[c]) + abs(middle[c])) else 0.0
                sums[c] += distance
                squares[c] += distance * distance
        for c in range(cells):
            sums[c] = sums[c] / np.sqrt(squares[c]) if squares[c] > 0 else 0.0
    return ratios


@kernel
def _walsh_signs(scores: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The sum of sign(d_i + d_j) over i <= j, which is that of the signed mid-ranks and needs no sort."""
    draws, subjects, cells = scores.shape
    sums = np.zeros((draws, cells), np.int32)
    low, high = np.empty((subjects, 256), np.float32), np.empty((subjects, 256), np.float32)
    for draw in range(draws):
        for start in range(0, cells, 256):
            total = sums[draw, start : start + 256]
            for i in range(subjects):
                score, middle = scores[draw, i, start:], centre[i, start:]
                for c in range(len(total)):
                    slack = np.float32(TIE) * (abs(score[c]) + abs(middle[c]))
                    low[i, c], high[i, c] = score[c] - middle[c] - slack, score[c] - middle[c] + slack
                for j in range(i + 1):
                    for c in range(len(total)):
                        total[c] += np.int32(low[i, c] > -low[j, c]) - np.int32(high[i, c] < -high[j, c])
    return sums
