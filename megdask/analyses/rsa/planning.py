"""Check an RSA against a study, and lay out how its recordings become RDMs."""

from dataclasses import replace
from itertools import chain

import numpy as np

from megdask.analyses.rsa import repetitions
from megdask.analyses.rsa.coordinates import label_rdms
from megdask.analyses.rsa.preparing import Chosen, prepare_responses
from megdask.analyses.rsa.recordings import Recordings
from megdask.analyses.rsa.responses import Responses
from megdask.analyses.rsa.stages import comparison_plan
from megdask.analyses.rsa.stimuli import find_stimuli
from megdask.design.selection import Tables, first_repetitions, onsets_from, select_trials, stimulus_column
from megdask.errors import InputError, counted
from megdask.features.frequencies import edge_coordinates, frequency_coordinates
from megdask.features.ingredients import find_reuse
from megdask.features.measure import check_signal
from megdask.features.places import Places, Space
from megdask.features.signals import SIGNALS
from megdask.features.spaces import select_features, source_identity, usable_subjects
from megdask.features.stimuli import Stimuli
from megdask.features.windows import Windows, place_windows
from megdask.plan.reuse import Reuse
from megdask.plan.stages import Plan
from megdask.spec.analysis import Window
from megdask.spec.rsa import RsaSpec
from megdask.study.store import Study

_CHOOSING_KEYS = ("subject_rdms", "regression", "intervals", "time_similarity", "blocks")


def plan(spec: RsaSpec, study: Study) -> Plan:
    """Everything is checked here, before any recording is read."""
    notes: list[str] = []
    stimuli, tables, shown = _choose_trials(spec, study, notes)
    onsets = onsets_from(tables, spec.align)
    times, windows = place_windows(study, tables, onsets, spec.times, spec.window)
    samples = place_windows(study, tables, onsets, spec.times, Window())[1]
    places, spaces = _spaces(spec, study, tables)
    _check_signal(spec, study, windows, spaces, notes)
    chosen = {}
    for name, table in tables.items():
        trials, stop = table.index.to_numpy(), int(samples[name].starts[-1]) + 1
        chosen[name] = Chosen(study.subjects[name], trials, shown[name], windows[name], stop, spaces[name])
    recordings = _recordings(spec, list(chosen.values()), places)
    cells = {"subject": list(tables), **places.coordinates(), "time": ("time", times, {"units": "s"})}
    cells |= frequency_coordinates(spec) | edge_coordinates(spec, study, [windows])
    if spec.subjects == "separate":
        counts = [len(table) / len(stimuli.labels) for table in tables.values()]
        cells["trials_per_stimulus"] = "subject", counts
    notes += _lacking_notes(dict(zip(tables, recordings.subjects, strict=True)))
    labels = label_rdms(cells, stimuli.labels).assign_attrs(notes=notes)
    planned = comparison_plan(spec, stimuli, labels, recordings, source_identity(spaces), shown)
    return replace(planned, reuse=_reuse(spec, study, stimuli, chosen, recordings))


def _recordings(spec: RsaSpec, chosen: list[Chosen], places: Places) -> Recordings:
    subjects, preparations = zip(*(prepare_responses(spec, part, places) for part in chosen), strict=True)
    splits = repetitions.shared_splits(spec, [subject.repetitions for subject in subjects])
    return Recordings(subjects, splits, places, spec.distance, tuple(chain(*preparations)))


def _reuse(
    spec: RsaSpec, study: Study, stimuli: Stimuli, chosen: dict[str, Chosen], recordings: Recordings
) -> Reuse:
    # The first stage takes all subjects together, so no preparation is one subject's alone.
    fitted = [
        (_fitted_from(spec, *subject), ())
        for subject in zip(chosen.values(), recordings.subjects, strict=True)
    ]
    shared = stimuli.labels, stimuli.attribute(spec.permute_within) if spec.permute_within else None
    spaces, separate = {name: part.space for name, part in chosen.items()}, spec.subjects == "separate"
    return find_reuse(spec, study, spaces, fitted, shared, separate=separate, choosing_keys=_CHOOSING_KEYS)


def _fitted_from(spec: RsaSpec, chosen: Chosen, responses: Responses) -> tuple:
    """All that a subject's RDMs depend on, beside its recording and the channels of each place."""
    scaled_with = (chosen.space.channels, chosen.types) if spec.scale != "none" else None
    return chosen.trials, chosen.stimuli, chosen.windows, chosen.stop, responses.repetitions, scaled_with


def _check_signal(
    spec: RsaSpec, study: Study, windows: dict[str, Windows], spaces: dict[str, Space], notes: list[str]
) -> None:
    if spec.signal in SIGNALS and SIGNALS[spec.signal].before_model:
        raise InputError(
            f"'signal: {spec.signal}' is fitted to classes, which RSA has not. Use 'covariance'."
        )
    check_signal(spec, study, [windows], notes)
    if spec.scale == "whiten" and SIGNALS[spec.signal].matrices:
        raise InputError(f"'signal: {spec.signal}' is whitened by its own mean already. Remove 'scale'.")
    if spec.scale == "whiten" and spec.frequencies and any(space.sources for space in spaces.values()):
        raise InputError(
            f"'scale: whiten' measures the noise of sensors, which does not give that of the sources' "
            f"{spec.signal}. Remove 'scale'."
        )


def _choose_trials(
    spec: RsaSpec, study: Study, notes: list[str]
) -> tuple[Stimuli, Tables, dict[str, np.ndarray]]:
    """The stimuli, each subject's trials, and each trial's position among the stimuli."""
    column = stimulus_column(spec, study)
    tables = select_trials(usable_subjects(spec, study), spec.where, [column] if column else [], notes)
    tables = first_repetitions(tables, column, spec.repetitions)
    stimuli, shown = find_stimuli(tables, column)
    notes += repetitions.count_notes(spec, shown)
    for name in tables:
        repetitions.check_counts(spec, name, shown[name], stimuli.labels)
    kept = {name: repetitions.kept_trials(spec, name, shown[name]) for name in tables}
    return (
        stimuli,
        {name: tables[name][kept[name]] for name in kept},
        {name: shown[name][kept[name]] for name in kept},
    )


def _spaces(spec: RsaSpec, study: Study, tables: Tables) -> tuple[Places, dict[str, Space]]:
    subjects = [study.subjects[name] for name in tables]
    places, spaces = select_features(spec, subjects)
    if spec.scale != "channel_type" or not spec.rois or not any(space.groups for space in spaces.values()):
        return places, spaces
    # A type's scale is that of all its chosen channels, so that no ROI depends on which others are listed.
    for name, whole in select_features(spec.model_copy(update={"rois": None}), subjects)[1].items():
        among = np.searchsorted(whole.channels, spaces[name].channels)
        spaces[name] = Space(whole.channels, {roi: among[at] for roi, at in spaces[name].groups.items()})
    return places, spaces


def _lacking_notes(responses: dict[str, Responses]) -> list[str]:
    found = [
        f"{name}: {counted(len(subject.lacking), 'centre')}"
        for name, subject in responses.items()
        if subject.lacking
    ]
    note = f"A subject has no RDM where it has too few good channels ({', '.join(found)})."
    return [note] if found else []
