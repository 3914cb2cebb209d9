"""The stage of `intervals`: how far the group's score would move with other subjects and other stimuli."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from megdask.analyses.rsa.comparison import RANKING_SECONDS, Arrays, Comparison
from megdask.analyses.rsa.source import RdmReader, have_rdms
from megdask.numerics.rsa.bootstrap import resampled_scores, standard_error
from megdask.numerics.streams import Stream, generator
from megdask.plan.axes import separate_dims
from megdask.plan.cells import CellByCell
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.rsa import RsaSpec

COVERAGE = 0.95
_MEANINGS = {
    "standard_error": "Standard error of the score over subjects and stimuli.",
    "low": f"Lower end of the score's {COVERAGE:.0%} confidence interval.",
    "high": f"Upper end of the score's {COVERAGE:.0%} confidence interval.",
}


def draw_resamples(seed: int, resamples: int, subjects: int, stimuli: int) -> tuple[np.ndarray, np.ndarray]:
    """The (resample, draw) subjects and stimuli. The same resamples serve all cells."""
    return (
        generator((seed,), Stream.RSA_RESAMPLES, 0).integers(subjects, size=(resamples, subjects)),
        generator((seed,), Stream.RSA_RESAMPLES, 1).integers(stimuli, size=(resamples, stimuli)),
    )


def interval_stage(spec: RsaSpec, comparison: Comparison, reader: RdmReader) -> Stage:
    """With separate subjects, the variables belong to `group_score`, and are named like it."""
    bootstrap = _Bootstrap(comparison, reader.of_subjects(), spec.resamples, spec.subjects == "average")
    dims = reader.group_dims
    writes = {
        bootstrap.prefix + name: Variable(("model", *dims), meaning) for name, meaning in _MEANINGS.items()
    }
    compute = CellByCell(bootstrap.cell, separate_dims(dims), writes, reader.sizes)
    return bootstrap.reader.stage("intervals", writes, compute, bootstrap.cost)


@dataclass(frozen=True)
class _Bootstrap:
    comparison: Comparison
    reader: RdmReader
    resamples: int
    average: bool

    @property
    def prefix(self) -> str:
        return "" if self.average else "group_"

    def cell(self, workspace: Workspace, cell: Region) -> Arrays | None:
        from scipy.stats import t

        rdms = self.reader.load(workspace, cell)
        rdms = rdms.reshape(len(rdms), *rdms.shape[-2:])[have_rdms(rdms)]
        if not len(rdms):
            return None
        models, score = self.comparison.models, self.comparison.scores
        subjects, stimuli = len(rdms), len(self.comparison.groups)
        draws = draw_resamples(self.comparison.seed, self.resamples, subjects, stimuli)
        error = standard_error(resampled_scores(rdms, models, *draws, score, self.average), subjects, stimuli)
        centre = score(rdms.mean(0), models) if self.average else score(rdms, models).mean(1)
        freedom = (min(subjects, stimuli) if subjects > 1 else stimuli) - 1
        reach = error * t.ppf((1 + COVERAGE) / 2, freedom)
        low, high = np.clip([centre - reach, centre + reach], -1, 1)
        arrays = {"standard_error": error, "low": low, "high": high}
        return {self.prefix + name: values for name, values in arrays.items()}

    def cost(self, block: Mapping[str, int], rdms: int) -> Cost:
        models, pairs, in_cell = block["model"], block["pair"], block["subject"] * block["time"]
        ranked = 3 * block["time"] if self.average else in_cell
        comparing = (
            ranked + 2 * models
        ) * RANKING_SECONDS + ranked * models * self.comparison.product_seconds
        seconds = self.resamples * (rdms / in_cell) * (2e-4 + pairs * (comparing + 5e-10 * in_cell))
        return Cost(
            seconds,
            8 * pairs * (in_cell + 4 * (ranked + models)) + 48 * self.resamples * models * block["time"],
        )
