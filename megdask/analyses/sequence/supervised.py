"""The stages of a supervised analysis, which leaves one sentence out."""

from dataclasses import dataclass

import numpy as np

from megdask.analyses.sequence.annotations import Annotations, pair_rank
from megdask.analyses.sequence.observations import Observations, standardise
from megdask.analyses.sequence.stages import Arrays, cell_stage, chance_stage, null_variables, score_variables
from megdask.analyses.sequence.words import Prepared
from megdask.numerics.sequence.scores import class_credit, mean_rank
from megdask.numerics.sequence.supervised import decode_held_out
from megdask.plan.stages import Cost, Region, Stage, Workspace, distinct
from megdask.spec.sequence import SequenceSpec

CELLS = ("subject",)


@dataclass(frozen=True)
class _HeldOut:
    spec: SequenceSpec
    annotations: Annotations
    train: tuple[Observations, ...]
    test: tuple[Observations, ...]

    def fit(self, workspace: Workspace, cell: Region) -> Arrays:
        return self._fit(self.annotations, *self._load(workspace, cell))

    def permute(self, workspace: Workspace, cell: Region) -> Arrays:
        words = self._load(workspace, cell)
        shuffled = self.annotations.permuted(self.spec.seed, cell["permutation"])
        return {"null": [self._fit(annotations, *words)["score"] for annotations in shuffled]}

    def _load(self, workspace: Workspace, cell: Region) -> list[np.ndarray]:
        return [side[cell["subject"].start].load(workspace) for side in (self.train, self.test)]

    def score_shuffled(self, workspace: Workspace, cell: Region, shuffles: slice) -> np.ndarray:
        decoded = workspace.read("state", cell)[0]
        shuffled = self.annotations.permuted(self.spec.seed, shuffles)
        return np.array([self._score(annotations, decoded)["score"] for annotations in shuffled])

    def _fit(self, annotations: Annotations, train: np.ndarray, test: np.ndarray) -> Arrays:
        assert annotations.states is not None
        floor, is_hmm = self.spec.variance_floor, self.spec.model == "hmm"
        return self._score(
            annotations, decode_held_out(train, test, annotations.states, floor, is_hmm, self._word)
        )

    @property
    def _word(self) -> int | None:
        """The one that classifies, if `position` names one."""
        return None if self.spec.position is None else self.spec.position - 1

    def _score(self, annotations: Annotations, decoded: np.ndarray) -> Arrays:
        assert annotations.states is not None
        scores, rank = [], None
        if annotations.classes is not None:
            used = slice(None) if self._word is None else slice(self._word, self._word + 1)
            scores.append(
                class_credit(decoded[:, used], annotations.states[:, used], annotations.classes).mean()
            )
        if annotations.partners is not None:
            rank = mean_rank(decoded, annotations.partners)
            scores.append(pair_rank(rank, len(decoded)))
        return {"state": decoded, "score": scores, "mean_rank": rank}


def supervised_stages(
    spec: SequenceSpec, annotations: Annotations, n_states: int, train: list[Prepared], test: list[Prepared]
) -> list[Stage]:
    """The stages "fit", and "permute" or "chance", from each subject's words."""
    made = [
        standardise(spec.features, *sides)
        for sides in (*zip(train, train, strict=True), *zip(train, test, strict=True))
    ]
    preparations, words = zip(*made, strict=True)
    work = _HeldOut(spec, annotations, words[: len(train)], words[len(train) :])
    inputs = distinct(preparations)
    values = max(side.words * side.features for side in words)
    cost, fits = Cost(5e-4 + 2.5e-10 * values * n_states, 8 * values), len(train) * len(annotations.groups)
    stages = [
        cell_stage("fit", score_variables(spec, CELLS), work.fit, CELLS, cost, inputs=inputs, fits=fits)
    ]
    if spec.permutations:
        fits *= spec.permutations
        stages.append(
            cell_stage("permute", null_variables(CELLS), work.permute, CELLS, cost, inputs=inputs, fits=fits)
        )
    else:
        stages.append(chance_stage(work.score_shuffled, CELLS, len(annotations.groups), ("state",)))
    return stages
