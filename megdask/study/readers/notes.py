"""What goes wrong while a recording is read: errors name the file, and warnings are kept as notes."""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import mne

from megdask.errors import InputError

_HANDLED = re.compile(
    r"does not conform to MNE naming"  # a file's content decides what it is
    r"|contains 'boundary' events|sample index of -1|onset that is NaN"  # EEGLAB's events are read anew
    r"|expanding outside the data range"  # a span is as bad when cut to the recording
    r"|All epochs were dropped"  # refused with the reasons
)
_OMITTED = re.compile(r"MNE: Omitted (\d+) annotation")
_EGI_CHATTER = re.compile(r"categories\.xml not found.*\n")
"""mffpy prints it for each piece that is read of a continuous file, which has no categories."""
_ONE_AT_A_TIME = threading.RLock()
"""Warnings, MNE's log level and the standard output belong to the process, and not to a thread."""


class Note(UserWarning):
    """Something that was assumed, and that the user must be told."""


def note(sentence: str) -> None:
    warnings.warn(sentence, Note, stacklevel=2)


@contextmanager
def _only_warnings() -> Iterator[None]:
    printed = io.StringIO()
    try:
        with _ONE_AT_A_TIME, mne.use_log_level("warning"), redirect_stdout(printed):
            yield
    finally:
        print(_EGI_CHATTER.sub("", printed.getvalue()), end="")


@contextmanager
def collecting(notes: list[str]) -> Iterator[None]:
    """Add to `notes` our own, and MNE's warnings about the data. Other warnings pass on."""
    with _only_warnings(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Note)
        warnings.simplefilter("always", RuntimeWarning)
        yield
    for warning in caught:
        text = " ".join(str(warning.message).split())
        if warning.category is Note:
            notes.append(text)
        elif warning.category is not RuntimeWarning:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        elif not _HANDLED.search(text):
            notes.append(f"MNE: {text}")


def take_omitted(notes: list[str]) -> int:
    """How many annotations MNE left out for lying outside the recording. They are counted, not noted."""
    counts = [int(found[1]) for found in map(_OMITTED.match, notes) if found]
    notes[:] = [text for text in notes if not _OMITTED.match(text)]
    return max(counts, default=0)


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Whatever goes wrong in a third party's reader is the file's fault."""
    try:
        with _only_warnings():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = (
            " ".join(str(error).split())[:400].split(", please report")[0].rstrip(".") or type(error).__name__
        )
        raise InputError(f"{path} cannot be read: {cause}. {_advice(cause)}") from error


def _advice(cause: str) -> str:
    if "pip install" in cause or "No module named" in cause:
        return "Install that package."
    if "Incorrect number of samples" in cause or "not an even multiple" in cause:
        return "It is truncated. Copy or export it again."
    if "allow_maxshield" in cause:
        return "Give the file that MaxFilter made from it, or read it with MNE and pass the object."
    return (
        "Check that it is complete and in the format of its name. If MNE's reader needs options for it, "
        "read it with MNE and pass the object."
    )
