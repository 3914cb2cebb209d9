"""The stages of an unsupervised analysis: fit every restart, score the most likely one, and permute."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from megdask.analyses.sequence.annotations import Annotations, pair_rank
from megdask.analyses.sequence.observations import Observations, standardise
from megdask.analyses.sequence.stages import Arrays, cell_stage, chance_stage, null_variables, score_variables
from megdask.analyses.sequence.words import Prepared
from megdask.features.reduce import content_key
from megdask.numerics.sequence.scores import cluster_accuracy, cluster_sentences, mean_rank
from megdask.numerics.sequence.unsupervised import (
    Fit,
    fit_hmm,
    fit_mixture,
    principal_components,
    starting_states,
)
from megdask.plan.stages import Cost, Preparation, Region, Stage, Variable, Workspace
from megdask.spec.sequence import MAX_STATES, SequenceSpec

# What each restart leaves under `restart_<name>`, and the most likely one under the name alone.
_OF_A_FIT = {
    "state": Variable(("stimulus", "word"), "Decoded state.", "int16"),
    "initial": Variable(("to_state",), "Probability of the first word's state."),
    "transition": Variable(("from_state", "to_state"), "Probability of the next word's state."),
    "log_likelihood": Variable((), "Log likelihood of the standardised words.", "float64"),
    "trace": Variable(("iteration",), "Log likelihood at each EM step or Gibbs sweep.", "float64"),
}


@dataclass(frozen=True)
class _Restarts:
    spec: SequenceSpec
    annotations: Annotations
    words: tuple[Observations, ...]

    def fit(self, workspace: Workspace, cell: Region) -> Arrays:
        spec, most = self.spec, max(self.spec.state_counts)
        n_states = spec.state_counts[cell["n_states"].start if "n_states" in cell else 0]
        fit = self._fit(workspace, self.words[cell["subject"].start], n_states, cell["restart"].start)
        return {
            "restart_state": fit.states,
            "restart_initial": _padded(fit.chain.initial, most),
            "restart_transition": _padded(fit.chain.transition, most),
            "restart_log_likelihood": fit.log_likelihood,
            "restart_trace": _padded(np.array(fit.trace), spec.iterations),
        }

    def _fit(self, workspace: Workspace, words: Observations, n_states: int, restart: int) -> Fit:
        spec, x = self.spec, words.load(workspace)
        rng = np.random.default_rng([spec.seed, n_states, restart])
        with np.load(workspace.path(_summary_key(words))) as summary:
            start = starting_states(summary["components"], n_states, rng).reshape(-1, len(spec.word_onsets))
            if spec.model == "mixture":
                return fit_mixture(x, start, n_states, spec.variance_floor, spec.iterations)
            return fit_hmm(x, summary["spread"], start, n_states, spec.variance_floor, spec.iterations, rng)

    def score(self, workspace: Workspace, cell: Region) -> Arrays:
        # Fits that differ only in the order of their states, or by rounding, are tied: take the first.
        likelihoods = workspace.read("restart_log_likelihood", cell).ravel()
        best = int(np.isclose(likelihoods, likelihoods.max(), rtol=1e-7, atol=0).argmax())
        chosen = {**cell, "restart": slice(best, best + 1)}
        arrays = {name: workspace.read(f"restart_{name}", chosen)[(0,) * len(chosen)] for name in _OF_A_FIT}
        if self.annotations.classes is not None:
            arrays["cluster"] = cluster_sentences(
                arrays["state"], self.annotations.classes.max() + 1, self.spec.seed % 2**32
            )
        if self.annotations.partners is not None:
            arrays["mean_rank"] = mean_rank(arrays["state"], self.annotations.partners)
        return arrays | {"best_restart": best, "score": self._scores(arrays, [self.annotations])[0]}

    def permute(self, workspace: Workspace, cell: Region) -> Arrays:
        """States and clusters never saw a label, so they stay as they are."""
        arrays = {name: workspace.read(name, {"subject": cell["subject"]})[0] for name in _scored(self.spec)}
        shuffled = self.annotations.permuted(self.spec.seed, cell["permutation"])
        models = arrays["state"].shape[:-2]
        null = [
            self._scores({name: a[i] for name, a in arrays.items()}, shuffled) for i in np.ndindex(models)
        ]
        return {"null": np.stack(null, axis=-1).reshape(len(shuffled), -1, *models)}

    def score_shuffled(self, workspace: Workspace, cell: Region, shuffles: slice) -> np.ndarray:
        arrays = {name: workspace.read(name, cell)[(0,) * len(cell)] for name in _scored(self.spec)}
        return self._scores(arrays, self.annotations.permuted(self.spec.seed, shuffles))

    def _scores(self, arrays: Arrays, shuffled: list[Annotations]) -> np.ndarray:
        """(annotations, metric)"""
        scores = []
        if self.spec.target:
            scores.append(
                cluster_accuracy(
                    arrays["cluster"], np.array([annotations.classes for annotations in shuffled])
                )
            )
        if self.spec.pairs:
            ranks = mean_rank(arrays["state"], np.array([annotations.partners for annotations in shuffled]))
            scores.append(pair_rank(ranks, len(arrays["state"])))
        return np.column_stack(scores)


def unsupervised_stages(spec: SequenceSpec, annotations: Annotations, train: list[Prepared]) -> list[Stage]:
    """The stages "fit", "score", and "permute" or "chance", from each subject's words."""
    preparations, words = zip(*(standardise(spec.features, side, side) for side in train), strict=True)
    work, cells = _Restarts(spec, annotations, words), state_cells(spec)
    values = max(side.words * side.features for side in words)
    sweeps = min(spec.iterations, 3 if spec.model == "mixture" else 8)
    cost = Cost(0.02 + sweeps * values * (3e-10 + 5e-11 * np.mean(spec.state_counts)), 4 * values)
    restarts = _fit_variables("restart_", (*cells, "restart"))
    inputs = (*preparations, *map(_summary, preparations, words))
    fits = len(words) * len(spec.state_counts) * spec.restarts
    scoring = Cost(0.05, 50 * len(annotations.groups) ** 2)
    stages = [
        cell_stage("fit", restarts, work.fit, (*cells, "restart"), cost, inputs=inputs, fits=fits),
        cell_stage("score", _best_variables(spec, cells), work.score, cells, scoring, reads=tuple(restarts)),
    ]
    if spec.permutations:
        cost, null = Cost(3e-5 + 1e-5 * len(spec.state_counts), scoring.memory), null_variables(cells)
        stages.append(cell_stage("permute", null, work.permute, ("subject",), cost, reads=_scored(spec)))
    else:
        stages.append(chance_stage(work.score_shuffled, cells, len(annotations.groups), _scored(spec)))
    return stages


def state_cells(spec: SequenceSpec) -> tuple[str, ...]:
    """The dimensions along which there is one scored model each."""
    return ("subject", "n_states") if isinstance(spec.n_states, list) else ("subject",)


def _scored(spec: SequenceSpec) -> tuple[str, ...]:
    return ("state", "cluster") if spec.target else ("state",)


def _fit_variables(prefix: str, cells: tuple[str, ...]) -> dict[str, Variable]:
    return {prefix + name: replace(v, dims=(*cells, *v.dims)) for name, v in _OF_A_FIT.items()}


def _best_variables(spec: SequenceSpec, cells: tuple[str, ...]) -> dict[str, Variable]:
    variables = _fit_variables("", cells) | score_variables(spec, cells)
    variables["best_restart"] = Variable(cells, "The most likely restart, which is the one scored.", "int16")
    if spec.target:
        variables["cluster"] = Variable(
            (*cells, "stimulus"), "Spectral cluster of the sentence's states.", "int16"
        )
    return variables


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)), constant_values=np.nan)


def _summary_key(words: Observations) -> str:
    return content_key("components", words.key)


def _summary(standardised: Preparation, words: Observations) -> Preparation:
    """What every start needs: the words' principal components, and the features' variances."""
    values, side = words.words * words.features, min(words.words, words.features)
    cost = Cost(0.005 + values * (2e-9 + 3e-11 * side) + 3e-10 * side**3, 4 * values + 32 * side**2)
    size = 8 * words.words * MAX_STATES + 4 * words.features
    return Preparation(
        "components", _summary_key(words), partial(_write_summary, words), cost, size, (standardised,)
    )


def _write_summary(words: Observations, workspace: Workspace, path: Path) -> None:
    x = words.load(workspace)
    with path.open("wb") as file:
        np.savez(
            file, components=principal_components(x, MAX_STATES), spread=np.einsum("ij,ij->j", x, x) / len(x)
        )
