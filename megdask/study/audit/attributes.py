"""Trial attributes as integer codes, and the association between two of them."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from megdask.numerics.slices import end_to_end
from megdask.study.names import label, labels

MAX_LEVELS = 64
MAX_NUMERIC_LEVELS = 16
RUN_COLUMNS = ("run", "session", "block")
STRONG = 0.3
"""The Cramer's V from which an association is reported."""
SIGNIFICANT = 1e-3


class Attribute(NamedTuple):
    name: str
    codes: np.ndarray
    """Each trial's level, or -1 for none."""
    levels: list[str]
    of_stimulus: bool
    """Whether a stimulus always has the same level."""
    binned: bool


class Association(NamedTuple):
    first: str
    second: str
    within: str
    cramers_v: float
    p: float
    """NaN between attributes of the stimuli, whose association is a fact of the design and not a sample."""

    @property
    def notable(self) -> bool:
        return self.cramers_v >= STRONG and not self.p > SIGNIFICANT


def cramers_v(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """V = sqrt(chi2 / (n (min(rows, columns) - 1))) of two arrays of codes, and the p-value of chi2."""
    from scipy.special import chdtrc

    both = (first >= 0) & (second >= 0)
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first[both], second[both]), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return np.nan, np.nan
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi2 = ((counts - expected) ** 2 / expected).sum()
    v = np.sqrt(chi2 / counts.sum() / (min(counts.shape) - 1))
    return float(v), float(chdtrc(np.prod(np.subtract(counts.shape, 1)), chi2))


class Attributes:
    """The chosen trials of all subjects, with the columns that can be attributes.

    Identifiers and constants are left out, and measurements are cut into quartiles.
    """

    def __init__(self, tables: Mapping[str, pd.DataFrame], stimulus: str | None) -> None:
        self.table = pd.concat(tables.values(), ignore_index=True).drop(columns="subject", errors="ignore")
        mixed = [name for name, values in self.table.items() if values.dtype == object]
        self.table[mixed] = self.table[mixed].apply(labels)  # one subject's 1 is another's "1"
        self.rows = dict(zip(tables, end_to_end(map(len, tables.values())), strict=True))
        self.stimulus = stimulus if stimulus in self.table else None
        stimuli = pd.factorize(self.table[stimulus])[0] if self.stimulus else np.arange(len(self.table))
        _, self.first_trials, self._stimuli = np.unique(stimuli, return_index=True, return_inverse=True)
        self.attributes = {name: found for name in self.table if (found := self._attribute(name))}

    def _attribute(self, name: str) -> Attribute | None:
        values = self.table[name]
        binned = values.dtype.kind in "iuf" and values.nunique() > MAX_NUMERIC_LEVELS
        binned &= name not in (self.stimulus, *RUN_COLUMNS)
        codes, levels = pd.factorize(np.ceil(4 * values.rank(pct=True)) if binned else values)
        if not 2 <= len(levels) <= min(MAX_LEVELS, len(values) / 2):
            return None
        return Attribute(
            name, codes, [label(level) for level in levels], self._follows_stimulus(codes), binned
        )

    def _follows_stimulus(self, codes: np.ndarray) -> bool:
        return bool(self.stimulus) and np.array_equal(codes[self.first_trials][self._stimuli], codes)

    def is_of_stimulus(self, name: str) -> bool:
        return self._follows_stimulus(pd.factorize(self.table[name])[0])

    def is_numeric(self, name: str | None) -> bool:
        return name in self.table and self.table[name].dtype.kind in "iuf"

    def compared(self) -> list[Attribute]:
        """The attributes other than runs and names of the stimuli, with which any would be associated."""
        return [
            attribute
            for attribute in self.attributes.values()
            if attribute.name not in RUN_COLUMNS
            and not (attribute.of_stimulus and len(attribute.levels) == len(self.first_trials))
        ]

    def distinct(self) -> dict[str, list[str]]:
        """Of attributes that divide the trials alike, the first's name -> the others'."""
        groups: dict[bytes, list[str]] = {}
        for attribute in self.compared():
            groups.setdefault(attribute.codes.tobytes(), []).append(attribute.name)
        return {names[0]: names[1:] for names in groups.values()}

    def association(
        self, first: Attribute, second: Attribute, within: str = "", chosen: np.ndarray | None = None
    ) -> Association:
        """Attributes of the stimuli count each stimulus once, whatever was rejected."""
        by_design = first.of_stimulus and second.of_stimulus
        rows = self.first_trials if by_design else np.arange(len(self.table))
        rows = rows if chosen is None else rows[chosen[rows]]
        v, p = cramers_v(first.codes[rows], second.codes[rows]) if len(rows) else (np.nan, np.nan)
        return Association(first.name, second.name, within, v, np.nan if by_design else p)

    def associations(self) -> Iterator[Association]:
        """Every pair overall, then within each level of the main factor.

        That is the attribute of two levels which most others follow, such as a sentence's voice.
        """
        pairs = list(combinations(self.compared(), 2))
        yield from (self.association(*pair) for pair in pairs)
        twins = self.distinct()
        if binary := [name for name in twins if len(self.attributes[name].levels) == 2]:
            factor = self.attributes[max(binary, key=lambda name: len(twins[name]))]
            for code, level in enumerate(factor.levels):
                within, chosen = f"{factor.name} is {level}", factor.codes == code
                yield from (self.association(*pair, within, chosen) for pair in pairs)

    def counts(self, attribute: Attribute) -> pd.DataFrame:
        """Trials per (level, subject)."""
        size = len(attribute.levels) + 1
        counts = {
            s: np.bincount(attribute.codes[rows] + 1, minlength=size)[1:] for s, rows in self.rows.items()
        }
        return pd.DataFrame(counts, attribute.levels)
