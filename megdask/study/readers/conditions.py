"""Choose events by name, code or tag, and give each its condition. It is the same for every format."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from megdask.errors import InputError
from megdask.study.names import has_tags, label
from megdask.study.readers.events import CODE, KEYS, NAME

EventId = Mapping[str, Sequence[str]] | None
_BY_NAME, _BY_CODE, _BY_TAG, _UNMATCHED = range(4)
"""Of two choices that match an event, the earlier here has it."""


def named_outright(event_id: EventId) -> set[str]:
    return {label(choice) for choices in (event_id or {}).values() for choice in choices}


def choose(events: pd.DataFrame, event_id: EventId) -> tuple[pd.Series, np.ndarray]:
    """Each event's condition, and whether it is chosen. One that is not keeps its name."""
    conditions = events[NAME].astype(object).copy()
    if not event_id:
        return conditions, np.ones(len(events), bool)
    matches = [(name, *_match(events, label(one))) for name, choices in event_id.items() for one in choices]
    chosen = np.zeros(len(events), bool)
    for way in (_BY_NAME, _BY_CODE, _BY_TAG):
        settled = chosen.copy()
        for condition, rows in ((name, rows & ~settled) for name, how, rows in matches if how == way):
            if len(clashes := np.flatnonzero(rows & chosen & (conditions != condition).to_numpy())):
                raise InputError(
                    f"The event {events[NAME].iloc[clashes[0]]!r} fits both {conditions.iloc[clashes[0]]!r} "
                    f"and {condition!r}. Give each event one condition in `event_id`."
                )
            conditions[rows], chosen = condition, chosen | rows
    return conditions, chosen


def matching(events: pd.DataFrame, choice: str) -> np.ndarray:
    return _match(events, choice)[1]


def _match(events: pd.DataFrame, choice: str) -> tuple[int, np.ndarray]:
    """A name, else a code, else tags."""
    for way, column in ((_BY_NAME, NAME), (_BY_CODE, CODE)):
        if (rows := (events[column] == choice).to_numpy()).any():
            return way, rows
    names = [name for name in events[NAME].dropna().unique() if has_tags(name, choice)]
    return _BY_TAG if names else _UNMATCHED, events[NAME].isin(names).to_numpy()


def trial_table(events: pd.DataFrame, conditions: pd.Series, event_id: EventId) -> pd.DataFrame:
    """The events' fields, their condition, and their names where a condition may have several."""
    table = events.drop(columns=KEYS)
    if free := [column for column in ("condition", "event") if column not in table]:
        table[free[0]] = conditions
    if event_id and "event_name" not in table and _merges_names(events, event_id):
        table["event_name"] = events[NAME]
    return table.reset_index(drop=True)


def _merges_names(events: pd.DataFrame, event_id: Mapping[str, Sequence[str]]) -> bool:
    if any(len(choices) > 1 for choices in event_id.values()):
        return True
    return any(_match(events, choice)[0] == _BY_TAG for choice in named_outright(event_id))
