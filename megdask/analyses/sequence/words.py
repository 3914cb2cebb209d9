"""From one subject's trials to the features of its words, as scratch files that analyses share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from megdask.analyses.sequence.sentences import SENTENCE
from megdask.design.selection import onsets_from
from megdask.errors import InputError, counted
from megdask.features.reduce import Reduced, content_key, reduce_trials
from megdask.features.windows import Windows, place_windows
from megdask.numerics.sequence.cgp import fit_cgp
from megdask.numerics.sequence.features import unit_channels, xcorr
from megdask.numerics.slices import in_steps
from megdask.plan.stages import Cost, Preparation, Workspace
from megdask.spec.analysis import Window
from megdask.spec.sequence import SequenceSpec
from megdask.study.store import Study

_SENTENCES_PER_TASK = {"xcorr": 64, "cgp": 8}
_SECONDS_PER_PRODUCT = {"xcorr": 5e-11, "cgp": 4e-9}


@dataclass(frozen=True)
class Words:
    """Reads one subject's features. `parts` has each connectivity file's key, sentences and word."""

    means: Reduced
    parts: dict[str, tuple[tuple[str, slice, int], ...]]

    def shape(self, feature: str) -> tuple[int, int, int, int]:
        """(sentence, word, channel, time or channel)"""
        means = self.means
        return (
            means.rows,
            len(means.starts),
            means.channels,
            means.width if feature == "raw" else means.channels,
        )

    def load(self, workspace: Workspace, feature: str) -> np.ndarray:
        block = np.empty(self.shape(feature), np.float32)
        if feature != "raw":
            return self.fill(block, workspace, feature, "matrix")
        for word in range(block.shape[1]):
            block[:, word] = _segments(self.means, workspace, word)
        return block

    def fill(self, out: np.ndarray, workspace: Workspace, method: str, name: str) -> np.ndarray:
        """Gather one array of a method's files into `out` (sentence, word, ...)."""
        for key, sentences, word in self.parts[method]:
            with np.load(workspace.path(key)) as file:
                out[sentences, word] = file[name]
        return out


@dataclass(frozen=True)
class Prepared:
    """Words, and the preparations that they are read from."""

    words: Words
    inputs: tuple[Preparation, ...]


def prepare_words(
    spec: SequenceSpec,
    study: Study,
    name: str,
    table: pd.DataFrame,
    sentences: pd.Index,
    channels: np.ndarray,
) -> Prepared:
    """Average each sentence's trials in `table`, cut the words, and estimate their connectivity."""
    rows, windows = sentences.get_indexer(table[SENTENCE]), _word_windows(spec, study, name, table)
    reduce, means = reduce_trials(study.subjects[name], table.index.to_numpy(), rows, channels, windows)
    inputs = [reduce]
    parts: dict[str, tuple] = {}
    for method in sorted(set(spec.features) - {"raw"}):
        cuts = in_steps(means.rows, _SENTENCES_PER_TASK[method])
        places = [(cut, word) for word in range(len(means.starts)) for cut in cuts]
        made = [_connectivity(method, spec.sparsity, reduce, means, *place) for place in places]
        parts[method] = tuple((part.key, *place) for part, place in zip(made, places, strict=True))
        inputs += made
    return Prepared(Words(means, parts), tuple(inputs))


def _word_windows(spec: SequenceSpec, study: Study, name: str, table: pd.DataFrame) -> Windows:
    tables, sfreq = {name: table}, study.subjects[name].sfreq
    times, samples = place_windows(study, tables, onsets_from(tables, spec.align), None, Window())
    starts = np.rint((np.array(spec.word_onsets) - times[0]) * sfreq)
    width, least = round(spec.word_duration * sfreq), 1 if spec.features == ["raw"] else 4
    if width < least:
        raise InputError(
            f"'word_duration' of {spec.word_duration:g} s is {counted(width, 'sample')} of subject {name!r}, "
            "and the "
            f"features need {least}. Use at least {least / sfreq:.4g} s."
        )
    for number, (onset, start) in enumerate(zip(spec.word_onsets, starts, strict=True), 1):
        if start < 0 or start + width > len(times):
            fault = "starts before" if start < 0 else "runs past the end of"
            raise InputError(
                f"Word {number}, from {onset:g} to {onset + spec.word_duration:g} s, {fault} the epoch: "
                f"the trials of subject {name!r} cover {times[0]:g} to {times[-1]:g} s. "
                "Change 'word_onsets' or 'word_duration'."
            )
    return Windows(samples[name].origins, starts.astype(int), width, average=False)


def _segments(means: Reduced, workspace: Workspace, word: int) -> np.ndarray:
    """(sentence, channel, time)"""
    return means.load(workspace, slice(word, word + 1))[0].transpose(0, 2, 1)


def _connectivity(
    method: str, sparsity: float, reduce: Preparation, means: Reduced, sentences: slice, word: int
) -> Preparation:
    setting = sparsity if method == "cgp" else None
    key = content_key(method, setting, reduce.key, int(means.starts[word]), means.width, sentences)
    values = (sentences.stop - sentences.start) * means.channels**2
    memory = 8 * means.rows * means.channels * means.width + 8 * values + 80 * means.channels**2
    cost = Cost(0.005 + _SECONDS_PER_PRODUCT[method] * values * means.width, memory)
    write = partial(_write_connectivity, setting, means, sentences, word)
    return Preparation(method, key, write, cost, 4 * values, (reduce,))


def _write_connectivity(
    sparsity: float | None, means: Reduced, sentences: slice, word: int, workspace: Workspace, path: Path
) -> None:
    segments = _segments(means, workspace, word)[sentences]
    if sparsity is None:
        arrays: dict = {"matrix": [xcorr(segment) for segment in segments]}
    else:
        matrix, coefficients, _, converged = zip(
            *(fit_cgp(unit_channels(s), sparsity) for s in segments), strict=True
        )
        arrays = {"matrix": matrix, "coefficients": coefficients, "converged": converged}
        if not all(converged):
            raise InputError(
                f"The CGP of word {word + 1} did not converge with 'sparsity: {sparsity:g}', as happens with "
                "few samples for many connections. Raise 'sparsity', or use fewer 'channels'."
            )
    with path.open("wb") as file:
        np.savez(file, **arrays)
