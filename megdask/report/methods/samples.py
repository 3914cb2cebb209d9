"""The sentences that a decoding and an encoding share: their vectors, their samples and their folds."""

from collections.abc import Iterator

import xarray as xr

from megdask.errors import counted
from megdask.report.materials import listed
from megdask.spec.design import CrossValidatedSpec
from megdask.spec.vector import Vector


def described_vector(vector: Vector) -> str:
    if vector.words and vector.vectors:
        return f"the mean word vector of {listed(vector.words)} in {vector.vectors.name}"
    if vector.columns or vector.categories:
        return listed([*(vector.columns or ()), *(vector.categories or ())], most=12)
    return f"the table {vector.table.name}" if vector.table else "a table of the stimuli"


def folds_used(spec: CrossValidatedSpec, result: xr.Dataset, how: str = "") -> Iterator[str]:
    cv = spec.cv
    folds = int(result.fold.max()) + 1 if "fold" in result.coords else result.sizes.get("split", cv.folds)
    if cv.leave_one_out or cv.column:
        unit = f"value of {cv.column}" if cv.column else "stimulus"
        yield f"Cross-validation left out one {unit} at a time."
    else:
        repeats = f", redrawn {cv.repeats} times" * (cv.repeats > 1)
        yield f"Cross-validation used {folds or 'up to 5'} {how}folds{repeats}."
    if spec.blocks not in ("auto", None):
        yield f"Trials with one value of {spec.blocks} stayed together."


def averaging(spec: CrossValidatedSpec) -> Iterator[str]:
    if spec.instances:
        yield f"Each stimulus's trials were averaged into {counted(spec.instances, 'instance')}."
    if spec.tests_on_means:
        yield "A held-out stimulus was tested on the mean of all its trials."
