"""The public verb for tests across subjects."""

from contextlib import suppress
from typing import Any

import xarray as xr

from megdask.analyses.contrast.comparison import compare
from megdask.analyses.contrast.sides import read_side
from megdask.analyses.contrast.tasks import compute
from megdask.errors import InputError
from megdask.results.subjects import ANALYSED
from megdask.runtime.provenance import versions
from megdask.spec.contrast import ContrastKeys, ContrastSpec
from megdask.spec.signature import takes_keys
from megdask.study.store import Study, open_study

Scores = xr.Dataset | xr.DataArray


@takes_keys(ContrastKeys)
def contrast(a: Scores, b: Scores | None = None, **keys: Any) -> xr.Dataset:
    """Test across subjects whether scores differ: between conditions, between groups, or with a covariate.

    Parameters
    ----------
    a, b : xarray.Dataset or xarray.DataArray
        Results with separate subjects, or selections of them; or scores from another tool, with a dimension
        `subject`. Each subject's distance from chance in `b` is subtracted from that in `a`.
    **keys

    Returns
    -------
    xarray.Dataset
        `difference` (a correlation under `covariate`) with its interval `low` and `high`, `t`, `p`, the
        corrected p-values, `significant`, `cluster_mass`, `bayes_factor`, and `subject_difference`.

    Examples
    --------
    >>> import megdask as md, numpy as np, xarray as xr
    >>> noise = np.random.default_rng(0).normal(0.5, 0.02, (12, 4))
    >>> scores = xr.DataArray(noise + [0, 0, 0.1, 0.1], dims=("subject", "time"))
    >>> md.contrast(scores, chance=0.5).significant.values.tolist()
    [False, False, True, True]
    """
    given = dict(zip(_names(a, b), [a] if b is None else [a, b], strict=True))
    spec = ContrastSpec.parse(ContrastKeys.parse(keys).model_dump() | {"of": list(given)})
    _check_chance(spec, list(given.values()))
    sides = [read_side(name, scores, spec) for name, scores in given.items()]
    if not all(side.finished for side in sides):
        raise InputError("This result is unfinished. Run its job again to finish it.")
    comparison = compare(spec, sides, _study_of(a))
    arrays, labels = compute(comparison), comparison.labels()
    variables = {
        name: (variable.dims, arrays[name], variable.array_attrs)
        for name, variable in comparison.variables().items()
    }
    return labels.assign(variables).assign_attrs(
        {ANALYSED: comparison.sides[0].subjects},
        kind="contrast",
        spec=spec.model_dump(mode="json"),
        simulated=any(scores.attrs.get("simulated") for scores in given.values()),
        versions=versions(),
        complete=True,
    )


def _names(a: Scores, b: Scores | None) -> list[str]:
    """Two selections of one result are called by what was selected."""
    if b is None:
        return ["a"]
    first, second = (_selection(scores) for scores in (a, b))
    differing = [name for name in first if name in second and first[name] != second[name]]
    if not differing:
        return ["a", "b"]
    return [", ".join(str(selection[name]) for name in differing) for selection in (first, second)]


def _selection(scores: Scores) -> dict[Any, Any]:
    return {name: coord.item() for name, coord in getattr(scores, "coords", {}).items() if not coord.dims}


def _check_chance(spec: ContrastSpec, sides: list[Scores]) -> None:
    """A chance level cancels between two bare arrays, between groups, and in a correlation."""
    bare = sum(isinstance(scores, xr.DataArray) for scores in sides)
    alone = len(sides) == 1 and spec.groups is None and spec.covariate is None
    if spec.chance is None and bare == 1 and (alone or len(sides) == 2):
        raise InputError("A DataArray does not say what chance is. Give it, as in chance=0.5.")


def _study_of(scores: Scores) -> Study | None:
    """The study where it was when the result was opened, if it is still there."""
    if "study" in scores.encoding:
        with suppress(InputError):
            return open_study(scores.encoding["study"])
    return None
