"""Cut a continuous recording into trials, and give every event that is left out its reason."""

import mne
import numpy as np
import pandas as pd

from megdask.errors import InputError, listing
from megdask.spec.ingest import IngestSpec
from megdask.study import history
from megdask.study.readers.conditions import choose
from megdask.study.readers.events import DURATION, JOIN, KEYS, NAME, ONSET
from megdask.study.readers.marks import GAP, Marks, cross_a_join, first_samples_after, touch_a_bad_span
from megdask.study.readers.notes import note
from megdask.study.readers.signal import Trials, finish


def cut_trials(raw: "mne.io.BaseRaw", events: pd.DataFrame, marks: Marks, spec: IngestSpec) -> Trials:
    """Unless they are filtered, referenced or resampled, the samples stay on disk."""
    if spec.epoch is None:
        found = listing(sorted(events[NAME].dropna().unique())) or "none"
        raise InputError(f"It is continuous, so give `epoch` (--epoch START STOP). Its events: {found}.")
    if events.empty:
        raise InputError("It has no events to use. Say in `events` where they are.")
    events = events.sort_values(ONSET, kind="stable", ignore_index=True)
    sfreq = raw.info["sfreq"]
    samples = np.round(events[ONSET] * sfreq)
    conditions, chosen = choose(events, spec.event_id)
    starts, stops = samples + round(spec.epoch[0] * sfreq), samples + round(spec.epoch[1] * sfreq) + 1
    is_inside = (starts >= 0) & (stops <= raw.n_times)
    _check_room(raw, samples[chosen], is_inside[chosen], spec.epoch)
    reasons = {
        history.DUPLICATE: _repeats(samples, conditions, chosen, is_inside),
        history.NOT_CHOSEN: ~chosen,
        history.OUTSIDE: ~is_inside,
        history.BOUNDARY: cross_a_join(marks, starts.to_numpy(), stops.to_numpy(), sfreq),
        history.BAD_SPAN: touch_a_bad_span(marks, starts.to_numpy(), stops.to_numpy(), sfreq),
    }
    fates = pd.Series(np.select(list(reasons.values()), list(reasons), history.STORED), dtype=object)
    events = _with_fields_of_repeats(events, samples.where(chosen), fates)
    rows = np.flatnonzero(fates == history.STORED)
    if not len(rows):
        return Trials(None, rows, events, conditions, fates)
    numbered = np.column_stack([samples[rows] + raw.first_samp, 0 * rows, 0 * rows + 1]).astype(np.int64)
    source = _filtered(raw, marks, spec.filter) if spec.filter else raw
    epochs = mne.Epochs(source, numbered, None, *spec.epoch, spec.baseline, reject_by_annotation=False)
    return finish(Trials(epochs, rows, events, conditions, fates), spec)


def _check_room(
    raw: "mne.io.BaseRaw", samples: pd.Series, is_inside: pd.Series, epoch: tuple[float, float]
) -> None:
    lasts = f"It lasts {raw.duration:.4g} s"
    if epoch[1] - epoch[0] > raw.duration:
        raise InputError(f"{lasts}, less than `epoch`, which is in seconds.")
    if len(samples) and not is_inside.any():
        onsets = ", ".join(f"{sample / raw.info['sfreq']:.4g}" for sample in samples.iloc[:5])
        raise InputError(
            f"{lasts}, and an epoch from {epoch[0]:g} to {epoch[1]:g} s reaches outside it for every event "
            f"(at {onsets}{', ...' * (len(samples) > 5)} s). Shorten `epoch`, or check the events' times."
        )


def _repeats(
    samples: pd.Series, conditions: pd.Series, chosen: np.ndarray, is_inside: pd.Series
) -> pd.Series:
    """The events that say again what another on their sample says. Two conditions cannot share a trial."""
    events = pd.DataFrame({"sample": samples, "chosen": chosen, "condition": conditions}).dropna(
        subset="sample"
    )
    has_named = events.groupby(["sample", "chosen"])["condition"].transform("count") > 0
    repeats = events.duplicated() | (events["condition"].isna() & has_named)
    trials = events[~repeats & events["chosen"] & is_inside[events.index]]
    if len(clashes := trials[trials["sample"].duplicated(keep=False)]):
        names = listing(clashes["condition"].unique())
        raise InputError(f"The events {names} fall on the same sample. Choose among them with `event_id`.")
    return repeats.reindex(samples.index, fill_value=False)


def _with_fields_of_repeats(events: pd.DataFrame, samples: pd.Series, fates: pd.Series) -> pd.DataFrame:
    """A trial takes a field from whichever of its markers has it, and has none where they disagree."""
    stored = fates == history.STORED
    repeated = samples.isin(samples[stored]) & samples.duplicated(keep=False)
    if not repeated.any():
        return events
    events, disputed = events.copy(), []
    for column in events.columns.drop(KEYS):
        by_trial = events.loc[repeated, column].groupby(samples[repeated])
        agree = by_trial.transform("nunique") <= 1
        events[column] = events[column].mask(repeated, by_trial.transform("first").where(agree))
        if not agree.all():
            disputed.append(column)
    if disputed:
        note(f"Markers of one trial disagree in {listing(disputed)}, which that trial therefore lacks.")
    return events


def _filtered(
    raw: "mne.io.BaseRaw", marks: Marks, band: tuple[float | None, float | None]
) -> "mne.io.BaseRaw":
    """Each piece alone. MNE finds the pieces by annotations that begin with `edge`, so it sees only ours."""
    raw, sfreq = raw.copy().load_data(), raw.info["sfreq"]
    gaps = marks.bad_spans[marks.bad_spans[NAME] == GAP].drop_duplicates(ONSET)
    joins = first_samples_after(marks.joins, sfreq)
    joins = joins[(joins > 0) & (joins < raw.n_times)] / sfreq
    for onset, duration in zip(gaps[ONSET], gaps[DURATION], strict=True):
        joins = joins[(joins < onset - 0.5 / sfreq) | (joins > onset + duration + 0.5 / sfreq)]
    pieces = mne.Annotations(joins, 0, [JOIN] * len(joins))
    pieces.append(gaps[ONSET], gaps[DURATION], [GAP] * len(gaps))
    return raw.set_annotations(pieces).filter(*band)
