"""The stages of a supervised analysis, which leaves one sentence out."""

from dataclasses import dataclass

import numpy as np

from megdask.analyses.sequence.cells import Arrays, cell_stage, null_variables, score_variables
from megdask.analyses.sequence.sentences import Truth, pair_rank
from megdask.analyses.sequence.words import Observations, Prepared, standardise
from megdask.numerics.sequence.scores import class_credit, mean_rank
from megdask.numerics.sequence.supervised import decode_held_out
from megdask.plan.stages import Cost, Region, Stage, Workspace
from megdask.spec.sequence import SequenceSpec

CELLS = ("subject",)


@dataclass(frozen=True)
class _HeldOut:
    spec: SequenceSpec
    truth: Truth
    train: tuple[Observations, ...]
    test: tuple[Observations, ...]

    def fit(self, workspace: Workspace, cell: Region) -> Arrays:
        return self._score(self.truth, *self._load(workspace, cell))

    def permute(self, workspace: Workspace, cell: Region) -> Arrays:
        words = self._load(workspace, cell)
        truths = self.truth.permuted(self.spec.seed, cell["permutation"])
        return {"null": [self._score(truth, *words)["score"] for truth in truths]}

    def _load(self, workspace: Workspace, cell: Region) -> list[np.ndarray]:
        return [side[cell["subject"].start].load(workspace) for side in (self.train, self.test)]

    def _score(self, truth: Truth, train: np.ndarray, test: np.ndarray) -> Arrays:
        assert truth.states is not None
        spec, position = self.spec, self.spec.position and self.spec.position - 1
        decoded = decode_held_out(
            train, test, truth.states, spec.variance_floor, spec.model == "hmm", position
        )
        scores, rank = [], None
        if truth.classes is not None:
            used = slice(None) if position is None else slice(position, position + 1)
            scores.append(class_credit(decoded[:, used], truth.states[:, used], truth.classes).mean())
        if truth.partners is not None:
            rank = mean_rank(decoded, truth.partners)
            scores.append(pair_rank(rank, len(decoded)))
        return {"state": decoded, "score": scores, "mean_rank": rank}


def supervised_stages(
    spec: SequenceSpec, truth: Truth, n_states: int, train: list[Prepared], test: list[Prepared]
) -> list[Stage]:
    """The stages "fit" and "permute", from each subject's words."""
    made = [
        standardise(spec.features, *sides)
        for sides in (*zip(train, train, strict=True), *zip(train, test, strict=True))
    ]
    preparations, words = zip(*made, strict=True)
    work = _HeldOut(spec, truth, words[: len(train)], words[len(train) :])
    inputs = tuple({part.key: part for part in preparations}.values())
    values = max(side.words * side.features for side in words)
    cost, fits = Cost(5e-4 + 2.5e-10 * values * n_states, 8 * values), len(train) * len(truth.groups)
    stages = [
        cell_stage("fit", score_variables(spec, CELLS), work.fit, CELLS, cost, inputs=inputs, fits=fits)
    ]
    if spec.permutations:
        fits *= spec.permutations
        stages.append(
            cell_stage("permute", null_variables(CELLS), work.permute, CELLS, cost, inputs=inputs, fits=fits)
        )
    return stages
