"""The first stage: RDMs, their scores and the noise ceiling."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from megdask.analyses.rsa.comparison import RANKING_SECONDS, Arrays, Comparison
from megdask.analyses.rsa.contrasts import contrasted_models, difference_variables, differences
from megdask.analyses.rsa.source import RdmReader, have_rdms, mean_rdms
from megdask.numerics.lazy import lazy
from megdask.numerics.rsa.ceilings import split_half_ceiling, subject_ceiling
from megdask.numerics.rsa.compare import encode
from megdask.plan.axes import cut_order, separate_dims
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.rsa import RsaSpec


def fit_stage(spec: RsaSpec, comparison: Comparison, reader: RdmReader) -> Stage:
    """A task takes all subjects of its cells, since their mean and the ceilings need them together."""
    fit = _Fit(comparison, reader, spec.noise_ceiling, contrasted_models(spec))
    writes, dims = _variables(spec, reader), reader.group_dims
    compute = CellByCell(fit.cell, separate_dims(dims), writes, reader.sizes, whole=("subject",))
    return Stage("fit", writes, compute, cut_order(dims), fit.cost, reader.source.inputs)


def _variables(spec: RsaSpec, reader: RdmReader) -> dict[str, Variable]:
    scores, group = ("model", *reader.dims), reader.group_dims
    measure = f"partial {spec.compare}" if spec.partial else spec.compare
    variables = {"score": Variable(scores, f"{measure.capitalize()} correlation.")}
    # RDMs keep float64, in which they are ranked: rounding would swap or tie close distances.
    if "rdm" in reader.stored:
        variables["rdm"] = Variable(("subject", *group, "pair"), "Distances.", "float64")
    if "mean_rdm" in reader.stored:
        variables["mean_rdm"] = Variable((*group, "pair"), "Mean distances over subjects.", "float64")
    if spec.noise_ceiling:
        side = "half" if spec.splits_trials else "each subject"
        variables["ceiling_lower"] = Variable(group, f"Noise ceiling: {side} against the rest.")
        variables["ceiling_upper"] = Variable(group, f"Noise ceiling: {side} against all.")
    if spec.splits_trials:
        variables["score_half"] = Variable(scores, "Mean correlation with the half-data RDMs; never partial.")
    return variables | (difference_variables(group) if spec.contrasts else {})


@dataclass(frozen=True)
class _Fit:
    comparison: Comparison
    reader: RdmReader
    ceiling: bool
    contrasts: np.ndarray

    @property
    def _separate(self) -> bool:
        return "subject" in self.reader.dims

    @property
    def _halves(self) -> bool:
        return self.ceiling and not self._separate

    @lazy
    def _encoded_models(self) -> np.ndarray:
        return np.array([encode(model, self.comparison.method) for model in self.comparison.models])

    def cell(self, workspace: Workspace, cell: Region) -> Arrays:
        arrays = (
            self._split_halves(workspace, cell)
            if self._halves
            else {"rdm": self.reader.source.rdms(workspace, cell)}
        )
        rdms, models = arrays["rdm"], self.comparison.models
        arrays["mean_rdm"] = mean_rdms(rdms)
        arrays["score"] = self.comparison.scores(arrays[self.reader.variable], models)
        if self.ceiling and self._separate:
            arrays |= self._between_subjects(rdms)
        if len(self.contrasts):
            arrays |= differences(self.comparison.correlations(rdms, models), self.contrasts)
        return arrays

    def _split_halves(self, workspace: Workspace, cell: Region) -> Arrays:
        windows = []
        for rdms, halves in self.reader.source.with_halves(workspace, cell):
            bounds: tuple = (np.nan, np.nan, np.full(len(self.comparison.models), np.nan))
            if have_rdms(rdms).any():
                bounds = split_half_ceiling(
                    halves, mean_rdms(rdms), self._encoded_models, self.comparison.method
                )
            windows.append((rdms, *bounds))
        rdms_by_window, lower, upper, score_half = zip(*windows, strict=True)
        return {
            "rdm": np.stack(rdms_by_window, axis=1),
            "ceiling_lower": np.array(lower),
            "ceiling_upper": np.array(upper),
            "score_half": np.stack(score_half, axis=1),
        }

    def _between_subjects(self, rdms: np.ndarray) -> Arrays:
        present, method = have_rdms(rdms), self.comparison.method
        lower, upper = np.transpose(
            [subject_ceiling(window[present], method) for window in rdms.swapaxes(0, 1)]
        )
        return {"ceiling_lower": lower, "ceiling_upper": upper}

    def cost(self, block: Mapping[str, int]) -> Cost:
        subjects, models, pairs = (self.reader.sizes[dim] for dim in ("subject", "model", "pair"))
        window, windows = self.reader.source.cost(self._halves), math.prod(block.values())
        ranked = 3 * subjects if self._separate or len(self.contrasts) else 1
        comparing = ranked * pairs * (RANKING_SECONDS + self.comparison.product_seconds * models)
        fixed = 0.02 + self.reader.source.task_seconds + RANKING_SECONDS * models * pairs
        seconds = fixed + windows * (window.seconds + comparing)
        computed = block["time"] * (2 * subjects + 4 + ranked)
        kept = windows * (subjects * ("rdm" in self.reader.stored) + ("mean_rdm" in self.reader.stored))
        return Cost(seconds, window.memory + 8 * pairs * (computed + 3 * kept + 3 * models))
