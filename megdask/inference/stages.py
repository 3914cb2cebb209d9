"""The stages that turn any analysis's `score` and `null` into chance levels, p-values and group results."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import xarray as xr

from megdask.inference.families import Inference, subject_results
from megdask.inference.group import group_results
from megdask.inference.neighbours import find_neighbours
from megdask.inference.tiles import BATCH
from megdask.numerics.clusters import THRESHOLD
from megdask.plan.axes import axis
from megdask.plan.stages import Cost, Stage, Variable
from megdask.spec.analysis import AnalysisSpec

_TEST_SECONDS, _TFCE_SECONDS = 1.5e-8, 4e-8  # for each value of the null

P_VALUES = {
    "p": "Permutation p-value, uncorrected.",
    "p_fdr": "P-value adjusted for the false discovery rate (Benjamini-Hochberg).",
    "p_max": "Family-wise p-value from the maximum score.",
    "p_cluster": "Family-wise p-value of the cell's cluster, by mass; 1 outside clusters.",
    "p_tfce": "Family-wise p-value after threshold-free cluster enhancement.",
}


def inference_stages(
    spec: AnalysisSpec,
    labels: xr.Dataset,
    dims: tuple[str, ...],
    expected: float | xr.DataArray | str,
    *,
    observed: str = "score",
    null: str = "null",
    prefix: str = "",
    robust: str | None = None,
) -> tuple[Stage, ...]:
    """The stage of the statistics, and that of the group where `dims` has `subject`.

    `observed` has the dimensions `dims`, in the order of `AXES`, and `null` has `permutation` before them.
    `expected` is the chance level without permutations, or the name of a variable that holds it. `prefix`
    starts the name of every variable. `robust` names the subject folds' scores, all of which must exceed
    `chance` for a cell to be `significant`.
    """
    sizes = {dim: labels.sizes[dim] for dim in dims}
    inference = Inference(
        sizes=sizes,
        neighbours=find_neighbours(labels, dims),
        permutations=spec.permutations,
        correction=spec.correction,
        alpha=spec.alpha,
        group_test=spec.group_test,
        expected=expected if isinstance(expected, str) else xr.DataArray(expected).variable,
        observed=observed,
        null=null,
        prefix=prefix,
        robust=robust,
        group_is_testable=labels.attrs.get("shared_permutations", True) or not labels.attrs["shared_stimuli"],
        subjects_are_independent=getattr(spec, "subjects", None) != "across",
    )
    variables = _subject_variables(inference)
    subjects = _stage("statistics", inference, variables, subject_results, _reads(inference))
    if "subject" not in dims:
        return (subjects,)
    reads = [observed, null, f"{prefix}chance", f"{prefix}p"] if spec.permutations else [observed]
    return subjects, _stage("group statistics", inference, _group_variables(inference), group_results, reads)


def _reads(inference: Inference) -> list[str]:
    """The variables that the subjects' tests need."""
    others = (inference.null, inference.robust) if inference.permutations else (inference.expected,)
    return [inference.observed, *(name for name in others if isinstance(name, str))]


def _subject_variables(inference: Inference) -> dict[str, Variable]:
    dims = tuple(inference.sizes)
    if inference.permutations:
        chance = Variable(dims, "Mean of the permutation null.", attrs={"source": "permutations"})
        return {"chance": chance} | _test_variables(inference, dims)
    source = "predictions" if isinstance(inference.expected, str) else "nominal"
    return {
        "chance": Variable(dims, "The score to expect against unrelated labels.", attrs={"source": source})
    }


def _group_variables(inference: Inference) -> dict[str, Variable]:
    dims = tuple(dim for dim in inference.sizes if dim != "subject")
    variables = {"group_score": Variable(dims, "Mean score over subjects.")}
    if not inference.permutations:
        return variables
    return variables | {
        "group_chance": Variable(dims, "Mean of the group score's permutation null."),
        **{f"group_{name}": variable for name, variable in _test_variables(inference, dims).items()},
        "wilcoxon_p": Variable(dims, "Signed-rank p-value from the permutations, uncorrected.", "float64"),
        "consistency_p": Variable(dims, "Permutation p-value of the subjects' t, uncorrected.", "float64"),
        "prevalence": Variable(dims, "Share of the population with an effect (MAP; Ince et al. 2021)."),
    }


def _test_variables(inference: Inference, dims: tuple[str, ...]) -> dict[str, Variable]:
    # In float32, a p of 1/20 would exceed 0.05.
    names = ("p", "p_fdr", "p_max", *(f"p_{name}" for name in inference.enhancers))
    rule = f"p_{inference.correction} <= {inference.alpha}"
    rule += ", and every subject fold is above chance." if inference.robust else "."
    variables = {name: Variable(dims, P_VALUES[name], "float64") for name in names}
    variables["p"] = Variable(dims, P_VALUES["p"], "float64", {"observed": inference.observed})
    if "p_cluster" in variables:
        meaning = "Sum of z over the cell's cluster; 0 outside clusters."
        variables["cluster_mass"] = Variable(dims, meaning, attrs={"threshold": f"{THRESHOLD:.3f}"})
    return variables | {"significant": Variable(dims, rule, "bool")}


def _stage(
    name: str, inference: Inference, variables: dict[str, Variable], compute: Callable, reads: list[str]
) -> Stage:
    dims = next(iter(variables.values())).dims
    return Stage(
        name=inference.prefix + name,
        writes={inference.prefix + key: variable for key, variable in variables.items()},
        compute=partial(compute, inference),
        split=tuple(dim for dim in dims if not axis(dim).family),
        cost=partial(_cost, inference),
        reads=tuple(reads),
    )


def _cost(inference: Inference, block: Mapping[str, int]) -> Cost:
    cells = math.prod(block.get(dim, size) for dim, size in inference.sizes.items())
    values = cells * (inference.permutations + 1)
    per_value = _TFCE_SECONDS if inference.correction == "tfce" else _TEST_SECONDS
    return Cost(values * per_value, 20 * min(values, BATCH) + 80 * cells)
