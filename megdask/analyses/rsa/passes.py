"""Single trials' window means can be as large as the recording. A few passes over that then cost less."""

import math

from megdask.analyses.rsa.responses import Responses
from megdask.numerics.rsa.halves import suits_gram
from megdask.spec.rsa import RsaSpec

PASS_NUMBERS = 2**26
"""Of the half-data RDMs and one subject's trials, in the windows that are summed together."""
READS_PER_WRITE = 4
"""So many readings of a number cost as much as storing it and reading it back."""


def windows_per_pass(values: int, stimuli: int, repetitions: int, splits: int, numbers: int) -> int:
    """How many windows of so many `values` each fit in `numbers`, with their half-data RDMs."""
    if not suits_gram(stimuli, repetitions, splits):
        return 1
    return max(1, numbers // (values + 2 * splits * math.comb(stimuli, 2)))


def worth_storing(spec: RsaSpec, responses: Responses, recorded: int) -> bool:
    """Whether a subject with so many `recorded` numbers should be reduced to a file, once for all tasks."""
    (stimuli, repetitions), reduced = responses.repetitions.halved.shape, responses.reader.reduced
    voltages = spec.signal == "amplitude" and not spec.frequencies and spec.window.average
    halved_at_once = spec.splits_trials and suits_gram(stimuli, repetitions, spec.splits)
    if not (voltages and halved_at_once) or spec.scale == "whiten":
        return True
    windows = len(reduced.starts)
    step = windows_per_pass(responses.values, stimuli, repetitions, spec.splits, PASS_NUMBERS)
    return math.ceil(windows / step) * recorded > READS_PER_WRITE * windows * reduced.rows * reduced.channels
