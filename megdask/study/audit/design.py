"""What the trial tables alone say against a design."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from megdask.errors import listing
from megdask.study.audit.advice import confounds_advice
from megdask.study.audit.attributes import (
    RUN_COLUMNS,
    SIGNIFICANT,
    Association,
    Attribute,
    Attributes,
    cramers_v,
)
from megdask.study.audit.numbers import number_findings
from megdask.study.store import Study

FEW_TRIALS = 5
_QUARTERS = 4


def target_findings(study: Study, tables: Mapping[str, pd.DataFrame], target: str) -> list[str]:
    """The findings that touch a target, among each subject's chosen trials. No recording is read."""
    design = design_of(study, tables, target)
    found = [*duplicates(study, tables), *retyped(study, tables)]
    pairs = []
    if attribute := design.attributes.get(target):
        found += attribute_findings(design, attribute)
        pairs = _associations_with(design, attribute)
    return [*found, *association_findings(design, pairs, target)]


def design_of(study: Study, tables: Mapping[str, pd.DataFrame], target: str | None) -> Attributes:
    """Without the participants' columns, which describe no trial."""
    of_trials = {}
    for name, table in tables.items():
        of_subject = set(study.subjects[name].history.columns_from("participants")) - {target}
        of_trials[name] = table.drop(columns=list(of_subject), errors="ignore")
    return Attributes(of_trials, study.stimulus)


def _associations_with(design: Attributes, target: Attribute) -> list[Association]:
    """With one of each group of attributes that divide the trials alike."""
    others = [name for name, twins in design.distinct().items() if target.name not in (name, *twins)]
    is_compared = len(others) < len(design.distinct())
    return [design.association(target, design.attributes[name]) for name in others if is_compared]


def association_findings(
    design: Attributes, associations: list[Association], target: str | None = None
) -> Iterator[str]:
    """Strong associations, and those that are clearly stronger within a level of a third attribute.

    Of attributes that divide the trials alike, one speaks for all. For a numeric target all are named.
    """
    speakers, distinct = set(), design.distinct()
    named = {one for name, twins in distinct.items() if target in (name, *twins) for one in (name, *twins)}
    for name, twins in distinct.items():
        speaker = target if target in twins else name
        speakers.add(speaker)
        if twins and target in (None, speaker):
            alike = listing(other for other in (name, *twins) if other != speaker)
            yield f"{speaker!r} divides the trials exactly as {alike}: no analysis can tell them apart."
    overall = {pair[:2]: pair.cramers_v for pair in associations if not pair.within}
    predicted: dict[tuple[str, str], dict[str, float]] = {}
    for pair in associations:
        first, second = pair[:2] if pair.second != target else (pair.second, pair.first)
        stands_out = pair.notable and (not pair.within or pair.cramers_v >= overall[pair[:2]] + 0.1)
        if stands_out and {first, second} <= speakers and target in (None, first):
            predicted.setdefault((first, pair.within), {})[second] = pair.cramers_v
    for (first, within), strengths in predicted.items():
        if design.is_numeric(target):
            strengths = {one: v for name, v in strengths.items() for one in (name, *distinct[name])}
        if not within:
            named.update(strengths)
        strongest = sorted(strengths, key=lambda name: -round(strengths[name], 6))
        listed = ", ".join(f"{name!r} (Cramer's V {strengths[name]:.2f})" for name in strongest)
        yield f"{f'Where {within}, ' if within else ''}{first!r} predicts {listed}."
        if target and not within:
            yield from confounds_advice(target, strengths)
    if target and design.is_numeric(target) and design.table[target].nunique() > 2:
        yield from number_findings(design, target, named)


def attribute_findings(design: Attributes, attribute: Attribute) -> Iterator[str]:
    if attribute.name in RUN_COLUMNS:
        return
    for check in (_spellings, _rare_classes, _run_confounds, _order_confounds):
        yield from check(design, attribute)


def _spellings(design: Attributes, attribute: Attribute) -> Iterator[str]:
    spellings: dict[str, list[str]] = {}
    for level in attribute.levels:
        plain = re.sub(r"(?<=\w)[.,;]$", "", unicodedata.normalize("NFKC", level).casefold())
        spellings.setdefault(plain, []).append(level)
    for alike in spellings.values():
        if len(alike) > 1:
            yield f"{attribute.name!r} has the values {listing(alike)}, which count as different classes."


def _rare_classes(design: Attributes, attribute: Attribute) -> Iterator[str]:
    if attribute.binned or (attribute.of_stimulus and attribute.name == design.stimulus):
        return
    counts = design.counts(attribute).stack()
    rare = counts[counts < FEW_TRIALS].sort_values(kind="stable")
    if len(rare):
        named = "; ".join(f"{n} of {level!r} in subject {name!r}" for (level, name), n in rare[:3].items())
        rest = f"; and {len(rare) - 3} more such" if len(rare) > 3 else ""
        yield f"{attribute.name!r} has classes of fewer than {FEW_TRIALS} trials: {named}{rest}."


def _associated_subjects(design: Attributes, attribute: Attribute, other: np.ndarray) -> dict[str, float]:
    tests = {name: cramers_v(attribute.codes[rows], other[rows]) for name, rows in design.rows.items()}
    return {name: v for name, (v, p) in tests.items() if p < SIGNIFICANT / len(tests)}


def _run_confounds(design: Attributes, attribute: Attribute) -> Iterator[str]:
    for run in (design.attributes[name] for name in RUN_COLUMNS if name in design.attributes):
        if found := _associated_subjects(design, attribute, run.codes):
            yield (
                f"{attribute.name!r} is confounded with {run.name!r} in subject {listing(found, 5)} "
                f"(Cramer's V up to {max(found.values()):.2f}), which can be decoded in its place."
            )


def _order_confounds(design: Attributes, attribute: Attribute) -> Iterator[str]:
    lengths = [rows.stop - rows.start for rows in design.rows.values()]
    quarters = np.concatenate([np.arange(n) * _QUARTERS // n for n in lengths])
    drifting = _associated_subjects(design, attribute, quarters)
    level = SIGNIFICANT / len(lengths)
    found = [s for s, rows in design.rows.items() if s in drifting or _runs_p(attribute.codes[rows]) < level]
    if found:
        yield (
            f"{attribute.name!r} is confounded with trial order in subject {listing(found, 5)}: its "
            "classes come in blocks, or early and late, so slow drift can be decoded in its place."
        )


def _runs_p(codes: np.ndarray) -> float:
    """The chance of so many neighbours of one class in a random order, by the binomial approximation."""
    from scipy.special import bdtrc

    codes = codes[codes >= 0]
    if len(codes) < 2:
        return 1.0
    sizes = np.bincount(codes)
    chance = (sizes * (sizes - 1)).sum() / (len(codes) * (len(codes) - 1))
    return float(bdtrc((codes[1:] == codes[:-1]).sum() - 1, len(codes) - 1, chance))


def duplicates(study: Study, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    digests = {name: pd.Series(study.subjects[name].trial_digests)[t.index] for name, t in tables.items()}
    trials = pd.concat(digests)
    if (repeats := trials.duplicated()).any():
        first = trials[repeats].iloc[0]
        places = [f"trial {trial} of subject {name!r}" for name, trial in trials.index[trials == first][:2]]
        yield (
            f"{repeats.sum()} of the trials are exact copies of others, such as {' and '.join(places)}. "
            "A copy in the training set inflates scores: remove the copies and ingest again."
        )


def retyped(study: Study, tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    channels = {name: None for subject in tables for name in study.subjects[subject].attrs["retyped"]}
    if channels:
        yield (
            f"By name or by shape, {listing(channels)} record triggers, eyes, heart or muscles, and are not "
            "features. To say otherwise, ingest with `channel_types`."
        )
