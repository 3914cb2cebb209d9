"""What ingest did to a subject: its steps, the fate of each event, and where each column came from."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import pandas as pd

STORED = "stored"
NOT_CHOSEN = "not chosen"
OUTSIDE = "outside the recording"
BAD_SPAN = "bad span"
BOUNDARY = "boundary"
AMPLITUDE = "amplitude"
DUPLICATE = "duplicate"
EARLIER = "dropped before ingest"
FATES = (STORED, NOT_CHOSEN, OUTSIDE, BAD_SPAN, BOUNDARY, AMPLITUDE, DUPLICATE, EARLIER)
"""An event is stored as a trial, or has one of these reasons."""

Counts = dict[str, dict[str, int]]
"""Fate -> condition -> events. The condition of an event without a name is ""."""


@dataclass(frozen=True)
class History:
    """All of it is empty for a subject that was simulated, or stored before histories were kept."""

    processing: dict[str, Any] = field(default_factory=dict)
    """The steps that were applied: `filter`, `epoch`, `projectors`, `reference`, `baseline`, `reject` and
    `resample`. One that was not applied is absent."""
    events: Counts = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was assumed, and what MNE warned of."""
    participant: dict[str, Any] = field(default_factory=dict)
    """The subject's row of the participants' table."""
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For `trials`, `stimuli` and `participants`: the `columns` that the table brought, and its `file`.
    For `participants` also the name of the subject's `row`."""
    kept: list[str] = field(default_factory=list)
    """For each longer list of events that a trial table may follow: a 1 for each that is stored, else a 0."""

    def columns_from(self, table: str) -> list[str]:
        return self.tables.get(table, {}).get("columns", [])

    def with_note(self, beginning: str, rest: str | None) -> Self:
        """In place of the notes that begin alike. Without a `rest`, those are only removed."""
        notes = [text for text in self.notes if not text.startswith(beginning)]
        return replace(self, notes=[*notes, f"{beginning} {rest}"] if rest else notes)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of_runs(cls, runs: list[Self]) -> Self:
        return cls(
            {step: value for run in runs for step, value in run.processing.items()},
            added(run.events for run in runs),
            list(dict.fromkeys(note for run in runs for note in run.notes)),
        )


def count_events(conditions: pd.Series, fates: pd.Series) -> Counts:
    names = conditions.astype(object).fillna("")
    return {str(fate): group.value_counts(sort=False).to_dict() for fate, group in names.groupby(fates)}


def added(several: Iterable[Counts]) -> Counts:
    total: Counts = {}
    for counts in several:
        for fate, by_condition in counts.items():
            for condition, count in by_condition.items():
                sums = total.setdefault(fate, {})
                sums[condition] = sums.get(condition, 0) + count
    return total


def of_chosen_events(counts: Counts) -> Counts:
    """Without the events that the user left out, at ingest or before."""
    return {fate: by_condition for fate, by_condition in counts.items() if fate not in (NOT_CHOSEN, EARLIER)}


def describe_losses(counts: Counts) -> str:
    """Such as "bad span: 3, amplitude: 1"."""
    losses = {fate: sum(counts[fate].values()) for fate in FATES if fate in counts and fate != STORED}
    return ", ".join(f"{fate}: {count:,}" for fate, count in losses.items())


def event_table(subjects: Mapping[str, History]) -> pd.DataFrame:
    """Events per subject and condition (rows) and fate (columns)."""
    rows = [
        (subject, condition, fate, count)
        for subject, history in subjects.items()
        for fate, by_condition in history.events.items()
        for condition, count in by_condition.items()
    ]
    counts = pd.DataFrame(rows, columns=["subject", "condition", "fate", "events"])
    table = counts.pivot(index=["subject", "condition"], columns="fate", values="events")
    return table.reindex(columns=list(FATES)).fillna(0).astype(int).rename_axis(columns=None)
