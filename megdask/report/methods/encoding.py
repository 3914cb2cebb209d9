"""The sentences that describe an encoding."""

from collections.abc import Iterator

import xarray as xr

from megdask.figures.names import metric_name
from megdask.report.materials import listed
from megdask.report.methods.samples import averaging, described_vector, folds_used
from megdask.report.methods.signals import confounds_removed
from megdask.spec.encode import EncodeSpec


def encoding(spec: EncodeSpec, result: xr.Dataset) -> Iterator[str]:
    sets = listed(f"{name} ({described_vector(vector)})" for name, vector in spec.predictors.items())
    yield f"Ridge regression predicted each subject's signal, window by window, from {sets}."
    yield from averaging(spec)
    yield from confounds_removed(spec.confounds, spec.permutations)
    yield "Predictors were z-scored from the training data alone."
    penalties = listed(f"{penalty:g}" for penalty in spec.model.alpha)
    if len(spec.model.penalties) == 1:
        yield f"The penalty was {penalties}."
    else:
        apart = " and set of predictors" * spec.banded
        search = f"nested {spec.model.inner_folds}-fold cross-validation"
        yield f"The penalty of each target{apart} was chosen from {penalties} by {search}."
    yield from folds_used(spec, result)
    yield f"Scores{', pooled over channels' * spec.pool}: {listed(map(metric_name, spec.metrics))}."
    if spec.unique:
        yield "A set's unique share is R² with all sets less R² without it."
    if spec.unique and spec.permutations:
        yield "For its null, the set's residuals from the other sets were permuted and the model refitted."
    if "noise_ceiling" in result:
        yield "The noise ceiling comes from the variance between and within stimuli."
