"""Timing one stage or preparation on this machine, in a few seconds however long it is."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numba.core.event import TimingListener, install_listener

from megdask.numerics.pace import Stopwatch
from megdask.plan.stages import Preparation, Region, Stage, Workspace, lengths_of
from megdask.results.files import json_digest
from megdask.runtime.result import Result
from megdask.runtime.state import StageState
from megdask.runtime.temporary import TemporaryFolder

BUDGET = 10.0
"""Seconds after which nothing further is begun. Compiling kernels comes on top."""
_STAGE_PATIENCE, _PREPARATION_PATIENCE = 0.2, 1.5
_STAND_INS_AFTER = 0.5  # seconds of preparations
_LONGEST_TURN = 2.0
_MOST_BYTES, _MOST_BYTES_OF_ONE_CELL = 500e6, 1.5e9


class Untimed(Exception):
    """The work is too large to be tried."""


class Timer:
    """`prepared` has the real seconds of the preparations that were made on the way."""

    def __init__(self) -> None:
        self.prepared: dict[str, float] = {}
        self._compiling = TimingListener()
        self._folder, self._deadline = TemporaryFolder(), time.perf_counter() + BUDGET
        self._preparations: dict[str, Preparation] = {}
        self._has_stand_ins = False

    @property
    def warm_up(self) -> float:
        """What was spent on compiling or loading kernels."""
        return self._compiling.duration if self._compiling.done else 0.0

    @property
    def seconds_left(self) -> float:
        return self._deadline + self.warm_up - time.perf_counter()

    def time_task(self, result: Result, state: StageState) -> float | None:
        """A whole block's seconds, from ever larger pieces of one, while the next can be ended in time."""
        first = state.grid.region(next(index for index in state.grid if not state.is_done(index)))
        block = lengths_of(first)
        stage, seconds = state.stage, None
        self._know(stage.inputs)
        piece: dict[str, int] | None = dict.fromkeys(block, 1)
        while piece is not None and stage.cost(piece).memory <= _MOST_BYTES_OF_ONE_CELL:
            region = {
                dim: slice(first[dim].start, first[dim].start + length) for dim, length in piece.items()
            }
            try:
                with install_listener("numba:compiler_lock", self._compiling):
                    real, turn = self._time(result, partial(_compute, stage, region), reads_files=False)
            except Untimed:
                break
            seconds = real * _growth(stage, piece, state.lengths)
            piece = _larger(stage, piece, block, min(_LONGEST_TURN, self.seconds_left / 3) / max(turn, 1e-4))
        return seconds

    def _time(
        self, result: Result, work: Callable[[Workspace], object], reads_files: bool
    ) -> tuple[float, float]:
        """The seconds of the whole work, and of its longest turn. A call that had to warm up is repeated."""
        before = len(sys.modules), self.warm_up
        timing = self._time_once(result, work, reads_files)
        return (
            timing
            if before == (len(sys.modules), self.warm_up)
            else self._time_once(result, work, reads_files)
        )

    def _time_once(self, result: Result, work: Callable, reads_files: bool) -> tuple[float, float]:
        # The processor's clock leaves out other programs, but also the wait for a disk.
        clock = time.perf_counter if reads_files else time.process_time
        stopwatch = Stopwatch(_PREPARATION_PATIENCE if reads_files else _STAGE_PATIENCE, clock)
        try:
            with warnings.catch_warnings():
                # They would be about noise and unfinished sums, and the run gives its own.
                warnings.simplefilter("ignore")
                seconds = stopwatch.time(lambda: work(_Trial(self, result, stopwatch)))
        except Exception as error:
            if stopwatch.skipped or self._has_stand_ins:
                raise Untimed from error
            raise
        self._has_stand_ins |= reads_files and stopwatch.skipped > 0
        return seconds, stopwatch.longest_turn

    def _know(self, preparations: Sequence[Preparation]) -> None:
        for preparation in preparations:
            if preparation.key not in self._preparations:
                self._preparations[preparation.key] = preparation
                self._know(preparation.inputs)

    def prepare(self, key: str, result: Result) -> Path:
        """A preparation's file, made on first use. After the first few, another subject's stands in."""
        path, preparation = self._folder.path / json_digest(key), self._preparations[key]
        if key in self.prepared:
            return path
        if sum(self.prepared.values()) > _STAND_INS_AFTER and (other := self._most_alike(preparation)):
            self._has_stand_ins = True
            return self._folder.path / json_digest(other.key)
        if self.seconds_left < 0:
            raise Untimed
        self.prepared[key], _ = self._time(
            result, lambda files: preparation.write(files, path), reads_files=True
        )
        return path

    def _most_alike(self, wanted: Preparation) -> Preparation | None:
        made = [self._preparations[key] for key in self.prepared]
        alike = [other for other in made if other.name == wanted.name and other.size >= wanted.size]
        return min(alike, key=lambda other: other.size, default=None)


def _compute(stage: Stage, region: Region, workspace: Workspace) -> None:
    stage.compute(workspace, region)


def _larger(
    stage: Stage, piece: dict[str, int], block: Mapping[str, int], factor: float
) -> dict[str, int] | None:
    """Up to `factor` times the cells, first along the dimensions where cutting loses most."""
    if factor < 2 or piece == block:
        return None
    larger, left = dict(piece), factor
    for dim in reversed(stage.split):
        larger[dim] = min(block[dim], piece[dim] * int(left))
        left = max(left * piece[dim] / larger[dim], 1)
    return larger if stage.cost(larger).memory <= _MOST_BYTES else _larger(stage, piece, block, factor / 2)


def _growth(stage: Stage, piece: Mapping[str, int], block: Mapping[str, int]) -> float:
    """How many times as long as the piece the block takes: by the rough costs, and at most in proportion."""
    cells, rough = math.prod(block.values()) / math.prod(piece.values()), stage.cost(piece).seconds
    return min(max(stage.cost(block).seconds / rough, 1), cells) if rough else cells


class _Trial:
    """A `Workspace` with real preparations. Other stages' results, which do not exist yet, are noise."""

    def __init__(self, timer: Timer, result: Result, stopwatch: Stopwatch) -> None:
        self._timer, self._result, self._stopwatch = timer, result, stopwatch
        self._writers = {name: state for state in result.stages for name in state.stage.writes}

    def path(self, key: str) -> Path:
        with self._stopwatch.paused():
            return self._timer.prepare(key, self._result)

    def read(self, variable: str, region: Region) -> np.ndarray:
        """Drawing the noise takes about as long as reading would."""
        declared, sizes = self._writers[variable].stage.writes[variable], self._result.sizes
        shape = [len(range(sizes[dim])[region.get(dim, slice(None))]) for dim in declared.dims]
        return np.random.default_rng(0).random(shape, np.float32).astype(declared.dtype, copy=False)

    def chunks(self, variable: str) -> Mapping[str, int]:
        state, sizes = self._writers[variable], self._result.sizes
        return {dim: state.lengths.get(dim, sizes[dim]) for dim in state.grid.arrays[variable].dims}
