"""Check a sequence analysis against a study, and lay out its work."""

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.sequence.annotations import read_annotations
from megdask.analyses.sequence.connectivity import connectivity_stages
from megdask.analyses.sequence.sentences import choose_trials
from megdask.analyses.sequence.stages import EXPECTED
from megdask.analyses.sequence.supervised import supervised_stages
from megdask.analyses.sequence.unsupervised import state_cells, unsupervised_stages
from megdask.analyses.sequence.words import prepare_words
from megdask.features.ingredients import find_reuse
from megdask.features.spaces import select_features
from megdask.inference.stages import inference_stages
from megdask.numerics.sequence.chain import chain_from_counts, count_steps
from megdask.plan.stages import Plan
from megdask.spec.sequence import SequenceSpec
from megdask.study.store import Study


def plan(spec: SequenceSpec, study: Study) -> Plan:
    sentences, train_trials, test_trials, notes = choose_trials(spec, study)
    annotations, states = read_annotations(spec, train_trials, sentences)
    _, spaces = select_features(spec, [study.subjects[name] for name in train_trials])
    train, test = (
        [
            prepare_words(spec, study, name, table, sentences, spaces[name].channels)
            for name, table in side.items()
        ]
        for side in (train_trials, test_trials)
    )
    good = [study.subjects[name].channels.index[space.channels] for name, space in spaces.items()]
    channels = pd.Index(np.concatenate(good)).unique()
    labels = _labels(spec, list(train_trials), sentences, states, channels).assign_attrs(notes=notes)
    if annotations.states is None:
        stages = unsupervised_stages(spec, annotations, train)
    else:
        labels = labels.assign(_known_states(spec, annotations.states, len(states)))
        stages = supervised_stages(spec, annotations, len(states), train, test)
    stages += connectivity_stages(
        spec, train, test, [channels.get_indexer(names) for names in good], len(channels)
    )
    stages += inference_stages(spec, labels, ("metric", *state_cells(spec)), EXPECTED)
    fitted = [([side.words for side in sides], ()) for sides in zip(train, test, strict=True)]
    padded = ("to_channel", "from_channel")
    reuse = find_reuse(spec, study, spaces, fitted, annotations, separate=True, padded=padded)
    return Plan(labels, tuple(stages), reuse=reuse)


def _labels(
    spec: SequenceSpec, subjects: list[str], sentences: pd.Index, states: np.ndarray, channels: pd.Index
) -> xr.Dataset:
    coords = {
        "metric": spec.metrics,
        "subject": subjects,
        "stimulus": sentences.tolist(),
        "word": np.arange(1, len(spec.word_onsets) + 1),
        "onset": ("word", spec.word_onsets, {"units": "s"}),
        "from_state": states,
        "to_state": states,
    }
    if spec.state_counts:
        coords |= {"restart": np.arange(spec.restarts), "iteration": np.arange(spec.iterations)}
    if "n_states" in state_cells(spec):
        coords["n_states"] = spec.state_counts
    if spec.permutations:
        coords["permutation"] = np.arange(spec.permutations)
    if spec.connectivity:
        coords |= {"to_channel": channels.tolist(), "from_channel": channels.tolist()}
    if spec.connectivity and "cgp" in spec.features:
        coords["power"] = [0, 1, 2]
    return xr.Dataset(coords=coords)


def _known_states(spec: SequenceSpec, states: np.ndarray, n_states: int) -> dict[str, tuple]:
    """The true states, and the HMM's chain as all sentences together would train it."""
    known = {"true_state": (("stimulus", "word"), states.astype(np.int16))}
    if spec.model == "mixture":
        return known
    chain = chain_from_counts(*count_steps(states, n_states))
    return known | {
        "initial": (("to_state",), chain.initial),
        "transition": (("from_state", "to_state"), chain.transition),
    }
