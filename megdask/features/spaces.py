"""Which channels an analysis reads, and how they become each ROI's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from megdask.errors import InputError, listing, unknown
from megdask.plan.stages import Region
from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import Study, Subject

_NEUROMAG_REGIONS = tuple(
    f"{side}-{lobe}"
    for lobe in ("frontal", "temporal", "parietal", "occipital")
    for side in ("Left", "Right")
)


@dataclass(frozen=True)
class Places:
    """The ROIs or searchlight centres of an analysis, if it has any, and their dimension."""

    dim: str = "roi"
    names: tuple[str, ...] = ()
    coords: Mapping[str, Any] = field(default_factory=dict)

    def at(self, cell: Region) -> str | None:
        """The name of a cell's place."""
        return self.names[cell[self.dim].start] if self.names else None

    def coordinates(self) -> dict[str, Any]:
        return {self.dim: np.array(self.names), **self.coords} if self.names else {}


@dataclass(frozen=True)
class Space:
    """One subject's features: `channels` are read, and an ROI is a group of them or a region's sources."""

    channels: np.ndarray
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    sources: Any = None

    def features(self, values: np.ndarray, roi: str | None) -> np.ndarray:
        """(..., channel) -> (..., feature)"""
        if self.sources is not None:
            return np.tensordot(values, self.sources.operator(roi).astype(np.float64), (-1, 1))
        return values if roi is None else values[..., self.groups[roi]]

    def size(self, roi: str | None) -> int:
        """The number of features."""
        if self.sources is not None:
            return len(self.sources.operator(roi))
        return len(self.channels if roi is None else self.groups[roi])


def usable_subjects(spec: AnalysisSpec, study: Study) -> list[Subject]:
    """All subjects, or for an atlas those that have it."""
    subjects = list(study.subjects.values())
    if not isinstance(spec.rois, str) or spec.rois == "neuromag":
        return subjects
    atlases = {subject.name: subject.sources.atlas for subject in subjects if subject.sources}
    if spec.rois not in atlases.values():
        choices = unknown("atlas", spec.rois, ["neuromag", *atlases.values()])
        raise InputError(f"rois: {choices} `attach_sources` adds an atlas to a study.")
    return [subject for subject in subjects if atlases.get(subject.name) == spec.rois]


def select_features(spec: AnalysisSpec, subjects: Sequence[Subject]) -> tuple[list[str], dict[str, Space]]:
    """The names of the ROIs (none without `rois`), and each subject's features."""
    if isinstance(spec.rois, str) and spec.rois != "neuromag":
        return _source_spaces(spec, subjects)
    groups = spec.rois if isinstance(spec.rois, dict) else {}
    if named := [name for names in (spec.channels or [], *groups.values()) for name in names]:
        _check_names(named, subjects)
    rois = list(_NEUROMAG_REGIONS if spec.rois == "neuromag" else groups)
    return rois, {subject.name: _sensor_space(spec, subject) for subject in subjects}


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

    # Neuromag writes both "MEG 0113" and "MEG0113".
    own = {name.replace(" ", ""): name for name in subject.channels.index}
    regions = {
        region: [name.replace(" ", "") for name in read_vectorview_selection(region)]
        for region in _NEUROMAG_REGIONS
    }
    return {region: [own[name] for name in names if name in own] for region, names in regions.items()}


def _finite(subject: Subject, channels: np.ndarray) -> np.ndarray:
    finite = subject.channels["finite"].iloc[channels]
    if not finite.all():
        raise InputError(
            f"Subject {subject.name!r} has NaN or infinite values in {listing(finite.index[~finite])}. "
            "Leave them out of 'channels'."
        )
    return channels


def _source_spaces(spec: AnalysisSpec, subjects: Sequence[Subject]) -> tuple[list[str], dict[str, Space]]:
    if spec.channels:
        raise InputError("An inverse operator fixes the channels that it uses. Remove 'channels'.")
    spaces = {}
    for subject in subjects:
        assert subject.sources is not None
        channels = subject.channels.index.get_indexer(list(subject.sources.channels))
        spaces[subject.name] = Space(_finite(subject, channels), sources=subject.sources)
    regions = [space.sources.regions for space in spaces.values()]
    return [region for region in regions[0] if all(region in other for other in regions)], spaces
