"""Summaries for the terminal and for Jupyter."""

from html import escape
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from megdask.errors import counted, listing
from megdask.study.tables import label

if TYPE_CHECKING:
    from megdask.study.store import Study, Subject

Section: TypeAlias = str | list[str] | pd.DataFrame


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
    ]


def subject_sections(subject: "Subject") -> list[Section]:
    facts = [f"{name}: {value}" for name, value in _subject_row(subject).items()]
    return [f"Subject {subject.name!r}", [*facts, f"columns: {listing(subject.trials.columns) or 'none'}"]]


def study_size(study: "Study") -> str:
    trials = pd.concat([subject.trials for subject in study.subjects.values()])
    stimuli = "each trial stands alone"
    if study.stimulus:
        count = counted(trials[study.stimulus].nunique(), "stimulus", "stimuli")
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
    distinct = values.unique()
    if values.dtype.kind in "iuf" and len(distinct) > 6:
        return f"numbers from {values.min():g} to {values.max():g}"
    return listing(sorted(map(label, distinct)), 6) or "empty"
