"""The steps of planning that a decoding and an encoding share: from chosen trials to problems and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from megdask.design.assembly import Layout, assemble
from megdask.design.gathering import Side
from megdask.design.options import Options, Target
from megdask.design.segments import Segments
from megdask.design.vector_tables import VectorTable
from megdask.features.chain import Chain
from megdask.features.frequencies import edge_coordinates, frequency_coordinates
from megdask.features.places import Places, Space
from megdask.fitting.confounds import Confounds, find_confounds, find_strata
from megdask.fitting.problem import Problem, pose
from megdask.fitting.vectors import check_vectors
from megdask.plan.stages import Preparation
from megdask.spec.decode import DecodeSpec
from megdask.spec.encode import EncodeSpec
from megdask.study.store import Study, Subject

Posed = list[tuple[Problem, list[Preparation]]]
"""Each design's problem, and the preparations that it reads."""


class Measured(NamedTuple):
    """The subjects as they are read, the places, and each subject's features."""

    subjects: Mapping[str, Subject]
    places: Places
    spaces: dict[str, Space]


def design_options(spec: DecodeSpec | EncodeSpec, study: Study, target: Target) -> Options:
    inner_folds = spec.model.inner_folds if len(spec.model.penalties) > 1 else 1
    return Options(spec, target, inner_folds=inner_folds, strata=find_strata(spec.confounds, spec, study))


@dataclass(frozen=True)
class Setup:
    """What an analysis takes from a study: the windows of its `sides`, its features, and its designs."""

    spec: DecodeSpec | EncodeSpec
    study: Study
    sides: Sequence[Side]
    subjects: Mapping[str, Subject]
    places: Places
    spaces: dict[str, Space]
    layout: Layout
    confounds: Confounds | None

    @classmethod
    def of(
        cls,
        spec: DecodeSpec | EncodeSpec,
        study: Study,
        options: Options,
        segments: Segments,
        sides: Sequence[Side],
        measured: Measured,
        notes: list[str],
    ) -> Self:
        notes += measured.places.notes
        layout = assemble(segments, options, notes)
        confounds = find_confounds(spec.confounds, study, layout.assemblies, notes)
        return cls(spec, study, sides, *measured, layout, confounds)

    def pose(self, chain: Chain, vectors: VectorTable | None) -> Posed:
        assemblies, table = self.layout.assemblies, vectors.table if vectors else None
        return pose(
            assemblies, self.spec, self.subjects, self.sides, self.spaces, self.confounds, chain, table
        )

    def check_vectors(self, posed: Posed, key: str) -> None:
        """`key` is the one that named them."""
        for assembly, (problem, _) in zip(self.layout.assemblies, posed, strict=True):
            check_vectors(problem, self.spec.metrics, assembly.name, key)

    def frequency_coordinates(self, generalize: bool = False) -> dict[str, Any]:
        """The frequencies, and the windows that their filters' padding reaches."""
        windows = [side.windows for side in self.sides]
        return frequency_coordinates(self.spec) | edge_coordinates(self.spec, self.study, windows, generalize)

    def labels(self, coords: Mapping[str, Any], notes: Sequence[str]) -> xr.Dataset:
        """Those of a `Plan`: the coordinates, what the designs say of themselves, and each note once."""
        attrs = self.layout.attrs | {"notes": list(dict.fromkeys(notes))}
        return xr.Dataset(self.layout.variables, coords, attrs)


def present_axes(axes: Mapping[str, Sequence]) -> dict[str, np.ndarray]:
    """The coordinates of the dimensions that have any label."""
    return {dim: np.array(labels) for dim, labels in axes.items() if len(labels)}
