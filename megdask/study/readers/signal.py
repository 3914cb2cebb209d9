"""The few steps that epochs go through, all of them MNE's, and what became of each event."""

from typing import Any, NamedTuple

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, listing, unknown
from megdask.spec.ingest import IngestSpec
from megdask.study import history
from megdask.study.readers.channels import is_average_reference, sharing_samples
from megdask.study.readers.conditions import choose, named_outright
from megdask.study.readers.events import HOLDS_JOIN
from megdask.study.readers.marks import is_join
from megdask.study.readers.notes import note
from megdask.study.readers.opened import Opened


class Trials(NamedTuple):
    """A run's events, each with its condition and its fate, and the epochs of some of them."""

    epochs: "mne.BaseEpochs | None"
    rows: np.ndarray
    """Each epoch's row among the events."""
    events: pd.DataFrame
    conditions: pd.Series
    fates: pd.Series


def adjust_epochs(opened: Opened, spoilt: list[str], spec: IngestSpec) -> Trials:
    """Choose among epochs, and process a copy. `spoilt` are channels to leave the average reference."""
    epochs, events = opened.recording, opened.events.drop(columns=HOLDS_JOIN, errors="ignore")
    conditions, chosen = choose(events, spec.event_id)
    crosses = opened.events[HOLDS_JOIN] if HOLDS_JOIN in opened.events else _cross_a_join(epochs, spec)
    fates = np.select([~chosen, crosses], [history.NOT_CHOSEN, history.BOUNDARY], history.STORED)
    trials = Trials(epochs, np.arange(len(epochs)), events, conditions, pd.Series(fates, dtype=object))
    if opened.awaits_projection:
        epochs.apply_proj()
    if not spec.changes_signal and not spoilt:
        return trials
    epochs = epochs.copy().load_data()
    if spoilt and not spec.reference:
        note(f"Its average reference included {listing(spoilt)}, and was taken again without.")
        epochs.set_eeg_reference("average")
    if spec.filter:
        epochs.filter(*spec.filter)
    if spec.epoch:
        _crop(epochs, spec.epoch)
    if spec.baseline:
        epochs.apply_baseline(spec.baseline)
    return finish(trials._replace(epochs=epochs), spec)


def _cross_a_join(epochs: "mne.BaseEpochs", spec: IngestSpec) -> np.ndarray:
    """MNE drops an epoch over one of its own joins, but keeps it over EEGLAB's or BrainVision's."""
    stimuli = {*epochs.event_id, *named_outright(spec.event_id)}
    names = [] if epochs.annotations is None else epochs.annotations.description
    joins = [index for index, name in enumerate(names) if is_join(name) and name not in stimuli]
    if not joins:
        return np.zeros(len(epochs), bool)
    per_epoch = sharing_samples(epochs).set_annotations(epochs.annotations[joins]).get_annotations_per_epoch()
    slack = 0.25 / epochs.info["sfreq"]
    return np.array([any(onset > epochs.tmin + slack for onset, *_ in found) for found in per_epoch])


def _crop(epochs: "mne.BaseEpochs", span: tuple[float, float]) -> None:
    slack = 0.5 / epochs.info["sfreq"]
    if span[0] < epochs.tmin - slack or span[1] > epochs.tmax + slack:
        raise InputError(f"Its epochs span {epochs.tmin:g} to {epochs.tmax:g} s. Keep `epoch` within that.")
    epochs.crop(max(span[0], epochs.tmin), min(span[1], epochs.tmax))


def finish(trials: Trials, spec: IngestSpec) -> Trials:
    """Reference, reject and resample."""
    epochs = trials.epochs
    assert epochs is not None
    if spec.reference:
        epochs.load_data().set_eeg_reference(_reference_channels(epochs.info, spec.reference))
    before = epochs.selection.copy()
    epochs.drop_bad(reject=spec.reject or "existing")
    stays = np.isin(before, epochs.selection)
    fates = trials.fates.copy()
    fates[fates.index.isin(trials.rows[~stays]) & (fates == history.STORED)] = history.AMPLITUDE
    if spec.resample and len(epochs):
        epochs.load_data().resample(spec.resample)
    return trials._replace(rows=trials.rows[stays], fates=fates)


def _reference_channels(info: mne.Info, reference: list[str]) -> str | list[str]:
    if reference == ["average"]:
        return "average"
    for name in reference:
        if name not in info.ch_names:
            raise unknown("reference channel", name, ["average", *info.ch_names])
        if name in info["bads"]:
            raise InputError(f"The reference channel {name!r} is marked as bad. Choose another.")
    return reference


def steps_applied(projectors: list[mne.Projection], spoilt: list[str], spec: IngestSpec) -> dict[str, Any]:
    """For the study's history. `projectors` are those that had not been applied before."""
    steps = spec.model_dump(mode="json", include={"filter", "epoch", "baseline", "reject", "resample"})
    averaged = spoilt or any(map(is_average_reference, projectors)) or spec.reference == ["average"]
    named = spec.reference if spec.reference != ["average"] else None
    steps["reference"] = named or ("average" if averaged else None)
    steps["projectors"] = [p["desc"] for p in projectors if not is_average_reference(p)]
    return {step: value for step, value in steps.items() if value}
