"""The audit of a study, over the trials that an analysis would choose."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from megdask.design.selection import select_trials
from megdask.errors import listing
from megdask.spec.analysis import AnalysisSpec
from megdask.study import display
from megdask.study.audit import design as tables_say
from megdask.study.audit import recordings as samples_say
from megdask.study.audit.attributes import Association
from megdask.study.names import find_column
from megdask.study.origins import changed_files
from megdask.study.store import open_study

_SHOWN_LEVELS = 8


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` found.

    Attributes
    ----------
    findings : list of str
        One sentence each.
    counts : DataFrame
        Trials per attribute and class (rows) and subject (columns).
    associations : DataFrame
        `first`, `second`, `within` (empty for all chosen trials), `cramers_v` and `p`.
    channels : DataFrame
        Per subject and good data channel: `type`, `sd`, and `relative` to the type's median.
    """

    findings: list[str]
    counts: pd.DataFrame
    associations: pd.DataFrame
    channels: pd.DataFrame

    def _sections(self) -> list[display.Section]:
        levels = self.counts.groupby(level="attribute").transform("size")
        shown = self.counts[(levels <= _SHOWN_LEVELS) | (levels == len(levels))]
        return ["Trials per class and subject", shown, "Findings", self.findings or "None."]

    def __repr__(self) -> str:
        return display.as_text(self._sections())

    def _repr_html_(self) -> str:
        return display.as_html(self._sections())


def audit(
    study: str | os.PathLike[str], target: str | None = None, where: Mapping[str, Any] | None = None
) -> Audit:
    """Look for flaws in a study's design and recordings.

    Parameters
    ----------
    study : Study or path
    target : str, optional
        Keep only what concerns this column, or every analysis.
    where : dict, optional
        `{column: value or list}`: the trials to look at, as in an analysis.

    Examples
    --------
    >>> import megdask as md
    >>> study = md.simulate("pilot.zarr", design="pilot", subjects=1, sensors=12, sfreq=10)
    >>> found = md.audit(study, target="noun2", where={"voice": "active"})
    >>> found.findings[1]
    "'noun2' predicts 'det1' (Cramer's V 0.50), 'det2' (Cramer's V 0.50)."
    """
    opened = open_study(study)
    chosen = AnalysisSpec.parse({"kind": "audit", "where": where or {}}).where
    target = target and (find_column(next(iter(opened.subjects.values())).trials, target) or target)
    tables = select_trials(opened.subjects.values(), chosen, [target] if target else [])
    subjects = [opened.subjects[name] for name in tables]
    design = tables_say.design_of(opened, tables, target)
    associations = list(design.associations())
    channels = {s.name: samples_say.channel_table(s, tables[s.name].index.to_numpy()) for s in subjects}

    attributes = [a for a in design.attributes.values() if target in (None, a.name)]
    changed = changed_files(opened)
    findings = [
        *([f"Changed since ingest: {listing(changed)}. Ingest again."] if changed else []),
        *tables_say.duplicates(opened, tables),
        *tables_say.retyped(opened, tables),
        *(f for name, table in channels.items() for f in samples_say.channel_findings(name, table)),
        *samples_say.subject_findings(subjects),
        *(f for attribute in attributes for f in tables_say.attribute_findings(design, attribute)),
        *tables_say.association_findings(design, associations, target),
        *display.note_lines(subjects),
    ]
    counts = {a.name: design.counts(a).sort_index() for a in attributes if not a.binned}
    return Audit(
        findings,
        pd.concat(counts or {"": pd.DataFrame(columns=list(tables))}, names=["attribute", "class"]),
        pd.DataFrame(associations, columns=Association._fields).dropna(subset="cramers_v"),
        pd.concat(channels, names=["subject"]),
    )
