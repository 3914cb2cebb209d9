"""What the fits of the true labels tell besides the score."""

from collections.abc import Collection

import numpy as np

from megdask.fitting.decoder import Decoder, Round
from megdask.fitting.fits import Fits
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

    def add(self, fits: Fits) -> None:
        arrays = {name: array[self._repeat] for name, array in self._arrays.items()}
        if "selected" in arrays:
            arrays["selected"][fits.split.fold, fits.windows] = fits.penalties
        if "fold_score" in arrays:
            scores = arrays["fold_score"][:, fits.split.fold, fits.windows]
            scores[:] = self._fold_scores(fits).reshape(scores.shape)
        if "decision" in arrays or self._tallies:
            same_window = self._same_window(fits)
            fits._replace(decisions=same_window).count_in(self._tallies)
            if "decision" in arrays:
                values = per_class(same_window) if self._decoder.classes else same_window
                arrays["decision"][fits.split.test, :, fits.windows] = np.moveaxis(values, 0, 2)

    def _same_window(self, fits: Fits) -> np.ndarray:
        if not self._supply.generalize:
            return fits.decisions
        windows = np.arange(fits.windows.start, fits.windows.stop)
        by_window = fits.decisions.reshape(len(windows), -1, *fits.decisions.shape[1:])
        return by_window[np.arange(len(windows)), self._first_window + windows]

    def _fold_scores(self, fits: Fits) -> np.ndarray:
        if fits.windows.start == 0:
            self._fold_truth: Truth = fits.truth.alone()
        return np.stack(
            [METRICS[name].of(fits.decisions, self._fold_truth) for name in self._decoder.metrics]
        )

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
