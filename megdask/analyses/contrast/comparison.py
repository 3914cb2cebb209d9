"""A contrast, checked and ready to compute: its sides, its subjects, and the labels of its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from megdask.analyses.contrast import checks
from megdask.analyses.contrast.participants import subjects_covariate, subjects_groups
from megdask.analyses.contrast.sides import Side
from megdask.errors import InputError, counted, listing
from megdask.inference.stages import P_VALUES
from megdask.numerics.contrasts import Correlation, Flips, Statistic
from megdask.numerics.t_maps import cluster_threshold
from megdask.numerics.welch import Groups
from megdask.plan.axes import AXES, axis, ordered
from megdask.plan.stages import Variable
from megdask.results.comparable import check_same_cells
from megdask.results.sweeps import SIDES_SWEEP
from megdask.spec.contrast import ContrastSpec
from megdask.study.store import Study


@dataclass(frozen=True)
class Comparison:
    """The sides have the same subjects in one order, and so have `groups` or `covariate` if there is one."""

    spec: ContrastSpec
    sides: tuple[Side, ...]
    groups: pd.Series | None = None
    covariate: pd.Series | None = None
    notes: tuple[str, ...] = ()

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(str(dim) for dim in self.sides[0].score.dims if dim != "subject")

    @property
    def unknown_dims(self) -> tuple[str, ...]:
        """Another tool's dimensions. To test each cell of one alone would leave it uncorrected."""
        return tuple(dim for dim in self.dims if dim not in AXES and dim not in self.sides[0].swept)

    @property
    def family(self) -> tuple[str, ...]:
        """The dimensions that one correction spans, with those that have neighbours last."""
        return (*self.unknown_dims, *(dim for dim in ordered(self.dims) if axis(dim).family))

    @property
    def uses_stored_nulls(self) -> bool:
        """What shared stimuli add to every subject alike cancels between groups, and in a correlation."""
        flips = self.groups is None and self.covariate is None
        return flips and self.spec.stimuli == "random" and any(side.shares_stimuli for side in self.sides)

    def statistic(self, values: np.ndarray, present: np.ndarray | slice = slice(None)) -> Statistic:
        """Of the (subject, cell) values of the subjects who are `present`."""
        if self.groups is not None:
            return Groups(values, self.groups.cat.codes.to_numpy()[present] == 0)
        if self.covariate is not None:
            return Correlation(values, self.covariate.to_numpy()[present])
        return Flips(values, two_sided=self.spec.tail == "both")

    @cached_property
    def outline(self) -> Statistic:
        """The statistic of all subjects, without their scores."""
        return self.statistic(np.zeros((len(self.sides[0].subjects), 1)))

    def labels(self) -> xr.Dataset:
        first, last = self.sides[0].score, self.sides[-1].score
        coords = {
            name: coord.variable
            for name, coord in first.coords.items()
            if name in first.dims or ("subject" not in coord.dims and _is_shared(coord, last))
        }
        if self.groups is not None:
            coords["group"] = xr.Variable("subject", self.groups.to_numpy(str))
        if self.covariate is not None:
            coords["covariate"] = xr.Variable("subject", self.covariate.to_numpy())
        return xr.Dataset(coords=coords, attrs=self._attrs())

    def _attrs(self) -> dict[str, Any]:
        first, last = self.sides[0].keys, self.sides[-1].keys
        attrs = {
            "title": self._title(),
            "sides": [side.name for side in self.sides],
            "shared_keys": {key: value for key, value in first.items() if last.get(key) == value},
            "cluster_threshold": cluster_threshold(self.outline.freedom, self.spec.tail),
            "arrangements": min(self.outline.arrangements, self.spec.permutations + 1),
            "notes": [*self.notes, *self._dimension_notes()],
        }
        if self.sides[0].swept:
            attrs[SIDES_SWEEP] = list(self.sides[0].swept)
        if self.uses_stored_nulls:
            attrs["stored_permutations"] = self.stored_permutations
        if self.groups is not None:
            attrs["levels"] = list(self.groups.cat.categories)
        if self.covariate is not None:
            attrs["covariate"] = self._covariate_name
        return attrs

    @property
    def stored_permutations(self) -> int:
        return min(side.null.sizes["permutation"] for side in self.sides if side.null is not None)

    def _title(self) -> str:
        names = [side.name for side in self.sides]
        if self.groups is not None:
            return " - ".join(self.groups.cat.categories)
        if self.covariate is not None:
            return f"{' - '.join(names)} with {self._covariate_name}"
        return " - ".join(names if names[1:] else [*names, "chance"])

    @property
    def _covariate_name(self) -> str:
        return self.spec.covariate if isinstance(self.spec.covariate, str) else "the covariate"

    def _dimension_notes(self) -> list[str]:
        if not self.unknown_dims:
            return []
        return [
            f"The correction spans {listing(self.unknown_dims)}, but no cluster reaches along it. For that, "
            "rename it to 'time', 'test_time' or 'frequency'."
        ]

    def variables(self) -> dict[str, Variable]:
        spec, dims = self.spec, self.dims
        effect = "Pearson's r with the covariate" if self.covariate is not None else "The mean difference"
        tests = ["p", "p_fdr", "p_max", "p_cluster", *(["p_tfce"] if spec.correction == "tfce" else [])]
        meanings = P_VALUES | {"p_max": "Family-wise p-value from the maximum t."}
        return {
            "difference": Variable(dims, f"{effect}.", "float64"),
            "low": Variable(
                dims, f"Lower bound of its {100 * spec.confidence:g}% interval, uncorrected.", "float64"
            ),
            "high": Variable(dims, "Upper bound of that interval.", "float64"),
            "t": Variable(dims, "The t statistic; between groups, Welch's."),
            **{name: Variable(dims, meanings[name], "float64") for name in tests},
            "cluster_mass": Variable(dims, "Sum of t over the cell's cluster; 0 outside clusters."),
            "significant": Variable(dims, f"p_{spec.correction} <= {spec.alpha}.", "bool"),
            "bayes_factor": Variable(
                dims, "JZS Bayes factor for an effect over none, uncorrected.", "float64"
            ),
            "subject_difference": Variable(
                ("subject", *dims), "Each subject's distance from chance, less that of any second side."
            ),
        }


def _is_shared(coord: xr.DataArray, other: xr.DataArray) -> bool:
    return coord.name in other.coords and coord.variable.equals(other[coord.name].variable)


def compare(spec: ContrastSpec, sides: Sequence[Side], study: Study | None) -> Comparison:
    """Check a contrast. While its sides are unfinished, what needs their scores waits."""
    first, *others = sides
    for other in others:
        # Until a sweep has its scores, nothing tells its padding from its cells.
        if all(side.finished or not side.padded for side in sides):
            checks.check_same_subjects(first, other)
            check_same_cells(first.score, other.score, apart_from=["subject"])
    table = study.participants if study else None
    groups = None if spec.groups is None else subjects_groups(spec, first.score, table)
    covariate = None if spec.covariate is None else subjects_covariate(spec, first.score, table)
    subjects = first.subjects if groups is None else groups.index.tolist()
    left_out = len(first.subjects) - len(subjects)
    notes = [f"Left out {counted(left_out, 'subject')} of other groups."] if left_out else []
    comparison = Comparison(spec, tuple(side.of(subjects) for side in sides), groups, covariate, tuple(notes))
    _check(comparison, study)
    return comparison


def _check(comparison: Comparison, study: Study | None) -> None:
    spec, sides, groups = comparison.spec, comparison.sides, comparison.groups
    subjects = len(sides[0].subjects)
    if subjects < (4 if comparison.covariate is not None else 2):
        raise InputError(f"A contrast is a test across subjects, and has only {subjects}. Add subjects.")
    # Swapping two groups of one size only changes the sign of t.
    mirrored = groups is not None and spec.tail == "both" and groups.value_counts().nunique() == 1
    checks.check_reachable(spec, comparison.outline.arrangements // (1 + mirrored), subjects)
    checks.check_trials(sides, groups, comparison.covariate)
    checks.check_orders(spec, sides, groups)
    if comparison.uses_stored_nulls:
        checks.check_nulls(spec, sides)
    checks.check_distinct_recordings(sides[0], study)
