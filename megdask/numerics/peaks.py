"""Where a time course peaks."""

import numpy as np

TIE = 1e-6  # float32 scores this close, relative to their size, differ by rounding alone


def peak_positions(courses: np.ndarray) -> np.ndarray:
    """The position of the maximum along the last axis. Among ties, the middle of their longest run.

    The first of them would put the peak of a score that saturates at the start of its plateau.
    """
    courses = np.where(np.isnan(courses), -np.inf, courses)
    highest = courses.max(axis=-1, keepdims=True)
    tied = np.isclose(courses, highest, rtol=TIE, atol=0)
    positions = np.arange(courses.shape[-1])
    last_untied = np.maximum.accumulate(np.where(tied, -1, positions), axis=-1)
    run_so_far = positions - last_untied
    return run_so_far.argmax(axis=-1) - run_so_far.max(axis=-1) // 2
