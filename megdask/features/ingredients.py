"""What an analysis's fits take from a study, by subject and ROI, so that a later run can keep them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from megdask.features.places import Space
from megdask.features.reduce import Reduced
from megdask.plan.reuse import Ingredient, Reuse, content_digest
from megdask.plan.stages import Preparation
from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import Study, Subject

Fitted = tuple[Any, Sequence[Preparation]]
"""All the records that a model is fitted from, and the preparations that it reads."""

_CHOOSING_KEYS = ("where.subject", "test.where.subject", "rois", "metrics")


def find_reuse(
    spec: AnalysisSpec,
    study: Study,
    spaces: Mapping[str, Space],
    fitted: Sequence[Fitted],
    shared: Any,
    *,
    separate: bool,
    choosing_keys: Sequence[str] = (),
    padded: Sequence[str] = (),
) -> Reuse:
    """Where subjects are `separate`, `fitted` has an entry for each of `spaces`. All use what is `shared`."""
    ingredients = list(_recordings(study, spaces, separate, by_roi=bool(spec.rois)))
    # The reduced trials have the channels of all ROIs, but a fit uses only those of its own.
    without = (Space, Reduced) if spec.rois else (Space,)
    if separate:
        for name, (records, preparations) in zip(spaces, fitted, strict=True):
            change = f"the trials, labels, folds or times of subject {name} changed"
            keys = tuple(preparation.key for preparation in preparations)
            digest = content_digest(records, shared, without=without)
            ingredients.append(Ingredient(change, digest, {"subject": name}, keys))
    else:
        everything = content_digest([records for records, _ in fitted], shared, without=without)
        ingredients.append(Ingredient("the trials, labels, folds or times changed", everything))
    independent = ("subject", "roi", "metric") if separate else ("roi", "metric")
    return Reuse(tuple(ingredients), (*_CHOOSING_KEYS, *choosing_keys), independent, ("centre", *padded))


def _recordings(
    study: Study, spaces: Mapping[str, Space], separate: bool, by_roi: bool
) -> Iterator[Ingredient]:
    if not separate:
        yield Ingredient("the subjects that share a model changed", content_digest(list(spaces)))
    for name, space in spaces.items():
        subject, cell = study.subjects[name], {"subject": name} if separate else {}
        yield Ingredient(f"subject {name} was ingested again", subject.recording_fingerprint, cell)
        yield from _channels(subject, space, cell, by_roi)


def _channels(subject: Subject, space: Space, cell: dict[str, str], by_roi: bool) -> Iterator[Ingredient]:
    """By name and type, since their positions among those that are read depend on the other ROIs."""
    table = subject.channels.iloc[space.channels]
    named = table["type"].reset_index().to_numpy(str)
    groups = {place: named[members] for place, members in space.groups.items() if len(members)}
    if by_roi and space.sources is None:
        for roi, channels in groups.items():
            change = f"the ROI {roi!r} has other channels in subject {subject.name}"
            yield Ingredient(change, content_digest(channels), cell | {"roi": roi})
    else:
        sources = space.sources and space.sources.fingerprint
        digest = content_digest(replace(space, channels=named, groups=groups, sources=sources))
        yield Ingredient(f"the channels or sources of subject {subject.name} changed", digest, cell)
