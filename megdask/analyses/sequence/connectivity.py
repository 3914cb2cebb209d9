"""The stage that puts the words' connectivity, and whether its solver converged, in the result."""

from functools import partial

import numpy as np

from megdask.analyses.sequence.stages import Arrays, cell_stage
from megdask.analyses.sequence.words import Prepared, Words
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace, distinct
from megdask.spec.sequence import SequenceSpec

_WORD = ("subject", "stimulus", "word")
_MATRIX = (*_WORD, "to_channel", "from_channel")
_VARIABLES = {
    "xcorr": Variable(_MATRIX, "Pearson correlation between channels in the sentence's mean."),
    "cgp": Variable(_MATRIX, "The causal graph process's A, between channels of unit variance."),
    "cgp_coefficients": Variable((*_WORD, "power"), "The coefficient of each power of A in the second lag."),
    "cgp_converged": Variable(_WORD, "1 where the solver has reached a stationary point."),
}


def connectivity_stages(
    spec: SequenceSpec, train: list[Prepared], test: list[Prepared], places: list[np.ndarray], channels: int
) -> list[Stage]:
    """`places` has each subject's channels as positions among all `channels`."""
    writes = {
        name: variable
        for name, variable in _VARIABLES.items()
        if name.partition("_")[0] in spec.features and (spec.connectivity or name == "cgp_converged")
    }
    if not writes:
        return []
    subjects = [(a.words, b.words, place) for a, b, place in zip(train, test, places, strict=True)]
    inputs = distinct(part for side in (*train, *test) for part in side.inputs)
    sentences, words, *_ = train[0].words.shape("raw")
    values = sentences * words * channels**2 * len({"xcorr", "cgp"} & set(writes))
    compute, cost = (
        partial(_gather, tuple(writes), subjects, channels),
        Cost(0.02 + 2e-8 * values, 12 * values),
    )
    return [cell_stage("connectivity", writes, compute, ("subject",), cost, inputs=inputs)]


def _gather(
    names: tuple[str, ...],
    subjects: list[tuple[Words, Words, np.ndarray]],
    channels: int,
    workspace: Workspace,
    cell: Region,
) -> Arrays:
    train, test, place = subjects[cell["subject"].start]
    shape, arrays = train.shape("raw")[:2], {}
    for method in {"xcorr", "cgp"}.intersection(names):
        arrays[method] = np.full((*shape, channels, channels), np.nan, np.float32)
        arrays[method][:, :, place[:, None], place] = train.load(workspace, method)
    if "cgp_converged" in names:
        converged = [
            side.fill(np.empty(shape, bool), workspace, "cgp", "converged") for side in (train, test)
        ]
        arrays["cgp_converged"] = np.all(converged, axis=0)
        arrays["cgp_coefficients"] = train.fill(np.empty((*shape, 3)), workspace, "cgp", "coefficients")
    return arrays
