"""Check an RSA against a study, and lay out how its recordings become RDMs."""

import math

import numpy as np
import pandas as pd

from megdask.analyses.rsa import repetitions, scaling
from megdask.analyses.rsa.coordinates import label_rdms
from megdask.analyses.rsa.recordings import Recordings, Responses
from megdask.analyses.rsa.stages import comparison_plan
from megdask.analyses.rsa.stimuli import find_stimuli
from megdask.design.selection import Tables, first_repetitions, onsets_from, select_trials, stimulus_column
from megdask.errors import InputError
from megdask.features.places import Space
from megdask.features.reduce import reduce_trials
from megdask.features.spaces import select_features, source_identity, usable_subjects
from megdask.features.windows import Windows, place_windows
from megdask.numerics.rsa.halves import draw_splits
from megdask.plan.stages import Plan, Preparation
from megdask.spec.analysis import Window
from megdask.spec.rsa import RsaSpec
from megdask.study.store import Study, Subject

_MOST_HALF_DISTANCES = 2**26  # splits x pairs, at about 60 bytes each: 4 GB


def plan(spec: RsaSpec, study: Study) -> Plan:
    """Everything is checked here, before any recording is read."""
    stimulus = stimulus_column(spec, study)
    notes: list[str] = []
    tables = select_trials(usable_subjects(spec, study), spec.where, [stimulus] if stimulus else [], notes)
    tables = first_repetitions(tables, stimulus, spec.repetitions)
    stimuli, codes = find_stimuli(tables, stimulus)
    notes += repetitions.count_notes(spec, codes)
    for name in tables:
        repetitions.check_counts(spec, name, codes[name], stimuli.labels)
    kept = {name: repetitions.kept_trials(spec, name, codes[name]) for name in tables}
    tables = {name: table[kept[name]] for name, table in tables.items()}
    onsets = onsets_from(tables, spec.align)
    times, windows = place_windows(study, tables, onsets, spec.times, spec.window)
    samples = place_windows(study, tables, onsets, spec.times, Window())[1]
    rois, spaces = _spaces(spec, study, tables)
    responses, inputs = [], []
    for name, table in tables.items():
        stop = int(samples[name].starts[-1]) + 1
        own = study.subjects[name], table.index.to_numpy(), codes[name][kept[name]]
        response, preparations = _responses(spec, *own, windows[name], stop, spaces[name], rois)
        responses.append(response)
        inputs += preparations
    recordings = Recordings(tuple(responses), _splits(spec, responses), tuple(rois or [None]), spec.distance)
    labels = label_rdms(list(tables), rois, times, stimuli.labels).assign_attrs(notes=notes)
    return comparison_plan(spec, stimuli, labels, recordings, tuple(inputs), source_identity(spaces))


def _spaces(spec: RsaSpec, study: Study, tables: Tables) -> tuple[list[str], dict[str, Space]]:
    subjects = [study.subjects[name] for name in tables]
    places, spaces = select_features(spec, subjects)
    rois = list(places.names)
    if spec.scale != "channel_type" or not any(space.groups for space in spaces.values()):
        return rois, spaces
    # A type's scale is that of all its chosen channels, so that no ROI depends on which others are listed.
    for name, whole in select_features(spec.model_copy(update={"rois": None}), subjects)[1].items():
        among = np.searchsorted(whole.channels, spaces[name].channels)
        spaces[name] = Space(whole.channels, {roi: among[at] for roi, at in spaces[name].groups.items()})
    return rois, spaces


def _responses(
    spec: RsaSpec,
    subject: Subject,
    trials: np.ndarray,
    codes: np.ndarray,
    windows: Windows,
    stop: int,
    space: Space,
    rois: list[str],
) -> tuple[Responses, list[Preparation]]:
    """`stop` is the sample after the last chosen one."""
    features = _count_features(spec, subject, space, rois, windows)
    single = repetitions.needs_single_trials(spec, codes)
    rows, codes = (np.arange(len(codes)), codes) if single else (codes, np.unique(codes))
    types = pd.factorize(subject.channels["type"].iloc[space.channels])[0]
    # An angle does not change when all its features are divided by one number.
    angle = spec.distance in ("correlation", "cosine")
    scaled = spec.scale == "channel_type" and not (angle and (space.sources or not types.any()))
    measure_until = stop if scaled and not space.sources else None
    reduction, reduced = reduce_trials(subject, trials, rows, space.channels, windows, measure_until)
    inputs, scale = [reduction], scaling.Unscaled(space)
    if spec.scale == "whiten":
        inputs.append(scaling.noise_covariance(reduction, reduced, codes))
        scale = scaling.Whitened(space, inputs[-1].key)
    elif measure_until:
        scale = scaling.ByType(space, reduced, types)
    elif scaled:
        span = windows.origins + windows.starts[0], stop - int(windows.starts[0])
        inputs.append(scaling.source_variance(subject.recording, trials, *span, space, rois))
        scale = scaling.BySources(space, inputs[-1].key)
    return Responses(reduced, scale, repetitions.arrange(spec, subject.name, codes), features), inputs


def _count_features(spec: RsaSpec, subject: Subject, space: Space, rois: list[str], windows: Windows) -> int:
    """The most that an ROI has; too few for the distance are refused."""
    named: list[str | None] = [*rois] or [None]
    sizes = {roi: space.size(roi) * (1 if windows.average else windows.width) for roi in named}
    for roi, size in sizes.items():
        if size < {"correlation": 3, "cosine": 2}.get(spec.distance, 1):
            place = f" in the ROI {roi!r}" if roi else ""
            raise InputError(
                f"Subject {subject.name!r} has too few features{place} ({size}) for a {spec.distance} "
                "distance. Use more channels, or 'distance: euclidean'."
            )
    return max(sizes.values())


def _splits(spec: RsaSpec, subjects: list[Responses]) -> tuple[np.ndarray, ...]:
    """Subjects with equal repetitions share their splits. One with fewer splits goes round its own again."""
    if not repetitions.splits_trials(spec):
        return ()
    counts = [(subject.repetitions.halved >= 0).sum(1) for subject in subjects]
    shapes = [(int(own.max()), int(own.min())) for own in counts]
    need, pairs = 2 if spec.distance == "crossnobis" else 1, math.comb(len(counts[0]), 2)
    drawn = {
        shape: draw_splits(*shape, need, spec.splits, np.random.default_rng([spec.seed, 2]))
        for shape in set(shapes)
    }
    most = max(map(len, drawn.values()))
    if most * pairs > _MOST_HALF_DISTANCES:
        raise InputError(
            f"The RDMs of {most} splits of {len(counts[0]):,} stimuli need too much memory. "
            f"Set 'splits: {_MOST_HALF_DISTANCES // pairs}' or fewer."
        )
    return tuple(np.resize(drawn[shape], (most, shape[0])) for shape in shapes)
