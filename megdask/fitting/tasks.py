"""What the tasks of a decoding compute. Each function gives its variables with the lanes first."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from megdask.fitting.decoder import Decoder
from megdask.fitting.details import Details
from megdask.fitting.fits import fit_all, fit_one
from megdask.fitting.grouping import Group, groups
from megdask.fitting.scores import Scores
from megdask.fitting.supply import FoldSupply, FromChain
from megdask.numerics.fold import FoldWithout
from megdask.numerics.metrics import METRICS
from megdask.numerics.pace import paced
from megdask.plan.stages import Region, Workspace

Parts = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task:
    """Computes the variables `wanted` of some cells by `function`. A cell without features is left out."""

    decoder: Decoder
    function: Callable[[Decoder, FoldSupply, Region, Collection[str]], Parts]
    wanted: tuple[str, ...]

    def __call__(self, workspace: Workspace, cells: Sequence[Region]) -> Iterator[tuple[Region, Parts]]:
        for group, supply in paced(groups(self.decoder, workspace, cells), len(cells), _count_cells):
            parts = self.function(self.decoder, supply, group[0], self.wanted)
            # The lanes of one cell are a dimension of its variables, unless they are only the true labels.
            lanes: slice | int = slice(None) if {"permutation", "left_out"} & group[0].keys() else 0
            parts = {name: supply.by_cell(parts[name])[:, lanes] for name in self.wanted}
            for number, cell in enumerate(group):
                yield cell, {name: part[number] for name, part in parts.items()}


def _count_cells(group: Group) -> int:
    return len(group[0])


def _scores(decoder: Decoder, supply: FoldSupply, labellings: int = 1) -> Scores:
    return Scores([METRICS[name] for name in decoder.metrics], supply, labellings)


def permute(decoder: Decoder, supply: FoldSupply, cell: Region, wanted: Collection[str]) -> Parts:
    """The null."""
    which = range(cell["permutation"].start, cell["permutation"].stop)
    scores = {"null": _scores(decoder, supply, len(which))}
    if "confusion_null" in wanted:
        scores["confusion_null"] = Scores([METRICS["confusion"]], supply, len(which))
    for round_ in decoder.rounds(supply, which):
        tallies = [tally for each in scores.values() for tally in each.start(round_.truth, round_.lanes)]
        for fits in fit_all(round_.steps):
            fits.count_in(tallies)
    means = {name: each.mean() for name, each in scores.items()}
    return {name: mean if name == "null" else mean[:, 0] for name, mean in means.items()}


def observe(decoder: Decoder, supply: FoldSupply, cell: Region, wanted: Collection[str]) -> Parts:
    """The scores of the true labels, and the details of their fits."""
    metrics = [METRICS[name] for name in decoder.metrics]
    confusion = METRICS["confusion"]
    offered = {
        "score": metrics,
        "expected_score": [metric.expected for metric in metrics],
        "confusion_score": [confusion],
        "confusion_expected_score": [confusion.expected],
    }
    scores = {name: Scores(offered[name], supply) for name in offered if name in wanted}
    details = Details(decoder, supply, cell, wanted)
    for round_ in decoder.rounds(supply, None):
        tallies = [tally for each in scores.values() for tally in each.start(round_.truth, round_.lanes)]
        details.start(round_)
        for fits in fit_all(round_.steps):
            fits.count_in(tallies)
            details.add(fits)
    means = {name: each.mean() for name, each in scores.items()}
    return {
        name: mean[:, 0] if "confusion" in name else mean for name, mean in means.items()
    } | details.parts()


def leave_subjects_out(decoder: Decoder, supply: FoldSupply, cell: Region, _: Collection[str]) -> Parts:
    """The scores without each subject."""
    if isinstance(supply, FromChain) and not supply.problem.chain.keeps_columns:
        subjects = range(cell["left_out"].start, cell["left_out"].stop)
        others = (FromChain(supply.problem.without(subject), supply.workspace, cell) for subject in subjects)
        refitted = [observe(decoder, each, cell, ["score"])["score"] for each in others]
        return {"subject_fold_score": np.concatenate(refitted)}
    left_out = supply.problem.train.columns()[cell["left_out"]]
    scores = [_scores(decoder, supply) for _ in left_out]
    for round_ in decoder.rounds(supply, None):
        tallies = [each.start(round_.truth, round_.lanes) for each in scores]
        for step in round_.steps:
            for columns, subject_tallies in zip(left_out, tallies, strict=True):
                fit_one(step, FoldWithout(step.fold, columns)).count_in(subject_tallies)
    return {"subject_fold_score": np.concatenate([each.mean() for each in scores])}
