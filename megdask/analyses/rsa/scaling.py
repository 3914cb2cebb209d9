"""How one subject's channels become a place's features: scaled by type, whitened, or as they are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from megdask.features.places import Space
from megdask.features.reduce import Reduced, content_key, excerpts
from megdask.numerics.rsa.distances import reciprocal
from megdask.plan.stages import Cost, Preparation, Workspace

Projection = Callable[[np.ndarray], np.ndarray]
"""(window, row, sample, channel) -> (window, row, sample, feature)"""

_NOISE_ROWS = 20_000


@dataclass(frozen=True)
class Unscaled:
    space: Space

    def projection(self, workspace: Workspace, place: str | None) -> Projection:
        if self.space.sources is None:
            return partial(self.space.features, place=place)
        return _multiplied_by(self.weights(place))

    def weights(self, place: str | None) -> np.ndarray:
        """The (channel, feature) matrix that gives the unscaled features."""
        if self.space.sources is not None:
            return self.space.sources.operator(place).T.astype(float)
        return self.space.features(np.eye(len(self.space.channels)), place)


@dataclass(frozen=True)
class ByType(Unscaled):
    """Each type of sensor is divided by its root-mean-square deviation from the channel means."""

    reduced: Reduced
    types: np.ndarray

    def projection(self, workspace: Workspace, place: str | None) -> Projection:
        return self.given(self.reduced.variances(workspace), place)

    def given(self, channel_variances: np.ndarray, place: str | None) -> Projection:
        variances = np.bincount(self.types, channel_variances) / np.bincount(self.types)
        gains = self.space.features(reciprocal(np.sqrt(variances))[self.types].astype(np.float32), place)
        return lambda values: self.space.features(values, place) * gains


@dataclass(frozen=True)
class BySources(Unscaled):
    """Sources are all of one type, whose variance the preparation `key` holds."""

    key: str

    def projection(self, workspace: Workspace, place: str | None) -> Projection:
        return _multiplied_by(
            self.weights(place) * reciprocal(np.sqrt(np.fromfile(workspace.path(self.key))))
        )


@dataclass(frozen=True)
class Whitened(Unscaled):
    """The preparation `key` holds a matrix B with B.T @ B the channels' noise covariance."""

    key: str

    def projection(self, workspace: Workspace, place: str | None) -> Projection:
        weights = self.weights(place)
        noise = np.fromfile(workspace.path(self.key)).reshape(len(weights), -1) @ weights
        gains = reciprocal(np.linalg.norm(noise, axis=0))
        # The symmetric inverse root of the features' noise correlation, which no unit can change.
        _, spreads, axes = np.linalg.svd(noise * gains, full_matrices=False)
        inverse = reciprocal(spreads * (spreads > 1e-6 * spreads[0]))
        return _multiplied_by((weights * gains) @ axes.T * inverse @ axes)


@dataclass(frozen=True)
class Levelled(Unscaled):
    """Log power less its type's mean in the window, which is all that a unit adds; `then` it is scaled."""

    then: Unscaled
    types: np.ndarray

    def projection(self, workspace: Workspace, place: str | None) -> Projection:
        project, members = self.then.projection(workspace, place), np.eye(self.types.max() + 1)[self.types]

        def level(values: np.ndarray) -> np.ndarray:
            levels = values.mean((1, 2), keepdims=True, dtype=float) @ members / members.sum(0)
            return project(values - levels[..., self.types].astype(np.float32))

        return level


def _multiplied_by(weights: np.ndarray) -> Projection:
    return lambda values: np.tensordot(values, weights, 1)


def noise_covariance(reductions: list[Preparation], reduced: Reduced, stimuli: np.ndarray) -> Preparation:
    """Ledoit-Wolf, from the trials' deviations from their stimulus means in evenly spaced windows."""
    key = content_key("noise", reduced.key, reduced.starts, reduced.width, stimuli)
    cost = Cost(2e-10 * _NOISE_ROWS * reduced.channels**2, 40.0 * _NOISE_ROWS * reduced.channels)
    write = partial(_write_noise, reduced, stimuli)
    return Preparation("noise", key, write, cost, 8 * reduced.channels**2, tuple(reductions))


def _write_noise(reduced: Reduced, stimuli: np.ndarray, workspace: Workspace, path: Path) -> None:
    from sklearn.covariance import ledoit_wolf

    step = 1 + len(reduced.starts) * reduced.rows * reduced.width // _NOISE_ROWS
    windows, thinned = range(0, len(reduced.starts), step), 1 + (step - 1) // len(reduced.starts)
    trials = np.hstack([reduced.load(workspace, slice(at, at + 1))[0, :, ::thinned] for at in windows])
    trials = trials.astype(float)
    for stimulus in np.unique(stimuli):
        trials[stimuli == stimulus] -= trials[stimuli == stimulus].mean(0)
    noise = trials.reshape(-1, reduced.channels)
    spreads = np.linalg.norm(noise, axis=0) / np.sqrt(len(noise))
    variances, axes = np.linalg.eigh(ledoit_wolf(noise * reciprocal(spreads), assume_centered=True)[0])
    freedom = 1 - (stimuli.max() + 1) / len(stimuli)
    (np.sqrt(variances.clip(0) / freedom)[:, None] * axes.T * spreads).tofile(path)


def source_variance(
    recording: Any, trials: np.ndarray, starts: np.ndarray, length: int, space: Space, places: tuple[str, ...]
) -> Preparation:
    """The sources' mean variance over `length` raw samples of each trial."""
    sizes = [space.size(place) for place in places]
    key = content_key(
        "sources", recording.fingerprint, space.sources.fingerprint, trials, starts, length, places, sizes
    )
    channels = len(space.channels)
    cost = Cost(5e-11 * len(trials) * length * channels**2, 2e8)
    write = partial(_write_variance, recording, trials, starts, length, space, places)
    return Preparation("source variance", key, write, cost, 8)


def _write_variance(
    recording: Any,
    trials: np.ndarray,
    starts: np.ndarray,
    length: int,
    space: Space,
    places: tuple[str, ...],
    _: Workspace,
    path: Path,
) -> None:
    mean, products = np.zeros(len(space.channels)), np.zeros((len(space.channels),) * 2)
    for _trial, values in excerpts(recording, trials, starts, length, space.channels):
        values = values.astype(float)
        mean += values.mean(1) / len(trials)
        products += values @ values.T / (length * len(trials))
    covariance = products - np.outer(mean, mean)
    operators = (space.sources.operator(place).astype(float) for place in places)
    np.concatenate([np.vecdot(rows @ covariance, rows) for rows in operators]).mean().tofile(path)
