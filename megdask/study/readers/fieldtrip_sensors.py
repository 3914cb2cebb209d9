"""The types, positions and units of a FieldTrip structure's channels."""

import re
from collections.abc import Mapping
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import rotation3d_align_z_axis

from megdask.errors import InputError, listing
from megdask.study.readers.matlab import as_list
from megdask.study.readers.notes import note
from megdask.study.sensors import GRADE_SHIFT

_TYPES = {
    **dict.fromkeys(("megmag", "meggrad", "megaxial", "meg"), "mag"),  # MNE counts axial gradiometers as mag
    **dict.fromkeys(("megplanar", "megcombined"), "grad"),
    **dict.fromkeys(("refmag", "refgrad", "refplanar", "megref", "ref"), "ref_meg"),
    **dict.fromkeys(("trigger", "digital trigger", "analog trigger", "other trigger"), "stim"),
    **{name: name for name in ("eeg", "ecog", "seeg", "dbs", "eog", "ecg", "emg")},
}
_OTHER = re.compile(r"headloc.*|adc|dac|clock|misc|reserved|other|audio")
_TYPE_BY_NAME = {
    "eeg": re.compile(r"(?i)EEG.*|(Fp|AF|F|FC|FT|C|T|TP|CP|P|PO|O|I)(z|\d|10)"),
    "stim": re.compile(r"(?i)(STI|TRIG|UPPT).*"),
    **{kind: re.compile(rf"(?i)[hv]?{kind}.*") for kind in ("eog", "ecg", "emg")},
}
_PREFIXES = {"": 1, "d": 0.1, "c": 1e-2, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_UNIT = re.compile(r"([munpfµ]?)[VT](?:/([dcm]?)m)?")
_NOSE_ALONG_X = ("ctf", "4d", "bti", "eeglab", "als")
_LARGEST_IN_SI = {"eeg": 0.05, "ecog": 0.05, "seeg": 0.05, "mag": 1e-7, "grad": 1e-6, "ref_meg": 1e-5}
"""Standard deviations that no head gives in volts or teslas."""


def _by_channel(structure: dict, part: str, key: str) -> dict[str, Any]:
    described = structure.get(part)
    if not isinstance(described, dict) or not {"label", key} <= described.keys():
        return {}
    names = as_list(described["label"])
    values = np.reshape(described[key], (-1, 3)) if key in ("chanpos", "chanori") else as_list(described[key])
    return dict(zip(names, values, strict=True)) if len(names) == len(values) else {}


def make_info(structure: dict, sfreq: float) -> mne.Info:
    names = as_list(structure["label"])
    info = mne.create_info(names, sfreq, _types(structure, names))
    for part in ("elec", "grad"):
        positions, normals = (_by_channel(structure, part, key) for key in ("chanpos", "chanori"))
        for channel in (channel for channel in info["chs"] if channel["ch_name"] in positions):
            name = channel["ch_name"]
            channel["loc"][:] = _location(structure[part], positions[name], normals.get(name))
            channel["coord_frame"] = FIFF.FIFFV_COORD_HEAD
    grade = _compensation_grade(structure)
    for index in mne.pick_types(info, meg="mag", ref_meg=False):
        info["chs"][index]["coil_type"] = int(info["chs"][index]["coil_type"]) | grade << GRADE_SHIFT
    return info


def _compensation_grade(structure: dict) -> int:
    """CTF's third grade is the balance `G3BR`."""
    grad = structure.get("grad")
    balance = grad.get("balance") if isinstance(grad, dict) else None
    found = re.search(r"G(\d)BR", str(balance.get("current"))) if isinstance(balance, dict) else None
    return int(found[1]) if found else 0


def _types(structure: dict, names: list[str]) -> list[str]:
    """As `grad`, `hdr` or `elec` say, else by name. If nothing is known of the rest, it is EEG."""
    stated = dict.fromkeys(_by_channel(structure, "elec", "label"), "eeg")
    stated |= dict.fromkeys(_by_channel(structure, "grad", "label"), "mag")
    for part in ("elec", "hdr", "grad"):
        for name, kind in _by_channel(structure, part, "chantype").items():
            if str(kind).lower() in _TYPES or _OTHER.fullmatch(str(kind).lower()):
                stated[name] = _TYPES.get(kind.lower(), "misc")
    has_sensors = {"eeg", "mag", "grad", "ecog", "seeg"} & {stated.get(name) for name in names}
    rest = "misc" if has_sensors else "eeg"
    types = [stated.get(name) or _type_by_name(name) or rest for name in names]
    if untyped := [n for n, kind in zip(names, types, strict=True) if kind == "misc" and n not in stated]:
        note(f"It gives no type for {listing(untyped, 5)}, so they are no features. See `channel_types`.")
    return types


def _type_by_name(name: str) -> str | None:
    return next((kind for kind, pattern in _TYPE_BY_NAME.items() if pattern.fullmatch(name)), None)


def _location(sensors: dict, position: np.ndarray, normal: np.ndarray | None) -> np.ndarray:
    """MNE's twelve numbers, in metres, with x to the right and y to the nose."""
    nose_along_x = str(sensors.get("coordsys")).lower() in _NOSE_ALONG_X
    turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) if nose_along_x else np.eye(3)
    metres = _PREFIXES.get(str(sensors.get("unit", "m")).removesuffix("m"), 1)
    axes = np.zeros(9)
    if normal is not None:
        length = np.linalg.norm(normal)
        axes = (rotation3d_align_z_axis(turn @ normal / length).T if length > 0 else np.eye(3)).ravel()
    return np.concatenate([turn @ position * metres, axes])


def _factor(unit: object) -> float | None:
    found = _UNIT.fullmatch(str(unit).replace("μ", "µ").replace("microV", "uV"))
    return _PREFIXES[found[1]] / _PREFIXES[found[2] or ""] if found else None


def scales_to_si(structure: dict, info: mne.Info, trial: np.ndarray, given: Mapping[str, str]) -> np.ndarray:
    """What each channel is multiplied by.

    `hdr` describes the samples. `grad` describes a forward model: it says T/cm whenever positions are in cm.
    So it is believed only where the samples cannot be in SI units.
    """
    if faulty := [unit for unit in given.values() if not _factor(unit)]:
        raise InputError(f"{listing(faulty)} is no unit. Give one such as uV, fT or fT/cm.")
    types, spread = np.array(info.get_channel_types()), np.nan_to_num(trial).std(axis=1)
    too_large = [kind for kind in _LARGEST_IN_SI if _is_too_large(kind, spread[types == kind])]
    header, electrodes, coils = (_by_channel(structure, part, "chanunit") for part in ("hdr", "elec", "grad"))
    scales = np.ones(len(types))
    for index, (name, kind) in enumerate(zip(info.ch_names, types, strict=True)):
        by_sensors = (electrodes.get(name), coils.get(name) if kind in too_large else None)
        stated = [
            factor for unit in (header.get(name), *by_sensors) if (factor := _factor(unit)) not in (None, 1)
        ]
        scales[index] = 1 if kind == "stim" else _factor(given.get(kind)) or (stated[0] if stated else 1)
    for kind in too_large:
        if kind not in given and _is_too_large(kind, (spread * scales)[types == kind]):
            note(
                f"Its {kind} values are too large for SI units, and it names no other unit. They were stored "
                "as they are. To convert them, give `units`, as in --unit eeg=uV or mag=fT."
            )
    return scales


def _is_too_large(kind: str, spread: np.ndarray) -> bool:
    return len(spread) > 0 and np.median(spread) > _LARGEST_IN_SI[kind]
