"""Check an RSA against a study, and lay out how its recordings become RDMs."""

import numpy as np

from megdask.analyses.rsa import repetitions
from megdask.analyses.rsa.coordinates import label_rdms
from megdask.analyses.rsa.recordings import Recordings
from megdask.analyses.rsa.responses import Chosen, Responses, prepare_responses
from megdask.analyses.rsa.stages import comparison_plan
from megdask.analyses.rsa.stimuli import find_stimuli
from megdask.design.selection import Tables, first_repetitions, onsets_from, select_trials, stimulus_column
from megdask.errors import counted
from megdask.features.places import Places, Space
from megdask.features.spaces import select_features, source_identity, usable_subjects
from megdask.features.stimuli import Stimuli
from megdask.features.windows import place_windows
from megdask.plan.stages import Plan
from megdask.spec.analysis import Window
from megdask.spec.rsa import RsaSpec
from megdask.study.store import Study


def plan(spec: RsaSpec, study: Study) -> Plan:
    """Everything is checked here, before any recording is read."""
    notes: list[str] = []
    stimuli, tables, shown = _choose_trials(spec, study, notes)
    onsets = onsets_from(tables, spec.align)
    times, windows = place_windows(study, tables, onsets, spec.times, spec.window)
    samples = place_windows(study, tables, onsets, spec.times, Window())[1]
    places, spaces = _spaces(spec, study, tables)
    responses, inputs = {}, []
    for name, table in tables.items():
        trials, stop = table.index.to_numpy(), int(samples[name].starts[-1]) + 1
        chosen = Chosen(study.subjects[name], trials, shown[name], windows[name], stop, spaces[name])
        responses[name], preparations = prepare_responses(spec, chosen, places)
        inputs += preparations
    splits = repetitions.shared_splits(spec, [subject.repetitions for subject in responses.values()])
    recordings = Recordings(tuple(responses.values()), splits, places, spec.distance, tuple(inputs))
    cells = {"subject": list(tables), **places.coordinates(), "time": ("time", times, {"units": "s"})}
    labels = label_rdms(cells, stimuli.labels).assign_attrs(notes=notes + _lacking_notes(responses))
    return comparison_plan(spec, stimuli, labels, recordings, source_identity(spaces))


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
