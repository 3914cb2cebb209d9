"""Which channels an analysis reads, and how they become each ROI's features."""

from collections.abc import Mapping, Sequence

import numpy as np

from megdask.errors import InputError, listing, unknown
from megdask.features.places import Places, Space
from megdask.features.searchlight import over_sensors, over_sources
from megdask.spec.analysis import AnalysisSpec
from megdask.study.sensors import unspaced
from megdask.study.store import Study, Subject

_NEUROMAG_REGIONS = tuple(
    f"{side}-{lobe}"
    for lobe in ("frontal", "temporal", "parietal", "occipital")
    for side in ("Left", "Right")
)


def usable_subjects(spec: AnalysisSpec, study: Study) -> list[Subject]:
    """All subjects, or for an atlas or a searchlight over sources those that have them."""
    subjects = list(study.subjects.values())
    if spec.searchlight and spec.searchlight.over == "sources":
        if not any(subject.sources for subject in subjects):
            raise InputError("searchlight: the study has no sources. `attach_sources` adds them.")
        return [subject for subject in subjects if subject.sources]
    if not isinstance(spec.rois, str) or spec.rois == "neuromag":
        return subjects
    atlases = {subject.name: subject.sources.atlas for subject in subjects if subject.sources}
    if spec.rois not in atlases.values():
        choices = unknown("atlas", spec.rois, ["neuromag", *atlases.values()])
        raise InputError(f"rois: {choices} `attach_sources` adds an atlas to a study.")
    return [subject for subject in subjects if atlases.get(subject.name) == spec.rois]


def select_features(spec: AnalysisSpec, subjects: Sequence[Subject]) -> tuple[Places, dict[str, Space]]:
    """The ROIs or centres, if there are any, and each subject's features."""
    if spec.searchlight and spec.rois:
        raise InputError("A 'searchlight' makes its own regions. Remove 'rois', or narrow it by 'channels'.")
    if spec.searchlight and spec.searchlight.over == "sources":
        return over_sources(spec.searchlight, subjects, _source_spaces(spec, subjects)[1])
    if isinstance(spec.rois, str) and spec.rois != "neuromag":
        return _source_spaces(spec, subjects)
    groups = spec.rois if isinstance(spec.rois, dict) else {}
    if named := [name for names in (spec.channels or [], *groups.values()) for name in names]:
        _check_names(named, subjects)
    spaces = {subject.name: _sensor_space(spec, subject) for subject in subjects}
    if spec.searchlight:
        return over_sensors(spec.searchlight, subjects, spaces)
    return Places(names=tuple(_NEUROMAG_REGIONS if spec.rois == "neuromag" else groups)), spaces


def source_identity(spaces: Mapping[str, Space]) -> dict[str, str]:
    """The source operators that results depend on, for `Plan.identity`."""
    return {
        f"sources of {name}": space.sources.fingerprint for name, space in spaces.items() if space.sources
    }


def _check_names(names: Sequence[str], subjects: Sequence[Subject]) -> None:
    known = {
        name: None for subject in subjects for name in (*subject.channels["type"], *subject.channels.index)
    }
    for name in names:
        if name not in known and not (name == "meg" and {"mag", "grad"} & set(known)):
            raise unknown("channel or channel type", name, known)


def _named(channels: list[tuple[str, str]], names: Sequence[str]) -> np.ndarray:
    """Which (name, type) pairs the names pick."""
    wanted = {*names, "mag", "grad"} if "meg" in names else set(names)
    return np.array([name in wanted or kind in wanted for name, kind in channels])


def _sensor_space(spec: AnalysisSpec, subject: Subject) -> Space:
    table = subject.channels
    channels = list(zip(table.index.tolist(), table["type"].tolist(), strict=True))
    chosen = _named(channels, spec.channels) if spec.channels else table["data"].to_numpy()
    chosen = chosen & ~table["bad"].to_numpy()
    groups = _neuromag_regions(subject) if isinstance(spec.rois, str) else spec.rois or {}
    members = {roi: chosen & _named(channels, names) for roi, names in groups.items()}
    for what, mask in [
        ("The analysis", chosen),
        *((f"The ROI {roi!r}", mask) for roi, mask in members.items()),
    ]:
        if not mask.any():
            raise InputError(
                f"{what} has no good channel in subject {subject.name!r}. Change 'channels' or 'rois', "
                "or choose other subjects with 'where: {subject: [...]}'."
            )
    read = _finite(subject, np.flatnonzero(np.any(list(members.values()) or [chosen], axis=0)))
    return Space(read, {roi: np.flatnonzero(mask[read]) for roi, mask in members.items()})


def _neuromag_regions(subject: Subject) -> dict[str, list[str]]:
    from mne import read_vectorview_selection

    spelled = {unspaced(name): name for name in subject.channels.index}
    regions = {
        region: [unspaced(name) for name in read_vectorview_selection(region)] for region in _NEUROMAG_REGIONS
    }
    return {region: [spelled[name] for name in names if name in spelled] for region, names in regions.items()}


def _finite(subject: Subject, channels: np.ndarray) -> np.ndarray:
    finite = subject.channels["finite"].iloc[channels]
    if not finite.all():
        raise InputError(
            f"Subject {subject.name!r} has NaN or infinite values in {listing(finite.index[~finite])}. "
            "Leave them out of 'channels'."
        )
    return channels


def _source_spaces(spec: AnalysisSpec, subjects: Sequence[Subject]) -> tuple[Places, dict[str, Space]]:
    if spec.channels:
        raise InputError("An inverse operator fixes the channels that it uses. Remove 'channels'.")
    spaces = {}
    for subject in subjects:
        assert subject.sources is not None
        channels = subject.channels.index.get_indexer(list(subject.sources.channels))
        spaces[subject.name] = Space(_finite(subject, channels), sources=subject.sources)
    regions = [space.sources.regions for space in spaces.values()]
    shared = (region for region in regions[0] if all(region in other for other in regions))
    return Places(names=tuple(shared)), spaces
