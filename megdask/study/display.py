"""Summaries for the terminal and for Jupyter."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from megdask.errors import counted, listing
from megdask.study.history import STORED
from megdask.study.names import labels

if TYPE_CHECKING:
    from megdask.study.store import Study, Subject

Section: TypeAlias = str | list[str] | pd.DataFrame
_MOST_EVENT_ROWS = 120


def as_text(sections: list[Section]) -> str:
    return "\n\n".join(map(_text, sections))


def as_html(sections: list[Section]) -> str:
    # Jupyter would typeset the text between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, sections))}</div>'


def _text(section: Section) -> str:
    if isinstance(section, pd.DataFrame):
        return section.to_string()
    return section if isinstance(section, str) else "\n".join(f"- {item}" for item in section)


def _html(section: Section) -> str:
    if isinstance(section, pd.DataFrame):
        return section.to_html(escape=True, border=0)
    if isinstance(section, str):
        return f"<p>{escape(section)}</p>"
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in section)}</ul>"


def study_sections(study: "Study") -> list[Section]:
    trials = pd.concat([subject.trials for subject in study.subjects.values()])
    return [
        f"{'Simulated study' if study.simulation else 'Study'} {study.path}: {study_size(study)}",
        subject_table(study).rename_axis(columns="subject"),
        [f"{name}: {_values(values.dropna())}" for name, values in trials.items()],
        *_history_sections(study),
    ]


def _history_sections(study: "Study") -> list[Section]:
    counts, notes = shown_event_counts(study), note_lines(study.subjects.values())
    caption = "Events, stored or left out"
    if "condition" not in counts.index.names:
        caption += " (`event_counts` has each condition)"
    return [*([caption, counts] if len(counts) else []), *(["Notes", notes] if notes else [])]


def shown_event_counts(study: "Study") -> pd.DataFrame:
    """With the reasons that occur. Where there are too many rows, each subject's conditions are summed."""
    counts = study.event_counts.rename(index={"": "(none)"}, level="condition")
    counts = counts.loc[:, counts.any() | (counts.columns == STORED)]
    is_long = len(counts) > max(_MOST_EVENT_ROWS, 4 * len(study.subjects))
    return counts.groupby(level="subject", sort=False).sum() if is_long else counts


def note_lines(subjects: Iterable["Subject"]) -> list[str]:
    """Each of ingest's notes once, with the subjects that it concerns."""
    concerned: dict[str, list[str]] = {}
    for subject in subjects:
        for note in subject.history.notes:
            concerned.setdefault(note, []).append(subject.name)
    return [f"Subject {listing(names, 5)}: {note}" for note, names in concerned.items()]


def subject_sections(subject: "Subject") -> list[Section]:
    facts = [f"{name}: {value}" for name, value in _subject_row(subject).items()]
    return [f"Subject {subject.name!r}", [*facts, f"columns: {listing(subject.trials.columns) or 'none'}"]]


def study_size(study: "Study") -> str:
    trials = pd.concat([subject.trials for subject in study.subjects.values()])
    stimuli = "each trial stands alone"
    if study.stimulus:
        count = counted(labels(trials[study.stimulus]).nunique(), "stimulus", "stimuli")
        stimuli = f"{count} in the column {study.stimulus!r}"
    return f"{counted(len(study.subjects), 'subject')}, {counted(len(trials), 'trial')}, {stimuli}"


def subject_table(study: "Study") -> pd.DataFrame:
    rows = {name: _subject_row(subject) for name, subject in study.subjects.items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def _subject_row(subject: "Subject") -> dict[str, object]:
    channels, good = subject.channels, subject.sensors.good
    types = channels["type"][good].value_counts(sort=False)
    return {
        "trials": len(subject.trials),
        "data channels": ", ".join(f"{count} {kind}" for kind, count in types.items()),
        "bad": channels["bad"].sum(),
        "other": (~good & ~channels["bad"]).sum(),
        "Hz": f"{subject.sfreq:g}",
        "seconds": f"{subject.times[0]:.3f} to {subject.times[-1]:.3f}",
        "sources": subject.sources.atlas if subject.sources else "none",
    }


def _values(values: pd.Series) -> str:
    distinct = labels(values.drop_duplicates()).unique()
    if values.dtype.kind in "iuf" and len(distinct) > 6:
        return f"numbers from {values.min():g} to {values.max():g}"
    return listing(sorted(distinct), 6) or "empty"
