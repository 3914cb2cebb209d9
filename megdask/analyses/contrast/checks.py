"""What would make a contrast wrong or powerless is refused before anything is computed."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr

from megdask.analyses.contrast.sides import Side
from megdask.errors import InputError, counted, listing
from megdask.numerics.contrasts import Correlation
from megdask.spec.analysis import draws_to_reach
from megdask.spec.contrast import ContrastSpec
from megdask.study.store import Study

TRIAL_SLACK = 0.1
"""The share by which the numbers of trials that are compared may differ."""
_TRIAL_COUNTS = {
    "training_trials": ("trials per class", "trials_per_class"),
    "trials_per_stimulus": ("trials per stimulus", "repetitions"),
}
"""A result's coordinate -> what it counts, and the key that limits that."""
_MOST_SUBJECTS = 0.5
_TELLING_VALUES = 10
"""Two subjects whose scores agree in so many distinct values did not agree by chance."""


def check_same_subjects(first: Side, second: Side) -> None:
    for side, other in ((first, second), (second, first)):
        if alone := [name for name in side.subjects if name not in other.subjects]:
            raise InputError(
                f"Only {side.name!r} has the subjects {listing(alone)}, so they cannot be paired. Select the "
                "subjects that both sides have; or, to compare two groups, give one result and 'groups'."
            )


def check_distinct_recordings(side: Side, study: Study | None) -> None:
    """By the study's digests where it is at hand, and by the scores themselves."""
    subjects = [name for name in side.subjects if study and name in study.subjects]
    marks: list[dict[str, object]] = []
    if study:
        marks.append({name: study.subjects[name].recording_fingerprint for name in subjects})
    if side.finished:
        rows = side.score.transpose("subject", ...).values.reshape(len(side.subjects), -1)
        scores = zip(side.subjects, rows, strict=True)
        marks.append({name: row.tobytes() for name, row in scores if len(np.unique(row)) >= _TELLING_VALUES})
    for by_subject in marks:
        first_with: dict[object, str] = {}
        for name, mark in by_subject.items():
            if first_with.setdefault(mark, name) != name:
                raise InputError(
                    f"The subjects {first_with[mark]!r} and {name!r} have the same recording or the very "
                    "same scores, and would count twice. Leave one of them out."
                )


def check_reachable(spec: ContrastSpec, arrangements: int, subjects: int) -> None:
    """`arrangements` counts those whose t may differ in the direction that is tested."""
    needed = draws_to_reach(spec.alpha)
    if arrangements < needed:
        paired = spec.groups is None and spec.covariate is None
        fewest = f"at least {math.ceil(math.log2(needed)) + (spec.tail == 'both')}" if paired else "more"
        raise InputError(
            f"With {counted(subjects, 'subject')}, no p can be below {1 / arrangements:.3g}, so this test "
            f"can never reach 'alpha: {spec.alpha:g}'. It needs {fewest} subjects."
        )
    if spec.permutations + 1 < needed:
        raise InputError(
            f"{counted(spec.permutations, 'permutation')} can never reach 'alpha: {spec.alpha:g}'. Set "
            f"'permutations' to at least {needed - 1:,}."
        )


def check_nulls(spec: ContrastSpec, sides: Sequence[Side]) -> None:
    """Subjects who share stimuli need the sides' nulls, and enough of them."""
    needed = draws_to_reach(spec.alpha) - 1
    for side in sides:
        drawn = 0 if side.null is None else side.null.sizes["permutation"]
        if drawn < needed:
            has = f"has only {counted(drawn, 'permutation')}" if drawn else "has no null"
            lack = side.why_no_null or f"{has}. Run it with 'permutations' of at least {needed:,}"
            raise InputError(
                "The subjects saw the same stimuli, so their differences are not independent, and the test "
                f"needs the sides' own nulls. {side.name!r} {lack}, or set 'stimuli: fixed' if the claim is "
                "about these stimuli alone."
            )


def check_trials(sides: Sequence[Side], groups: pd.Series | None, covariate: pd.Series | None) -> None:
    """More trials score better, whatever the brain does."""
    for name, (unit, key) in _TRIAL_COUNTS.items():
        counts = [side.score[name] for side in sides if name in side.score.coords]
        counts = [count.broadcast_like(sides[0].score.subject) for count in counts]
        faults = [_between_sides(sides, counts)]
        faults += [_between_groups(count, groups) for count in counts if groups is not None]
        faults += [_with_covariate(count, covariate) for count in counts if covariate is not None]
        if fault := next(filter(None, faults), None):
            least = [side.score.coords.get("smallest_class", side.score.coords.get(name)) for side in sides]
            fewest = max(1, math.floor(min(float(count.min()) for count in least if count is not None)))
            raise InputError(
                f"{fault.replace('UNIT', unit)}. More trials score better, which would pass for an effect. "
                f"Run {listing(dict.fromkeys(side.name for side in sides))} with '{key}: {fewest}'."
            )


def check_orders(spec: ContrastSpec, sides: Sequence[Side], groups: pd.Series | None) -> None:
    """Under drift, labels in runs score below chance: a held-out run is nearest to one of another class."""
    none = xr.zeros_like(sides[0].score.subject, float)
    first, *others = (none + side.score.coords.get("labels_in_runs", 0) for side in sides)
    lowered = first - others[0].variable if others else first
    if groups is not None:
        in_first = (groups.cat.codes == 0).to_numpy()
        lowered = lowered.isel(subject=in_first).mean("subject") - lowered.isel(subject=~in_first).mean(
            "subject"
        )
    elif spec.covariate is None:
        lowered = lowered.mean("subject")
    else:
        return
    for sign, safe in ((1, "greater"), (-1, "less")):
        if spec.tail != safe and (sign * lowered >= _MOST_SUBJECTS).any():
            raise InputError(
                "The labels come in runs on only one side of this comparison. Under slow drift that lowers "
                f"its scores, which would pass for an effect. Compare like designs, or set 'tail: {safe}', "
                "the direction that drift cannot fake."
            )


def _between_sides(sides: Sequence[Side], counts: Sequence[xr.DataArray]) -> str | None:
    means = [count.mean("subject") for count in counts]
    return _unequal([side.name for side in sides], *means) if len(counts) == 2 else None


def _between_groups(count: xr.DataArray, groups: pd.Series) -> str | None:
    levels = list(groups.cat.categories)
    return _unequal(
        levels, *(count.isel(subject=(groups == level).values).mean("subject") for level in levels)
    )


def _unequal(names: Sequence[str], first: xr.DataArray, second: xr.DataArray) -> str | None:
    """In a sweep, the combination in which they differ most."""
    counts = np.array([np.ravel(count) for count in xr.broadcast(first, second)])
    excess = np.nan_to_num(np.ptp(counts, axis=0) / counts.min(axis=0))
    if excess.max() <= TRIAL_SLACK + 1e-9:
        return None
    one, other = counts[:, excess.argmax()]
    return f"On average {names[0]!r} has {one:.3g} UNIT, and {names[1]!r} has {other:.3g}"


def _with_covariate(count: xr.DataArray, covariate: pd.Series) -> str | None:
    """They go with it if they correlate beyond chance, and their line rises by more than the slack."""
    counts = count.transpose("subject", ...).values.reshape(len(covariate), -1).astype(float)
    correlation = Correlation(counts, covariate.to_numpy()).estimate(0.95)
    rise = abs(correlation.value) * counts.std(axis=0) * np.ptp(covariate) / covariate.std(ddof=0)
    correlates = 2 * stdtr(correlation.freedom, -abs(correlation.student)) <= 0.05
    if not (biased := correlates & (rise > TRIAL_SLACK * counts.mean(axis=0))).any():
        return None
    return f"The subjects' UNIT go with the covariate (r = {correlation.value[biased.argmax()]:.2f})"
