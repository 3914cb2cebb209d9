"""Choose among trials that were cut before ingest, and process them."""

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, counted, listing
from megdask.spec.ingest import IngestSpec
from megdask.study import history
from megdask.study.readers.channels import sharing_samples
from megdask.study.readers.conditions import choose, named_outright
from megdask.study.readers.events import DURATION, EPOCH, NAME, ONSET, event_frame
from megdask.study.readers.marks import is_join, is_spelt_as_mark, names_an_artefact
from megdask.study.readers.notes import note
from megdask.study.readers.opened import Opened
from megdask.study.readers.signal import Trials, finish


def adjust_epochs(opened: Opened, wrongly_averaged: list[str], spec: IngestSpec) -> Trials:
    """The steps are applied to a copy. `wrongly_averaged` are channels to leave the average reference."""
    for option in ("trigger_mask", "event_column"):
        if getattr(spec, option):
            raise InputError(f"It holds epochs, whose events are settled. Give them without `{option}`.")
    epochs = opened.recording
    conditions, chosen = choose(opened.events, spec.event_id)
    trials = Trials(epochs, np.arange(len(epochs)), opened.events, conditions, _fates(opened, chosen, spec))
    if opened.awaits_projection:
        epochs.apply_proj()
    if not spec.changes_signal and not wrongly_averaged:
        return trials
    epochs = epochs.copy().load_data()
    if wrongly_averaged and not spec.reference:
        note(f"Its average reference included {listing(wrongly_averaged)}, and was taken again without.")
        epochs.set_eeg_reference("average")
    if spec.filter:
        epochs.filter(*spec.filter)
    if spec.epoch:
        _crop(epochs, spec.epoch)
    if spec.baseline:
        epochs.apply_baseline(spec.baseline)
    return finish(trials._replace(epochs=epochs), spec)


def _fates(opened: Opened, chosen: np.ndarray, spec: IngestSpec) -> pd.Series:
    """MNE drops an epoch over one of its own joins, but keeps it over EEGLAB's or BrainVision's."""
    rows, named_bad = np.arange(len(chosen)), spec.bad_spans or []
    joins, spans = _marks_within(opened, spec)
    if opened.within_epochs is None:  # MNE keeps an epoch over a bad span only if it is told to
        _note_kept(spans[~spans[NAME].isin(named_bad) & spans[EPOCH].isin(rows[chosen])])
        spans = spans[spans[NAME].isin(named_bad)]
    reasons = {
        history.NOT_CHOSEN: ~chosen,
        history.BOUNDARY: np.isin(rows, joins[EPOCH]),
        history.BAD_SPAN: np.isin(rows, spans[EPOCH]) | opened.events[NAME].isin(named_bad).to_numpy(),
    }
    return pd.Series(np.select(list(reasons.values()), list(reasons), history.STORED), dtype=object)


def _note_kept(spans: pd.DataFrame) -> None:
    if len(spans):
        note(
            f"MNE kept {counted(spans[EPOCH].nunique(), 'epoch')} over {listing(spans[NAME].unique(), 5)}, "
            "and so did ingest. To drop them, name the spans in `bad_spans`."
        )


def _marks_within(opened: Opened, spec: IngestSpec) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The joins and the bad spans within the samples that are stored, or that a filter spreads into them."""
    epochs, named_bad = opened.recording, spec.bad_spans or []
    stimuli = {*opened.events[NAME].dropna(), *named_outright(spec.event_id)}
    written = set(
        _descriptions(epochs) if opened.within_epochs is None else opened.within_epochs[NAME].dropna()
    )
    names = [name for name in written - stimuli if is_spelt_as_mark(name) or names_an_artefact(name)]
    names += named_bad
    marks = _annotations_within(epochs, names) if opened.within_epochs is None else opened.within_epochs
    first, last = spec.epoch if spec.epoch and not spec.filter else (epochs.tmin, epochs.tmax)
    slack = 0.25 / epochs.info["sfreq"]
    marks = marks[marks[NAME].isin(names) & (marks[ONSET] < last + slack)]
    are_joins = marks[NAME].isin(list(filter(is_join, names)))
    joins, spans = marks[are_joins], marks[~are_joins]
    return joins[joins[ONSET] > first + slack], spans[spans[ONSET] + spans[DURATION] > first + slack]


def _descriptions(epochs: "mne.BaseEpochs") -> list[str]:
    return [] if epochs.annotations is None else list(epochs.annotations.description)


def _annotations_within(epochs: "mne.BaseEpochs", names: list[str]) -> pd.DataFrame:
    wanted = [index for index, name in enumerate(_descriptions(epochs)) if name in names]
    per_epoch = []
    if wanted:
        per_epoch = (
            sharing_samples(epochs).set_annotations(epochs.annotations[wanted]).get_annotations_per_epoch()
        )
    rows = [(epoch, *annotation[:3]) for epoch, found in enumerate(per_epoch) for annotation in found]
    table = pd.DataFrame(rows, columns=[EPOCH, ONSET, DURATION, NAME])
    return event_frame(table[NAME], table[ONSET], table[DURATION], fields=table[[EPOCH]])


def _crop(epochs: "mne.BaseEpochs", span: tuple[float, float]) -> None:
    slack = 0.5 / epochs.info["sfreq"]
    if span[0] < epochs.tmin - slack or span[1] > epochs.tmax + slack:
        raise InputError(f"Its epochs span {epochs.tmin:g} to {epochs.tmax:g} s. Keep `epoch` within that.")
    epochs.crop(max(span[0], epochs.tmin), min(span[1], epochs.tmax))
