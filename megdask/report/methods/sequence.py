"""The sentences that describe a sequence analysis."""

from collections.abc import Iterator

import xarray as xr

from megdask.errors import counted
from megdask.report.materials import listed
from megdask.spec.sequence import SequenceSpec

_FEATURES = {
    "raw": "its samples",
    "xcorr": "the correlations between channels",
    "cgp": "a causal graph process",
}


def sequence(spec: SequenceSpec, result: xr.Dataset) -> Iterator[str]:
    words = f"{counted(len(spec.word_onsets), 'word')} of {spec.word_duration:g} s"
    features = listed(_FEATURES[name] for name in spec.features)
    yield f"Each of a sentence's {words} was described by {features}."
    model = "A hidden Markov model" if spec.model == "hmm" else "A mixture without transitions"
    if spec.state_columns:
        yield f"{model}, with diagonal Gaussians, learned the states in {listed(spec.state_columns)}."
        held_out = f"its first {counted(spec.repetitions, 'trial')}" if spec.repetitions else "all its trials"
        yield f"One sentence at a time was left out, and tested on the mean of {held_out}."
    else:
        counts = spec.n_states if isinstance(spec.n_states, list) else [spec.n_states]
        method = "Gibbs sampling" if spec.model == "hmm" else "expectation maximisation"
        yield f"{model}, with {listed(counts, 'or')} diagonal Gaussian states, was fitted by {method}."
        yield f"The most likely of {spec.restarts} restarts was scored."
    if spec.target:
        source = f"the state of word {spec.position}" if spec.position else "their states"
        yield f"Accuracy is that of classifying sentences by {spec.target} from {source}."
    if spec.pairs:
        yield f"Pair rank says how near the state counts of sentences with one {spec.pairs} are."
