"""Problems on a large, tall design in float32: a few of them, or many in which one class is rare.

Nonlinear conjugate gradients. An iteration is two matrix products that all problems share. Each problem has
its own preconditioner: the Hessian of a few hundred samples, drawn by their curvature. A rare class leaves
nearly all curvature to those.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from megdask.numerics.cholesky import dot, solve, upper_factor
from megdask.numerics.classes import MANY_CLASSES
from megdask.numerics.fold import Fold
from megdask.numerics.jit import kernel, part
from megdask.numerics.margin.losses import derivatives, draw_by_curvature, next_step
from megdask.numerics.pace import paced
from megdask.numerics.slices import batches

_TOLERANCE = 4e-4  # of the range of the training decisions, for the last step
_BEFORE_LAST = 5  # times that: one small step alone may be chance
_SETTLED = 0.01  # a factor made after a larger step is early
_MOST_STEPS, _STEPS_PER_FACTOR = 80, 4
_ROOM = 2**22  # values of one array for a batch of problems
_LARGE = 2**18  # values of a design
_STIFFEST = 1e12  # C times the trace
_FAINTEST = 3e-3  # the decisions' range; in less, the rounding of the intercept would show
_DAMPING = 1e-6  # of the Hessian's trace
_F = np.float32


def is_large_and_tall(samples: int, features: int) -> bool:
    return samples >= 3 * features and samples * features >= _LARGE


def suits(fold: Fold, outputs: int, penalties: np.ndarray) -> np.ndarray:
    """For which C. Under permutations, common classes are quicker in the fold's principal axes."""
    shaped = is_large_and_tall(*fold.shape) and (fold.exact or outputs >= MANY_CLASSES)
    return shaped & (penalties * fold.trace <= _STIFFEST)


class _Factor(NamedTuple):
    upper: np.ndarray
    stiffened: bool
    early: bool


@dataclass
class _Batch:
    """The problems that are still being solved, along each array's first axis. `signed` is y_i c_i C."""

    numbers: np.ndarray
    signed: np.ndarray
    f: np.ndarray
    pull: np.ndarray
    w: np.ndarray
    direction: np.ndarray
    descent: np.ndarray
    progress: np.ndarray
    moved: np.ndarray

    def subset(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


class Sketched:
    def __init__(self, fold: Fold, hinge: bool) -> None:
        self._fold, self._hinge, (samples, features) = fold, hinge, fold.shape
        self._design = fold.single(ones=True)
        self._penalised = np.append(np.ones(features, _F), _F(hinge))
        self._rows = max(2 * features, 6 * samples // features)  # a factor then costs a few iterations

    def solve(self, positive: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(step, row, problem) decisions along each path of C, and the problems left unsolved."""
        (samples, size), problems = self._design.shape, positive.shape[1]
        solutions, unsolved = np.zeros((len(penalties), problems, size), _F), np.zeros(problems, bool)
        for batch in paced(batches(problems, max(samples, size**2 // 4), _ROOM)):
            members = np.ascontiguousarray(positive[:, batch].T)
            w = np.zeros((len(members), size), _F)
            for step, penalty in enumerate(penalties[:, batch]):
                unsolved[batch] |= self._minimise(members, penalty, w)
                solutions[step, batch] = w
        return np.stack([self._fold.apply_single(w[:, :-1].T) + w[:, -1] for w in solutions]), unsolved

    def _minimise(self, members: np.ndarray, penalty: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Improve (problem, coefficient) `w`, and give the problems that have not converged."""
        batch = self._start(members, penalty, w)
        factors: dict[int, _Factor] = {}
        unsolved = np.isin(np.arange(len(w)), batch.numbers)
        for turn in range(_MOST_STEPS):
            if not len(batch.numbers):
                break
            nearly = batch.moved <= _BEFORE_LAST * _TOLERANCE
            for k, number in enumerate(batch.numbers):
                # An early factor has far too much curvature, and would make any step look small.
                if turn % _STEPS_PER_FACTOR == 0 or (nearly[k] and factors[number].early):
                    factors[number] = self._factor(batch.f[k], batch.signed[k], batch.moved[k])
            self._step(batch, [factors[number].upper for number in batch.numbers])
            finished, kinked = nearly & (batch.moved <= _TOLERANCE), self._kinked(batch)
            for k in np.flatnonzero(finished | kinked).tolist():
                number = batch.numbers[k]
                doubtful = kinked[k] or factors.pop(number).stiffened or np.ptp(batch.f[k]) < _FAINTEST
                w[number], unsolved[number] = batch.w[k], doubtful
            batch = batch.subset(~(finished | kinked)) if (finished | kinked).any() else batch
        return unsolved

    def _step(self, batch: _Batch, factors: list[np.ndarray]) -> None:
        descents = batch.pull @ self._design - self._penalised * batch.w
        for k, factor in enumerate(factors):
            batch.progress[k] = _turn(
                factor, descents[k], batch.direction[k], batch.descent[k], batch.progress[k]
            )
        changes, state = batch.direction @ self._design.T, (batch.signed, batch.f, batch.pull, batch.w)
        batch.moved = _advance(*state, batch.direction, changes, self._penalised, self._hinge)
        batch.descent = descents

    def _kinked(self, batch: _Batch) -> np.ndarray:
        """With few samples inside the margin, each kink of the hinge matters: that takes Newton's method."""
        if not self._hinge:
            return np.zeros(len(batch.w), bool)
        return np.count_nonzero(batch.pull, axis=1) < 2 * batch.w.shape[1]

    def _start(self, members: np.ndarray, penalty: np.ndarray, w: np.ndarray) -> _Batch:
        """Of the problems that have both classes."""
        samples, counts = members.shape[1], np.count_nonzero(members, axis=1)
        numbers = np.flatnonzero((counts > 0) & (counts < samples))
        half, w = (penalty[numbers] * samples / 2)[:, None], w[numbers]
        above, below = half / counts[numbers, None], half / (counts[numbers, None] - samples)
        signed = np.where(members[numbers], above.astype(_F), below.astype(_F))
        f = w @ self._design.T if w.any() else np.zeros_like(signed)
        pull, no_step = _pulls(f, signed, self._hinge), np.zeros_like(w)
        return _Batch(
            numbers, signed, f, pull, w, no_step, no_step.copy(), np.full(len(w), np.inf), np.ones(len(w))
        )

    def _factor(self, f: np.ndarray, signed: np.ndarray, moved: float) -> _Factor:
        drawn = _sketch(self._design, f, signed, self._hinge, self._rows)
        upper, stiffened = _damped_factor(drawn.T @ drawn, self._penalised)
        return _Factor(upper, stiffened, early=moved > _SETTLED)


@kernel
def _pulls(f: np.ndarray, signed: np.ndarray, hinge: bool) -> np.ndarray:
    pull = np.empty_like(f)
    for k in range(len(f)):
        for i in range(f.shape[1]):
            pull[k, i] = derivatives(f[k, i], signed[k, i], hinge)[0]
    return pull


@kernel
def _sketch(design: np.ndarray, f: np.ndarray, signed: np.ndarray, hinge: bool, rows: int) -> np.ndarray:
    curvature = np.empty_like(f)
    for i in range(len(f)):
        curvature[i] = derivatives(f[i], signed[i], hinge)[1]
    return draw_by_curvature(design, curvature, rows)


@kernel
def _damped_factor(hessian: np.ndarray, penalised: np.ndarray) -> tuple[np.ndarray, bool]:
    """Damped beyond the rounding of its sums, so that it exists; and whether that stiffens some direction.

    Steps along such a direction would be small long before it is solved.
    """
    damping = _F(_DAMPING) * np.trace(hessian) + _F(1e-20)
    for j in range(len(hessian)):
        hessian[j, j] += max(penalised[j], damping)
    upper = upper_factor(hessian)
    return upper, damping > 2 and np.diag(upper).min() ** 2 < 5 * damping


@kernel
def _turn(
    factor: np.ndarray, descent: np.ndarray, direction: np.ndarray, last: np.ndarray, before: float
) -> float:
    """Renew `direction` by Polak and Ribiere's rule. Gives what is `before` in the next turn."""
    scaled = solve(factor, descent)
    progress = dot(scaled, descent)
    mix = max((progress - dot(scaled, last)) / (before + 1e-300), 0.0)
    if mix * dot(direction, descent) < -0.9 * progress:  # hardly downhill: start afresh
        mix = 0.0
    for j in range(len(direction)):
        direction[j] = scaled[j] + mix * direction[j]
    return progress


@kernel
def _advance(
    signed: np.ndarray,
    f: np.ndarray,
    pull: np.ndarray,
    w: np.ndarray,
    direction: np.ndarray,
    change: np.ndarray,
    penalised: np.ndarray,
    hinge: bool,
) -> np.ndarray:
    """Move each problem along its direction. Gives the largest change as a share of the decisions' range."""
    moved = np.empty(len(f))
    for k in range(len(f)):
        pushed = penalised * direction[k]
        step = _search(
            signed[k], f[k], pull[k], change[k], dot(pushed, w[k]), dot(pushed, direction[k]), hinge
        )
        for j in range(w.shape[1]):
            w[k, j] += step * direction[k, j]
        moved[k] = max(step, 1) * _largest(change[k], _F(0)) / (_largest(f[k], f[k, 0]) + 1e-300)
    return moved


@part
def _largest(values: np.ndarray, origin: float) -> np.float32:
    """The largest distance from `origin`. Positive floats rise with their bits, whose maximum vectorises."""
    bits = np.int32(0)
    for i in range(len(values)):
        bits = max(bits, _F(abs(values[i] - origin)).view(np.int32))
    return np.int32(bits).view(_F)


@part
def _search(
    signed: np.ndarray,
    f: np.ndarray,
    pull: np.ndarray,
    change: np.ndarray,
    linear: float,
    quadratic: float,
    hinge: bool,
) -> float:
    """Move to about the minimum along `change`, and return the step."""
    start = linear - dot(pull, change)
    taken, step, low, high = 0.0, 1.0, 0.0, np.inf
    for _ in range(30 if start < 0 else 0):
        further, slope, bend = _F(step - taken), _F(0), _F(0)
        for i in range(len(f)):
            f[i] += further * change[i]
            pull[i], curvature = derivatives(f[i], signed[i], hinge)
            slope -= pull[i] * change[i]
            bend += curvature * change[i] * change[i]
        taken, whole_slope, whole_bend = step, slope + linear + step * quadratic, bend + quadratic
        if abs(whole_slope) <= 0.1 * step * whole_bend and whole_slope <= -0.3 * start:
            break
        step, low, high = next_step(step, whole_slope, whole_bend, low, high)
    return taken
