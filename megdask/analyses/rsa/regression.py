"""The stages of `regression`: the models' weights, and how well their sum predicts held-out stimuli."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from megdask.analyses.rsa.comparison import Arrays, Comparison, for_each_rdm
from megdask.analyses.rsa.source import RdmReader
from megdask.inference.stages import inference_stages
from megdask.numerics.rsa.mantel import BATCH
from megdask.numerics.rsa.regression import held_out_scores, standard_weights
from megdask.numerics.streams import Stream, generator
from megdask.plan.stages import Cost, Region, Stage, Variable, Workspace
from megdask.spec.rsa import RsaSpec

_PER_FOLD, _FEWEST_FOLDS, _MOST_FOLDS = 8, 2, 5


def stimulus_folds(stimuli: int, seed: int) -> np.ndarray:
    """Each stimulus's fold. Only pairs within a fold are scored, so folds must not be small."""
    folds = np.clip(stimuli // _PER_FOLD, _FEWEST_FOLDS, _MOST_FOLDS)
    return generator((seed,), Stream.RSA_FOLDS).permutation(np.arange(stimuli) % folds)


def regression_stages(
    spec: RsaSpec, labels: xr.Dataset, comparison: Comparison, reader: RdmReader
) -> list[Stage]:
    regression, dims = _Regression(comparison, reader, labels["fold"].values), reader.dims
    writes = {
        "regression": Variable(dims, "Pearson correlation of the models' weighted sum, on held-out stimuli."),
        "weight": Variable(("model", *dims), "Standard deviations of the RDM per unit of the model."),
        "standard_weight": Variable(("model", *dims), "`weight` per standard deviation of the model."),
    }
    stages = [reader.stage("regression", writes, regression.fit, partial(regression.cost, False))]
    if spec.permutations:
        null = {
            "regression_null": Variable(("permutation", *dims), "`regression` refitted on permuted models.")
        }
        stages.append(
            reader.stage("permute regression", null, regression.permute, partial(regression.cost, True))
        )
    names = {"observed": "regression", "null": "regression_null", "prefix": "regression_"}
    return [*stages, *inference_stages(spec, labels, dims, 0.0, **names)]


@dataclass(frozen=True)
class _Regression:
    comparison: Comparison
    reader: RdmReader
    folds: np.ndarray

    def fit(self, workspace: Workspace, region: Region) -> Arrays:
        rdms, models = self.reader.load(workspace, region), self.comparison.models
        standard = for_each_rdm(partial(standard_weights, models=models), rdms)
        unmoved = np.arange(len(self.folds))[None]
        return {
            "regression": self._scores(rdms, unmoved)[0],
            "weight": (standard.T / models.std(axis=1)).T,
            "standard_weight": standard,
        }

    def permute(self, workspace: Workspace, region: Region) -> Arrays:
        orders = self.comparison.orders(region["permutation"])
        return {"regression_null": self._scores(self.reader.load(workspace, region), orders)}

    def _scores(self, rdms: np.ndarray, orders: np.ndarray) -> np.ndarray:
        score = partial(held_out_scores, models=self.comparison.models, folds=self.folds, orders=orders)
        return for_each_rdm(score, rdms)

    def cost(self, permuted: bool, block: Mapping[str, int], rdms: int) -> Cost:
        models, pairs, orders = block["model"], block["pair"], block["permutation"] if permuted else 1
        one_fit = 5e-6 + models * (pairs * (3e-9 + 5e-11 * (rdms + models)) + 2e-8 * rdms)
        seconds = (self.folds.max() + 1) * (orders * one_fit + 1e-8 * pairs * (rdms + models))
        return Cost(seconds, 24 * BATCH + 32 * pairs * (rdms + models) + 16 * orders * rdms)
