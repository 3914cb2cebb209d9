"""Tell marks (bad spans, and joins between pieces of a recording) from stimuli that are named like them."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.study.names import first_column, labels
from megdask.study.readers.events import CODE, DURATION, JOIN, KEYS, NAME, NAME_COLUMNS, ONSET
from megdask.study.readers.notes import note

GAP = "BAD_ACQ_SKIP"
"""MNE's name for a span in which nothing was recorded."""
_JOINS = re.compile(rf"{JOIN}|BAD boundary|(New Segment|DC Correction)(/.*)?")
_SPELT_AS_MARK = re.compile(r"BAD[_ ].*|Bad Interval.*")
_ARTEFACT = re.compile(
    r"(?i)bad[\W_]*((blink|muscle|move(ment)?|motion|art[ie]fact|seg(ment)?|span|interval|data|epoch|trial"
    r"|noise|jump|spike|flat|peak|break|saturat[a-z]+|eog|ecg|emg|acq)s?(?![a-z])|nan$|(?<=_)$)"
)
_EDGE_AS_MARK = re.compile(r"EDGE($|[_ ])")
_BEGINS_LIKE_A_MARK = re.compile(r"(?i)(bad|edge)($|[_ ])")
_BAD_AS_A_WORD = re.compile(r"(?i)bad($|[\W_\d])")
_ROUNDING = 1e-3
"""Seconds by which events that follow one another may seem to overlap."""


class Marks(NamedTuple):
    """Event tables of the spans that spoil a trial, and of the places that nothing may cross."""

    bad_spans: pd.DataFrame
    joins: pd.DataFrame


def is_join(name: str) -> bool:
    return name.lower() == "boundary" or bool(_JOINS.fullmatch(name))


def is_spelt_as_mark(name: str) -> bool:
    return bool(_SPELT_AS_MARK.fullmatch(name)) or is_join(name)


def names_an_artefact(name: str) -> bool:
    return bool(_ARTEFACT.match(name))


def may_be_mark(name: str) -> bool:
    return bool(_BEGINS_LIKE_A_MARK.match(name))


def split_marks(
    table: pd.DataFrame, stimuli: Collection[str], bad_spans: Collection[str], gives_trials: bool = True
) -> tuple[pd.DataFrame, Marks]:
    """The events of a table, and its marks. The user's `stimuli` and `bad_spans` are taken as such."""
    judged = table.assign(**{NAME: _names_with_marks(table, stimuli, bad_spans)})
    unclaimed = sorted(set(judged[NAME].dropna()).difference(stimuli, bad_spans))
    joins = [name for name in unclaimed if is_join(name)]
    _note_joins(unclaimed, gives_trials)
    named_bad = [name for name in unclaimed if name.lower().startswith("bad") and name not in joins]
    others = judged[~judged[NAME].isin({*joins, *named_bad, *bad_spans})]
    spans = [name for name in named_bad if _is_bad_span(judged[judged[NAME] == name], others, gives_trials)]
    is_span, is_cut = judged[NAME].isin([*spans, *bad_spans]), judged[NAME].isin(joins)
    return table[~is_span & ~is_cut], Marks(judged[is_span], judged[is_cut])


def _names_with_marks(table: pd.DataFrame, stimuli: Collection[str], bad_spans: Collection[str]) -> pd.Series:
    """A row may be a mark by a column that does not name it, as EEGLAB's boundaries are by `value`."""
    names = table[NAME].astype(object)
    for column in (CODE, *filter(None, (first_column(table.columns, [name]) for name in NAME_COLUMNS))):
        cells = labels(table[column]).astype(object)
        possible = _possible_marks(set(cells.dropna()), stimuli)
        certain = [word for word in possible if is_spelt_as_mark(word)]
        if column != CODE:  # `boundary` is also a type of trial
            certain = [word for word in certain if not is_join(word)]
        is_marked = names.isin([JOIN, *bad_spans])
        is_mark = cells.isin([*certain, *bad_spans]) | (cells.isin(possible) & names.isna())
        names = names.mask(is_mark & ~is_marked, cells)
    return names


def _possible_marks(words: set[str], stimuli: Collection[str]) -> list[str]:
    lower_case = {word.lower() for word in words}
    like_marks = (word for word in words.difference(stimuli) if is_join(word) or _BAD_AS_A_WORD.match(word))
    return [word for word in like_marks if _good_twin(word) not in lower_case]


def _good_twin(name: str) -> str:
    """As bad_outcome has good_outcome."""
    return "good" + name[len("bad") :].lower()


def _note_joins(names: list[str], gives_trials: bool) -> None:
    for name in (name for name in names if not _JOINS.fullmatch(name)):
        if is_join(name):
            note(
                f"{name!r} was taken for a cut in the recording. If it is a stimulus, name it in `event_id`."
            )
        elif gives_trials and _EDGE_AS_MARK.match(name):
            note(f"{name!r} was taken for a stimulus. If it marks a cut, name it in `bad_spans`.")


def _is_bad_span(rows: pd.DataFrame, others: pd.DataFrame, gives_trials: bool) -> bool:
    name = rows[NAME].iloc[0]
    is_word = bool(_BAD_AS_A_WORD.match(name))
    siblings = others[others[NAME].str.lower() == _good_twin(name)]
    is_artefact, is_unlike = names_an_artefact(name), _is_unlike(rows, others, is_word)
    if len(siblings) and not _is_unlike(rows, siblings, is_word=False):
        is_span = False
    elif _SPELT_AS_MARK.fullmatch(name) and (is_artefact or is_unlike or others.empty):
        return True
    else:
        only_marks_here = is_word and others.empty and not gives_trials
        is_span = bool(_SPELT_AS_MARK.fullmatch(name)) or is_artefact or is_unlike or only_marks_here
    if is_span:
        note(f"{name!r} was taken for a bad span. If it is a stimulus, name it in `event_id`.")
    elif is_word:
        note(f"{name!r} was taken for a stimulus. If it marks bad data, name it in `bad_spans`.")
    return is_span


def _is_unlike(rows: pd.DataFrame, others: pd.DataFrame, is_word: bool) -> bool:
    """Whether these events last for a while, and are unlike the stimuli in some way."""
    typical = rows[DURATION].median()
    if typical == 0 or others.empty:
        return bool(typical)
    if not others[DURATION].min() / 2 <= typical <= 2 * others[DURATION].max():
        return True
    fields = rows.columns.drop(KEYS)
    lacks_a_field = (rows[fields].isna().all() & others[fields].notna().all()).any()
    lies_over_stimuli = (_overlaps(rows, others) > 0).mean() > 0.5 and _overlaps(others, others).max() <= 1
    return is_word and bool(lacks_a_field or lies_over_stimuli)


def _overlaps(events: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """How many of the others each event overlaps."""
    starts, ends = (np.sort(times) for times in (others[ONSET], others[ONSET] + others[DURATION]))
    begun = np.searchsorted(starts, events[ONSET] + events[DURATION] - _ROUNDING)
    return begun - np.searchsorted(ends, events[ONSET] + _ROUNDING)


def merged(several: list[Marks]) -> Marks:
    return Marks(*(pd.concat(tables).dropna(subset=ONSET) for tables in zip(*several, strict=True)))


def first_samples_after(joins: pd.DataFrame, sfreq: float) -> np.ndarray:
    """EEGLAB puts a join half-way between two samples, and MNE on the later one."""
    return np.unique(np.floor(joins[ONSET].to_numpy(float) * sfreq + 0.75).astype(int))


def cross_a_join(marks: Marks, starts: np.ndarray, stops: np.ndarray, sfreq: float) -> np.ndarray:
    """For ranges of samples, which exclude their stops."""
    joins = first_samples_after(marks.joins, sfreq)
    return np.searchsorted(joins, stops) > np.searchsorted(joins, starts, "right")


def touch_a_bad_span(marks: Marks, starts: np.ndarray, stops: np.ndarray, sfreq: float) -> np.ndarray:
    """By MNE's rule: a span begins before the range stops, and ends after it starts."""
    spans = marks.bad_spans.sort_values(ONSET)
    latest_end = np.append(-np.inf, (spans[ONSET] + spans[DURATION]).cummax())
    return latest_end[np.searchsorted(spans[ONSET], stops / sfreq)] > starts / sfreq
