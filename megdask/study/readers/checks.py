"""Refuse what is no recording of real samples, and make sure that MNE reads its pieces rightly."""

import re
from itertools import pairwise
from pathlib import Path

import mne
import numpy as np

from megdask.errors import InputError
from megdask.study.readers import fif, headers
from megdask.study.readers.triggers import has_mixed_rates

_PROBE_EDGES = (0, 1, 7, 18, 61)


def check_file(path: Path) -> None:
    """What can be refused without opening the recording."""
    if re.search(r"[-_]tfr\.(h5|hdf5)$", path.name):
        raise holds_spectra(path)
    _check_format(path)
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if path.suffix.lower() == ".fif" and not fif.is_fif(path):
        raise InputError(f"{path} is not a FIF file: it lacks the format's first tag. Check its origin.")
    if path.suffix.lower() == ".fif" and not fif.is_whole(path):
        raise headers.truncated(path)


def _check_format(path: Path) -> None:
    """MNE judges a name before it looks for the file, so an absent file asks it for nothing else."""
    try:
        with mne.use_log_level("error"):
            mne.io.read_raw(path / "absent" / path.name)
    except Exception as error:
        if "Unsupported file type" in str(error):
            raise InputError(
                f"{path} is not in a known format. Give a file that `mne.io.read_raw` opens, MNE's epochs "
                f"or a BIDS folder, or read it with MNE and pass the object. MNE says: {error}"
            ) from None


def holds_spectra(source: object) -> InputError:
    return InputError(f"{source} holds spectra, such as EpochsTFR. Give the epochs that they were made from.")


def check_real(recording: "mne.BaseEpochs | mne.io.BaseRaw", name: str) -> None:
    if isinstance(recording, mne.io.BaseRaw):
        first = recording.get_data(stop=1)
    elif len(recording):
        first = recording.get_data(item=slice(1), copy=False)
    else:
        raise InputError(f"{name} has no trials. Check its events and rejection.")
    if np.iscomplexobj(first):
        raise InputError(f"{name} holds complex samples. Give the recording from before the transform.")


def readable_in_pieces(raw: "mne.io.BaseRaw", name: str) -> "mne.io.BaseRaw":
    """The whole file is loaded where MNE is wrong on a piece of it, as on a slower channel of an EDF."""
    if not raw.ch_names:
        raise InputError(f"{name} has no channels. Give the recording that it belongs to.")
    if raw.preload:
        return raw
    if not has_mixed_rates(raw) and _pieces_agree(raw):
        raw.get_data(start=raw.n_times - 1)  # fails if the file is too short
        return raw
    if has_mixed_rates(raw) and raw.n_times != sum(file["nsamples"] for file in raw._raw_extras):
        raise InputError(f"{name} has channels of several rates. Load it (preload=True) before cropping it.")
    return raw.copy().load_data()


def _pieces_agree(raw: "mne.io.BaseRaw") -> bool:
    """Whether odd pieces of the first samples are those samples. Some readers manage only whole blocks."""
    edges = sorted({min(edge, raw.n_times) for edge in _PROBE_EDGES})
    try:
        pieces = [raw.get_data(start=start, stop=stop) for start, stop in pairwise(edges)]
        return np.allclose(np.hstack(pieces), raw.get_data(stop=edges[-1]), 1e-9, 0, equal_nan=True)
    except (AssertionError, ValueError, IndexError):
        return False
