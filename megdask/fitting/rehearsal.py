"""A user's estimator is fitted once before the run, so that it fails at once, and in its own words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from megdask.design.gathering import Side
from megdask.errors import InputError, counted
from megdask.fitting.decoder import Decoder
from megdask.fitting.problem import Problem
from megdask.plan.stages import Preparation


@dataclass(frozen=True)
class _Folder:
    folder: Path

    def path(self, key: str) -> Path:
        return self.folder / key


def first_window(side: Side) -> Side:
    windows = {name: replace(placed, starts=placed.starts[:1]) for name, placed in side.windows.items()}
    return replace(side, times=side.times[:1], windows=windows)


def rehearse(decoder: Decoder, posed: Sequence[tuple[Problem, list[Preparation]]]) -> None:
    """`posed` has each problem's first window. Subjects with equally many features count as alike."""
    decoder = replace(decoder, problems=tuple(problem for problem, _ in posed), grams=())
    first, places = slice(0, 1), decoder.places
    cell = {"time": first, "pair": first} | ({"frequency": first} if decoder.by_frequency else {})
    tried = set()
    for subject, (problem, preparations) in enumerate(posed):
        sizes = [problem.train.at(place).size for place in places.names or [None]]
        smallest = sizes.index(min(size for size in sizes if size))
        if sizes[smallest] not in tried:
            tried.add(sizes[smallest])
            at = {"subject": slice(subject, subject + 1), places.dim: slice(smallest, smallest + 1)}
            _fit_once(decoder, cell | at, preparations)


def _fit_once(decoder: Decoder, cell: dict[str, slice], preparations: list[Preparation]) -> None:
    problem = decoder.problem(cell)
    with TemporaryDirectory(prefix="megdask-") as folder:
        workspace: Any = _Folder(Path(folder))
        for preparation in preparations:
            preparation.write(workspace, workspace.path(preparation.key))
        step = next(next(decoder.rounds(decoder.supply(problem, workspace, cell), None)).steps)
    try:
        step.training.fit(step.fold)
    except Exception as error:  # an estimator may raise anything
        given = _described(problem, step.fold.shape)
        raise InputError(f"The model failed on {given}. {type(error).__name__}: {error}") from error


def _described(problem: Problem, shape: tuple[int, ...]) -> str:
    trials, features = counted(shape[0], "training sample"), shape[1]
    if not problem.chain.epochs:
        return f"{trials} of {counted(features, 'feature')}"
    samples = problem.train.readers[0].reduced.width
    hint = " (a window is averaged unless 'window.average' is false)" * (samples == 1)
    return f"{trials} of {counted(features // samples, 'good channel')} by {counted(samples, 'time')}{hint}"
