"""Tell a program's user what ingest left out and assumed, though the study is never printed."""

import logging
from collections.abc import Iterable

from megdask.study.display import note_lines
from megdask.study.history import describe_losses, of_chosen_events
from megdask.study.store import Subject

log = logging.getLogger(__name__)


def tell_losses(subjects: Iterable[Subject]) -> None:
    """Events that the user left out are no news."""
    for subject in subjects:
        if losses := describe_losses(of_chosen_events(subject.history.events)):
            log.warning("Subject %r: events were left out (%s).", subject.name, losses)


def tell_notes(subjects: Iterable[Subject], known: Iterable[Subject] = ()) -> None:
    told = note_lines(known)
    for line in note_lines(subjects):
        if line not in told:
            log.warning("%s", line)
