"""The stages that compare RDMs with models, wherever the RDMs come from."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from megdask.analyses.rsa.comparison import Comparison, comparison_of
from megdask.analyses.rsa.contrasts import contrast_stages
from megdask.analyses.rsa.coordinates import label_models
from megdask.analyses.rsa.drift import alike_shuffles, check_order
from megdask.analyses.rsa.fit import fit_stage
from megdask.analyses.rsa.intervals import interval_stage
from megdask.analyses.rsa.limits import check_sizes
from megdask.analyses.rsa.mantel import mantel_stages, partial_notes, partial_stages
from megdask.analyses.rsa.models import build_models
from megdask.analyses.rsa.regression import regression_stages, stimulus_folds
from megdask.analyses.rsa.source import RdmReader, Source
from megdask.analyses.rsa.time_similarity import time_stage
from megdask.features.stimuli import Stimuli
from megdask.plan.axes import ordered, sizes_of
from megdask.plan.reuse import Revision
from megdask.plan.stages import Plan, Stage
from megdask.spec.rsa import RsaSpec
from megdask.study.store import digest

MOST_STORED = 2**27
"""Distances in one variable of a result, unless `subject_rdms` asks for more: 1 GiB."""
_ALIKE = "Stimuli were permuted such that neighbouring trials stayed as alike as in the models themselves."
_ALIKE_NULL = Revision(2, "a model that may follow the order of the recording now gets another null")
_PARTIAL_TEST = Revision(2, "the test of 'partial' now uses whitened squared distances")


def comparison_plan(
    spec: RsaSpec,
    stimuli: Stimuli,
    labels: xr.Dataset,
    source: Source,
    identity: Mapping[str, str],
    shown: dict[str, np.ndarray],
) -> Plan:
    """`labels` comes from `label_rdms`. `shown` has each subject's stimuli in recorded order, if known."""
    check_sizes(spec, labels.sizes["subject"], len(stimuli.labels))
    models = build_models(spec, stimuli)
    check_order(spec, stimuli, models, shown)
    alike = alike_shuffles(spec, stimuli, models, shown)
    group_dims = ordered(dim for dim in labels.dims if dim not in ("subject", "pair"))
    stored, notes = _stored_rdms(spec, math.prod(labels.sizes.values()), labels.sizes["subject"])
    labels = label_models(spec, labels, models)
    if spec.regression:
        folds = stimulus_folds(len(stimuli.labels), spec.seed)
        labels.coords["stimulus"] = stimuli.labels.to_numpy(str)
        labels["fold"] = "stimulus", folds, {"long_name": "The fold in which `regression` holds it out."}
    dims = group_dims if spec.subjects == "average" else ("subject", *group_dims)
    reader = RdmReader(source, dims, sizes_of(labels), stored)
    if spec.partial and spec.permutations:
        notes += partial_notes(spec, models, reader)
    labels = labels.assign_attrs(notes=[*labels.attrs["notes"], *notes])
    stages = _stages(spec, labels, replace(comparison_of(spec, stimuli, models), alike=alike), reader)
    revisions: tuple[Revision, ...] = (_PARTIAL_TEST,) if spec.partial else ()
    if alike:
        labels.attrs["null"], revisions = _ALIKE, (*revisions, _ALIKE_NULL)
        identity = {**identity, "the order of the trials, which the null keeps": digest(alike.links)}
    return Plan(labels, tuple(stages), {**identity, **_model_identity(spec, models)}, revisions=revisions)


def _stages(spec: RsaSpec, labels: xr.Dataset, comparison: Comparison, reader: RdmReader) -> list[Stage]:
    stages = [fit_stage(spec, comparison, reader)]
    stages += (partial_stages if spec.partial else mantel_stages)(spec, labels, comparison, reader)
    if spec.contrasts and spec.permutations:
        stages += contrast_stages(spec, labels, reader.group_dims)
    if spec.regression:
        stages += regression_stages(spec, labels, comparison, reader)
    if spec.intervals:
        stages.append(interval_stage(spec, comparison, reader))
    if spec.time_similarity:
        stages.append(time_stage(comparison, reader))
    return stages


def _stored_rdms(spec: RsaSpec, distances: int, subjects: int) -> tuple[tuple[str, ...], list[str]]:
    """The variables that hold RDMs, and a note on those that are left out for their size."""
    sizes = {} if spec.subject_rdms is False else {"rdm": distances}
    if spec.subjects == "average":
        sizes["mean_rdm"] = distances // subjects
    stored = tuple(name for name, size in sizes.items() if spec.subject_rdms or size <= MOST_STORED)
    left_out = [
        f"`{name}` ({8 * size / 2**30:,.1f} GiB)" for name, size in sizes.items() if name not in stored
    ]
    note = f"The result leaves out {' and '.join(left_out)}. 'subject_rdms: true' stores RDMs of any size."
    return stored, [note] if left_out else []


def _model_identity(spec: RsaSpec, models: np.ndarray) -> dict[str, str]:
    # In float32, another machine's last digits do not make it another model.
    digests = {
        f"the model {name}": digest(rdm.astype("f4")) for name, rdm in zip(spec.models, models, strict=True)
    }
    return digests | {"the models' order": " ".join(spec.models)}
