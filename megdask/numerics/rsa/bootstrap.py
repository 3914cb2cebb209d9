"""The standard error of a group's score over subjects and stimuli (Schütt et al. 2023, eLife 12:e82566)."""

from collections.abc import Callable

import numpy as np

from megdask.numerics.pace import paced
from megdask.numerics.rsa.distances import square_form
from megdask.numerics.rsa.mantel import rdms_among

Score = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""RDMs (..., pair), models (model, pair) -> (model, ...)"""


def resampled_scores(
    rdms: np.ndarray,
    models: np.ndarray,
    subjects: np.ndarray,
    stimuli: np.ndarray,
    score: Score,
    average: bool,
) -> np.ndarray:
    """(resample, what is resampled, model, time): both, the subjects alone, and the stimuli alone.

    `rdms` is (subject, time, pair). `subjects` and `stimuli` have a row of draws for each resample. The
    group's score is that of the mean RDM if `average`, and otherwise the mean of the subjects' scores.
    """
    pair_numbers = square_form(np.arange(1, rdms.shape[-1] + 1))
    everyone = np.full(len(rdms), 1 / len(rdms))
    as_recorded = rdms.mean(0) if average else score(rdms, models)
    scores = []
    for drawn_subjects, drawn_stimuli in paced(zip(subjects, stimuli, strict=True), len(stimuli)):
        shares = np.bincount(drawn_subjects, minlength=len(rdms)) / len(rdms)
        # Two draws of one stimulus have no distance; they are the pair 0.
        pairs = rdms_among(pair_numbers, np.sort(drawn_stimuli)[None])[0]
        pairs = pairs[pairs > 0] - 1
        if average:
            mean = np.tensordot(shares, rdms, 1)
            both, of_stimuli = score(
                np.stack([mean[:, pairs], as_recorded[:, pairs]]), models[:, pairs]
            ).swapaxes(0, 1)
            scores.append([both, score(mean, models), of_stimuli])
        else:
            by_subject = score(rdms[..., pairs], models[:, pairs])
            scores.append([shares @ by_subject, shares @ as_recorded, everyone @ by_subject])
    return np.array(scores)


def standard_error(scores: np.ndarray, subjects: int, stimuli: int) -> np.ndarray:
    """From `resampled_scores`. Resampling both counts the measurement noise three times; two are removed."""
    both, of_subjects, of_stimuli = scores.var(axis=0, ddof=1)
    per_stimulus = stimuli / (stimuli - 1)
    if subjects == 1:
        return np.sqrt(per_stimulus * of_stimuli)
    per_subject = subjects / (subjects - 1)
    noise = per_subject * per_stimulus * (both - of_subjects - of_stimuli)
    of_subjects, of_stimuli = per_subject * of_subjects, per_stimulus * of_stimuli
    variance = np.maximum(of_subjects + of_stimuli - noise, np.maximum(of_subjects, of_stimuli))
    return np.sqrt(np.minimum(variance, both))
