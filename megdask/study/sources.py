"""Attach inverse operators and an atlas, so that the atlas's regions can be ROIs."""

import os
from collections.abc import Mapping
from typing import Any

import mne
import numpy as np
from mne.minimum_norm import InverseOperator, apply_inverse, read_inverse_operator

from megdask.errors import InputError, listing, unknown
from megdask.spec.ingest import SourcesSpec
from megdask.study.cortex import from_source_spaces
from megdask.study.readers.notes import reading
from megdask.study.sensors import compensation_grade, unspaced
from megdask.study.store import Study, Subject, open_study
from megdask.study.writer import write_sources

_NO_REGIONS = ("unknown", "???", "medial_wall", "corpuscallosum")


def attach_sources(
    study: str | os.PathLike[str],
    inverses: Mapping[str, Any],
    subjects_dir: str | os.PathLike[str] | None = None,
    anatomy: str | None = None,
    labels: list[mne.Label] | None = None,
    **options: Any,
) -> Study:
    """Store, for some subjects, the signed linear map from their sensors to each region's sources.

    It replaces any that they had. The recordings and their fingerprint stay as they are.

    Parameters
    ----------
    study : Study or path
    inverses : dict
        Subject -> MNE inverse operator, or its file.
    subjects_dir : path, optional
        FreeSurfer's folder of anatomies; by default MNE's `SUBJECTS_DIR`.
    anatomy : str, optional
        The anatomy's folder in it; by default the one that each operator names.
    labels : list of mne.Label, optional
        The regions, in place of the atlas's files.
    atlas : str, default "aparc"
        The parcellation, and the value of `rois` that asks for its regions.
    method : "dSPM", "MNE", "sLORETA" or "eLORETA"
    snr : float, default 3
        The regularisation is `1 / snr**2`.
    orientation : "normal" or "vector"
        The component normal to the cortex, or all three. A fixed operator has one either way.

    Examples
    --------
    >>> import megdask as md
    >>> md.attach_sources("study.zarr", {"01": "s01-inv.fif"}, "freesurfer")  # doctest: +SKIP
    """
    spec, opened = SourcesSpec.parse(options), open_study(study)

    def prepare(name: str) -> tuple[InverseOperator, list[str], dict[str, np.ndarray]]:
        if name not in opened.subjects:
            raise unknown("subject", name, opened.subjects)
        inverse = _inverse(inverses[name])
        _check_compensation(inverse, opened.subjects[name])
        regions = labels or _atlas(inverse, spec.atlas, subjects_dir, anatomy)
        return inverse, _channels(inverse, opened.subjects[name]), _rows(inverse, regions)

    for name in inverses:  # a fault in the last subject must leave the first as it was
        prepare(name)
    for name in inverses:
        inverse, channels, rows = prepare(name)
        kernel = _kernel(inverse, spec)
        operators = {region: kernel[sources].reshape(-1, len(channels)) for region, sources in rows.items()}
        cortex = from_source_spaces(inverse["src"], kernel)
        write_sources(opened, name, operators, channels, spec.atlas, spec.model_dump(), cortex)
    return open_study(study)


def _inverse(given: Any) -> InverseOperator:
    with reading(given):
        inverse = given if isinstance(given, InverseOperator) else read_inverse_operator(given)
    if inverse["src"].kind != "surface":
        raise InputError(f"An atlas needs a surface source space, not a {inverse['src'].kind} one.")
    return inverse


def _channels(inverse: InverseOperator, subject: Subject) -> list[str]:
    """The operator's channels as the study spells them."""
    good = {unspaced(name): name for name in subject.channels.index[subject.sensors.good]}
    if unusable := [name for name in inverse.ch_names if unspaced(name) not in good]:
        raise InputError(
            f"The inverse operator of subject {subject.name!r} uses {listing(unusable, 5)}, which the study "
            "lacks or has as bad. Make the operator from this subject's epochs."
        )
    return [good[unspaced(name)] for name in inverse.ch_names]


def _atlas(inverse: InverseOperator, atlas: str, subjects_dir: Any, anatomy: str | None) -> list[mne.Label]:
    anatomy = anatomy or inverse["src"][0].get("subject_his_id")
    try:
        found = mne.read_labels_from_annot(anatomy, atlas, subjects_dir=subjects_dir, verbose="error")
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise InputError(
            f"The atlas {atlas!r} of the anatomy {anatomy!r} cannot be read ({error}). "
            "Check `subjects_dir`, `anatomy` and `atlas`."
        ) from error
    for side, hemisphere in zip(("lh", "rh"), inverse["src"], strict=True):
        surface = mne.utils.get_subjects_dir(subjects_dir) / anatomy / "surf" / f"{side}.white"
        if len(mne.read_surface(surface, verbose="error")[0]) != hemisphere["np"]:
            raise InputError(
                f"The inverse operator was not made on the surfaces of {anatomy!r}. Check `anatomy`."
            )
    return [label for label in found if not label.name.lower().startswith(_NO_REGIONS)]


def _rows(inverse: InverseOperator, labels: list[mne.Label]) -> dict[str, np.ndarray]:
    """Each region's sources among all, for the regions that have any."""
    left, right = (hemisphere["vertno"] for hemisphere in inverse["src"])
    rows = {}
    for label in labels:
        vertices, offset = (left, 0) if label.hemi == "lh" else (right, len(left))
        if label.hemi == "both" or not label.name or label.name in rows:
            raise InputError(f"Each label needs one hemisphere and a name of its own, unlike {label.name!r}.")
        rows[label.name] = offset + np.flatnonzero(np.isin(vertices, label.vertices))
    if not any(map(len, rows.values())):
        raise InputError("No region holds a source of the operator. Check the anatomy.")
    return {name: sources for name, sources in rows.items() if len(sources)}


def _described_channels(inverse: InverseOperator) -> list[dict]:
    described = {channel["ch_name"]: channel for channel in inverse["info"]["chs"]}
    return [described[name] for name in inverse.ch_names]


def _check_compensation(inverse: InverseOperator, subject: Subject) -> None:
    needed = inverse["info"].compensation_grade or 0
    is_known = subject.sensors.coils is not None and "mag" in inverse["info"].get_channel_types()
    if is_known and needed != compensation_grade(subject.sensors):
        raise InputError(
            f"The inverse operator of subject {subject.name!r} is for the CTF compensation grade {needed}, "
            f"and the study has {compensation_grade(subject.sensors)}. Make it from this subject's epochs."
        )


def _kernel(inverse: InverseOperator, spec: SourcesSpec) -> np.ndarray:
    """(source, [component], channel): the sources that MNE gives for one unit on each channel in turn."""
    types = dict(zip(inverse["info"].ch_names, inverse["info"].get_channel_types(), strict=True))
    info = mne.create_info(inverse.ch_names, 1, [types[name] for name in inverse.ch_names])
    for channel, made_for in zip(info["chs"], _described_channels(inverse), strict=True):
        channel["coil_type"] = made_for["coil_type"]  # it holds CTF's compensation grade, which MNE checks
    units = mne.EvokedArray(np.eye(len(inverse.ch_names)), info, nave=1, verbose="error")
    if "eeg" in types.values():  # MNE insists on this projector in the data, but applies the operator's own
        units.set_eeg_reference(projection=True, verbose="error")
    fixed = inverse["source_ori"] == mne.io.constants.FIFF.FIFFV_MNE_FIXED_ORI
    orientation = None if fixed else spec.orientation
    return apply_inverse(units, inverse, 1 / spec.snr**2, spec.method, orientation, verbose="error").data
