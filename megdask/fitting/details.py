"""What the fits of the true labels tell besides the score."""

from collections.abc import Collection

import numpy as np

from megdask.fitting.decoder import Decoder, Round, Step
from megdask.fitting.scores import Scores
from megdask.fitting.supply import FoldSupply
from megdask.numerics.metrics import METRICS, per_class
from megdask.numerics.truth import Truth
from megdask.plan.stages import Region


class Details:
    """Collects whichever are `wanted` of `decision`, `confusion`, `selected` and `fold_score`.

    The first two hold what each window's model says of that same window.
    """

    def __init__(self, decoder: Decoder, supply: FoldSupply, cell: Region, wanted: Collection[str]) -> None:
        self._decoder, self._supply, self._first_window = decoder, supply, cell["time"].start
        design, windows = supply.problem.design, supply.windows
        repeats, splits = design.scheme.repeats, design.scheme.partition.folds.max() + 1
        test_times = [cell["test_time"].stop - cell["test_time"].start] if supply.generalize else []
        shapes = {
            "decision": (repeats, len(design.test.rows), supply.problem.outputs(decoder.classes), windows),
            "selected": (repeats, splits, windows),
            "fold_score": (repeats, len(decoder.metrics), splits, windows, *test_times),
        }
        self._arrays = {
            name: np.full((*shape, supply.members), np.nan, float if name == "selected" else np.float32)
            for name, shape in shapes.items()
            if name in wanted
        }
        self._confusion = Scores([METRICS["confusion"]], supply) if "confusion" in wanted else None

    def start(self, round_: Round) -> None:
        self._repeat = round_.repeat
        self._tallies = self._confusion.start(round_.truth, round_.lanes) if self._confusion else []

    def add(self, step: Step, decisions: np.ndarray, penalties: np.ndarray) -> None:
        """Take one fit's (test time, row, output, labelling) decisions."""
        arrays = {name: array[self._repeat] for name, array in self._arrays.items()}
        if "selected" in arrays:
            arrays["selected"][step.split.fold, step.window] = penalties
        if "fold_score" in arrays:
            arrays["fold_score"][:, step.split.fold, step.window] = self._fold_scores(step, decisions)
        if "decision" in arrays or self._tallies:
            same_window = decisions[self._first_window + step.window if self._supply.generalize else 0]
            for tally in self._tallies:
                tally.add(step.window, same_window[None], step.truth, step.lanes)
            if "decision" in arrays:
                values = per_class(same_window) if self._decoder.classes else same_window
                arrays["decision"][step.split.test, :, step.window] = values

    def _fold_scores(self, step: Step, decisions: np.ndarray) -> np.ndarray:
        if step.window == 0:
            self._fold_truth: Truth = step.truth.alone()
        scores = np.stack([METRICS[name].of(decisions, self._fold_truth) for name in self._decoder.metrics])
        return scores if self._supply.generalize else scores[:, 0]

    def parts(self) -> dict[str, np.ndarray]:
        """Each with the lanes first."""
        repeated = self._supply.problem.design.scheme.repeats > 1
        parts = {name: array if repeated else array[0] for name, array in self._arrays.items()}
        if repeated and "fold_score" in parts:
            parts["fold_score"] = parts["fold_score"].swapaxes(0, 1)
        parts = {name: np.moveaxis(array, -1, 0) for name, array in parts.items()}
        if self._confusion:
            parts["confusion"] = self._confusion.mean(test_times=False)[:, 0]
        return parts
